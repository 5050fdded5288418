"""Samples as the documents that FiftyOne stores. Inserting these is far quicker than its API."""

import itertools
import os
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from bson import ObjectId

from annot.arrays import Floats, Ints
from annot.auditing.result import Audit
from annot.auditing.suspects import Fault
from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import BoxVerdicts, Verdict
from annot.matching import MATCH_IOU
from annot.schema import tables
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.shapes import corners_of
from annot.viewer.contents import Contents

Document = dict[str, Any]

# The fields of a sample that hold labels.
TRUTH = "ground_truth"
OUTLINES = "outlines"
KEYPOINTS = "keypoints"
FIXES = "fixes"
PREDICTIONS = "predictions"
UNSURE = "below_threshold"
LABEL_FIELDS = (TRUTH, OUTLINES, KEYPOINTS, FIXES, PREDICTIONS, UNSURE)
FLAG_FIELDS = {flag: "iscrowd" if flag == "crowd" else flag for flag in tables.FLAGS}

# Millions of boxes stall the App, and those below this score are of no use to look at.
_MIN_SHOWN_SCORE = 0.05
_IOU_DECIMALS = 4
# A prediction with one of these verdicts is of the same object as its partner.
_SAME_OBJECT_VERDICTS = {
    verdict.label
    for verdict in (Verdict.CORRECT, Verdict.WRONG_CLASS, Verdict.BADLY_PLACED, Verdict.DUPLICATE)
}


def list_class(field: str) -> str:
    """The name of FiftyOne's class for the labels of a field."""
    return {OUTLINES: "Polylines", KEYPOINTS: "Keypoints"}.get(field, "Detections")


def list_path(field: str) -> str:
    """Where a field has its labels, such as `outlines.polylines`."""
    return f"{field}.{list_class(field).lower()}"


def _label_list(field: str, labels: list[Document]) -> Document:
    kind = list_class(field)
    return {"_cls": kind, kind.lower(): labels}


def _new_ids() -> Iterator[ObjectId]:
    """Rising ids, so that the App's own order is the order of the documents."""
    prefix = os.urandom(8)
    return (ObjectId(prefix + number.to_bytes(4)) for number in itertools.count())


def sample_documents(contents: Contents, files: list[str | None]) -> Iterator[Document]:
    """One for each image that has a file. With an evaluation, those with most mistakes come first."""
    truth = contents.truth
    true_boxes = _detections(truth)
    for box, row in zip(true_boxes, contents.box_rows.tolist()):
        box["row"] = row
    shapes = _shape_fields(truth, contents.box_rows)
    order = np.arange(len(truth))
    results = None
    if contents.evaluation and contents.audit:
        results = _ResultFields(contents.evaluation, contents.audit, true_boxes)
        order = results.worst_first()
    images = truth.images.select(["path", "split", "width", "height", "labelled"]).to_pylist()
    for key, row in zip(_new_ids(), order.tolist()):
        image, image_row = images[row], int(contents.image_rows[row])
        if files[image_row] is None or not image["width"]:
            continue
        document: Document = {
            "_id": key,
            "_media_type": "image",
            # FiftyOne shuffles by this, and draws it from 0.999 to 1.
            "_rand": 0.999 + random.random() / 1000,
            "filepath": files[image_row],
            "image_row": image_row,
            "findings": contents.findings.get(image_row, []),
            "tags": [image["split"]] if image["split"] else [],
            "metadata": {
                "_cls": "ImageMetadata",
                "width": image["width"],
                "height": image["height"],
            },
            "image": image["path"],
        }
        labels = shapes.get(row, {})
        if image["labelled"]:
            labels[TRUTH] = true_boxes[truth.offsets[row] : truth.offsets[row + 1]]
        if results:
            labels |= results.labels(row)
            document |= results.scores(row)
        yield document | {field: _label_list(field, each) for field, each in labels.items()}


class _ResultFields:
    """What an evaluation and its audit add to each sample. The true boxes get their verdicts."""

    def __init__(self, evaluation: Evaluation, audit: Audit, true_boxes: list[Document]) -> None:
        self._threshold = evaluation.threshold
        self._offsets = evaluation.aligned.predictions.offsets
        self._predicted = _detections(evaluation.aligned.predictions)
        _add_verdicts(self._predicted, evaluation.predicted, true_boxes)
        _add_verdicts(true_boxes, evaluation.true, self._predicted)
        _add_replacements(self._predicted, evaluation.predicted.partners, true_boxes)
        self._fixes = _fixes(audit, true_boxes, self._predicted)
        self._mistakes = evaluation.mistakes_per_image()
        self._suspicion = audit.image_scores

    def worst_first(self) -> Ints:
        return np.lexsort((-self._suspicion, -self._mistakes))

    def labels(self, row: int) -> dict[str, list[Document]]:
        boxes = self._predicted[self._offsets[row] : self._offsets[row + 1]]
        threshold = self._threshold
        return {
            PREDICTIONS: [box for box in boxes if box["confidence"] >= threshold],
            UNSURE: [box for box in boxes if _MIN_SHOWN_SCORE <= box["confidence"] < threshold],
            FIXES: self._fixes.get(row, []),
        }

    def scores(self, row: int) -> Document:
        return {"mistakes": int(self._mistakes[row]), "suspicion": float(self._suspicion[row])}


