"""What a format module declares about itself."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Literal

from annot.schema.box_formats import BoxFormat

if TYPE_CHECKING:
    from annot.converters.reading.draft import Draft
    from annot.converters.reading.source import Source
    from annot.converters.writing.job import Job


class Feature(StrEnum):
    """What a format may hold besides plain boxes, class names and splits."""

    SCORES = "scores"
    CROWD = "crowd"
    DIFFICULT = "difficult"
    TRUNCATED = "truncated"
    OCCLUDED = "occluded"
    POLYGONS = "polygons"
    MASKS = "masks"
    KEYPOINTS = "keypoints"
    ROTATION = "rotation"
    EMPTY = "empty images"
    UNLABELLED = "unlabelled images"


FLAGS = frozenset({Feature.DIFFICULT, Feature.TRUNCATED, Feature.OCCLUDED})


def one_line(name: str) -> str:
    """A class name that survives a line of text or XML: trimmed, with no control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", " ", name).strip() or "_"


@dataclass(frozen=True, kw_only=True)
class Format:
    """One format.

    `detect` returns a file that shows the source to be in this format, or None. `read` fills a
    draft. `write` gets a job whose dataset has been cut down to what the format `holds`, with every
    loss reported; `prepare`, if given, runs before that and may narrow `job.holds`.

    Formats of one `family` share their extras. `outlines` says whether an object has a box
    "beside" its polygons or mask, or has one single-ring outline "instead". `label_files` says
    what must be unique: an image's path in its split, its stem in its split, or its stem overall.
    `metadata` lists which of "ids", "areas", "supercategories", "keypoint names" and "skeletons"
    are kept.

    Images that EXIF turns are written upright, unless the format `keeps_image_bytes`: then
    whatever opens it is known to apply the tag.
    """

    name: str
    summary: str
    family: str
    box_format: BoxFormat
    holds: frozenset[Feature]
    detect: "Callable[[Source], str | None]"
    read: "Callable[[Draft], None]"
    write: "Callable[[Job], None]"
    prepare: "Callable[[Job], None] | None" = None
    outlines: Literal["beside", "instead"] = "instead"
    label_files: Literal["per split", "per image", "per image, splits together"] = "per split"
    needs_sizes: Literal["always", "for boxes", "never"] = "never"
    metadata: frozenset[str] = frozenset()
    keeps_image_bytes: bool = False
    class_name: Callable[[str], str] = one_line
    split_name: Callable[[str], str] = str
    extra: str | None = None
