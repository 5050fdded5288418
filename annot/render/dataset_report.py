"""A dataset and its faults as one HTML page."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from annot.arrays import Floats
from annot.checks.api import CheckResult, FindingGroup, check
from annot.checks.spec import Violation
from annot.converters.options import Data, ReadOptions
from annot.errors import UsageError
from annot.prepare.inputs import with_class_list
from annot.render import grids, plots
from annot.render.colors import Rgb, class_colors
from annot.render.drawing import close_up_windows, draw_objects, frame_size, load_picture
from annot.render.options import GridOptions
from annot.render.page import Page
from annot.render.pictures import MAX_PICTURED, PAGE_BYTES, encoded, in_turns, page_images
from annot.render.sampling import sample_covering_classes
from annot.runs import Run
from annot.runtime.parallel import in_threads
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.rows import Sample
from annot.schema.shapes import corners_of, extent
from annot.schema.splits import NO_SPLIT
from annot.summary import read_data_or_run, summarize

# The first few splits each get samples.
_MAX_SAMPLED_SPLITS = 5
_DEFAULT_SAMPLES = 8
_SAMPLE_SIDE = 1100
_SAMPLES_BYTES = 6_000_000
_FINDINGS_BYTES = PAGE_BYTES - _SAMPLES_BYTES - 4_000_000
_MAX_SHEET_SIDE = 8000
_CONTEXT = 2
# The pictures of findings share so many boxes beside the faulty ones.
_MAX_OTHER_BOXES = 40_000

Panel = dict[str, Any]


def dataset_report(
    data: Data | Run | CheckResult,
    *,
    classes: Sequence[str] | str = (),
    class_list: str | os.PathLike[str] | None = None,
    grid: grids.Grid | None = None,
    settings: GridOptions = GridOptions(),
    reading: ReadOptions = ReadOptions(skip_invalid=True),
) -> Page:
    """Every finding with its file and a picture, the class balance, box sizes and positions, and samples.

    It runs every check. To choose the checks, give it the result of `check`. The samples and the
    plots are of some `classes` if given, and the samples are drawn as the function `grid` draws
    them. A `grid` that is given is shown in their place.
    """
    if not isinstance(data, CheckResult):
        data = check(read_data_or_run(data, with_class_list(reading, class_list)))
    elif reading.split is not None:
        raise UsageError("The data has been checked already. Give the split to `check`.")
    dataset = data.dataset
    colors = class_colors(dataset.class_names, settings.palette)
    chosen = grids.select_classes(dataset, None, classes)[0] if classes else dataset
    if grid is None and settings.crops:
        grid = grids.grid(dataset, classes=classes, settings=settings)
    panels = _finding_panels(dataset, data.groups)
    images: dict[Any, Any] = _finding_images(dataset, [*panels.values()], colors)
    if grid:
        sheet = grid.image.copy()
        sheet.thumbnail((_MAX_SHEET_SIDE, _MAX_SHEET_SIDE))
        samples = {"": ["sheet"]}
        images["sheet"] = _drawn_image(sheet, "Samples", _SAMPLES_BYTES)
    else:
        samples = _add_samples(images, chosen, colors, settings)
    panels |= {key: [{"image": key}] for keys in samples.values() for key in keys}
    return Page.render(
        "dataset.html",
        data={"images": images, "panels": panels},
        summary=summarize(dataset),
        totals=data.totals,
        groups=data.groups,
        max_pictured=MAX_PICTURED,
        colors={name: _css(color) for name, color in colors.items()},
        chosen=chosen.class_names if classes else (),
        sizes=plots.box_sizes(chosen),
        positions=plots.box_positions(chosen),
        samples=samples,
        columns=1 if grid else settings.columns,
    )


def _css(color: Rgb) -> str:
    return f"#{bytes(color).hex()}"


def _add_samples(
    images: dict[Any, Any], dataset: Dataset, colors: Mapping[str, Rgb], settings: GridOptions
) -> dict[str, list[str]]:
    """Draw them into `images`, and give the keys of each split's."""
    samples: dict[str, Sample] = {}
    keys: dict[str, list[str]] = {}
    for split in dataset.splits[:_MAX_SAMPLED_SPLITS]:
        part = dataset.select_images(dataset.in_split(split))
        for row in sample_covering_classes(
            part, settings.samples or _DEFAULT_SAMPLES, settings.seed
        ):
            key = f"sample {len(samples)}"
            samples[key] = part[row]
            keys.setdefault(split or NO_SPLIT, []).append(key)
    # Fonts are not for several threads, so only the decoding is shared out.
    pictures = in_threads(_sample_picture, samples.values())
    for (key, sample), picture in zip(samples.items(), pictures):
        drawn = draw_objects(
            picture, frame_size(sample), sample.annotations, colors, captions=settings.captions
        )
        images[key] = _drawn_image(
            drawn, grids.sample_caption(sample), _SAMPLES_BYTES / len(samples)
        )
    return keys


