"""Checks of single boxes."""

from collections.abc import Iterator

import numpy as np

from annot.arrays import Floats, Mask, grouping_order
from annot.checks.spec import Case, Subject, check
from annot.schema.box_formats import box_areas, reaches_outside

SAME_IOU = 0.95
_FEWEST_TO_JUDGE = 20
_FAR_OUT = 6


def _outside(subject: Subject) -> tuple[Mask, Mask]:
    """The boxes that reach outside the image, and those that lie mostly there."""
    reaching = reaches_outside(subject.xyxy, subject.frames_wh)
    xyxy, mostly = subject.xyxy[reaching], reaching.copy()
    inside = np.fmin(xyxy.clip(min=0), np.tile(subject.frames_wh[reaching], 2))
    mostly[reaching] = box_areas(inside) < box_areas(xyxy) / 2
    return reaching, mostly


def _frame(subject: Subject, row: int) -> str:
    return "which is {:g}x{:g}".format(*subject.frames_wh[row])


@check(
    "outside-image",
    "error",
    "box mostly outside its image",
    "Look for a wrong image size or box format. --fix clips it.",
)
def outside(subject: Subject) -> Iterator[Case]:
    return subject.boxes(_outside(subject)[1], lambda row: _frame(subject, row))


@check("out-of-bounds", "warning", "box reaches outside its image", "--fix clips it.")
def out_of_bounds(subject: Subject) -> Iterator[Case]:
    reaching, mostly = _outside(subject)
    return subject.boxes(reaching & ~mostly, lambda row: _frame(subject, row))


@check("zero-area", "error", "box without area", "It is usually a stray click. --fix removes it.")
def zero_area(subject: Subject) -> Iterator[Case]:
    return subject.boxes(box_areas(subject.xyxy) == 0)


def _stacked(subject: Subject, same_class: bool) -> Iterator[tuple[int, int]]:
    classes, (later, earlier, ious) = subject.dataset.category_ids, subject.stacked
    # A model may well give one place several classes.
    labels = np.asarray(subject.dataset.annotations["score"].is_null())[later] | same_class
    which = ((classes[later] == classes[earlier]) == same_class) & (ious >= SAME_IOU) & labels
    return iter(dict(zip(later[which].tolist(), earlier[which].tolist())).items())


@check("duplicate-box", "warning", "object labelled twice", "--fix keeps the first.")
def duplicate(subject: Subject) -> Iterator[Case]:
    return (subject.box(row, other=other) for row, other in _stacked(subject, True))


@check("two-classes", "warning", "one place with two classes", "Remove the one that is wrong.")
def two_classes(subject: Subject) -> Iterator[Case]:
    names, classes = subject.dataset.class_names, subject.dataset.category_ids
    return (
        subject.box(row, f"also {names[classes[other]]}", other)
        for row, other in _stacked(subject, False)
    )


def _outliers(subject: Subject, logs: Floats, among: Mask, least_spread: float) -> Floats:
    """How many times its class's median each value is, where that is far out; else NaN."""
    dataset, ratios = subject.dataset, np.full(len(logs), np.nan)
    rows = np.flatnonzero(among & (box_areas(subject.xyxy) > 0) & ~dataset.has("crowd"))
    rows = rows[grouping_order(dataset.category_ids[rows])]
    for own in np.split(rows, np.flatnonzero(np.diff(dataset.category_ids[rows])) + 1):
        if len(own) >= _FEWEST_TO_JUDGE:
            gaps = logs[own] - np.median(logs[own])
            far = np.abs(gaps) > _FAR_OUT * max(1.48 * np.median(np.abs(gaps)), least_spread)
            ratios[own[far]] = np.exp(gaps[far])
    return ratios


def _log_sides(subject: Subject) -> tuple[Floats, Mask]:
    """Also the boxes that no edge of the image cuts short."""
    xyxy = subject.xyxy
    whole = ((xyxy[:, :2] > 2) & ~(xyxy[:, 2:] >= subject.frames_wh - 2)).all(axis=1)
    return np.log((xyxy[:, 2:] - xyxy[:, :2]).clip(min=1e-6)), np.asarray(whole)


@check("extreme-size", "warning", "box far smaller or larger than its class", "Look at it.")
def extreme_size(subject: Subject) -> Iterator[Case]:
    logs = _log_sides(subject)[0].mean(axis=1) - np.nan_to_num(
        np.log(subject.frames_wh).mean(axis=1)
    )
    ratios = _outliers(subject, logs, np.ones(len(logs), bool), 0.25)
    return subject.boxes(~np.isnan(ratios), lambda row: f"{ratios[row]:.2g} times the usual side")


@check("extreme-shape", "warning", "box far wider or taller than its class", "Look at it.")
def extreme_shape(subject: Subject) -> Iterator[Case]:
    logs, whole = _log_sides(subject)
    ratios = _outliers(subject, logs[:, 0] - logs[:, 1], whole, 0.28)
    return subject.boxes(~np.isnan(ratios), lambda row: f"{ratios[row]:.2g} times the usual aspect")


@check(
    "polygon-off-box", "warning", "polygon and box disagree", "One was changed without the other."
)
def polygon_off_box(subject: Subject) -> Iterator[Case]:
    gaps, sides = (
        subject.dataset.polygon_gaps(),
        (subject.xyxy[:, 2:] - subject.xyxy[:, :2]).max(axis=1),
    )
    return subject.boxes(gaps > np.maximum(2, 0.05 * sides), lambda row: f"by {gaps[row]:.0f} px")


CHECKS = (
    outside,
    zero_area,
    out_of_bounds,
    duplicate,
    two_classes,
    extreme_size,
    extreme_shape,
    polygon_off_box,
)
