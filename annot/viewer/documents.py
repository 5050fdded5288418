"""Samples as the documents that FiftyOne stores. Importing these is far quicker than its own API."""

import os
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from annot.analysis.evaluation import Evaluation
from annot.analysis.verdicts import Side, Verdict
from annot.schema import tables
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.shapes import corners_of

Document = dict[str, Any]
TRUTH, PREDICTIONS, UNSURE = "ground_truth", "predictions", "below_threshold"
OUTLINES, KEYPOINTS = "outlines", "keypoints"
# Millions of boxes stall the App, and those below this score are of no use to look at.
SCORE_FLOOR = 0.05


def _ids(count: int) -> list[dict[str, str]]:
    """Rising ids, so that the App's own order is the order of the documents."""
    prefix = os.urandom(8).hex()
    return [{"$oid": f"{prefix}{number:08x}"} for number in range(count)]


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
    for flag in tables.FLAGS:
        for row in np.flatnonzero(dataset.annotations[flag]).tolist():
            documents[row]["iscrowd" if flag == "crowd" else flag] = True
    return documents


def _add_verdicts(documents: list[Document], side: Side, others: list[Document]) -> None:
    labels = [verdict.label for verdict in Verdict]
    for document, verdict, partner, iou in zip(
        documents, side.verdicts.tolist(), side.partners.tolist(), side.ious.tolist()
    ):
        document["verdict"] = labels[verdict]
        if partner >= 0:
            document |= {"iou": round(iou, 4), "partner": others[partner]["_id"]["$oid"]}


def _shapes(dataset: Dataset) -> dict[int, Document]:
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
        common = {"tags": [], "label": dataset.class_names[row["category_id"]]}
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


def sample_documents(truth: Dataset, evaluation: Evaluation | None) -> Iterator[Document]:
    """One for each image that has a file. With an evaluation, those with most mistakes come first."""
    true_boxes, shapes = _detections(truth), _shapes(truth)
    order = np.arange(len(truth))
    if evaluation:
        predictions, mistakes = evaluation.paired.predictions, evaluation.mistakes_per_image()
        predicted = _detections(predictions)
        _add_verdicts(predicted, evaluation.predicted, true_boxes)
        _add_verdicts(true_boxes, evaluation.true, predicted)
        order = np.argsort(-mistakes, kind="stable")
    images = truth.images.select(
        ["file", "path", "split", "width", "height", "labelled"]
    ).to_pylist()
    for key, row in zip(_ids(len(order)), order.tolist()):
        image = images[row]
        if image["file"] is None:
            continue
        document: Document = {
            "_id": key,
            "_media_type": "image",
            "_rand": 0.999 + random.random() / 1000,
            "filepath": image["file"],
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
            document["mistakes"] = int(mistakes[row])
        yield document


def _field(detections: list[Document]) -> Document:
    return {"_cls": "Detections", "detections": detections}
