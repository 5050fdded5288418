"""Sample grids: images with their labels, truth beside prediction, or crops by class."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from annot.converters.options import Data, ReadOptions
from annot.errors import DataError
from annot.evaluation.inputs import load_sides
from annot.evaluation.options import ThresholdOptions
from annot.render.colors import Rgb, class_colors
from annot.render.crops import close_up
from annot.render.drawing import draw_objects, frame_of, picture_of
from annot.render.options import GridOptions
from annot.render.sampling import covering_images
from annot.render.sheet import Cell, Grid, compose
from annot.runs import Run
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.classes import class_counts, named_classes
from annot.schema.dataset import Dataset
from annot.schema.rows import Annotation, Sample

_CELL_SIDE, _CROP_SIDE = 440, 140
_MOST_CROP_ROWS = 30


def grid(
    data: Data | Run,
    predictions: Data | Run | None = None,
    *,
    classes: Sequence[str] | str = (),
    split: str | None = None,
    settings: GridOptions = GridOptions(),
    reading: ReadOptions = ReadOptions(skip_invalid=True),
) -> Grid:
    """Draw samples, of some `classes` or one `split` if given.

    For a run, or with predictions, each image is shown twice: truth beside prediction.
    """
    dataset, predictions = load_sides(data, predictions, replace(reading, split=split))
    if predictions is not None:
        from annot.evaluation.api import evaluation_of

        evaluation = evaluation_of(
            dataset, predictions, split, ThresholdOptions(threshold=settings.threshold)
        )
        dataset = evaluation.paired.truth
        predictions = evaluation.paired.predictions.select_annotations(evaluation.counted)
    elif split is not None:
        dataset = dataset.select_split(split)
    colors = class_colors(dataset.class_names, settings.palette)
    if classes:
        dataset, predictions = _narrowed(dataset, predictions, classes)
    if not len(dataset):
        raise DataError("There is no image to show.")
    if settings.crops:
        return _crops(dataset if predictions is None else predictions, settings, colors)

    rows = covering_images(
        dataset, settings.samples or (12 if predictions is None else 6), settings.seed
    )
    samples = [dataset[row] for row in rows]
    aspect = float(np.clip(np.median([(s.width or 4) / (s.height or 3) for s in samples]), 0.5, 2))
    cell_wh = round(_CELL_SIDE * min(aspect, 1)), round(_CELL_SIDE / max(aspect, 1))
    cells, shown = [], set()
    for row, sample in zip(rows, samples):
        picture = picture_of(sample, cell_wh)
        sides: dict[str, Sequence[Annotation]] = {_caption(sample): sample.annotations}
        if predictions is not None:
            predicted = f"predicted, score {evaluation.threshold:.2f} or more"
            sides = {
                f"truth: {sample.path}": sample.annotations,
                predicted: predictions[row].annotations,
            }
        for caption, objects in sides.items():
            cells.append(Cell(draw_objects(picture, frame_of(sample), objects, colors), caption))
            shown |= {each.label for each in objects}
    per_image = len(cells) // len(rows)
    usual = min(len(rows), max(4, round(len(rows) ** 0.5)) // per_image)
    columns = per_image * (settings.columns or usual)
    lines = [cells[start : start + columns] for start in range(0, len(cells), columns)]
    legend = {name: colors[name] for name in dataset.class_names if name in shown}
    return Grid(compose(lines, cell_wh, legend), tuple(sample.path for sample in samples))


def _caption(sample: Sample) -> str:
    notes = [sample.split, None if sample.labelled else "unlabelled"]
    return "  ·  ".join(filter(None, [sample.path, *notes]))


def _narrowed(
    dataset: Dataset, predictions: Dataset | None, classes: Sequence[str] | str
) -> tuple[Dataset, Dataset | None]:
    """Only these classes, and the images that have one."""
    keep = named_classes(dataset, classes)
    sides = [each.select_classes(keep) for each in (dataset, predictions) if each is not None]
    occupied = np.any([np.diff(each.offsets) > 0 for each in sides], axis=0)
    sides = [each.select_images(occupied) for each in sides]
    return sides[0], sides[1] if predictions is not None else None


def _crops(dataset: Dataset, settings: GridOptions, colors: Mapping[str, Rgb]) -> Grid:
    random, boxes = np.random.default_rng(settings.seed), dataset.boxes(BoxFormat.XYXY)
    usable = np.asarray(dataset.images["file"].is_valid())[dataset.image_ids] & (
        box_areas(boxes) > 0
    )
    counts = class_counts(dataset)
    lines, legend, paths = [], {}, []
    for index in sorted(np.argsort(-counts, kind="stable")[:_MOST_CROP_ROWS].tolist()):
        rows = random.permutation(np.flatnonzero(usable & (dataset.category_ids == index)))
        name, line = dataset.class_names[index], []
        for row in rows[: settings.samples or 10].tolist():
            sample = dataset[int(dataset.image_ids[row])]
            line.append(
                Cell(close_up(sample, [(boxes[row], colors[name])], _CROP_SIDE, context=1.25))
            )
            paths.append(sample.path)
        if line:
            lines.append(line)
            legend[f"{name} ({counts[index]:,})"] = colors[name]
    if not lines:
        raise DataError("There is no box on an image that was found, so nothing to crop.")
    return Grid(compose(lines, (_CROP_SIDE, _CROP_SIDE), legend, keyed=True), tuple(paths))
