"""Writing a run folder. Only one rank does, and each file appears whole."""

import csv
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import yaml

from annot.converters.options import WriteOptions
from annot.converters.tables.dialect import escape_formula
from annot.converters.writing.api import write_dataset
from annot.evaluation.result import Evaluation
from annot.files.marker import RUN_KIND, Marker, read_marker
from annot.files.scratch import any_scratch
from annot.output.destination import lock_output, reserve_output
from annot.output.staging import add_to_marker, staged_additions, staged_folder
from annot.runs import (
    CURVES_FILE,
    DATA_DIR,
    MODEL_DIR,
    PREDICTIONS_DIR,
    RUN_FILE,
    Run,
    RunData,
    headline_metrics,
)
from annot.runtime.progress import is_first_rank
from annot.trainers.models.base import Detector
from annot.trainers.models.info import INFO_FILE, ModelInfo

_CHECKPOINT_FILE = "checkpoint.pt"
RANGE_PLOT_FILE = "range_test.png"
RANGE_TEST_KIND = "range test"


def claim_on_first_rank(
    out: Path, force: bool, inputs: Iterable[str], *, replaces_run: bool = False
) -> AbstractContextManager[object]:
    if not is_first_rank():
        return nullcontext()
    return reserve_output(out, force, inputs, replaces_run=replaces_run)


def claim_for_run(out: Path, force: bool, inputs: Iterable[str]) -> AbstractContextManager[object]:
    """Hold the folder while a new run trains. A range test in it becomes a part of the run."""
    marker = read_marker(out)
    holds_range_test = marker is not None and marker.kind == RANGE_TEST_KIND
    return claim_on_first_rank(out, force or holds_range_test, inputs, replaces_run=True)


def hold_for_resuming(out: Path) -> AbstractContextManager[object]:
    return lock_output(out) if is_first_rank() else nullcontext()


class RunFolder:
    def __init__(self, run: Run, writes: bool) -> None:
        self.run = run
        self.path = run.path
        self.writes = writes

    def create(self, data: RunData) -> None:
        """The run refers to the images where they lie, unless they were embedded or packed."""
        if not self.writes:
            return
        with staged_folder(self.path, Marker(RUN_KIND)) as root:
            (root / "settings.yaml").write_text(yaml.safe_dump(self.run.settings), encoding="utf-8")
            data.save_unused(root)
            if (self.path / RANGE_PLOT_FILE).is_file():
                shutil.copy(self.path / RANGE_PLOT_FILE, root)
        temporary = any_scratch(data.whole.images["file"].to_pylist())
        options = WriteOptions(images="copy" if temporary else "none")
        write_dataset(data.whole, self.path / DATA_DIR, "annot", options)
        self.run.save()
        add_to_marker(self.path, DATA_DIR, RUN_FILE)

    def save_model(self, detector: Detector) -> None:
        if self.writes:
            with staged_additions(self.path) as root:
                (root / MODEL_DIR).mkdir()
                detector.save_weights(root / MODEL_DIR)
                detector.info.save(root / MODEL_DIR)

    def update_model_info(self, info: ModelInfo) -> None:
        if self.writes:
            info.save(self.path / MODEL_DIR)
            add_to_marker(self.path, f"{MODEL_DIR}/{INFO_FILE}")

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        if self.writes:
            with staged_additions(self.path) as root:
                torch.save(state, root / _CHECKPOINT_FILE)

    def load_checkpoint(self) -> dict[str, Any] | None:
        file = self.path / _CHECKPOINT_FILE
        return torch.load(file, map_location="cpu", weights_only=True) if file.exists() else None

    def log(self, history: Sequence[Mapping[str, float]]) -> None:
        if not self.writes:
            return
        self._write_table("metrics.csv", history)
        if self.run.settings["tensorboard"]:
            from torch.utils.tensorboard import SummaryWriter

            with (
                staged_additions(self.path) as root,
                SummaryWriter(str(root / "tensorboard")) as board,
            ):
                for name, value in history[-1].items():
                    board.add_scalar(name, value, round(history[-1]["epoch"]))

    def finish(
        self, history: Sequence[Mapping[str, float]], evaluations: Mapping[str, Evaluation]
    ) -> None:
        if not self.writes:
            return
        from annot.render.curves import save_curves

        options = WriteOptions(images="none", force=True)
        for split, evaluation in evaluations.items():
            predictions = evaluation.aligned.predictions
            write_dataset(predictions, self.path / PREDICTIONS_DIR / split, "annot", options)
            add_to_marker(self.path, f"{PREDICTIONS_DIR}/{split}")
        self._write_table(
            "classes.csv",
            [
                {"split": split, **asdict(each), "name": escape_formula(each.name)}
                for split, evaluation in evaluations.items()
                for each in evaluation.classes
            ],
        )
        with staged_additions(self.path) as root:
            save_curves(history, headline_metrics(self.run.metrics), root / CURVES_FILE)
        self.run.save()
        add_to_marker(self.path, RUN_FILE)
        (self.path / _CHECKPOINT_FILE).unlink(missing_ok=True)

    def _write_table(self, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        columns = dict.fromkeys(key for row in rows for key in row)
        with (
            staged_additions(self.path) as root,
            open(root / name, "w", encoding="utf-8", newline="") as out,
        ):
            writer = csv.DictWriter(out, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
