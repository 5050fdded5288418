"""The check for four numbers that mean something else than their format says."""

from collections.abc import Iterator

from annot.arrays import Floats
from annot.checks.spec import Case, Subject, check
from annot.converters.reading.box_guess import looks_normalized
from annot.schema.box_formats import BoxFormat, convert_boxes

_FEWEST = 5


@check(
    "box-convention",
    "error",
    "the boxes seem to be in another format",
    "Look at them with `annot inspect`. For COCO, YOLO, CSV and Hugging Face, pass --box-format.",
)
def convention(subject: Subject) -> Iterator[Case]:
    dataset = subject.dataset
    if len(subject.xyxy) < _FEWEST or not dataset.manifest.sources:
        return
    read_as = BoxFormat(dataset.manifest.sources[0].box_format)
    if likely := _likely(subject, read_as):
        yield Case(f"they were read as {read_as}, and are likely {likely}", 0)


def _likely(subject: Subject, read_as: BoxFormat) -> str | None:
    dataset, sizes = subject.dataset, subject.frames_wh
    numbers, unit = dataset.boxes(read_as), read_as.value.removeprefix(read_as.order)
    if not unit and looks_normalized(numbers):
        return f"{read_as}_normalized"
    # Reading put these corners in order. People drag the other way now and then, not this often.
    swapped = sum(each.count for each in dataset.findings if each.code == "swapped-corners")
    if read_as.order == "xyxy" and swapped >= 0.3 * len(numbers):
        return f"xywh{unit}"

    def misfit(xyxy: Floats) -> float:
        wrong = (
            (xyxy[:, :2] > xyxy[:, 2:])
            | (xyxy[:, :2] < -0.01 * sizes)
            | (xyxy[:, 2:] > 1.01 * sizes)
        )
        return float(wrong.any(axis=1).mean())

    own = misfit(subject.xyxy)
    if own < 0.1 or own * len(numbers) < 3:
        return None
    # In order of how hard it is to fit by chance.
    readings = {f"xyxy{unit}": convert_boxes(numbers, f"xyxy{unit}", "xyxy", sizes)}
    readings[f"{read_as} with x and y swapped"] = convert_boxes(
        numbers[:, [1, 0, 3, 2]], read_as, "xyxy", sizes
    )
    readings |= {
        f"{order}{unit}": convert_boxes(numbers, f"{order}{unit}", "xyxy", sizes)
        for order in ("xywh", "cxcywh")
    }
    best = min(readings, key=lambda name: misfit(readings[name]))
    return best if misfit(readings[best]) <= own / 8 else None


CHECKS = (convention,)
