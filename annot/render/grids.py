"""Sample grids: images with their labels, truth beside prediction, or crops by class."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image

from annot.arrays import Ints
from annot.converters.options import Data, ReadOptions
from annot.errors import DataError, OutputError, UsageError
from annot.evaluation.inputs import load_data_and_predictions
from annot.evaluation.options import ThresholdOptions
from annot.evaluation.verdicts import MISTAKES, Verdict
from annot.images.decoding import encode_drawing
from annot.output.staging import save_with_checksum
from annot.prepare.inputs import with_class_list
from annot.render.captions import draw_banner
from annot.render.colors import MISTAKE_COLOR, Rgb, class_colors
from annot.render.drawing import (
    DEFAULT_HEIGHT,
    DEFAULT_WIDTH,
    draw_close_up,
    draw_objects,
    frame_size,
    load_picture,
)
from annot.render.options import DEFAULT_SAMPLES, GridOptions
from annot.render.sampling import sample_covering_classes
from annot.render.sheet import Cell, compose_sheet
from annot.runs import Run
from annot.schema import extras
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.classes import class_counts, named_classes
from annot.schema.dataset import Dataset
from annot.schema.rows import Annotation, Sample
from annot.settings import Names

_IMAGE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
# Cells have the median shape of their images, within these ratios of width to height.
_CELL_SIDE = 440
_MIN_ASPECT, _MAX_ASPECT = 0.5, 2
# By default a row has this many cells, or more if that makes the grid square.
_MIN_ROW_CELLS = 4
_CROP_SIDE = 140
_CROP_CONTEXT = 1.25
_DEFAULT_CROPS_PER_CLASS = 10
_MAX_CROP_CLASSES = 30
_MISTAKE = "mistake"


@dataclass(frozen=True)
class Grid:
    """A finished sheet. `paths` names the images on it. It shows itself in a notebook."""

    image: Image.Image
    paths: tuple[str, ...]
    source: Dataset = field(repr=False, compare=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a PNG or JPEG. It replaces only a file that annot wrote and that is unchanged.

        It never replaces an image of the dataset that it was drawn from.
        """
        path = Path(path)
        image_format = _IMAGE_FORMATS.get(path.suffix.lower())
        if image_format is None:
            raise UsageError(f"A grid is saved as .png or .jpg; got {path}.")
        if path.exists() and _is_image_of(self.source, path):
            raise OutputError(f"{path} is one of the dataset's images. Choose another name.")
        save_with_checksum(encode_drawing(self.image, image_format), path)

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.image.save(content, "PNG", compress_level=1)
        return content.getvalue()


def _is_image_of(dataset: Dataset, path: Path) -> bool:
    """Only files with its name are looked up on disk, as a dataset can have millions."""
    names = (path.name, path.resolve().name)
    files = dataset.images["file"].drop_null().to_pylist()
    candidates = (file for file in files if file.endswith(names))
    return any(os.path.exists(file) and path.samefile(file) for file in candidates)


def grid(
    data: Data | Run,
    predictions: Data | Run | None = None,
    *,
    classes: Sequence[str] | str = (),
    split: Names | None = None,
    class_list: str | os.PathLike[str] | None = None,
    settings: GridOptions = GridOptions(),
    reading: ReadOptions = ReadOptions(skip_invalid=True),
) -> Grid:
    """Draw samples, of some `classes` or of a `split` if given.

    For a run, or with predictions, each image is shown twice: truth beside prediction, with the
    mistakes in red. Records that cannot be read are logged and skipped. `class_list` is the file of
    class names that `--classes` gives to the reader.
    """
    reading = replace(with_class_list(reading, class_list), split=split)
    source, predictions = load_data_and_predictions(data, predictions, reading)
    threshold = 0.0
    if predictions is None:
        dataset = source if split is None else source.select_split(split)
    else:
        dataset, predictions, threshold = _pair_with_truth(source, predictions, split, settings)
    colors = class_colors(dataset.class_names, settings.palette)
    if classes:
        dataset, predictions = select_classes(dataset, predictions, classes)
    if not len(dataset):
        raise DataError("There is no image to show.")
    if settings.crops:
        cropped = dataset if predictions is None else predictions
        image, paths = _draw_crops(cropped, settings, colors)
    else:
        image, paths = _draw_samples(dataset, predictions, threshold, settings, colors)
    return Grid(image, tuple(paths), source)


