"""VOC's three ways to count pixels, and telling them by the program that wrote a file."""

import re
from collections.abc import Mapping
from typing import Any

OFFSETS = {"plain": (0, 0, 0, 0), "devkit": (1, 1, 0, 0), "shifted": (1, 1, 1, 1)}
"""What each convention adds to edge coordinates x1, y1, x2, y2."""

# The root attribute in which annot states a convention that the header would not imply.
_STATED = "@pixels"

_ORIGINAL = re.compile(r"The VOC20\d\d Database")


def settle_convention(header: dict[str, Any], chosen: str | None) -> str:
    """The chosen one, else the stated, else the implied. The header then states it if it must."""
    stated, implied = header.pop(_STATED, None), _implied(header)
    convention = chosen or (stated if stated in OFFSETS else implied)
    if convention != implied:
        header[_STATED] = convention
    return convention


def _implied(header: Mapping[str, Any]) -> str:
    source = header.get("source")
    database = str(source.get("database", "")) if isinstance(source, dict) else ""
    if _ORIGINAL.fullmatch(database):
        return "devkit"
    if database.startswith("roboflow."):
        by_supervision = header.get("folder") == "VOC" and "path" not in header
        return "devkit" if by_supervision else "shifted"
    return "plain"
