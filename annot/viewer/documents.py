"""Samples as the documents that FiftyOne stores. Inserting these is far quicker than its API."""

import random
from collections.abc import Iterator

import numpy as np

from annot.arrays import Ints
from annot.evaluation.result import Evaluation
from annot.evaluation.verdicts import BoxVerdicts, Verdict
from annot.matching import MATCH_IOU
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.viewer.contents import Contents
from annot.viewer.fields import (
    FLAG_FIELDS,
    PREDICTIONS,
    TRUTH,
    UNSURE,
    Document,
    checksum,
    detection,
    label_list,
    new_ids,
)
from annot.viewer.marks import marks
from annot.viewer.shapes import add_masks, shape_fields

# Millions of boxes stall the App, and those below this score are of no use to look at.
_MIN_SHOWN_SCORE = 0.05
_IOU_DECIMALS = 4
# A prediction with one of these verdicts is of the same object as its partner.
_SAME_OBJECT_VERDICTS = {
    verdict.label
    for verdict in (Verdict.CORRECT, Verdict.WRONG_CLASS, Verdict.BADLY_PLACED, Verdict.DUPLICATE)
}


def sample_documents(contents: Contents, files: dict[int, Document]) -> Iterator[Document]:
    """One for each image of `files`, which has its fields that name a file.

    With an evaluation, those with most mistakes come first.
    """
    truth, evaluation = contents.truth, contents.evaluation
    true_boxes = _detections(truth)
    for box, row in zip(true_boxes, contents.box_rows.tolist()):
        box["row"] = row
    add_masks(truth, true_boxes)
    predicted = _judged_predictions(evaluation, true_boxes) if evaluation else []
    fields = shape_fields(truth, contents.box_rows)
    for image, field, mark in marks(contents, true_boxes, predicted):
        fields.setdefault(image, {}).setdefault(field, []).append(mark)
    mistakes = evaluation.mistakes_per_image() if evaluation else np.zeros(len(truth))
    order = np.lexsort((-contents.suspicion, -mistakes))
    images = truth.images.select(["path", "split", "width", "height", "labelled"]).to_pylist()
    for key, row in zip(new_ids(), order.tolist()):
        image, image_row = images[row], int(contents.image_rows[row])
        if image_row not in files or not image["width"]:
            continue
        document = {"_id": key, **files[image_row], **_image_fields(image)}
        document |= {"image_row": image_row, "findings": contents.findings.get(image_row, [])}
        labels = fields.get(row, {})
        if image["labelled"]:
            labels[TRUTH] = true_boxes[truth.offsets[row] : truth.offsets[row + 1]]
        if evaluation:
            first, stop = evaluation.aligned.predictions.offsets[row : row + 2]
            labels |= _prediction_fields(predicted[first:stop], evaluation.threshold)
            document["mistakes"] = int(mistakes[row])
            document["suspicion"] = float(contents.suspicion[row])
        yield document | {field: label_list(field, each) for field, each in labels.items()}


def _image_fields(image: Document) -> Document:
    return {
        "_media_type": "image",
        # FiftyOne shuffles by this, and draws it from 0.999 to 1.
        "_rand": 0.999 + random.random() / 1000,
        "tags": [image["split"]] if image["split"] else [],
        "metadata": {"_cls": "ImageMetadata", "width": image["width"], "height": image["height"]},
        "image": image["path"],
    }


def _prediction_fields(boxes: list[Document], threshold: float) -> dict[str, list[Document]]:
    lowest = min(threshold, _MIN_SHOWN_SCORE)
    shown = [box | {"checksum": checksum(box)} for box in boxes if box["confidence"] >= lowest]
    return {
        PREDICTIONS: [box for box in shown if box["confidence"] >= threshold],
        UNSURE: [box for box in shown if box["confidence"] < threshold],
    }


def _detections(dataset: Dataset) -> list[Document]:
    boxes = dataset.boxes(BoxFormat.XYWH_NORMALIZED).tolist()
    scores = dataset.annotations["score"].to_pylist()
    documents = list(map(detection, new_ids(), dataset.labels.to_pylist(), boxes, scores))
    for flag, field in FLAG_FIELDS.items():
        for row in np.flatnonzero(dataset.annotations[flag]).tolist():
            documents[row][field] = True
    return documents


def _judged_predictions(evaluation: Evaluation, true_boxes: list[Document]) -> list[Document]:
    """The true boxes get their verdicts too."""
    predicted = _detections(evaluation.aligned.predictions)
    _add_verdicts(predicted, evaluation.predicted, true_boxes)
    _add_verdicts(true_boxes, evaluation.true, predicted)
    _add_replacements(predicted, evaluation.predicted.partners, true_boxes)
    return predicted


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
