"""The layout of a run folder, and reading one without torch."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from annot.arrays import Mask
from annot.converters.options import ReadOptions
from annot.converters.parsing.json_files import json_list, record_lines
from annot.converters.reading.api import read
from annot.errors import DataError, UsageError
from annot.findings import Finding
from annot.logs import findings_not_logged
from annot.notebook import titled_table
from annot.output.staging import staged_file
from annot.schema.classes import without_parent_class
from annot.schema.concatenation import concatenate
from annot.schema.dataset import Dataset
from annot.schema.splits import split_name
from annot.settings import Names, name_list

VERSION = 2
RUN_FILE = "run.json"
UNUSED_FILE = "unused.json"
CURVES_FILE = "curves.png"
MODEL_DIR = "model"
DATA_DIR = "data"
PREDICTIONS_DIR = "predictions"

# How the names of COCO's metrics begin. Any other metric of a run is its model's own.
_COCO_PREFIXES = ("AP", "AR")
# A model has learned nothing if its AP50 and all of its own metrics are lower than this.
_MIN_LEARNED_SCORE = 0.05
_PARTIAL_DATA = Finding(
    "run-lacks-images",
    "warning",
    "This run, of version 1, stored only the images that it used. It lacks any that were unlabelled, "
    "missing, unreadable, copies of val or test images, or in other splits, and does not say which "
    "records were skipped; `annot merge DATA OUT --update` puts a review of it back into the whole",
    loss=True,
)


class UnusedImage(msgspec.Struct):
    """An image of a run's data that it neither trained nor was scored on."""

    row: int
    path: str
    reason: str


class RunData(NamedTuple):
    """All of the dataset that a run was given, and why it left some images out."""

    whole: Dataset
    unused: list[UnusedImage]

    @property
    def used(self) -> Mask:
        return ~np.isin(np.arange(len(self.whole)), [each.row for each in self.unused])

    def used_part(self) -> Dataset:
        """What the run trained and was scored on, with the classes of its model."""
        return without_parent_class(self.whole.select_images(self.used))

    def without(self, images: Mask, reason: str) -> RunData:
        rows = np.flatnonzero(images & self.used)
        paths = self.whole.images["path"].take(rows).to_pylist()
        more = [UnusedImage(row, path, reason) for row, path in zip(rows.tolist(), paths)]
        return RunData(self.whole, [*self.unused, *more])

    def save_unused(self, folder: Path) -> None:
        (folder / UNUSED_FILE).write_bytes(b"".join(json_list(record_lines(self.unused))) + b"\n")


class Run(msgspec.Struct, kw_only=True):
    """What `run.json` holds. `metrics` is of the test split if there is one, else of val.

    `images` counts those used in each split, and `unused_images` the others by their reason.
    """

    version: int = VERSION
    run: str = ""
    finished: bool = False
    model: str
    requested_model: str
    device: str = ""
    image_size_wh: tuple[int, int] = (0, 0)
    settings: dict[str, Any] = {}
    images: dict[str, int] = {}
    unused_images: dict[str, int] = {}
    epochs: float = 0.0
    minutes: float = 0.0
    images_per_second: float = 0.0
    best_epoch: float | None = None
    threshold: float | None = None
    metrics: dict[str, float] = {}
    split_metrics: dict[str, dict[str, float]] = {}

    @property
    def path(self) -> Path:
        return Path(self.run)

    def __fspath__(self) -> str:
        """A run can be given wherever the path of its folder can."""
        return self.run

    @property
    def learned(self) -> bool:
        """Whether the model finds anything on val."""
        metrics = self.split_metrics.get("val", {})
        names = headline_metrics(metrics, ["AP50"])
        return any(metrics[name] >= _MIN_LEARNED_SCORE for name in names)

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    def _repr_html_(self) -> str:
        rows = [{"split": split, **metrics} for split, metrics in self.split_metrics.items()]
        shown = titled_table(f"{self.run}: {self.model}, {self.epochs:.1f} epochs", rows)
        if (curves := self.path / CURVES_FILE).is_file():
            shown += f'<img src="data:image/png;base64,{b64encode(curves.read_bytes()).decode()}">'
        return shown

    def require_finished(self) -> None:
        if not self.finished:
            raise DataError(
                f"{self.run} has not finished. Continue it with `annot train --resume`."
            )

    def save(self) -> None:
        stored = {key: value for key, value in self.to_dict().items() if key != "run"}
        with staged_file(self.path / RUN_FILE) as file:
            file.write_bytes(msgspec.json.format(msgspec.json.encode(stored)) + b"\n")


def headline_metrics(
    metrics: Mapping[str, float], coco_names: Sequence[str] = ("AP", "AP50")
) -> list[str]:
    """The names of those to show: the model's own metrics, and then these of COCO's."""
    own = [name for name in metrics if not name.startswith(_COCO_PREFIXES)]
    return own + [name for name in coco_names if name in metrics]


def is_run(path: object) -> bool:
    return (
        isinstance(path, str | Path)
        and Path(path, RUN_FILE).is_file()
        and Path(path, DATA_DIR).is_dir()
    )


def open_run(path: str | Path) -> Run:
    if not is_run(path):
        raise DataError(f"{path} is not a run: it has no {RUN_FILE}.")
    run = _read_json(Path(path, RUN_FILE), Run)
    if run.version > VERSION:
        raise DataError(f"{path} is a run of version {run.version}; upgrade annot to open it.")
    run.run = str(path)
    return run


def _read_json[Stored](file: Path, kind: type[Stored]) -> Stored:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except (OSError, ValueError) as error:
        raise DataError(f"{file}: {error}") from None


def _read_dataset(folder: Path, image_dir: Path | None) -> Dataset:
    """An image that no longer fits its labels is left without a file, which scoring does not need."""
    with findings_not_logged():
        return read(folder, "annot", reading=ReadOptions(image_dir=image_dir, skip_invalid=True))


def load_run_data(run: Run, image_dir: Path | None = None) -> RunData:
    whole = _read_dataset(run.path / DATA_DIR, image_dir)
    if run.version == 1:
        return RunData(whole.with_findings([_PARTIAL_DATA, *whole.findings]), [])
    return RunData(whole, _read_json(run.path / UNUSED_FILE, list[UnusedImage]))


def load_run_predictions(
    run: Run, split: Names | None = None, image_dir: Path | None = None
) -> Dataset:
    """Those of val and test. `split`, by default the last of the two, is the one to be scored."""
    run.require_finished()
    splits = list(run.split_metrics)
    for name in name_list(split):
        if split_name(name) not in splits:
            raise UsageError(f"The run has predictions for {' and '.join(splits)}, not {name}.")
    scored = ",".join(name_list(split)) or splits[-1]
    parts = [_read_dataset(run.path / PREDICTIONS_DIR / name, image_dir) for name in splits]
    predictions = concatenate(parts)
    details = {"model": run.run, "model_threshold": run.threshold, "scored_on": scored}
    return predictions.with_manifest(predictions.manifest.after("predict", **details))
