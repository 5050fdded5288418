"""An evaluation as one HTML page, in which to explore its mistakes."""

import os
from typing import Any, NamedTuple

import msgspec
import numpy as np

from annot.arrays import Floats, Ints, Mask
from annot.evaluation.api import as_evaluation
from annot.evaluation.comparison import Comparison
from annot.evaluation.result import Evaluation
from annot.evaluation.sweep import Sweep, outcome_counts, sweep
from annot.evaluation.verdicts import MEANINGS, MISTAKES, Verdict
from annot.render.drawing import close_up_windows
from annot.render.page import Page
from annot.render.pictures import CONTEXT, MAX_PICTURED, PAGE_BYTES, in_turns, page_images
from annot.runs import Run
from annot.schema.box_formats import BoxFormat, box_areas

_SLIDER_STOPS = np.arange(1, 101) / 100
# Images without a mistake at the threshold fill the page up to this number, for the slider's sake.
_MIN_IMAGES = 200
_MAX_CHANGED_IMAGES = 100
# Beside the pictured mistakes, a model has so many other boxes in the page, and so many of those
# under its threshold.
_MAX_OTHER_BOXES = 40_000
_MAX_UNCOUNTED = 15_000
# What the page takes beside its data and its pictures, and the least that is left for pictures.
_TEXT_BYTES, _BYTES_PER_CLASS, _BYTES_PER_IMAGE = 200_000, 1000, 300
_MIN_PICTURE_BYTES = 8_000_000


class _Boxes(NamedTuple):
    """Rows of true boxes and of predictions."""

    true: Ints
    predicted: Ints


def report(
    evaluation: Evaluation | Run | str | os.PathLike[str], comparison: Comparison | None = None
) -> Page:
    """A page with the metrics, a threshold slider, and the mistakes by class and kind in pictures.

    It takes an evaluation, a run or a run's folder. `comparison` defaults to the evaluation's own.
    """
    evaluation = as_evaluation(evaluation)
    comparison = comparison or evaluation.comparison
    truth = evaluation.aligned.truth
    recommended, reason = _recommended(evaluation)
    stops = np.unique([*_SLIDER_STOPS, evaluation.threshold, recommended])
    swept = sweep(evaluation, stops)
    pictured = _pictured_mistakes(evaluation)
    windows = _Windows(evaluation)
    close_ups = windows.by_image(pictured)
    changes = _changed_images(evaluation, comparison.other) if comparison else {}
    for row in changes:
        close_ups.setdefault(row, [])
    for row in _by_top_score(evaluation)[:_MIN_IMAGES].tolist():
        if len(close_ups) < _MIN_IMAGES:
            close_ups.setdefault(row, [])
    data = {
        "stops": stops.tolist(),
        "start": int(np.searchsorted(stops, evaluation.threshold)),
        "recommended": int(np.searchsorted(stops, recommended)),
        "kinds": [
            {"key": each.key, "name": each.label, "caption": each.caption} for each in Verdict
        ],
        "outcomes": outcome_counts(evaluation, swept, len(stops)),
        "model": _model_boxes(evaluation, swept, windows, list(close_ups), pictured),
        "changes": list(changes.items()),
    }
    if comparison:
        other, none = comparison.other, np.zeros(0, np.int64)
        data["other"] = _model_boxes(
            other,
            sweep(other, np.array([other.threshold])),
            _Windows(other),
            list(changes),
            _Boxes(none, none),
        ) | {"name": comparison.other_model}
    used = len(msgspec.json.encode(data)) + _TEXT_BYTES
    used += _BYTES_PER_CLASS * len(truth.categories) + _BYTES_PER_IMAGE * len(close_ups)
    data["images"] = page_images(truth, close_ups, max(PAGE_BYTES - used, _MIN_PICTURE_BYTES))
    return Page.render(
        "evaluation.html",
        data=data,
        result=evaluation.summary(),
        warnings=_warnings(evaluation),
        comparison=comparison,
        changed_shown=len(changes),
        recommended=recommended,
        reason=reason,
        kinds=sorted(MISTAKES, key=lambda kind: -evaluation.gains[kind]),
        meanings=MEANINGS,
        pictured=len(pictured.true) + len(pictured.predicted),
        without_picture=sum(not each["layers"] for each in data["images"].values()),
    )


