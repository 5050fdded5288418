# Written by `make stubs` from the functions and their settings. Do not edit.
# ruff: noqa: E501

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import datasets
import pandas as pd
from numpy.typing import ArrayLike

from annot.arrays import Floats
from annot.auditing.options import AuditOptions
from annot.auditing.result import Audit as Audit
from annot.checks.api import CheckResult
from annot.converters.options import ClassIds, Data, VocPixels, YoloTask
from annot.converters.registry import formats as formats
from annot.converters.writing.api import Report as Report
from annot.differences.annotators import Agreement
from annot.differences.api import Difference
from annot.errors import AmbiguityError as AmbiguityError
from annot.errors import AnnotError as AnnotError
from annot.errors import DataError as DataError
from annot.errors import LossError as LossError
from annot.errors import OutputError as OutputError
from annot.errors import SchemaError as SchemaError
from annot.errors import SetupError as SetupError
from annot.errors import UsageError as UsageError
from annot.evaluation.api import compare as compare
from annot.evaluation.result import Evaluation as Evaluation
from annot.feature_cache import cache as cache
from annot.findings import Finding as Finding
from annot.interop.predictions import ClassNames
from annot.interop.torch_dataset import TorchDataset, Transforms
from annot.labelling.options import DEFAULT_TOOL
from annot.labelling.picking import File
from annot.labelling.result import Picks as Picks
from annot.labelling.rounds import Round as Round
from annot.prepare.inputs import PerInput
from annot.render import grids
from annot.render.evaluation_report import report as report
from annot.render.grids import Grid
from annot.render.options import Palette
from annot.render.page import Page
from annot.runs import Run as Run
from annot.schema.box_formats import DECIMAL_ROUNDING
from annot.schema.box_formats import BoxFormat as BoxFormat
from annot.schema.box_formats import convert_boxes as convert_boxes
from annot.schema.dataset import Dataset as Dataset
from annot.schema.rows import Annotation as Annotation
from annot.schema.rows import Box as Box
from annot.schema.rows import Category as Category
from annot.schema.rows import Rle as Rle
from annot.schema.rows import Rotation as Rotation
from annot.schema.rows import Sample as Sample
from annot.settings import Names
from annot.sharing.publishing import Publication
from annot.sharing.serving import serve as serve
from annot.trainers.export.api import Export
from annot.trainers.prediction.api import SavedPredictions
from annot.trainers.prediction.detections import Detections as Detections
from annot.trainers.prediction.model import ImageInput, ModelName
from annot.trainers.prediction.model import Model as Model
from annot.trainers.prediction.videos import SavedVideoPredictions
from annot.trainers.settings import Augment, Device, Precision
from annot.trainers.training.range_test import RangeTest
from annot.video.sampling import frames as frames
from annot.viewer.api import Viewer as Viewer
from annot.viewer.pulling import Review

__version__: str

