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
    "dota": "dota:DOTA",
    "csv": "tables:CSV",
    "openimages": "tables:OPEN_IMAGES",
    "createml": "createml:CREATEML",
    "gemini": "gemini:GEMINI",
}
_READ_ONLY = {
    "ultralytics-ndjson": "ultralytics_ndjson:NDJSON",
    "bdd100k": "bdd100k:BDD100K",
    "via": "via:VIA",
    "visdrone": "visdrone:VISDRONE",
    "widerface": "widerface:WIDER_FACE",
    "keras": "keras:KERAS",
    "text": "named_text:TEXT",
}
_ALIASES = {"pascal": "voc", "pascalvoc": "voc", "ultralytics": "yolo", "huggingface": "hf"}


@cache
def _plugins() -> dict[str, str]:
    from importlib.metadata import entry_points

    entries = entry_points(group="annot.formats")
    return {each.name: each.value for each in entries if each.name not in _BUILT_IN}


def format_names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *_READ_ONLY, *sorted(_plugins())]))


def formats(*, read_only: bool = False) -> list[Format]:
    """Those that annot reads and writes. With `read_only`, also those that it only reads."""
    return [each for each in map(get_format, format_names()) if each.write or read_only]


def writable_format(name: str) -> Format:
    format = get_format(name)
    if format.write is None:
        raise UsageError(
            f"annot reads {format.name}, but does not write it. Choose another format."
        )
    return format


def get_format(name: str) -> Format:
    """The format of this name, in any letter case and with or without its hyphen."""
    wanted = _ALIASES.get(_normalize(name), _normalize(name))
    # A plugin may take the place of a format that annot only reads.
    for known, target in (_BUILT_IN | _READ_ONLY).items():
        if _normalize(known) == wanted and (known in _BUILT_IN or known not in _plugins()):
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