def _recommended(evaluation: Evaluation) -> tuple[float, str]:
    if evaluation.threshold_source == "as given":
        return evaluation.best_f1.threshold, "the best F1 on these images"
    return evaluation.threshold, evaluation.threshold_source


def _warnings(evaluation: Evaluation) -> dict[str, bool]:
    """All that the terminal says beside the figures, and whether each is more than a note."""
    inputs = evaluation.inputs
    found = {str(each): each.severity != "info" for each in evaluation.findings}
    return dict.fromkeys(filter(None, (*inputs.warnings, inputs.cut_off)), True) | found


def _pictured_mistakes(evaluation: Evaluation) -> _Boxes:
    """The largest misses and the surest wrong predictions of each class and kind, in turns."""
    truth, predictions = evaluation.aligned.truth, evaluation.aligned.predictions
    missed = evaluation.mistake_rows(Verdict.MISSED)
    missed = missed[np.argsort(-box_areas(truth.boxes(BoxFormat.XYXY)[missed]), kind="stable")]
    wrong = np.flatnonzero(evaluation.counted & np.isin(evaluation.predicted.verdicts, MISTAKES))
    wrong = wrong[np.argsort(-predictions.scores[wrong], kind="stable")]
    kinds = np.append(np.full(len(missed), Verdict.MISSED), evaluation.predicted.verdicts[wrong])
    classes = np.append(truth.category_ids[missed], predictions.category_ids[wrong])
    # A class that is only ever taken for others has those mistakes to show.
    confused = kinds == Verdict.WRONG_CLASS
    classes[confused] = truth.category_ids[
        evaluation.predicted.partners[wrong[confused[len(missed) :]]]
    ]
    order = in_turns(classes * len(Verdict) + kinds)
    chosen = order[in_turns(classes[order])][:MAX_PICTURED]
    is_miss = chosen < len(missed)
    return _Boxes(missed[chosen[is_miss]], wrong[chosen[~is_miss] - len(missed)])


def _by_top_score(evaluation: Evaluation) -> Ints:
    """The images, first those whose mistakes are the first to count as the threshold falls."""
    predictions = evaluation.aligned.predictions
    wrong = np.isin(evaluation.predicted.verdicts, MISTAKES)
    scores = np.zeros(len(predictions))
    np.maximum.at(scores, predictions.image_ids[wrong], predictions.scores[wrong])
    return np.argsort(-scores, kind="stable")


def _changed_images(evaluation: Evaluation, other: Evaluation) -> dict[int, tuple[int, int]]:
    """The mistakes of both models in the images that got most better and most worse."""
    own, others = evaluation.mistakes_per_image(), other.mistakes_per_image()
    rows = np.argsort(-np.abs(own - others), kind="stable")[: np.count_nonzero(own != others)]
    rows = rows[in_turns(np.sign(own - others)[rows])][:_MAX_CHANGED_IMAGES]
    return {row: (int(own[row]), int(others[row])) for row in rows.tolist()}


