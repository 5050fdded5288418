"""The layout of a run folder, and reading one without torch."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import msgspec

from annot.converters.reading import read
from annot.logs import unlogged
from annot.media.output import staged_file
from annot.schema.concatenation import concatenated
from annot.schema.dataset import Dataset
from annot.schema.errors import DataError, UsageError
from annot.schema.notebook import titled_table
from annot.schema.splits import split_name

VERSION = 1
RECORD, CURVES = "run.json", "curves.png"
MODEL, DATA, PREDICTIONS = "model", "data", "predictions"


class Run(msgspec.Struct, kw_only=True):
    """What `run.json` holds. `metrics` is of the test split if there is one, else of val."""

    version: int = VERSION
    run: str = ""
    finished: bool = False
    model: str
    requested_model: str
    device: str = ""
    image_size_wh: tuple[int, int] = (0, 0)
    settings: dict[str, Any] = {}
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

    def to_dict(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self))

    def _repr_html_(self) -> str:
        rows = [{"split": split, **metrics} for split, metrics in self.split_metrics.items()]
        shown = titled_table(f"{self.run}: {self.model}, {self.epochs:.1f} epochs", rows)
        if (curves := self.path / CURVES).is_file():
            shown += f'<img src="data:image/png;base64,{b64encode(curves.read_bytes()).decode()}">'
        return shown

    def require_finished(self) -> None:
        if not self.finished:
            raise DataError(
                f"{self.run} has not finished. Continue it with `annot train --resume`."
            )

    def save(self) -> None:
        stored = {key: value for key, value in self.to_dict().items() if key != "run"}
        with staged_file(self.path / RECORD) as file:
            file.write_bytes(msgspec.json.format(msgspec.json.encode(stored)) + b"\n")


def is_run(path: object) -> bool:
    return (
        isinstance(path, str | Path) and Path(path, RECORD).is_file() and Path(path, DATA).is_dir()
    )


def open_run(path: str | Path) -> Run:
    if not is_run(path):
        raise DataError(f"{path} is not a run: it has no {RECORD}.")
    try:
        run = msgspec.json.decode(Path(path, RECORD).read_bytes(), type=Run)
    except ValueError as error:
        raise DataError(f"{Path(path, RECORD)}: {error}") from None
    if run.version != VERSION:
        raise DataError(f"{path} is a run of version {run.version}; upgrade annot to open it.")
    run.run = str(path)
    return run


def run_truth(run: Run) -> Dataset:
    with unlogged():  # training has told of the data's oddities
        return read(run.path / DATA, "annot")


def run_predictions(run: Run, split: str | None = None, *, every_split: bool = False) -> Dataset:
    """Those of one split: by default test, else val."""
    run.require_finished()
    held = list(run.split_metrics)
    names = [split_name(split)] if split else held if every_split else held[-1:]
    if names[0] not in held:
        raise UsageError(f"The run has predictions for {' and '.join(held)}, not {split}.")
    with unlogged():
        return concatenated([read(run.path / PREDICTIONS / str(name), "annot") for name in names])
