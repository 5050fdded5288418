"""A dataset and its faults as one HTML page."""

from collections.abc import Mapping

from PIL import Image

from annot.arrays import Floats
from annot.checks.api import CheckResult, check
from annot.checks.spec import Violation
from annot.converters.options import Data, ReadOptions
from annot.errors import UsageError
from annot.render import plots
from annot.render.colors import Rgb, class_colors
from annot.render.drawing import draw_close_up, draw_objects, frame_size, load_picture
from annot.render.grids import grid
from annot.render.options import GridOptions
from annot.render.page import Page
from annot.runs import Run
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT
from annot.summary import read_data_or_run, summarize

_MAX_EXAMPLES = 8
_EXAMPLE_SIDE = 260
_FAULTY_BOX_COLOR, _OTHER_BOX_COLOR = (255, 45, 45), (30, 136, 229)
# The first few splits each get a grid.
_MAX_GRIDS = 5
_GRID = GridOptions(samples=8)


def dataset_report(
    data: Data | Run | CheckResult, *, reading: ReadOptions = ReadOptions(skip_invalid=True)
) -> Page:
    """Class balance, box sizes and positions, sample grids, and each kind of finding in pictures.

    It runs every check. To choose the checks, give it the result of `check`.
    """
    if not isinstance(data, CheckResult):
        data = check(read_data_or_run(data, reading))
    elif reading.split is not None:
        raise UsageError("The data has been checked already. Give the split to `check`.")
    dataset = data.dataset
    colors = class_colors(dataset.class_names)
    xyxy = dataset.boxes(BoxFormat.XYXY)
    groups = []
    for group in data.groups:
        examples = group.violations[:_MAX_EXAMPLES]
        pictures = [_illustrate(each, dataset, xyxy, colors) for each in examples]
        groups.append(group._asdict() | {"pictures": pictures})
    splits = [split or NO_SPLIT for split in dataset.splits[:_MAX_GRIDS]]
    return Page.render(
        "dataset.html",
        summary=summarize(dataset),
        groups=groups,
        max_examples=_MAX_EXAMPLES,
        sizes=plots.box_sizes(dataset),
        positions=plots.box_positions(dataset),
        grids={split: grid(dataset, split=split, settings=_GRID).image for split in splits},
    )


def _illustrate(
    violation: Violation, dataset: Dataset, xyxy: Floats, colors: Mapping[str, Rgb]
) -> list[Image.Image]:
    """A close-up of its box if it has one, and otherwise its images with their labels."""
    rows = (violation.image, violation.other_image)
    samples = [dataset[row] for row in rows if row is not None]
    samples = [sample for sample in samples if sample.file]
    if violation.box is not None and samples:
        outlines = [(xyxy[violation.box], _FAULTY_BOX_COLOR)]
        if violation.other_box is not None:
            outlines.insert(0, (xyxy[violation.other_box], _OTHER_BOX_COLOR))
        return [draw_close_up(samples[0], outlines, _EXAMPLE_SIDE, context=2)]
    pictures = []
    for sample in samples:
        picture = load_picture(sample, (_EXAMPLE_SIDE, _EXAMPLE_SIDE))
        pictures.append(draw_objects(picture, frame_size(sample), sample.annotations, colors))
    return pictures
