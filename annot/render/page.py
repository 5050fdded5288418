"""A page of HTML that needs no server and no network."""

import base64
import html
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from annot.output.staging import save_with_checksum


@dataclass(frozen=True)
class Page:
    """It shows itself in a notebook."""

    html: str

    @classmethod
    def render(cls, template: str, **values: Any) -> Page:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("annot.render"), autoescape=True, trim_blocks=True
        )
        environment.filters["score"] = _format_score
        environment.filters["data_uri"] = _data_uri
        return cls(environment.get_template(template).render(values))

    def save(self, path: str | os.PathLike[str]) -> None:
        """It replaces only a file that annot wrote and that is unchanged."""
        save_with_checksum(self.html.encode(), Path(path))

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{html.escape(self.html)}" width="100%" height="720" style="border:0"></iframe>'


def _format_score(value: float | None) -> str:
    """As in COCO, a negative metric is one that does not apply."""
    return "-" if value is None or value < 0 else f"{value:.3f}"


def _data_uri(picture: bytes | Image.Image) -> str:
    """Bytes are a finished PNG. An image is a photograph, which JPEG suits."""
    if isinstance(picture, bytes):
        return f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
