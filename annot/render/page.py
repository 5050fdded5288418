"""A page of HTML that needs no server and no network."""

import base64
import hashlib
import html
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from annot.output.staging import save_with_checksum
from annot.render.pictures import data_uri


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
        environment.filters["data_uri"] = data_uri
        environment.filters["json"] = _inert_json
        folder = Path(__file__).with_name("templates")
        scripts = (folder / "page.js", (folder / template).with_suffix(".js"))
        script = "\n".join(each.read_text(encoding="utf-8") for each in scripts)
        # The page's policy lets this script run, and no other.
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        values |= {"script": Markup(script), "script_hash": digest}
        return cls(environment.get_template(template).render(values))

    def save(self, path: str | os.PathLike[str]) -> None:
        """It replaces only a file that annot wrote and that is unchanged."""
        save_with_checksum(self.html.encode(), Path(path))

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{html.escape(self.html)}" width="100%" height="720" style="border:0"></iframe>'


def _format_score(value: float | None) -> str:
    """As in COCO, a negative metric is one that does not apply."""
    return "-" if value is None or value < 0 else f"{value:.3f}"


def _inert_json(value: object) -> Markup:
    """No text in it can end the element that holds it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))
