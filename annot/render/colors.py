"""A colour for each class."""

import colorsys
from collections.abc import Mapping, Sequence
from itertools import cycle

from PIL import ImageColor

from annot.errors import UsageError
from annot.render.options import Palette
from annot.settings import name_list

Rgb = tuple[int, int, int]

MISTAKE_COLOR = (240, 0, 60)
_FIRST_COLORS = (
    *("#ff9f1c", "#1e88e5", "#e5308a", "#00b894", "#8e5cf0", "#ffe14d"),
    *("#e53935", "#26d0ec", "#9ccc2e", "#a9683a", "#ffa3c8", "#2a3fb8"),
)
# Steps of the golden ratio around the colour wheel keep any number of hues far apart.
_HUE_STEP = 0.618034
_SATURATIONS = (0.9, 0.5)
_BRIGHTNESSES = (1.0, 0.85, 0.6)
# The luminance of sRGB, with its curve taken as a plain power.
_LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)
_GAMMA = 2.2
# Text is black on colours that are lighter than this.
_LIGHT_LUMINANCE = 0.26


def class_colors(names: Sequence[str], palette: Palette | None = None) -> dict[str, Rgb]:
    """Colours follow the sorted names, so a class looks the same in every format and split."""
    colors = {name: _default_color(rank) for rank, name in enumerate(sorted(names))}
    for name, color in _palette_by_name(palette or (), names).items():
        if name not in colors:
            raise UsageError(f"The palette names {name!r}, which is no class of this data.")
        colors[name] = _parse_color(color)
    return colors


def _palette_by_name(palette: Palette, names: Sequence[str]) -> Mapping[str, str]:
    """Colours without names go to the classes in order, and repeat if there are too few."""
    if isinstance(palette, Mapping):
        return palette
    entries = [entry.rpartition("=") for entry in name_list(palette)]
    if named := {name.strip(): color for name, _, color in entries if name}:
        return named
    return dict(zip(names, cycle(color for _, _, color in entries)))


def _parse_color(color: str) -> Rgb:
    try:
        red, green, blue = ImageColor.getrgb(color.strip())[:3]
    except ValueError:
        raise UsageError(f"{color!r} is not a colour. Use a name or #rrggbb.") from None
    return red, green, blue


def _default_color(rank: int) -> Rgb:
    if rank < len(_FIRST_COLORS):
        return _parse_color(_FIRST_COLORS[rank])
    hue = rank * _HUE_STEP % 1
    saturation = _SATURATIONS[rank % len(_SATURATIONS)]
    brightness = _BRIGHTNESSES[rank % len(_BRIGHTNESSES)]
    red, green, blue = colorsys.hsv_to_rgb(hue, saturation, brightness)
    return round(255 * red), round(255 * green), round(255 * blue)


def text_color_on(background: Rgb) -> Rgb:
    """Black or white, whichever stands out more."""
    luminance = sum(
        weight * (channel / 255) ** _GAMMA
        for weight, channel in zip(_LUMINANCE_WEIGHTS, background)
    )
    return (0, 0, 0) if luminance > _LIGHT_LUMINANCE else (255, 255, 255)
