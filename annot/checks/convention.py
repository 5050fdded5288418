"""The check for four numbers that mean something other than what their format says."""

from collections.abc import Iterator

from annot.arrays import Floats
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


CHECKS = (box_convention,)
