"""A dataset and its faults as one HTML page."""

from typing import Any

from PIL import Image

from annot.checks.api import Checked
from annot.checks.spec import Case
from annot.render import plots
from annot.render.colors import class_colors
from annot.render.crops import close_up
from annot.render.drawing import draw_objects, frame_of, picture_of
from annot.render.grids import grid
from annot.render.options import GridOptions
from annot.render.page import Page
from annot.schema.box_formats import BoxFormat
from annot.schema.splits import NO_SPLIT
from annot.summary import summarize

_EXAMPLES, _SIDE = 8, 260
_FAULT, _OTHER = (255, 45, 45), (30, 136, 229)


def dataset_report(checked: Checked) -> Page:
    """Class balance, box sizes and positions, sample grids, and each kind of finding in pictures."""
    dataset = checked.dataset
    colors, xyxy = class_colors(dataset.class_names), dataset.boxes(BoxFormat.XYXY)

    def pictures(case: Case) -> list[Image.Image]:
        samples = [dataset[row] for row in (case.image, case.other_image) if row is not None]
        samples = [sample for sample in samples if sample.file]
        if case.box is not None and samples:
            outlines = [
                (xyxy[row], color)
                for row, color in ((case.other_box, _OTHER), (case.box, _FAULT))
                if row is not None
            ]
            return [close_up(samples[0], outlines, _SIDE, context=2)]
        return [
            draw_objects(picture_of(s, (_SIDE, _SIDE)), frame_of(s), s.annotations, colors)
            for s in samples
        ]

    groups: list[dict[str, Any]] = [
        group._asdict() | {"pictures": [pictures(case) for case in group.cases[:_EXAMPLES]]}
        for group in checked.groups
    ]
    return Page.render(
        "dataset.html",
        summary=summarize(dataset),
        groups=groups,
        examples=_EXAMPLES,
        sizes=plots.box_sizes(dataset),
        positions=plots.box_positions(dataset),
        grids={
            name or NO_SPLIT: grid(
                dataset, split=name or NO_SPLIT, settings=GridOptions(samples=8)
            ).image
            for name in dataset.splits[:5]
        },
    )
