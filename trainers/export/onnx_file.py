"""What an exported file takes, gives and says about itself. Reading that does not need torch."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from annot.errors import SetupError
from annot.trainers.models.info import ModelInfo

MODEL_FILE = "model.onnx"
INPUT = "image"
OUTPUTS = ["boxes", "scores", "class_ids"]
VERSION = 1
_VERSION_KEY = "annot_export"


class Stored(NamedTuple):
    """`nms` is the IoU of a suppression that the graph leaves undone. `weights` is fp32 or int8."""

    info: ModelInfo
    nms: float | None
    weights: str


def exported_file(model: str) -> Path | None:
    """The ONNX file, if `model` names one or a folder that `export` wrote."""
    path = Path(os.path.expanduser(model))
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        if not path.is_file():
            raise SetupError(f"The model {model} does not exist.")
        return path
    is_export = (path / MODEL_FILE).is_file() and not any(path.glob("*.safetensors"))
    return path / MODEL_FILE if is_export else None


def metadata_of(stored: Stored, **described: Any) -> dict[str, str]:
    """Each value is JSON. `described` is for other programs, and is not read back."""
    info = stored.info
    values = {
        _VERSION_KEY: VERSION,
        "family": info.family,
        "classes": info.classes,
        "source_ids": info.class_ids,
        "threshold": info.default_threshold,
        "size_wh": info.size_wh,
        "nms": stored.nms,
        "weights": stored.weights,
    }
    return {key: msgspec.json.encode(value).decode() for key, value in (values | described).items()}


def read_metadata(metadata: Mapping[str, str], file: Path) -> Stored:
    def value(key: str, kind: Any) -> Any:
        try:
            return msgspec.json.decode(metadata[key], type=kind)
        except KeyError, ValueError:
            raise SetupError(
                f"{file} has no valid {key} in its metadata. Export it again."
            ) from None

    if _VERSION_KEY not in metadata:
        raise SetupError(f"{file} was not written by `annot export`, so its outputs are unknown.")
    if (version := value(_VERSION_KEY, int)) > VERSION:
        raise SetupError(f"{file} is an export of version {version}; upgrade annot to open it.")
    info = ModelInfo(
        value("family", str),
        value("classes", list[str]),
        value("source_ids", list[str | None]),
        value("size_wh", tuple[int, int]),
        threshold=value("threshold", float),
    )
    return Stored(info, value("nms", float | None), value("weights", str))
