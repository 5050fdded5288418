"""Checks of single boxes."""

from collections.abc import Iterator

import numpy as np

from annot.arrays import Floats, Mask, grouping_order
from annot.checks.spec import CheckContext, Violation, define_check
from annot.schema.box_formats import box_areas, reaches_outside

# A class needs this many boxes before one of them can be called an outlier.
_MIN_CLASS_BOXES = 20
# An outlier is this many robust standard deviations from its class's median.
_OUTLIER_DEVIATIONS = 6
# Turns a median absolute deviation into the standard deviation of a normal distribution.
_MAD_TO_STD = 1.48
# Floors on the deviation of log size and log aspect, or a uniform class would flag small differences.
_MIN_SIZE_STD = 0.25
_MIN_ASPECT_STD = 0.28
# A box this many pixels from an edge of the image may be cut short by it.
_EDGE_MARGIN = 2
# A polygon may miss its box by this many pixels, or by this share of the longer side if that is more.
_POLYGON_GAP_PIXELS = 2
_POLYGON_GAP_SHARE = 0.05


def _outside_boxes(context: CheckContext) -> tuple[Mask, Mask]:
    """The boxes that reach outside the image, and those that lie mostly there."""
    reaching = reaches_outside(context.xyxy, context.frames_wh)
    xyxy = context.xyxy[reaching]
    inside = np.fmin(xyxy.clip(min=0), np.tile(context.frames_wh[reaching], 2))
    mostly = reaching.copy()
    mostly[reaching] = box_areas(inside) < box_areas(xyxy) / 2
    return reaching, mostly


def _describe_image_size(context: CheckContext, row: int) -> str:
    width, height = context.frames_wh[row]
    return f"which is {width:g}x{height:g}"


@define_check(
    "outside-image",
    "error",
    "box mostly outside its image",
    "Look for a wrong image size or box format. --fix clips it.",
)
def outside_image(context: CheckContext) -> Iterator[Violation]:
    _, mostly = _outside_boxes(context)
    return context.at_boxes(mostly, lambda row: _describe_image_size(context, row))


@define_check("out-of-bounds", "warning", "box reaches outside its image", "--fix clips it.")
def out_of_bounds(context: CheckContext) -> Iterator[Violation]:
    reaching, mostly = _outside_boxes(context)
    return context.at_boxes(reaching & ~mostly, lambda row: _describe_image_size(context, row))


@define_check(
    "zero-area", "error", "box without area", "It is usually a stray click. --fix removes it."
)
def zero_area(context: CheckContext) -> Iterator[Violation]:
    return context.at_boxes(box_areas(context.xyxy) == 0)


def duplicate_boxes(context: CheckContext) -> dict[int, int]:
    """For each box that repeats an earlier one of its class, that earlier row."""
    later, earlier = context.coinciding_boxes
    same_class = context.dataset.category_ids[later] == context.dataset.category_ids[earlier]
    return dict(zip(later[same_class].tolist(), earlier[same_class].tolist()))


@define_check("duplicate-box", "warning", "object labelled twice", "--fix keeps the first.")
def duplicate_box(context: CheckContext) -> Iterator[Violation]:
    return (context.at_box(row, other=other) for row, other in duplicate_boxes(context).items())


@define_check(
    "two-classes", "warning", "one place with two classes", "Remove the one that is wrong."
)
def two_classes(context: CheckContext) -> Iterator[Violation]:
    dataset = context.dataset
    classes = dataset.category_ids
    later, earlier = context.coinciding_boxes
    # A model may well give one place several classes, so boxes with scores are exempt.
    conflicting = (classes[later] != classes[earlier]) & ~dataset.has("score")[later]
    others = dict(zip(later[conflicting].tolist(), earlier[conflicting].tolist()))
    for row, other in others.items():
        yield context.at_box(row, f"also {dataset.class_names[classes[other]]}", other)


def _outlier_ratios(
    context: CheckContext, log_values: Floats, among: Mask, min_std: float
) -> Floats:
    """For each outlier, how many times its class's median its value is. NaN for the other boxes."""
    classes = context.dataset.category_ids
    rows = np.flatnonzero(among & (box_areas(context.xyxy) > 0) & ~context.dataset.has("crowd"))
    rows = rows[grouping_order(classes[rows])]
    ratios = np.full(len(log_values), np.nan)
    for class_rows in np.split(rows, np.flatnonzero(np.diff(classes[rows])) + 1):
        if len(class_rows) >= _MIN_CLASS_BOXES:
            deviations = log_values[class_rows] - np.median(log_values[class_rows])
            std = max(_MAD_TO_STD * np.median(np.abs(deviations)), min_std)
            is_outlier = np.abs(deviations) > _OUTLIER_DEVIATIONS * std
            ratios[class_rows[is_outlier]] = np.exp(deviations[is_outlier])
    return ratios


def _log_sizes_wh(xyxy: Floats) -> Floats:
    """A side of 0 is raised a little, so that it has a logarithm."""
    return np.asarray(np.log((xyxy[:, 2:] - xyxy[:, :2]).clip(min=1e-6)))


@define_check("extreme-size", "warning", "box far smaller or larger than its class", "Look at it.")
def extreme_size(context: CheckContext) -> Iterator[Violation]:
    """Sizes are relative to the image's, where that is known."""
    log_image_sides = np.nan_to_num(np.log(context.frames_wh).mean(axis=1))
    log_sides = _log_sizes_wh(context.xyxy).mean(axis=1) - log_image_sides
    ratios = _outlier_ratios(context, log_sides, np.ones(len(log_sides), bool), _MIN_SIZE_STD)
    return context.at_boxes(
        ~np.isnan(ratios), lambda row: f"{ratios[row]:.2g} times the median side"
    )


@define_check("extreme-shape", "warning", "box far wider or taller than its class", "Look at it.")
def extreme_shape(context: CheckContext) -> Iterator[Violation]:
    xyxy = context.xyxy
    at_edge = (xyxy[:, :2] <= _EDGE_MARGIN) | (xyxy[:, 2:] >= context.frames_wh - _EDGE_MARGIN)
    uncut = ~np.asarray(at_edge.any(axis=1))
    log_widths, log_heights = _log_sizes_wh(xyxy).T
    ratios = _outlier_ratios(context, log_widths - log_heights, uncut, _MIN_ASPECT_STD)
    return context.at_boxes(
        ~np.isnan(ratios), lambda row: f"{ratios[row]:.2g} times the median aspect"
    )


@define_check(
    "polygon-off-box", "warning", "polygon and box disagree", "One was changed without the other."
)
def polygon_off_box(context: CheckContext) -> Iterator[Violation]:
    gaps = context.dataset.polygon_gaps()
    longer_sides = (context.xyxy[:, 2:] - context.xyxy[:, :2]).max(axis=1)
    tolerance = np.maximum(_POLYGON_GAP_PIXELS, _POLYGON_GAP_SHARE * longer_sides)
    return context.at_boxes(gaps > tolerance, lambda row: f"by {gaps[row]:.0f} px")


CHECKS = (
    outside_image,
    zero_area,
    out_of_bounds,
    duplicate_box,
    two_classes,
    extreme_size,
    extreme_shape,
    polygon_off_box,
)