def agreement(
    export: str | os.PathLike[str], *,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = True, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Agreement:  # fmt: skip
    """Compare the annotators of a Prodigy or Label Studio export.

    It also takes the options of `read`.
    """

def audit(
    data: Data | Run, predictions: Data | Run | None=None, *, out: str | os.PathLike[str] | None=None, to: str | None=None,
    folds: int | None = None, save_predictions: str | Path | None = None, min_score: float = 0.2, include_training: bool = False,
    model: str | os.PathLike[str] | None = None, backbone: str | None = None, epochs: int | None = None, max_minutes: float | None = None, image_size: int | None = None, batch_size: int | None = None, learning_rate: float | None = None, weight_decay: float | None = None, warmup: float = 0.03, clip: float = 0.1, freeze: Literal['none', 'backbone', 'body'] | None = None, augment: Augment | None = None, flip: bool = True, average: bool = True, patience: int = 15, precision: Precision | None = None, device: Device = None, compile: bool = False, seed: int = 0, trust_boxes: bool = False, tensorboard: bool = False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
    images: Literal['copy', 'link', 'none'] = 'copy', strict: bool = False, force: bool = False,
) -> Audit:  # fmt: skip
    """Rank likely faults in the labels.

    Given only data, or `folds`, it checks every image by cross-validation, to which the training
    options apply. Otherwise it uses the predictions, or a run's on its val and test splits. A
    model agrees with the faults that it has learnt, so the images that it trained on are left out,
    unless `include_training` is set.

    If there are suspects, their images are written to the folder `out`, to be labelled again: in
    the format `to`, else in that of the data.

    Args:
        folds: Cross-validate with this many models, each as long as a run of `train`.
        save_predictions: Keep the folds' predictions in this folder, for `annot view`.
        min_score: List suspects from this score up.
        include_training: Also audit images that the model trained on.

    It also takes the options of `train` and `read` and `write`.
    """

def augmented(
    dataset: Data, count: int=12, *,
    model: str | os.PathLike[str] | None = None, backbone: str | None = None, epochs: int | None = None, max_minutes: float | None = None, image_size: int | None = None, batch_size: int | None = None, learning_rate: float | None = None, weight_decay: float | None = None, warmup: float = 0.03, clip: float = 0.1, freeze: Literal['none', 'backbone', 'body'] | None = None, augment: Augment | None = None, flip: bool = True, average: bool = True, patience: int = 15, precision: Precision | None = None, device: Device = None, compile: bool = False, seed: int = 0, trust_boxes: bool = False, tensorboard: bool = False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """Images from the first epochs of a run with these settings, as a dataset for `grid`.

    It also takes the options of `train` and `read`.
    """

def check(
    data: Data | Run, *,
    select: Names | None = None, ignore: Names | None = None, quick: bool = False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = True, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> CheckResult:  # fmt: skip
    """Find faults in files, boxes, classes and splits. Of a run, check the images that it used.

    Records that cannot be read are among the findings.

    Args:
        select: Run only these checks: codes with commas between them.
        ignore: Leave out these checks.
        quick: Leave out the checks that decode every image.

    It also takes the options of `read`.
    """

def convert(
    source: Data, out: str | os.PathLike[str], to: str, *,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
    images: Literal['copy', 'link', 'none'] = 'copy', strict: bool = False, force: bool = False,
) -> Report:  # fmt: skip
    """Convert `source` into the folder `out`, in the format `to`.

    It also takes the options of `read` and `write`.
    """

def cross_validate(
    data: Data, folds: int=3, *,
    model: str | os.PathLike[str] | None = None, backbone: str | None = None, epochs: int | None = None, max_minutes: float | None = None, image_size: int | None = None, batch_size: int | None = None, learning_rate: float | None = None, weight_decay: float | None = None, warmup: float = 0.03, clip: float = 0.1, freeze: Literal['none', 'backbone', 'body'] | None = None, augment: Augment | None = None, flip: bool = True, average: bool = True, patience: int = 15, precision: Precision | None = None, device: Device = None, compile: bool = False, seed: int = 0, trust_boxes: bool = False, tensorboard: bool = False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """Train `folds` models, each without one part of the images, and predict on that part.

    `epochs` and `max_minutes` are for each fold.

    It also takes the options of `train` and `read`.
    """

def dataset_report(
    data: Data | Run | CheckResult, *, classes: Sequence[str] | str=(), class_list: str | os.PathLike[str] | None=None, grid: grids.Grid | None=None,
    samples: int | None = None, columns: int | None = None, seed: int = 0, captions: bool = True, crops: bool = False, lowest_first: bool = False, palette: Palette | None = None, threshold: float | None = None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = True, format: str | None = None, image_dir: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Page:  # fmt: skip
    """Every finding with its file and a picture, the class balance, box sizes and positions, and samples.

    It runs every check. To choose the checks, give it the result of `check`. The samples and the
    plots are of some `classes` if given, and the samples are drawn as the function `grid` draws
    them. A `grid` that is given is shown in their place.

    Args:
        samples: How many images, or crops of each class, to show.
        columns: Images, or crops, in a row.
        seed: Another seed shows other samples.
        captions: Write each box's class beside it.
        crops: Show the objects of each class side by side.
        lowest_first: With crops, show the lowest scores of each class.
        palette: Colours in class order (red,#0072b2) or by name (dog=red,cat=blue).
        threshold: Show predictions from this score up. Default: the best F1's.

    It also takes the options of `read`.
    """

def diff(
    first: Data, second: Data, tolerance: float=DECIMAL_ROUNDING, *,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = True, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Difference:  # fmt: skip
    """Images are joined by path and classes by name. A box that moved far is removed and added.

    A box may move by `tolerance` pixels unreported. Either dataset may be predictions, which are
    joined as in `evaluate`.

    It also takes the options of `read`.
    """

def evaluate(
    truth: Data | Run, predictions: Data | Run | None=None, *, against: Data | Run | None=None,
    threshold: float | None = None, min_precision: float | None = None, min_recall: float | None = None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Evaluation:  # fmt: skip
    """Score a run, or predictions against their ground truth.

    `against` is another run, or other predictions for the same images. It is scored on the same
    labels, and the result's `comparison` says what differs.

    Args:
        threshold: Count predictions from this score up. Default: the model's own, else the best
            F1's.
        min_precision: Choose the threshold with the most recall at this precision or more.
        min_recall: Choose the threshold with the most precision at this recall or more.

    It also takes the options of `read`.
    """

def export(
    model: ModelName, out: str | os.PathLike[str], *, int8: bool=False, data: Data | None=None, image_size: int | None=None, force: bool=False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Export:  # fmt: skip
    """Write `out/model.onnx`, which takes an RGB image and gives its boxes, scores and classes.

    It is checked against the model in torch on the run's val images, or on `data`. If they
    disagree, nothing is written. With `int8`, the weights are of 8 bits if that pays.

    It also takes the options of `read`.
    """

def filter(
    dataset: Data, *, classes: Sequence[str] | str=(), split: Names | None=None, class_list: str | os.PathLike[str] | None=None,
    min_size: float | None = None, max_size: float | None = None, min_score: float | None = None, largest: bool = False, min_boxes: int | None = None, max_boxes: int | None = None, sample: int | None = None, seed: int = 0,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """Keep some boxes, and then some images. An image that loses all its boxes stays, as background.

    `classes` are the names to keep, as `--class` gives them. `class_list` is the file of class
    names that `--classes` gives to the reader.

    Args:
        min_size: Keep boxes whose shorter side has this many pixels.
        max_size: Keep boxes whose longer side has at most this many.
        min_score: Keep predictions from this score up.
        largest: Keep only each image's biggest object.
        min_boxes: Keep images with this many boxes left; 1 drops the empty.
        max_boxes: Keep images with at most this many boxes left.
        sample: Keep this many images, with the classes in proportion.
        seed: Seeds --sample.

    It also takes the options of `read`.
    """

def find_learning_rate(
    data: Data, out: str | os.PathLike[str]='run', *, config: str | os.PathLike[str] | None=None, force: bool=False,
    model: str | os.PathLike[str] | None = None, backbone: str | None = None, epochs: int | None = None, max_minutes: float | None = None, image_size: int | None = None, batch_size: int | None = None, learning_rate: float | None = None, weight_decay: float | None = None, warmup: float = 0.03, clip: float = 0.1, freeze: Literal['none', 'backbone', 'body'] | None = None, augment: Augment | None = None, flip: bool = True, average: bool = True, patience: int = 15, precision: Precision | None = None, device: Device = None, compile: bool = False, seed: int = 0, trust_boxes: bool = False, tensorboard: bool = False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> RangeTest:  # fmt: skip
    """Draw the test into the folder `out`.

    It also takes the options of `train` and `read`.
    """

def fix(
    dataset: Data, *,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """A repaired copy. Its `findings` list the repairs, after those that reading made.

    It also takes the options of `read`.
    """

def from_hf(
    data: datasets.Dataset | datasets.DatasetDict, *,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """Read a `datasets.Dataset` or `DatasetDict`.

    It also takes the options of `read`.
    """

def from_pandas(
    table: pd.DataFrame, dataset: Data | None=None, *, class_names: Sequence[str] | None=None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """A dataset from a table with a row for each box. Its columns are named as in a CSV file.

    `class_names` gives the classes their order, and names labels that are numbers.

    If the table is an edited `dataset.to_pandas()`, give that `dataset` too. The rows then replace
    its boxes, and what the table cannot show is kept: empty images, polygons, masks and ids.

    It also takes the options of `read`.
    """

def from_predictions(
    dataset: Data | TorchDataset, outputs: Iterable[Any], *, class_names: ClassNames | None=None, box_format: BoxFormat | str='xyxy', size_wh: ArrayLike | None=None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """Predictions for `evaluate`, `audit`, `view` or `write`, from one output for each image.

    `outputs` are in the order of the dataset's images. Each is annot's or supervision's
    `Detections`, a dict of `boxes`, `scores` and `labels` as torchvision and transformers give
    them, an Ultralytics result, or an array with a row of box, score and class for each object.

    `class_names` names the model's class numbers: a list, or a dict such as `config.id2label`. The
    result of `to_torch` brings its own. Without any, the numbers are matched to the dataset's
    classes as those of a results file are.

    If the boxes are on resized images, `size_wh` is their size, for all or for each.

    It also takes the options of `read`.
    """

def grid(
    data: Data | Run, predictions: Data | Run | None=None, *, classes: Sequence[str] | str=(), split: Names | None=None, class_list: str | os.PathLike[str] | None=None,
    samples: int | None = None, columns: int | None = None, seed: int = 0, captions: bool = True, crops: bool = False, lowest_first: bool = False, palette: Palette | None = None, threshold: float | None = None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = True, format: str | None = None, image_dir: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Grid:  # fmt: skip
    """Draw samples, of some `classes` or of a `split` if given.

    For a run, or with predictions, each image is shown twice: truth beside prediction, with the
    mistakes in red. Records that cannot be read are logged and skipped. `class_list` is the file of
    class names that `--classes` gives to the reader.

    Args:
        samples: How many images, or crops of each class, to show.
        columns: Images, or crops, in a row.
        seed: Another seed shows other samples.
        captions: Write each box's class beside it.
        crops: Show the objects of each class side by side.
        lowest_first: With crops, show the lowest scores of each class.
        palette: Colours in class order (red,#0072b2) or by name (dog=red,cat=blue).
        threshold: Show predictions from this score up. Default: the best F1's.

    It also takes the options of `read`.
    """

def load(
    model: ModelName, *,
    threshold: float | None = None, nms: float | None = None, tile: int | None = None, prompt: Names | None = None, image_size: int | None = None, batch_size: int | None = None, precision: Precision | None = None, device: Device = None,
) -> Model:  # fmt: skip
    """A run, a model folder, an export, a preset or a name on the hub, ready to be called.

    Args:
        threshold: Keep boxes from this score up. Default: a run's best on val, else 0.3.
        nms: Suppress same-class boxes that overlap by this IoU.
        tile: Also look at overlapping tiles of this many pixels.
        prompt: What a zero-shot checkpoint looks for: 'bin, hand'.
        image_size: The longer side of the input. Default: the model's.
        batch_size: Images in one pass. Default: by their size.
        precision: Default: the hardware's half precision, unless trained in fp32.
        device: cpu, cuda, cuda:NUMBER or mps. Default: a GPU if there is one.
    """

def merge(
    *data: Data, update: bool=False, accept_from: float | None=None, image_dir: PerInput=None, classes: PerInput=None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """Merge datasets. An image that several have, by content, gets the union of their boxes.

    With `update` it gets the labels of the last one that has any for it, and keeps its name and
    split. A box that did not change keeps the fields that the later format could not hold.

    Beside labels, predictions are left out and their images are unlabelled. `accept_from` is the
    score from which they are taken as labels instead.

    `image_dir` and `classes` each take a list with a path or None for each dataset, or one path
    for the datasets that lack their own.

    It also takes the options of `read`.
    """

def pick(
    pool: Data, out: File | None=None, *, to: str=DEFAULT_TOOL, labels: Data | Sequence[Data]=(), model: ModelName | Model | None=None, like: File | Sequence[File]=(), classes: Names=(),
    count: int | None = None, strategy: Literal['useful', 'varied', 'random'] = 'useful', embedder: str | None = None, seed: int = 0,
    threshold: float | None = None, nms: float | None = None, tile: int | None = None, prompt: Names | None = None, image_size: int | None = None, batch_size: int | None = None, precision: Precision | None = None, device: Device = None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
    images: Literal['copy', 'link', 'none'] = 'copy', strict: bool = False, force: bool = False,
) -> Picks:  # fmt: skip
    """Choose the images to label next, and write them into `out` as tasks in the format `to`.

    What is labelled in the pool, in `labels` or in the run `model` is left out. The model fills
    in its boxes. Given labels but no model, one is trained for a minute. `like` is an image, or
    several, to find more of. `classes` are names to offer beside those of the labels.

    Args:
        count: How many images to pick. Default: 20.
        strategy: useful also asks the model, if there is one; varied goes by the pictures alone.
        embedder: The DINOv2 checkpoint that compares images. Default: facebook/dinov2-small.
        seed: Seeds all that is drawn at random.
        threshold: Keep boxes from this score up. Default: a run's best on val, else 0.3.
        nms: Suppress same-class boxes that overlap by this IoU.
        tile: Also look at overlapping tiles of this many pixels.
        prompt: What a zero-shot checkpoint looks for: 'bin, hand'.
        image_size: The longer side of the input. Default: the model's.
        batch_size: Images in one pass. Default: by their size.
        precision: Default: the hardware's half precision, unless trained in fp32.
        device: cpu, cuda, cuda:NUMBER or mps. Default: a GPU if there is one.

    It also takes the options of `read` and `write`.
    """

def predict(
    model: ModelName | Model, data: Data | ImageInput | Sequence[ImageInput], *,
    threshold: float | None = None, nms: float | None = None, tile: int | None = None, prompt: Names | None = None, image_size: int | None = None, batch_size: int | None = None, precision: Precision | None = None, device: Device = None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """The model's boxes for an image, a list or folder of images, a dataset or a video.

    An array is RGB. To predict more than once, pass the result of `annot.load` as the model.

    Args:
        threshold: Keep boxes from this score up. Default: a run's best on val, else 0.3.
        nms: Suppress same-class boxes that overlap by this IoU.
        tile: Also look at overlapping tiles of this many pixels.
        prompt: What a zero-shot checkpoint looks for: 'bin, hand'.
        image_size: The longer side of the input. Default: the model's.
        batch_size: Images in one pass. Default: by their size.
        precision: Default: the hardware's half precision, unless trained in fp32.
        device: cpu, cuda, cuda:NUMBER or mps. Default: a GPU if there is one.

    It also takes the options of `read`.
    """

def predict_to_folder(
    model: ModelName | Model, data: Data, out: str | os.PathLike[str], *, to: str | None=None, draw: bool=False,
    threshold: float | None = None, nms: float | None = None, tile: int | None = None, prompt: Names | None = None, image_size: int | None = None, batch_size: int | None = None, precision: Precision | None = None, device: Device = None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
    images: Literal['copy', 'link', 'none'] = 'copy', strict: bool = False, force: bool = False,
) -> SavedPredictions | SavedVideoPredictions:  # fmt: skip
    """Predict, and write the boxes into `out` in the format `to`, else in that of the data.

    Those of a video go into `out/detections.csv` as they are found, unless `to` names a format.
    With `draw`, the images or videos also go into `out/drawn` with their boxes drawn on them.
    A folder that may not be replaced is refused before the model runs.

    Args:
        threshold: Keep boxes from this score up. Default: a run's best on val, else 0.3.
        nms: Suppress same-class boxes that overlap by this IoU.
        tile: Also look at overlapping tiles of this many pixels.
        prompt: What a zero-shot checkpoint looks for: 'bin, hand'.
        image_size: The longer side of the input. Default: the model's.
        batch_size: Images in one pass. Default: by their size.
        precision: Default: the hardware's half precision, unless trained in fp32.
        device: cpu, cuda, cuda:NUMBER or mps. Default: a GPU if there is one.

    It also takes the options of `read` and `write`.
    """

def publish(
    source: Data | Run, repo: str, *, space: bool=False, public: bool=False, force: bool=False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Publication:  # fmt: skip
    """Publish a run's model (or with `space`, its demo) or a dataset as `owner/name`.

    The repository is private unless `public` is set. One that exists is written to only with
    `force`. A run's data is never uploaded with it.

    It also takes the options of `read`.
    """

def pull(
    name: str, *, out: str | os.PathLike[str] | None=None, to: str | None=None, image_dir: str | os.PathLike[str] | None=None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, images: Literal['copy', 'link', 'none'] = 'copy', strict: bool = False, force: bool = False,
) -> Review:  # fmt: skip
    """The whole dataset that `view` loaded under this name, with what was done to it in the App.

    With `out`, it is also written to that folder: in the format `to`, else in that of the data.
    `image_dir` says where the images are, if they have been moved since.

    It also takes the options of `write`.
    """

def read(
    path: Data, format: str | None=None, *,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """Read a dataset in any format.

    Repairs are logged and kept in `Dataset.findings`. Records that cannot be read raise a
    `DataError` that lists them all, unless `skip_invalid` is set.

    Args:
        voc_pixels: How VOC counts pixels: a full-width box is 0..W (plain), 1..W (devkit) or 1..W+1
            (shifted). By default each file's producer decides.
        yolo_task: The kind of YOLO row. By default the data decides.
        skip_invalid: Go on without the records that cannot be read.
        format: The source's format. By default it is detected.
        image_dir: Where the images are, if not with the labels.
        classes: The class names in order: one a line, or a data.yaml.
        reference: The ground truth that gives predictions their images, classes and ids.
        image_ids: Whether a results list has the ground truth's image ids, or file names and stems.
            By default the data decides.
        class_ids: What the class numbers of predictions are: the ground truth's ids, places in the
            class list, or COCO's ids from 1 to 90. By default the data decides.
        split: Use only this split, or these.
        box_format: What the four numbers of a COCO, YOLO, text, CSV or Hugging Face box are: xyxy,
            xywh, cxcywh or yxyx, in pixels or with _normalized or _1000.
        drawn_on: For labels that have the stored size of a photograph that EXIF turns: which way
            they were drawn.
        encoding: The code page of label files that are not UTF-8, such as cp1252 or gbk.
        annotator: Whose answers count (Prodigy, Label Studio).
        download: Fetch the images that are given as URLs.
    """

def remap(
    dataset: Data, *, rename: Mapping[str, str] | None=None, drop: Sequence[str] | str=(), order: Sequence[str] | str=(), ids: Mapping[str, int] | None=None, first_id: int | None=None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """Rename, drop, order and number classes. Classes that get one name are joined.

    `drop` is a name or a list, and `order` a list or names with commas. `order` and `ids` use the
    new names. The classes in `order` come first, and are added if the data lacks them. With
    `order` or `first_id`, category ids count along the new order, from 1 by default.

    It also takes the options of `read`.
    """

def round(
    pool: Data, *answers: Data, out: str | os.PathLike[str]='rounds', to: str | None=None, classes: Names=(),
    count: int | None = None, strategy: Literal['useful', 'varied', 'random'] = 'useful', embedder: str | None = None, seed: int = 0,
    model: str | os.PathLike[str] | None = None, backbone: str | None = None, epochs: int | None = None, max_minutes: float | None = None, image_size: int | None = None, batch_size: int | None = None, learning_rate: float | None = None, weight_decay: float | None = None, warmup: float = 0.03, clip: float = 0.1, freeze: Literal['none', 'backbone', 'body'] | None = None, augment: Augment | None = None, flip: bool = True, average: bool = True, patience: int = 15, precision: Precision | None = None, device: Device = None, compile: bool = False, trust_boxes: bool = False, tensorboard: bool = False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Round:  # fmt: skip
    """Add the answers to the labels so far, train for a minute, and pick the next tasks.

    Each call makes a numbered folder in `out`. Without `answers`, the last tasks are read, as
    LabelMe saves into them. The format, the classes and the picking options carry over.

    Args:
        count: How many images to pick. Default: 20.
        strategy: useful also asks the model, if there is one; varied goes by the pictures alone.
        embedder: The DINOv2 checkpoint that compares images. Default: facebook/dinov2-small.
        seed: Seeds all that is drawn at random.

    It also takes the options of `train` and `read`.
    """

def segment(
    data: Data, *,
    model: str | os.PathLike[str] = 'facebook/sam-vit-base', masks: bool = False, device: Device = None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """The dataset with a polygon, or with `masks` a mask, for each box that has neither.

    Boxes stay as they are. Each image's result is cached, so an interrupted call goes on where it
    was when it is made again.

    Args:
        model: A Segment Anything checkpoint, by name or folder.
        masks: Make pixel masks, which can have holes, in place of polygons.
        device: cpu, cuda, cuda:NUMBER or mps. Default: a GPU if there is one.

    It also takes the options of `read`.
    """

def split(
    dataset: Data, *,
    train: float | None = None, val: float | None = None, test: float | None = None, folds: int | None = None, val_fold: int | None = None, group_by: str | None = None, seed: int = 0, replace: bool = False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """A seeded split, stratified over classes, that keeps copies and related images together.

    Where some images have a split and others have none, only those others are assigned.

    Args:
        train: The share for training. Those not given divide the rest as 70:10:20.
        val: The share for validation.
        test: The share for testing.
        folds: Make this many equal parts, fold1 and so on, instead.
        val_fold: With --folds: make this one val, and the others train.
        group_by: Keep together the images whose paths give the same match of this regex.
        seed: The same seed gives the same split.
        replace: Assign every image anew, not only those without a split.

    It also takes the options of `read`.
    """

def summarize(
    dataset: Data | Run, *,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = True, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> dict[str, Any]:  # fmt: skip
    """Splits, classes, sizes and provenance, as plain values. Of a run, the images that it used.

    It also takes the options of `read`.
    """

def tile(
    dataset: Data, *,
    size: int | None = None, overlap: float = 0.2, min_visible: float = 0.3, resize: int | None = None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Dataset:  # fmt: skip
    """Cut images into overlapping tiles, or resize them, with the labels following.

    The new image files last until the process ends, so write the result.

    Args:
        size: The side of a tile in pixels. Default: 640, unless resizing.
        overlap: The minimum share of a tile that its neighbour has too.
        min_visible: The share of a box that a tile must show to keep it.
        resize: Scale each image's longer side to this, before any tiling.

    It also takes the options of `read`.
    """

def to_hf(
    dataset: Data, *,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, images: Literal['copy', 'link', 'none'] = 'copy', strict: bool = False, force: bool = False,
) -> datasets.DatasetDict:  # fmt: skip
    """A `DatasetDict` with embedded images, `ClassLabel` names and xywh pixel boxes.

    Losses are logged.

    It also takes the options of `write`.
    """

def to_torch(
    dataset: Data, transforms: Transforms | None=None, *, background: bool=True, masks: bool=False, unlabelled: bool=False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> TorchDataset:  # fmt: skip
    """A map-style torch dataset of `(image, target)` pairs, which `transforms` is called on.

    The image is upright RGB in uint8. The target has xyxy `boxes`, `labels` and `image_id`, and
    with `masks` one mask for each box. Labels count from 1, because torchvision's detectors keep 0
    for the background. With `background=False` they count from 0, as transformers' models expect.

    Unlabelled images would teach a model that their objects are background. They are left out,
    unless `unlabelled` is set.

    It also takes the options of `read`.
    """

def train(
    data: Data | None=None, out: str | os.PathLike[str]='run', *, config: str | os.PathLike[str] | None=None, resume: bool=False, force: bool=False,
    model: str | os.PathLike[str] | None = None, backbone: str | None = None, epochs: int | None = None, max_minutes: float | None = None, image_size: int | None = None, batch_size: int | None = None, learning_rate: float | None = None, weight_decay: float | None = None, warmup: float = 0.03, clip: float = 0.1, freeze: Literal['none', 'backbone', 'body'] | None = None, augment: Augment | None = None, flip: bool = True, average: bool = True, patience: int = 15, precision: Precision | None = None, device: Device = None, compile: bool = False, seed: int = 0, trust_boxes: bool = False, tensorboard: bool = False,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Run:  # fmt: skip
    """Fine-tune a detector into the run folder `out`.

    `model` may be an earlier `Run`. Keywords overrule the file `config`.
    With `resume`, the run goes on with the data and settings that it saved. If `data` is
    given then, it must be the same data.

    Args:
        model: dinov2; fast; a preset (rtdetr, rtdetr-small, dfine, dfine-small, rfdetr, detr); a
            transformers detection checkpoint by name or folder; a run; fasterrcnn; largest-object,
            -class or -box; or a family that a plugin adds. Default: $ANNOT_MODEL, else dinov2 on a
            CPU and rtdetr on a GPU.
        backbone: A DINOv2 checkpoint for dinov2, or a timm model for fasterrcnn or largest-object.
        epochs: Passes over the training images. Default: by the model and the number of images.
        max_minutes: Fit the schedule to this time, caching and validation included.
        image_size: The longer side of the model's input. Default: the model's; on a CPU, by the
            objects.
        batch_size: Images in a step on each device; for dinov2 and fast, crops. Default: 4 to 16.
        learning_rate: The rate of the model's body. A new head gets 10x, most backbones 0.1x.
        weight_decay: AdamW's weight decay. Default: the model's.
        warmup: The share of the schedule over which the rates rise.
        clip: Gradients are clipped to this norm.
        freeze: What keeps its weights; body is all but the head. Default: backbone for dinov2, and
            on a CPU for all but fast; else none.
        augment: How much images are varied. overhead also flips them upside down. Default: strong
            where a GPU trains all of the model, else light.
        flip: Mirror images left to right. Turn it off for text and digits.
        average: Validate and keep a moving average of the weights.
        patience: Stop after this many validations without gain; 0 never stops.
        precision: Default: bf16 where the hardware has it; fp16 on older GPUs.
        device: cpu, cuda, cuda:NUMBER or mps. Default: a GPU if there is one.
        compile: Run the backbone through torch.compile.
        seed: Seeds the split, the order of images and their augmentation.
        trust_boxes: Train although the boxes seem to be in another format.
        tensorboard: Also log to RUN/tensorboard.

    It also takes the options of `read`.
    """

def typicality(
    data: Data, *, backbone: str | None=None, device: str | None=None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Floats:  # fmt: skip
    """For each box, from 0 to 1, how much it looks like the other objects of its class.

    It is NaN for a crowd region, and for a box without area or without a readable image.

    It also takes the options of `read`.
    """

def view(
    data: Data | Run, predictions: Data | Run | None=None, *, name: str | None=None, app: bool=True, browser: bool=True, port: int | None=None, embeddings: bool=False, min_score: float=AuditOptions.min_score, include_training: bool=False,
    threshold: float | None = None, min_precision: float | None = None, min_recall: float | None = None,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = True, format: str | None = None, image_dir: str | Path | None = None, classes: str | Path | None = None, reference: Data | None = None, image_ids: Literal['ids', 'names'] | None = None, class_ids: ClassIds | None = None, split: Names | None = None, box_format: str | None = None, drawn_on: Literal['stored', 'upright'] | None = None, encoding: str | None = None, annotator: str | None = None, download: bool = False,
) -> Viewer:  # fmt: skip
    """Load the data, worst images first, and serve the App on loopback until the process ends.

    The same data opens the same FiftyOne dataset, with its tags. `name` is its name there. Without
    `app` the data is only loaded, and without `browser` no window opens. With `embeddings`, the App
    can also plot the set and search it for similar images and objects. The proposed fixes are
    those of `audit`, with the same `min_score` and `include_training`.

    Args:
        threshold: Count predictions from this score up. Default: the model's own, else the best
            F1's.
        min_precision: Choose the threshold with the most recall at this precision or more.
        min_recall: Choose the threshold with the most precision at this recall or more.

    It also takes the options of `read`.
    """

def write(
    dataset: Data, path: str | os.PathLike[str], format: str, *,
    voc_pixels: VocPixels | None = None, yolo_task: YoloTask | None = None, skip_invalid: bool = False, images: Literal['copy', 'link', 'none'] = 'copy', strict: bool = False, force: bool = False,
) -> Report:  # fmt: skip
    """Write into the folder `path`.

    Args:
        voc_pixels: How VOC counts pixels: a full-width box is 0..W (plain), 1..W (devkit) or 1..W+1
            (shifted). By default each file's producer decides.
        yolo_task: The kind of YOLO row. By default the data decides.
        skip_invalid: Go on without the records that cannot be read.
        images: Copy the images, link to them, or write labels alone.
        strict: Refuse to write if any label would be lost or changed.
        force: Replace earlier output of annot.
    """
