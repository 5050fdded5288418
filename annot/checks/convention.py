"""The checks for four numbers that mean something other than what their format says."""

from collections.abc import Iterator

import numpy as np

from annot.arrays import Floats, Ints
from annot.checks.spec import CheckContext, Violation, define_check
from annot.converters.reading.box_guess import looks_normalized
from annot.schema.box_formats import BoxFormat, convert_boxes

# Fewer boxes than this say nothing about their format.
_MIN_BOXES = 5
# People drag a box the other way now and then, but not for this share of all boxes.
_SWAPPED_CORNERS_SHARE = 0.3
# A box fits its image if it reaches outside by no more than this share of it.
_EDGE_TOLERANCE = 0.01
# The format is doubted if this share of the boxes, and this many, do not fit.
_MIN_MISFIT_SHARE = 0.1
_MIN_MISFITS = 3
# Another format is named if it leaves this many times fewer boxes that do not fit.
_MIN_IMPROVEMENT = 8

# Where boxes lie says something only in this many images, and with this many boxes.
_MIN_CROWDED_IMAGES, _MIN_CROWDED_BOXES = 8, 20
# This share of the boxes may lie anywhere.
_STRAY_SHARE = 0.01
# They crowd into a corner if the rectangle from there that holds them has at most this area...
_MAX_CORNER_AREA = 0.6
# ...and each margin at its far sides is this wide, and this many times the margin opposite.
_MIN_FAR_MARGIN, _MIN_MARGIN_RATIO = 0.1, 3


@define_check(
    "box-convention",
    "error",
    "the boxes seem to be in another format",
    "Look at them with `annot inspect`. For COCO, YOLO, CSV and Hugging Face, pass --box-format.",
)
def box_convention(context: CheckContext) -> Iterator[Violation]:
    dataset = context.dataset
    if len(context.xyxy) < _MIN_BOXES or not dataset.manifest.sources:
        return
    read_as = BoxFormat(dataset.manifest.sources[0].box_format)
    if likely := _likely_format(context, read_as):
        yield Violation(f"they were read as {read_as}, and are likely {likely}", 0)


def _likely_format(context: CheckContext, read_as: BoxFormat) -> str | None:
    dataset, sizes_wh = context.dataset, context.frames_wh
    numbers = dataset.boxes(read_as)
    unit = read_as.value.removeprefix(read_as.order)
    if not unit and looks_normalized(numbers):
        return f"{read_as}_normalized"
    # Reading has put these corners in order, so only its findings tell of them.
    swapped = sum(each.count for each in dataset.findings if each.code == "swapped-corners")
    if read_as.order == "xyxy" and swapped >= _SWAPPED_CORNERS_SHARE * len(numbers):
        return f"xywh{unit}"

    misfit = _misfit_share(context.xyxy, sizes_wh)
    if misfit < _MIN_MISFIT_SHARE or misfit * len(numbers) < _MIN_MISFITS:
        return None

    def misfit_as(box_format: str, values: Floats = numbers) -> float:
        return _misfit_share(convert_boxes(values, box_format, BoxFormat.XYXY, sizes_wh), sizes_wh)

    # The first of equals wins, so those that are least likely to fit by chance come first.
    misfits = {
        f"xyxy{unit}": misfit_as(f"xyxy{unit}"),
        f"{read_as} with x and y swapped": misfit_as(read_as, numbers[:, [1, 0, 3, 2]]),
        f"xywh{unit}": misfit_as(f"xywh{unit}"),
        f"cxcywh{unit}": misfit_as(f"cxcywh{unit}"),
    }
    best = min(misfits, key=misfits.__getitem__)
    return best if misfits[best] <= misfit / _MIN_IMPROVEMENT else None


def _misfit_share(xyxy: Floats, sizes_wh: Floats) -> float:
    """The share of boxes that have their corners in the wrong order or reach outside the image."""
    top_left, bottom_right = xyxy[:, :2], xyxy[:, 2:]
    wrong = (
        (top_left > bottom_right)
        | (top_left < -_EDGE_TOLERANCE * sizes_wh)
        | (bottom_right > (1 + _EDGE_TOLERANCE) * sizes_wh)
    )
    return float(wrong.any(axis=1).mean())


@define_check(
    "boxes-in-a-corner",
    "warning",
    "the boxes crowd into one corner of their images",
    "They may be for images of another size. Look at them with `annot inspect`.",
)
def boxes_in_a_corner(context: CheckContext) -> Iterator[Violation]:
    """An export can be broken as a whole, in one split, or for the images of one size."""
    dataset = context.dataset
    shares = context.xyxy / np.tile(context.frames_wh, 2)
    unreported = np.all(np.isfinite(shares), axis=1)
    for name, rows in _parts(context):
        rows = rows[unreported[rows]]
        images = np.unique(dataset.image_ids[rows])
        enough = len(rows) >= _MIN_CROWDED_BOXES and len(images) >= _MIN_CROWDED_IMAGES
        if enough and (place := _crowded_corner(shares[rows])):
            unreported[rows] = False
            yield Violation(f"in {name}, they lie within {place}", int(images[0]))


def _parts(context: CheckContext) -> Iterator[tuple[str, Ints]]:
    """The rows of all boxes, of those in each split, and of those in the images of each size."""
    dataset = context.dataset
    yield "all images", np.arange(len(context.xyxy))
    for split in filter(None, dataset.splits):
        yield f"the split {split}", np.flatnonzero(dataset.in_split(split)[dataset.image_ids])
    sizes, kinds, counts = np.unique(
        dataset.sizes_wh, axis=0, return_inverse=True, return_counts=True
    )
    kind_of_box = kinds.ravel()[dataset.image_ids]
    for kind in np.flatnonzero(counts >= _MIN_CROWDED_IMAGES):
        width, height = sizes[kind]
        yield f"the images of {width:g} x {height:g}", np.flatnonzero(kind_of_box == kind)


def _crowded_corner(shares: Floats) -> str | None:
    """The part of the image that holds these boxes, which are xyxy from 0 to 1, if it is a corner."""
    margins = np.quantile(np.hstack([shares[:, :2], 1 - shares[:, 2:]]), _STRAY_SHARE, axis=0)
    before, after = margins.clip(min=0).reshape(2, 2)
    near, far = np.minimum(before, after), np.maximum(before, after)
    one_sided = (far >= _MIN_FAR_MARGIN) & (far >= _MIN_MARGIN_RATIO * near)
    if not one_sided.all() or np.prod(1 - far) > _MAX_CORNER_AREA:
        return None
    across, down = np.where(before < after, ["left", "top"], ["right", "bottom"])
    return f"the {across} {1 - far[0]:.0%} and the {down} {1 - far[1]:.0%}"


CHECKS = (box_convention, boxes_in_a_corner)