def captioned_grid(dataset: Dataset, captions: Sequence[str]) -> Grid:
    """Every image in its order, with a caption before its name."""
    samples = list(dataset)
    colors, cell_wh = class_colors(dataset.class_names), _cell_size(samples)
    cells = [
        Cell(
            draw_objects(load_picture(each, cell_wh), frame_size(each), each.annotations, colors),
            f"{caption}  ·  {each.path}",
        )
        for each, caption in zip(samples, captions)
    ]
    lines = list(batched(cells, max(_MIN_ROW_CELLS, round(len(cells) ** 0.5))))
    legend = {name: colors[name] for name, n in zip(colors, class_counts(dataset)) if n}
    paths = tuple(each.path for each in samples)
    return Grid(compose_sheet(lines, cell_wh[0], legend), paths, dataset)


def _pair_with_truth(
    truth: Dataset, predictions: Dataset, split: Names | None, settings: GridOptions
) -> tuple[Dataset, Dataset, float]:
    """The truth and the predictions that reach the threshold, image by image, and that threshold."""
    from annot.evaluation.api import evaluate_datasets

    choice = ThresholdOptions(threshold=settings.threshold)
    evaluation = evaluate_datasets(truth, predictions, split, choice)
    truth, predictions = evaluation.aligned.truth, evaluation.aligned.predictions
    shown = predictions.select_annotations(evaluation.counted)
    of_predictions: dict[Verdict, str] = {kind: kind.caption for kind in MISTAKES}
    of_truth = dict.fromkeys(MISTAKES, "true") | {Verdict.MISSED: Verdict.MISSED.caption}
    return (
        _with_mistakes(truth, evaluation.true.verdicts, of_truth),
        _with_mistakes(shown, evaluation.predicted.verdicts[evaluation.counted], of_predictions),
        evaluation.threshold,
    )


def _with_mistakes(dataset: Dataset, verdicts: Ints, captions: Mapping[Verdict, str]) -> Dataset:
    """In its extras, a box's mistake stays with it through any selection."""
    packed = {kind: extras.pack({_MISTAKE: {"caption": text}}) for kind, text in captions.items()}
    return dataset.with_annotations(extras=list(map(packed.get, verdicts.tolist())))


def _mistakes_among(objects: Sequence[Annotation]) -> dict[int, str]:
    marked = (each.extras.get(_MISTAKE) for each in objects)
    return {row: mistake["caption"] for row, mistake in enumerate(marked) if mistake}


def select_classes(
    dataset: Dataset, predictions: Dataset | None, classes: Sequence[str] | str
) -> tuple[Dataset, Dataset | None]:
    """Only these classes, and the images that have one in their labels or predictions."""
    keep = named_classes(dataset, classes)
    dataset = dataset.select_classes(keep)
    has_boxes = np.diff(dataset.offsets) > 0
    if predictions is not None:
        predictions = predictions.select_classes(keep)
        has_boxes |= np.diff(predictions.offsets) > 0
        predictions = predictions.select_images(has_boxes)
    return dataset.select_images(has_boxes), predictions