class _Windows:
    """The close-up of a box. A prediction's also holds its true box."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._truth, self._predictions = evaluation.aligned.truth, evaluation.aligned.predictions
        self._partners = evaluation.predicted.partners
        self.true_xyxy = self._truth.boxes(BoxFormat.XYXY)
        self.predicted_xyxy = self._predictions.boxes(BoxFormat.XYXY)
        self._frames_wh = np.nan_to_num(self._truth.sizes_wh, nan=np.inf)

    def of_true(self, rows: Ints) -> Floats:
        frames_wh = self._frames_wh[self._truth.image_ids[rows]]
        return close_up_windows(self.true_xyxy[rows], frames_wh, CONTEXT)

    def of_predicted(self, rows: Ints) -> Floats:
        xyxy, partners = self.predicted_xyxy[rows], self._partners[rows]
        paired = partners >= 0
        true = self.true_xyxy[partners[paired]]
        xyxy[paired, :2] = np.minimum(xyxy[paired, :2], true[:, :2])
        xyxy[paired, 2:] = np.maximum(xyxy[paired, 2:], true[:, 2:])
        return close_up_windows(xyxy, self._frames_wh[self._predictions.image_ids[rows]], CONTEXT)

    def by_image(self, boxes: _Boxes) -> dict[int, list[Floats]]:
        images = [*self._truth.image_ids[boxes.true], *self._predictions.image_ids[boxes.predicted]]
        found: dict[int, list[Floats]] = {}
        for image, window in zip(
            images, [*self.of_true(boxes.true), *self.of_predicted(boxes.predicted)]
        ):
            found.setdefault(int(image), []).append(window)
        return found


def _model_boxes(
    evaluation: Evaluation, swept: Sweep, windows: _Windows, images: list[int], pictured: _Boxes
) -> dict[str, Any]:
    """The boxes of these images, as the rows that the page's script reads."""
    truth, predictions = evaluation.aligned.truth, evaluation.aligned.predictions
    judged = evaluation.predicted
    (true, predicted), partial = _boxes_to_show(evaluation, swept, images, pictured)

    def rows(*columns: Any) -> list[tuple[Any, ...]]:
        return list(zip(*(column.tolist() for column in columns)))

    return {
        "classes": truth.class_names,
        "partial": partial.tolist(),
        "true": rows(
            true,
            truth.image_ids[true],
            windows.true_xyxy[true].round(1),
            windows.of_true(true).round().astype(int),
            truth.category_ids[true],
            swept.missed_from[true],
            truth.has("crowd")[true].astype(int),
        ),
        "predicted": rows(
            predictions.image_ids[predicted],
            windows.predicted_xyxy[predicted].round(1),
            windows.of_predicted(predicted).round().astype(int),
            predictions.category_ids[predicted],
            predictions.scores[predicted].round(4),
            judged.verdicts[predicted],
            judged.partners[predicted],
            judged.ious[predicted].round(2),
            swept.leads_from[predicted],
            swept.dropped_from[predicted],
        ),
    }


def _boxes_to_show(
    evaluation: Evaluation, swept: Sweep, images: list[int], pictured: _Boxes
) -> tuple[_Boxes, Ints]:
    """The boxes, and the images that have too many for all that count to be among them."""
    truth, predictions = evaluation.aligned.truth, evaluation.aligned.predictions
    counted = evaluation.counted
    box_counts = np.diff(truth.offsets) + np.bincount(
        predictions.image_ids[counted], minlength=len(truth)
    )
    emptiest_first = np.array(sorted(images, key=box_counts.__getitem__), np.int64)
    fits: Mask = box_counts[emptiest_first].cumsum() <= _MAX_OTHER_BOXES
    whole = np.isin(np.arange(len(truth)), emptiest_first[fits])
    in_whole = whole[predictions.image_ids] & (swept.dropped_from > 0)
    uncounted = np.flatnonzero(in_whole & ~counted)
    uncounted = uncounted[
        np.argsort(-predictions.scores[uncounted], kind="stable")[:_MAX_UNCOUNTED]
    ]
    predicted = np.unique(
        np.concatenate([np.flatnonzero(in_whole & counted), uncounted, pictured.predicted])
    )
    partners = evaluation.predicted.partners[predicted]
    true = np.concatenate(
        [np.flatnonzero(whole[truth.image_ids]), partners[partners >= 0], pictured.true]
    )
    return _Boxes(np.unique(true), predicted), emptiest_first[~fits]