def _detection(key: ObjectId, label: str, box: list[float], score: float | None) -> Document:
    return {
        "_id": key,
        "_cls": "Detection",
        "tags": [],
        "label": label,
        "bounding_box": box,
        "confidence": score,
    }


def _detections(dataset: Dataset) -> list[Document]:
    boxes = dataset.boxes(BoxFormat.XYWH_NORMALIZED).tolist()
    scores = dataset.annotations["score"].to_pylist()
    documents = list(map(_detection, _new_ids(), dataset.labels.to_pylist(), boxes, scores))
    for flag, field in FLAG_FIELDS.items():
        for row in np.flatnonzero(dataset.annotations[flag]).tolist():
            documents[row][field] = True
    return documents


def _add_verdicts(boxes: list[Document], judged: BoxVerdicts, others: list[Document]) -> None:
    labels = [verdict.label for verdict in Verdict]
    columns = judged.verdicts.tolist(), judged.partners.tolist(), judged.ious.tolist()
    for box, verdict, partner, iou in zip(boxes, *columns):
        box["verdict"] = labels[verdict]
        if partner >= 0:
            box |= {"iou": round(iou, _IOU_DECIMALS), "partner": str(others[partner]["_id"])}


def _add_replacements(
    predicted: list[Document], partners: Ints, true_boxes: list[Document]
) -> None:
    """Say which true box a prediction takes the place of if it is accepted."""
    for box, partner in zip(predicted, partners.tolist()):
        if partner < 0:
            continue
        true_box = true_boxes[partner]
        box["partner_label"] = true_box["label"]
        # A true box that another prediction has right, and this one only grazes, is a neighbour.
        is_neighbour = true_box["verdict"] == Verdict.CORRECT.label and box["iou"] < MATCH_IOU
        if box["verdict"] in _SAME_OBJECT_VERDICTS and not is_neighbour:
            box["replaces"] = true_box["row"]


def _fixes(
    audit: Audit, true_boxes: list[Document], predicted: list[Document]
) -> dict[int, list[Document]]:
    """For each image, its boxes as they would be once fixed. One to be removed is as it is now."""
    fixes: dict[int, list[Document]] = {}
    for key, suspect in zip(_new_ids(), audit.suspects):
        current = {} if suspect.box is None else true_boxes[suspect.box]
        proposal = current if suspect.proposal is None else predicted[suspect.proposal]
        label, place = proposal["label"], proposal["bounding_box"]
        if suspect.new_class is not None:
            label, place = (
                audit.aligned.truth.class_names[suspect.new_class],
                current["bounding_box"],
            )
        fix = _detection(key, label, place, suspect.score)
        fix |= {"fault": suspect.fault.value, "removes": suspect.fault is Fault.NOTHING}
        if current:
            fix["replaces"] = current["row"]
        fixes.setdefault(suspect.image, []).append(fix)
    return fixes


def _shape_fields(dataset: Dataset, box_rows: Ints) -> dict[int, dict[str, list[Document]]]:
    """The outlines and keypoints of each image that has any."""
    has_shape = dataset.has("polygons") | dataset.has("rotation") | dataset.has("keypoints")
    sizes_wh = dataset.sizes_wh
    ids = _new_ids()
    by_image: dict[int, dict[str, list[Document]]] = {}
    for row in dataset.annotations.filter(has_shape).to_pylist():
        size_wh = sizes_wh[row["image_id"]]
        fields = by_image.setdefault(row["image_id"], {})
        common = {
            "tags": [],
            "label": dataset.class_names[row["category_id"]],
            "row": int(box_rows[row["id"]]),
        }
        if points := _outline_points(row, size_wh):
            outline = {"_cls": "Polyline", "points": points, "closed": True, "filled": True}
            fields.setdefault(OUTLINES, []).append({"_id": next(ids), **outline, **common})
        if points := _visible_keypoints(row, size_wh):
            keypoint = {"_cls": "Keypoint", "points": points}
            fields.setdefault(KEYPOINTS, []).append({"_id": next(ids), **keypoint, **common})
    return by_image


def _outline_points(row: dict[str, Any], size_wh: Floats) -> list[Any]:
    """An object's polygons, else the corners of its rotated box, as fractions of the image."""
    rings = row["polygons"] or []
    if not rings and row["rotation"]:
        rings = [corners_of([row[name] for name in tables.CORNERS], row["rotation"])]
    return [(np.reshape(ring, (-1, 2)) / size_wh).tolist() for ring in rings]


def _visible_keypoints(row: dict[str, Any], size_wh: Floats) -> list[Any]:
    keypoints = np.reshape(row["keypoints"] or (), (-1, 3))
    return list((keypoints[keypoints[:, 2] > 0, :2] / size_wh).tolist())
