"""The fields of a sample that hold labels, and the documents that FiftyOne stores for them."""

import itertools
import os
import zlib
from collections.abc import Iterator
from typing import Any

from bson import ObjectId

from annot.schema import tables

Document = dict[str, Any]

# What the dataset says. These are edited by hand.
TRUTH = "ground_truth"
OUTLINES = "outlines"
KEYPOINTS = "keypoints"
OWN_FIELDS = (TRUTH, KEYPOINTS, OUTLINES)

# What the model says.
PREDICTIONS = "predictions"
UNSURE = "below_threshold"

# Marks: boxes whose caption says what is the matter there. The App captions a box with its label
# alone, so a box that is labelled with its class cannot say that.
FIXES = "fixes"
DOUBTED = "doubted"
ERRORS = "errors"
FAULTS = "faults"
CROWDS = "crowds"
# The App puts a caption above its box, where the image may have ended. These repeat such captions.
CAPTIONS = "captions"
MARK_FIELDS = (CAPTIONS, FIXES, DOUBTED, ERRORS, FAULTS, CROWDS)

# From the top down. Where boxes coincide, the App shows the upper caption, and a click selects it.
LABEL_FIELDS = (*MARK_FIELDS, *OWN_FIELDS, PREDICTIONS, UNSURE)
FLAG_FIELDS = {flag: "iscrowd" if flag == "crowd" else flag for flag in tables.FLAGS}

ACCEPT, REMOVE = "accept", "remove"


def list_class(field: str) -> str:
    """The name of FiftyOne's class for the labels of a field."""
    return {OUTLINES: "Polylines", KEYPOINTS: "Keypoints"}.get(field, "Detections")


def list_path(field: str) -> str:
    """Where a field has its labels, such as `outlines.polylines`."""
    return f"{field}.{list_class(field).lower()}"


def label_list(field: str, labels: list[Document]) -> Document:
    kind = list_class(field)
    return {"_cls": kind, kind.lower(): labels}


def labels_in(sample: Document, field: str) -> list[Document]:
    return (sample.get(field) or {}).get(list_class(field).lower()) or []


def new_ids() -> Iterator[ObjectId]:
    """Rising ids, so that the App's own order is the order of the documents."""
    prefix = os.urandom(8)
    return (ObjectId(prefix + number.to_bytes(4)) for number in itertools.count())


def detection(key: ObjectId | None, label: str, xywh: list[float], score: float | None) -> Document:
    """`xywh` is in fractions of the image."""
    document: Document = {
        "_id": key,
        "_cls": "Detection",
        "tags": [],
        "label": label,
        "bounding_box": xywh,
    }
    if score is not None:  # the App would show a null in the caption
        document["confidence"] = score
    return document


def checksum(box: Document) -> int:
    """It tells whether a prediction or a mark has been edited since it was loaded."""
    return zlib.crc32(repr((box.get("label"), box.get("bounding_box"))).encode())


def tags_of(document: Document) -> set[str]:
    return {tag.strip().lower() for tag in document.get("tags") or ()}
