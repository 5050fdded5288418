"""Boxes that say what is the matter: mistakes, proposed fixes, faults and crowd regions.

A mark with a `row` stands for that true box, so the tag `remove` on it removes the box. One that
`replaces` a row proposes a change to it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from annot.auditing.suspects import Fault
from annot.evaluation.verdicts import MISTAKES, Verdict
from annot.schema.box_formats import BoxFormat, box_areas, convert_boxes, shared_areas
from annot.viewer.contents import Contents
from annot.viewer.fields import (
    CAPTIONS,
    CROWDS,
    DOUBTED,
    ERRORS,
    FAULTS,
    FIXES,
    Document,
    checksum,
    detection,
    new_ids,
)

# A fault's mark has at least this share of the image's longer side, so that it can be seen.
_MIN_FAULT_SIDE = 0.03
# As shares of the image's height, in a window of a usual size.
_CAPTION_HEIGHT, _MIN_CAPTION_ROOM = 0.05, 0.035


class Mark(NamedTuple):
    """`image` is a row of what is shown."""

    image: int
    field: str
    document: Document


def marks(
    contents: Contents, true_boxes: list[Document], predicted: list[Document]
) -> Iterator[Mark]:
    """The boxes have their verdicts, if there is an evaluation."""
    every = [
        *_fixes(contents, true_boxes),
        *_errors(contents, true_boxes, predicted),
        *_faults(contents, true_boxes),
        *_crowds(contents, true_boxes),
    ]
    ids = new_ids()
    for mark in every:
        mark.document.update(_id=next(ids), checksum=checksum(mark.document))
        yield mark
        left, top, *_ = place = mark.document["bounding_box"]
        if top < _MIN_CAPTION_ROOM:
            corner = [max(left, 0), max(top, 0) + _CAPTION_HEIGHT, 0, 0]
            copy = {"_id": next(ids), "bounding_box": corner, "of": mark.field, "place": place}
            look = mark.document.get("verdict", mark.field)
            yield Mark(mark.image, CAPTIONS, mark.document | copy | {"look": look})


def with_captions_as_marks(fields: dict[str, list[Document]]) -> dict[str, list[Document]]:
    """A tag on a repeated caption is one on its mark."""
    fields = dict(fields)
    for each in fields.pop(CAPTIONS, ()):
        if each.get("tags") and each.get("of") in fields:
            fields[each["of"]] = [*fields[each["of"]], each | {"bounding_box": each["place"]}]
    return fields


def _mark(caption: str, xywh: list[float], score: float | None = None, **more: object) -> Document:
    return detection(None, caption, xywh, score) | {"caption": caption, **more}


def _errors(
    contents: Contents, true_boxes: list[Document], predicted: list[Document]
) -> Iterator[Mark]:
    evaluation = contents.evaluation
    if evaluation is None:
        return
    for kind in MISTAKES:
        is_missed = kind is Verdict.MISSED
        dataset = evaluation.aligned.truth if is_missed else evaluation.aligned.predictions
        rows = evaluation.mistake_rows(kind)
        areas = box_areas(dataset.boxes(BoxFormat.XYXY)[rows]).tolist()
        for row, image, area in zip(rows.tolist(), dataset.image_ids[rows].tolist(), areas):
            mark = _miss(true_boxes[row]) if is_missed else _wrong_prediction(kind, predicted[row])
            yield Mark(image, ERRORS, mark | {"verdict": kind.label, "area": area})


def _miss(box: Document) -> Document:
    return _mark(f"missed: {box['label']}", box["bounding_box"], row=box["row"])


def _wrong_prediction(kind: Verdict, box: Document) -> Document:
    said = f"{box['label']} {box['confidence']:.2f}"
    if kind is Verdict.WRONG_CLASS:
        caption = f"{box['partner_label']} taken for {said}"
    else:
        caption = f"{kind.caption}: {said}"
    kept = {key: box[key] for key in ("iou", "partner_label", "replaces") if key in box}
    return _mark(caption, box["bounding_box"], box["confidence"], new_label=box["label"], **kept)


def _fixes(contents: Contents, true_boxes: list[Document]) -> Iterator[Mark]:
    """A fix lies where its box would be. A box that would be moved is marked where it is, too."""
    if contents.audit is None:
        return
    truth, predictions = contents.audit.aligned.truth, contents.audit.aligned.predictions
    places = predictions.boxes(BoxFormat.XYWH_NORMALIZED)
    for suspect in contents.audit.suspects:
        image = int(contents.audited_rows[suspect.image])
        if image < 0:
            continue
        facts: Document = {"fault": suspect.fault.value, "removes": suspect.fault is Fault.NOTHING}
        if suspect.box is None:
            assert suspect.proposal is not None
            label = predictions.class_names[predictions.category_ids[suspect.proposal]]
            caption, place = f"add {label}", places[suspect.proposal].tolist()
            first, stop = contents.truth.offsets[image : image + 2]
            if _mostly_shares(
                place, [each for each in true_boxes[first:stop] if each["label"] == label]
            ):
                caption += f", over a labelled {label}"
        else:
            shift = contents.truth.offsets[image] - truth.offsets[suspect.image]
            box = true_boxes[suspect.box + shift]
            label, place = box["label"], box["bounding_box"]
            facts["replaces"] = box["row"]
            if suspect.new_class is not None:
                label = truth.class_names[suspect.new_class]
                caption = f"relabel {box['label']} as {label}"
            elif suspect.proposal is None:
                caption = f"remove {label}"
            else:
                yield Mark(image, DOUBTED, _mark(f"move {label} from here", place, **facts))
                caption, place = f"move {label} to here", places[suspect.proposal].tolist()
        yield Mark(image, FIXES, _mark(caption, place, suspect.score, new_label=label, **facts))


def _mostly_shares(xywh: list[float], boxes: list[Document]) -> bool:
    """Whether half of the box lies in one of the others, or half of one of them in it."""
    places = np.array([xywh, *(each["bounding_box"] for each in boxes)])
    xyxy = convert_boxes(places, BoxFormat.XYWH, BoxFormat.XYXY)
    areas = box_areas(xyxy)
    return bool((shared_areas(xyxy[:1], xyxy[1:]) > np.minimum(areas[0], areas[1:]) / 2).any())


def _faults(contents: Contents, true_boxes: list[Document]) -> Iterator[Mark]:
    shown = {box["row"]: row for row, box in enumerate(true_boxes)}
    for group in contents.finding_groups:
        for violation in group.violations:
            if violation.box is None or violation.box not in shown:
                continue
            row = shown[violation.box]
            box, image = true_boxes[row], int(contents.truth.image_ids[row])
            place = _in_sight(box["bounding_box"], contents.truth.sizes_wh[image].tolist())
            caption = f"{group.title}: {box['label']}"
            yield Mark(image, FAULTS, _mark(caption, place, code=group.code, row=box["row"]))


def _in_sight(xywh: list[float], size_wh: list[float]) -> list[float]:
    """The box, brought inside the image and made large enough to click."""
    first, last = np.clip([xywh[:2], np.add(xywh[:2], xywh[2:])], 0, 1)
    sides = np.maximum(last - first, _MIN_FAULT_SIDE * max(size_wh) / np.array(size_wh)).clip(max=1)
    corner = ((first + last - sides) / 2).clip(0, 1 - sides)
    return [*corner.tolist(), *sides.tolist()]


def _crowds(contents: Contents, true_boxes: list[Document]) -> Iterator[Mark]:
    for row in np.flatnonzero(contents.truth.has("crowd")).tolist():
        box = true_boxes[row]
        mark = _mark(f"crowd: {box['label']}", box["bounding_box"], row=box["row"])
        yield Mark(int(contents.truth.image_ids[row]), CROWDS, mark)