def _draw_samples(
    dataset: Dataset,
    predictions: Dataset | None,
    threshold: float,
    settings: GridOptions,
    colors: Mapping[str, Rgb],
) -> tuple[Image.Image, list[str]]:
    cells_per_image = 1 if predictions is None else 2
    count = settings.samples or DEFAULT_SAMPLES // cells_per_image
    rows = sample_covering_classes(dataset, count, settings.seed)
    samples = [dataset[row] for row in rows]
    cell_wh = _cell_size(samples)
    cells = []
    shown_classes = set()
    for row, sample in zip(rows, samples):
        if predictions is None:
            panels = {sample_caption(sample): sample.annotations}
        else:
            panels = {
                f"truth: {sample.path}": sample.annotations,
                f"predicted, score {threshold:.2f} or more": predictions[row].annotations,
            }
        picture = load_picture(sample, cell_wh)
        for caption, objects in panels.items():
            mistakes = None if predictions is None else _mistakes_among(objects)
            drawn = draw_objects(
                picture,
                frame_size(sample),
                objects,
                colors,
                captions=settings.captions,
                mistakes=mistakes,
            )
            cells.append(Cell(drawn, caption))
            shown_classes |= {each.label for each in objects}

    default_cells = max(_MIN_ROW_CELLS, round(len(rows) ** 0.5))
    images_per_line = settings.columns or min(len(rows), default_cells // cells_per_image)
    columns = images_per_line * cells_per_image
    lines = [cells[start : start + columns] for start in range(0, len(cells), columns)]
    legend = {name: colors[name] for name in dataset.class_names if name in shown_classes}
    if predictions is not None:
        legend["thick: a mistake"] = MISTAKE_COLOR
    return compose_sheet(lines, cell_wh[0], legend), [sample.path for sample in samples]


def _cell_size(samples: Sequence[Sample]) -> tuple[int, int]:
    aspects = [(each.width or DEFAULT_WIDTH) / (each.height or DEFAULT_HEIGHT) for each in samples]
    aspect = float(np.clip(np.median(aspects), _MIN_ASPECT, _MAX_ASPECT))
    return round(_CELL_SIDE * min(aspect, 1)), round(_CELL_SIDE / max(aspect, 1))


def sample_caption(sample: Sample) -> str:
    parts = [sample.path]
    if sample.split:
        parts.append(sample.split)
    if not sample.labelled:
        parts.append("unlabelled")
    return "  ·  ".join(parts)


def _draw_crops(
    dataset: Dataset, settings: GridOptions, colors: Mapping[str, Rgb]
) -> tuple[Image.Image, list[str]]:
    """Lines of objects, random ones by default, for each of the commonest classes."""
    rng = np.random.default_rng(settings.seed)
    boxes = dataset.boxes(BoxFormat.XYXY)
    has_file = np.asarray(dataset.images["file"].is_valid())
    usable = has_file[dataset.image_ids] & (box_areas(boxes) > 0)
    counts = class_counts(dataset)
    rows_by_class = {}
    for index in sorted(np.argsort(-counts, kind="stable")[:_MAX_CROP_CLASSES].tolist()):
        rows = rng.permutation(np.flatnonzero(usable & (dataset.category_ids == index)))
        if settings.lowest_first:
            rows = rows[np.argsort(dataset.scores[rows], kind="stable")]
        if len(rows):
            rows_by_class[index] = rows[: settings.samples or _DEFAULT_CROPS_PER_CLASS].tolist()
    if not rows_by_class:
        raise DataError("There is no box on an image that was found, so nothing to crop.")

    def crop(row: int) -> tuple[Cell, str]:
        image = int(dataset.image_ids[row])
        sample = dataset[image]
        box = sample.annotations[row - dataset.offsets[image]]
        mistake = _mistakes_among([box]).get(0)
        color = MISTAKE_COLOR if mistake else colors[box.label]
        picture = draw_close_up(sample, boxes[row], color, _CROP_SIDE, _CROP_CONTEXT)
        if mistake and settings.captions:
            draw_banner(picture, mistake, MISTAKE_COLOR)
        return Cell(picture, sample.path.rpartition("/")[2]), sample.path

    total = sum(map(len, rows_by_class.values()))
    columns = settings.columns or max(_DEFAULT_CROPS_PER_CLASS, round(total**0.5))
    lines: list[Sequence[Cell]] = []
    paths: list[str] = []
    legend, legend_rows = {}, []
    for index, chosen in rows_by_class.items():
        name = dataset.class_names[index]
        legend[f"{name} ({counts[index]:,})"] = colors[name]
        legend_rows.append(len(lines))
        cells, shown = zip(*map(crop, chosen))
        lines += batched(cells, columns)
        paths += shown
    return compose_sheet(lines, _CROP_SIDE, legend, legend_rows), paths
