"""VOC's three ways to count pixels, and telling them by the program that wrote a file."""

import re
from collections.abc import Mapping
from typing import Any

OFFSETS = {"plain": (0, 0, 0, 0), "devkit": (1, 1, 0, 0), "shifted": (1, 1, 1, 1)}
"""What each convention adds to edge coordinates x1, y1, x2, y2."""

STATED = "@pixels"
"""The root attribute in which annot states a convention that the header would not imply."""

_ORIGINAL = re.compile(r"The VOC20\d\d Database")


def convention_of(header: Mapping[str, Any]) -> str:
    stated = header.get(STATED)
    return stated if stated in OFFSETS else implied_convention(header)


def implied_convention(header: Mapping[str, Any]) -> str:
    source = header.get("source")
    database = str(source.get("database", "")) if isinstance(source, dict) else ""
    if _ORIGINAL.fullmatch(database):
        return "devkit"
    if database.startswith("roboflow."):
        by_supervision = header.get("folder") == "VOC" and "path" not in header
        return "devkit" if by_supervision else "shifted"
    return "plain"
