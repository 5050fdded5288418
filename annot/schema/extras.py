"""The `extras` column: JSON text, keyed by format, of the fields that the schema does not model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    import pyarrow as pa

SHAPES = "shapes"
"""The key, among an image's extras, of its shapes with no area: points, lines and tags."""
OWN = "annot"
"""In the place of a format: what annot itself knows of a row."""

_encode = msgspec.json.Encoder(enc_hook=dict).encode
_decode = msgspec.json.Decoder(dict[str, dict[str, Any]]).decode


def pack(extras: Mapping[str, Mapping[str, Any]]) -> str | None:
    return _encode(extras).decode() if any(extras.values()) else None


def unpack(text: str | None) -> dict[str, dict[str, Any]]:
    return _decode(text) if text else {}


def without(text: str | None, key: str) -> str | None:
    return pack({name: fields for name, fields in unpack(text).items() if name != key})


def extras_for(column: pa.ChunkedArray, key: str) -> list[dict[str, Any]]:
    """One format's extras for each row. Rows with equal extras share a dict: do not change it."""
    texts = column.to_pylist()
    decoded = {text: unpack(text).get(key, {}) for text in set(texts)}
    return [decoded[text] for text in texts]
