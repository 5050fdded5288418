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
from annot.converters.tables.cells import guarded
from annot.converters.writing.api import write_with
from annot.evaluation.result import Evaluation
from annot.files.marker import RUN, Marker, read_marker
from annot.files.scratch import is_scratch
from annot.output.staging import added_files, claimed, held, record, staged_folder
from annot.runs import CURVES, DATA, MODEL, PREDICTIONS, RECORD, Run, RunData
from annot.runtime.progress import is_first_rank
from annot.trainers.models.base import CARD, Detector

CHECKPOINT, RANGE_PLOT = "checkpoint.pt", "range_test.png"
RANGE_TEST = "range test"


def claimed_on_first_rank(
    out: Path, force: bool, inputs: Iterable[str], *, replaces_run: bool = False
) -> AbstractContextManager[object]:
    if not is_first_rank():
        return nullcontext()
    return claimed(out, force, inputs, replaces_run=replaces_run)


def claimed_for_run(
    out: Path, force: bool, inputs: Iterable[str]
) -> AbstractContextManager[object]:
    """Hold the folder while a new run trains. A range test in it becomes a part of the run."""
    marker = read_marker(out)
    tested = marker is not None and marker.kind == RANGE_TEST
    return claimed_on_first_rank(out, force or tested, inputs, replaces_run=True)


def held_for_resuming(out: Path) -> AbstractContextManager[object]:
    return held(out) if is_first_rank() else nullcontext()


class RunFolder:
    def __init__(self, run: Run, writes: bool) -> None:
        self.run, self.path, self.writes = run, run.path, writes

    def create(self, data: RunData) -> None:
        """The run refers to the images where they lie, unless they were embedded or packed."""
        if not self.writes:
            return
        with staged_folder(self.path, Marker(RUN)) as root:
            (root / "settings.yaml").write_text(yaml.safe_dump(self.run.settings), encoding="utf-8")
            data.save_unused(root)
            if (self.path / RANGE_PLOT).is_file():
                shutil.copy(self.path / RANGE_PLOT, root)
        fleeting = any(map(is_scratch, data.whole.images["file"].drop_null().to_pylist()))
        write_with(
            data.whole,
            self.path / DATA,
            "annot",
            WriteOptions(images="copy" if fleeting else "none"),
        )
        self.run.save()
        record(self.path, DATA, RECORD)

    def save_model(self, detector: Detector) -> None:
        if self.writes:
            with added_files(self.path) as root:
                (root / MODEL).mkdir()
                detector.save_weights(root / MODEL)
                detector.card.save(root / MODEL)

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        if self.writes:
            with added_files(self.path) as root:
                torch.save(state, root / CHECKPOINT)

    def load_checkpoint(self) -> dict[str, Any] | None:
        file = self.path / CHECKPOINT
        return torch.load(file, map_location="cpu", weights_only=True) if file.exists() else None

    def log(self, history: Sequence[Mapping[str, float]]) -> None:
        if not self.writes:
            return
        self._write_table("metrics.csv", history)
        if self.run.settings["tensorboard"]:
            from torch.utils.tensorboard import SummaryWriter

            with added_files(self.path) as root, SummaryWriter(str(root / "tensorboard")) as board:
                for name, value in history[-1].items():
                    board.add_scalar(name, value, round(history[-1]["epoch"]))

    def finish(
        self, history: Sequence[Mapping[str, float]], results: Mapping[str, Evaluation]
    ) -> None:
        if not self.writes:
            return
        from annot.render.curves import save_curves

        record(self.path, f"{MODEL}/{CARD}")  # it has gained the threshold
        for split, evaluation in results.items():
            predictions = evaluation.paired.predictions
            write_with(
                predictions,
                self.path / PREDICTIONS / split,
                "annot",
                WriteOptions(images="none", force=True),
            )
            record(self.path, f"{PREDICTIONS}/{split}")
        self._write_table(
            "classes.csv",
            [
                {"split": split, **asdict(each), "name": guarded(each.name)}
                for split, evaluation in results.items()
                for each in evaluation.classes
            ],
        )
        with added_files(self.path) as root:
            save_curves(history, root / CURVES)
        self.run.save()
        record(self.path, RECORD)
        (self.path / CHECKPOINT).unlink(missing_ok=True)

    def _write_table(self, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        columns = dict.fromkeys(key for row in rows for key in row)
        with (
            added_files(self.path) as root,
            open(root / name, "w", encoding="utf-8", newline="") as out,
        ):
            writer = csv.DictWriter(out, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
