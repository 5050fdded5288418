"""Samples as the documents that FiftyOne stores. Inserting these is far quicker than its API."""

import os
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from bson import ObjectId

from annot.arrays import Ints
from annot.auditing.api import Audit
from annot.auditing.suspects import Fault
from annot.evaluation.verdicts import Side, Verdict
from annot.matching import MATCH_IOU
from annot.schema import tables
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.shapes import corners_of
from annot.viewer.contents import Contents

Document = dict[str, Any]
TRUTH, PREDICTIONS, UNSURE = "ground_truth", "predictions", "below_threshold"
OUTLINES, KEYPOINTS, FIXES = "outlines", "keypoints", "fixes"
FLAG_FIELDS = {flag: "iscrowd" if flag == "crowd" else flag for flag in tables.FLAGS}
# Millions of boxes stall the App, and those below this score are of no use to look at.
SCORE_FLOOR = 0.05


def list_path(field: str) -> str:
    """Where a field has its labels."""
    return f"{field}.{ {OUTLINES: 'polylines', KEYPOINTS: 'keypoints'}.get(field, 'detections') }"


def _ids(count: int) -> list[ObjectId]:
    """Rising ids, so that the App's own order is the order of the documents."""
    prefix = os.urandom(8)
    return [ObjectId(prefix + number.to_bytes(4)) for number in range(count)]


def _detections(dataset: Dataset) -> list[Document]:
    rows = zip(
        _ids(len(dataset.annotations)),
        dataset.labels.to_pylist(),
        dataset.boxes(BoxFormat.XYWH_NORMALIZED).tolist(),
        dataset.annotations["score"].to_pylist(),
    )
    documents = [
        {
            "_id": key,
            "_cls": "Detection",
            "tags": [],
            "label": label,
            "bounding_box": box,
            "confidence": score,
        }
        for key, label, box, score in rows
    ]
    for flag, field in FLAG_FIELDS.items():
        for row in np.flatnonzero(dataset.annotations[flag]).tolist():
            documents[row][field] = True
    return documents


def _add_verdicts(documents: list[Document], side: Side, others: list[Document]) -> None:
    labels = [verdict.label for verdict in Verdict]
    for document, verdict, partner, iou in zip(
        documents, side.verdicts.tolist(), side.partners.tolist(), side.ious.tolist()
    ):
        document["verdict"] = labels[verdict]
        if partner >= 0:
            document |= {"iou": round(iou, 4), "partner": str(others[partner]["_id"])}


def _shapes(dataset: Dataset, box_rows: Ints) -> dict[int, Document]:
    """The outlines and keypoints of each image that has any."""
    table, fields = dataset.annotations, dict[int, Document]()
    shaped = np.any(
        [table[name].is_valid() for name in ("polygons", "rotation", "keypoints")], axis=0
    )
    sizes = dataset.sizes_wh
    for row, key, other_key in zip(
        table.filter(shaped).to_pylist(), _ids(shaped.sum()), _ids(shaped.sum())
    ):
        size, own = sizes[row["image_id"]], fields.setdefault(row["image_id"], {})
        common = {
            "tags": [],
            "label": dataset.class_names[row["category_id"]],
            "row": int(box_rows[row["id"]]),
        }
        rings = row["polygons"] or (
            row["rotation"] and [corners_of([row[c] for c in tables.CORNERS], row["rotation"])]
        )
        if rings:
            points = [(np.reshape(ring, (-1, 2)) / size).tolist() for ring in rings]
            outline = {
                "_id": key,
                "_cls": "Polyline",
                **common,
                "points": points,
                "closed": True,
                "filled": True,
            }
            own.setdefault(OUTLINES, {"_cls": "Polylines", "polylines": []})["polylines"].append(
                outline
            )
        joints = np.reshape(row["keypoints"] or (), (-1, 3))
        if (joints[:, 2] > 0).any():
            points = (joints[joints[:, 2] > 0, :2] / size).tolist()
            keypoint = {"_id": other_key, "_cls": "Keypoint", **common, "points": points}
            own.setdefault(KEYPOINTS, {"_cls": "Keypoints", "keypoints": []})["keypoints"].append(
                keypoint
            )
    return fields


