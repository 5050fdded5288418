"""The formats by name. Other packages add theirs under the entry point group `annot.formats`."""

import pkgutil
from functools import cache
from typing import cast

from annot.converters.spec import Format
from annot.errors import SetupError, UsageError

# Where one folder holds the same boxes in several formats, the earliest here is read.
_BUILT_IN = {
    "annot": "native.format:ANNOT",
    "coco": "coco:COCO",
    "coco-results": "coco:RESULTS",
    "voc": "voc.format:VOC",
    "cvat": "cvat:CVAT",
    "hf": "huggingface:PARQUET",
    "hf-disk": "huggingface:DISK",
    "imagefolder": "huggingface:IMAGEFOLDER",
    "labelstudio": "labelstudio:JSON",
    "labelstudio-min": "labelstudio:JSON_MIN",
    "labelme": "labelme:LABELME",
    "prodigy": "prodigy:PRODIGY",
    "yolo": "yolo:YOLO",
    "darknet": "yolo:DARKNET",
    "kitti": "kitti:KITTI",
    "csv": "tables:CSV",
    "openimages": "tables:OPEN_IMAGES",
    "createml": "createml:CREATEML",
    "gemini": "gemini:GEMINI",
}
_ALIASES = {"pascal": "voc", "pascalvoc": "voc", "ultralytics": "yolo", "huggingface": "hf"}


@cache
def _plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    entries = entry_points(group="annot.formats")
    return {each.name: each.value for each in entries if each.name not in _BUILT_IN}


def format_names() -> list[str]:
    return [*_BUILT_IN, *sorted(_plugins())]


def formats() -> list[Format]:
    return [get_format(name) for name in format_names()]


def get_format(name: str) -> Format:
    """The format of this name, in any letter case and with or without its hyphen."""
    wanted = _ALIASES.get(_normalize(name), _normalize(name))
    for known, target in _BUILT_IN.items():
        if _normalize(known) == wanted:
            return cast(Format, pkgutil.resolve_name(f"annot.converters.{target}"))
    for known, target in _plugins().items():
        if _normalize(known) == wanted:
            try:
                return cast(Format, pkgutil.resolve_name(target))
            except (ImportError, AttributeError) as error:
                raise SetupError(f"The plugin format {known} does not load: {error}") from error
    raise UsageError(f"There is no format {name!r}. The formats are: {', '.join(format_names())}.")


def _normalize(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")