def _sample_picture(sample: Sample) -> Image.Image:
    return load_picture(sample, (_SAMPLE_SIDE, _SAMPLE_SIDE))


def _drawn_image(picture: Image.Image, name: str, max_bytes: float) -> dict[str, Any]:
    layer = encoded(picture, max_bytes), [0, 0, *picture.size]
    return {"path": name, "size": picture.size, "layers": [layer]}


def _finding_panels(dataset: Dataset, groups: list[FindingGroup]) -> dict[str, list[Panel]]:
    """What to show of each finding that gets a picture, by its code and its number."""
    has_file = np.asarray(dataset.images["file"].is_valid())
    cases = [
        (kind, f"{group.code} {number}", case)
        for kind, group in enumerate(groups)
        for number, case in enumerate(group.violations[:MAX_PICTURED])
        if case.image is not None and has_file[case.image]
    ]
    order = in_turns(np.array([kind for kind, _, _ in cases], np.int64))[:MAX_PICTURED]
    return {cases[row][1]: _panels(dataset, cases[row][2]) for row in order.tolist()}


def _panels(dataset: Dataset, case: Violation) -> list[Panel]:
    """A close-up of its box if it has one, and otherwise its images."""
    if case.box is None or case.image is None:
        return [{"image": row} for row in (case.image, case.other_image) if row is not None]
    rows = {"other": case.other_box, "faulty": case.box}
    shapes = [_shape(dataset, row, style) for style, row in rows.items() if row is not None]
    around = extent([value for shape in shapes for ring in shape["rings"] for value in ring])
    frame_wh = np.nan_to_num(dataset.sizes_wh[case.image], nan=np.inf)
    window = close_up_windows(np.array([around]), frame_wh, _CONTEXT)[0]
    return [{"image": case.image, "window": window.round(1).tolist(), "shapes": shapes}]


def _shape(dataset: Dataset, row: int, style: str) -> dict[str, Any]:
    (box,) = dataset.annotations.slice(row, 1).to_pylist()
    xyxy = [box[name] for name in ("x1", "y1", "x2", "y2")]
    rings = [corners_of(xyxy, box["rotation"]).ravel(), *(box["polygons"] or ())]
    return {
        "xyxy": xyxy,
        "rings": [np.round(ring, 1).tolist() for ring in rings],
        "style": style,
        "caption": dataset.class_names[box["category_id"]],
        "below": style == "other",
    }


def _finding_images(
    dataset: Dataset, findings: list[list[Panel]], colors: Mapping[str, Rgb]
) -> dict[int, dict[str, Any]]:
    close_ups: dict[int, list[Floats]] = {}
    for panel in (panel for panels in findings for panel in panels):
        windows = close_ups.setdefault(panel["image"], [])
        if "window" in panel:
            windows.append(np.array(panel["window"]))
    images = page_images(dataset, close_ups, _FINDINGS_BYTES)
    xyxy = dataset.boxes(BoxFormat.XYXY)
    for row, image in images.items():
        first, stop = dataset.offsets[row : row + 2].tolist()
        rows = range(first, stop)[: _MAX_OTHER_BOXES // len(images)]
        names = [dataset.class_names[dataset.category_ids[each]] for each in rows]
        image["partial"] = len(rows) < stop - first
        image["boxes"] = [
            (box, name, _css(colors[name]))
            for box, name in zip(xyxy[rows].round(1).tolist(), names)
        ]
    return images
