"""What a format module declares about itself. Other packages import it from `plugin.py`."""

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
    name: str
    summary: str
    family: str
    """Formats of one family share their extras."""
    box_format: BoxFormat
    holds: frozenset[Feature]
    detect: Callable[[Source], str | None]
    """Returns a file that shows the source to be in this format, or None."""
    read: Callable[[Draft], None]
    write: Callable[[Job], None] | None = None
    """The job's dataset is cut down to what the format `holds`, with every loss reported.

    A format without it is only read.
    """
    prepare: Callable[[Job], None] | None = None
    """Runs before the dataset is cut down, and may change `job.holds`."""
    outlines: Literal["beside", "instead"] = "instead"
    """Whether an object has a box beside its polygons or mask, or one outline instead of a box."""
    label_files: Literal["per split", "per image", "per image, splits together"] = "per split"
    """Decides what must be unique: an image's path in its split, its stem there, or its stem overall."""
    needs_sizes: Literal["always", "for boxes", "never"] = "never"
    metadata: frozenset[str] = frozenset()
    """Which of "ids", "areas", "supercategories", "keypoint names" and "skeletons" are kept."""
    keeps_image_bytes: bool = False
    """Whether its consumers apply EXIF. If not, images that EXIF turns are written upright."""
    records_authors: bool = False
    """Whether a box with a score may be a person's answer, and so belong among the labels."""
    class_name: Callable[[str], str] = one_line
    """Turns a class name into one that the format can hold."""
    split_name: Callable[[str], str] = str
    extra: str | None = None
    """The optional extra of annot that writing needs."""