def _link(predicted: list[Document], true_boxes: list[Document]) -> None:
    """Say which true box a prediction takes the place of if it is accepted."""
    by_id = {str(box["_id"]): box for box in true_boxes}
    aimed = {
        v.label
        for v in (Verdict.CORRECT, Verdict.WRONG_CLASS, Verdict.BADLY_PLACED, Verdict.DUPLICATE)
    }
    for box in predicted:
        if partner := by_id.get(box.get("partner", "")):
            box["partner_label"] = partner["label"]
            # A neighbour that another prediction has found rightly is not what this one means.
            if box["verdict"] in aimed and (
                partner["verdict"] != "correct" or box["iou"] >= MATCH_IOU
            ):
                box["replaces"] = partner["row"]


def _fixes(
    audit: Audit, true_boxes: list[Document], predicted: list[Document]
) -> dict[int, list[Document]]:
    fixes: dict[int, list[Document]] = {}
    for suspect, key in zip(audit.suspects, _ids(len(audit.suspects))):
        box = None if suspect.box is None else true_boxes[suspect.box]
        proposal = predicted[suspect.proposal] if suspect.proposal is not None else box or {}
        place = box if box and suspect.fault is Fault.WRONG_CLASS else proposal
        fix = {
            "_id": key,
            "_cls": "Detection",
            "tags": [],
            "label": proposal["label"],
            "bounding_box": place["bounding_box"],
        }
        fix |= {
            "confidence": suspect.score,
            "fault": suspect.fault.value,
            "removes": suspect.proposal is None,
        }
        fixes.setdefault(suspect.image, []).append(fix | ({"replaces": box["row"]} if box else {}))
    return fixes


def sample_documents(contents: Contents, files: list[str | None]) -> Iterator[Document]:
    """One for each image that has a file. With an evaluation, those with most mistakes come first."""
    truth, evaluation, audit = contents.truth, contents.evaluation, contents.audit
    true_boxes, shapes = _detections(truth), _shapes(truth, contents.box_rows)
    for box, row in zip(true_boxes, contents.box_rows.tolist()):
        box["row"] = row
    order = np.arange(len(truth))
    if evaluation and audit:
        predictions, mistakes = evaluation.paired.predictions, evaluation.mistakes_per_image()
        predicted = _detections(predictions)
        _add_verdicts(predicted, evaluation.predicted, true_boxes)
        _add_verdicts(true_boxes, evaluation.true, predicted)
        _link(predicted, true_boxes)
        fixes, suspicions = _fixes(audit, true_boxes, predicted), audit.image_scores
        order = np.lexsort((-suspicions, -mistakes))
    images = truth.images.select(["path", "split", "width", "height", "labelled"]).to_pylist()
    for key, row in zip(_ids(len(order)), order.tolist()):
        image, image_row = images[row], int(contents.image_rows[row])
        if files[image_row] is None or not image["width"]:
            continue
        document: Document = {
            "_id": key,
            "_media_type": "image",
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
            **shapes.get(row, {}),
        }
        if image["labelled"]:
            document[TRUTH] = _field(true_boxes[truth.offsets[row] : truth.offsets[row + 1]])
        if evaluation:
            own = predicted[predictions.offsets[row] : predictions.offsets[row + 1]]
            least = evaluation.threshold
            document[PREDICTIONS] = _field([each for each in own if each["confidence"] >= least])
            document[UNSURE] = _field(
                [each for each in own if SCORE_FLOOR <= each["confidence"] < least]
            )
            document[FIXES] = _field(fixes.get(row, []))
            document |= {"mistakes": int(mistakes[row]), "suspicion": float(suspicions[row])}
        yield document


def _field(detections: list[Document]) -> Document:
    return {"_cls": "Detections", "detections": detections}
