"""Which of a folder's JSON files are COCO, and which split each one holds."""

import posixpath
import re

from annot.converters.reading.source import Outline, Source
from annot.schema.splits import split_name

_OFFICIAL_NAME = re.compile(
    r"(?i)(instances|image_info|results|person_keypoints|captions|stuff)_(.+)"
)


def is_annotation_file(outline: Outline) -> bool:
    return not outline.is_list and {"images", "annotations"} <= outline.keys


def is_image_info(outline: Outline) -> bool:
    return not outline.is_list and {"images", "categories"} <= outline.keys


def is_results_list(outline: Outline) -> bool:
    return outline.is_list and {"image_id", "category_id"} <= outline.keys


def detect(source: Source) -> str | None:
    return next(
        (f for f in source.tree.sample(".json") if is_annotation_file(source.outline(f))), None
    )


def detect_results(source: Source) -> str | None:
    """A lone empty list is a model's that found nothing."""
    tree = source.tree
    outlines = ((file, source.outline(file)) for file in tree.sample(".json"))
    return next(
        (
            f
            for f, o in outlines
            if is_results_list(o) or (tree.is_file and o == Outline(is_list=True))
        ),
        None,
    )


def kind_and_split(source: Source, file: str) -> tuple[str, str | None]:
    """For `instances_val2017.json`, "instances" and "val". Other names have no kind."""
    tree = source.tree
    official = _OFFICIAL_NAME.fullmatch(posixpath.splitext(posixpath.basename(file))[0])
    if official is None:
        return "", tree.split_of_file(file)
    name = official[2]
    split = (
        split_name(name)
        if name in tree.own_splits
        else tree.split_of_file(file) or split_name(name)
    )
    return official[1].lower(), split
