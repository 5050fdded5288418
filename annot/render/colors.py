"""A colour for each class."""

import colorsys
from collections.abc import Mapping, Sequence
from itertools import cycle

from PIL import ImageColor

from annot.errors import UsageError
from annot.render.options import Palette

Rgb = tuple[int, int, int]

_COLORS = (
    *("#ff9f1c", "#1e88e5", "#e5308a", "#00b894", "#8e5cf0", "#ffe14d"),
    *("#e53935", "#26d0ec", "#9ccc2e", "#a9683a", "#ffa3c8", "#2a3fb8"),
)


def class_colors(names: Sequence[str], palette: Palette | None = None) -> dict[str, Rgb]:
    """Colours follow the sorted names, so a class looks the same in every format and split."""
    colors = {name: _color(rank) for rank, name in enumerate(sorted(names))}
    if isinstance(palette, str):
        parts = [part.strip().rpartition("=") for part in palette.split(",") if part.strip()]
        named = {name.strip(): color for name, _, color in parts if name}
        palette = named or [color for _, _, color in parts]
    chosen = palette if isinstance(palette, Mapping) else dict(zip(names, cycle(palette or ())))
    for name, color in chosen.items():
        if name not in colors:
            raise UsageError(f"The palette names {name!r}, which is no class of this data.")
        colors[name] = _rgb(color)
    return colors


def _rgb(color: str) -> Rgb:
    try:
        red, green, blue = ImageColor.getrgb(color.strip())[:3]
    except ValueError:
        raise UsageError(f"{color!r} is not a colour. Use a name or #rrggbb.") from None
    return red, green, blue


def _color(rank: int) -> Rgb:
    if rank < len(_COLORS):
        return _rgb(_COLORS[rank])
    hsv = rank * 0.618034 % 1, (0.9, 0.5)[rank % 2], (1.0, 0.85, 0.6)[rank % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(*hsv))
    return red, green, blue


def ink_on(color: Rgb) -> Rgb:
    """Black or white, whichever stands out more."""
    luminance = sum(
        share * (part / 255) ** 2.2 for share, part in zip((0.2126, 0.7152, 0.0722), color)
    )
    return (0, 0, 0) if luminance > 0.26 else (255, 255, 255)
