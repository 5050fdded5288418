"""Writing a run folder. Only one rank does, and each file appears whole."""

import csv
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch
import yaml

from annot.analysis.evaluation import Evaluation
from annot.analysis.runs import CURVES, DATA, MODEL, PREDICTIONS, RECORD, Run, RunData
from annot.converters.options import WriteOptions
from annot.converters.tables.cells import guarded
from annot.converters.writing import write_with
from annot.media.marker import Marker
from annot.media.output import staged_file, staged_folder
from annot.media.scratch import is_scratch
from annot.trainers.models.base import Detector

CHECKPOINT, RANGE_PLOT = "checkpoint.pt", "range_test.png"
_FILES = [RECORD, CHECKPOINT, "settings.yaml", "metrics.csv", "classes.csv", CURVES]


class RunFolder:
    def __init__(self, run: Run, writes: bool) -> None:
        self.run, self.path, self.writes = run, run.path, writes

    def create(self, data: RunData) -> None:
        """The run refers to the images where they lie, unless they were embedded or packed."""
        if not self.writes:
            return
        with staged_folder(
            self.path, Marker("run", [], _FILES, [MODEL, DATA, PREDICTIONS, "tensorboard"])
        ) as root:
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

    def save_model(self, detector: Detector) -> None:
        if self.writes:
            with staged_folder(self.path / MODEL, Marker("model")) as folder:
                detector.save_weights(folder)
                detector.card.save(folder)

    def save_checkpoint(self, state: dict[str, Any]) -> None:
        if self.writes:
            with staged_file(self.path / CHECKPOINT) as file:
                torch.save(state, file)

    def load_checkpoint(self) -> dict[str, Any] | None:
        file = self.path / CHECKPOINT
        return torch.load(file, map_location="cpu", weights_only=True) if file.exists() else None

    def log(self, history: Sequence[Mapping[str, float]]) -> None:
        if not self.writes:
            return
        self._write_table("metrics.csv", history)
        if self.run.settings["tensorboard"]:
            from torch.utils.tensorboard import SummaryWriter

            with SummaryWriter(str(self.path / "tensorboard")) as board:
                for name, value in history[-1].items():
                    board.add_scalar(name, value, round(history[-1]["epoch"]))

    def finish(
        self, history: Sequence[Mapping[str, float]], results: Mapping[str, Evaluation]
    ) -> None:
        if not self.writes:
            return
        from annot.render.curves import save_curves

        for split, evaluation in results.items():
            predictions = evaluation.paired.predictions
            write_with(
                predictions,
                self.path / PREDICTIONS / split,
                "annot",
                WriteOptions(images="none", force=True),
            )
        self._write_table(
            "classes.csv",
            [
                {"split": split, **asdict(each), "name": guarded(each.name)}
                for split, evaluation in results.items()
                for each in evaluation.classes
            ],
        )
        save_curves(history, self.path / CURVES)
        self.run.save()
        (self.path / CHECKPOINT).unlink(missing_ok=True)

    def _write_table(self, name: str, rows: Iterable[Mapping[str, Any]]) -> None:
        columns = dict.fromkeys(key for row in rows for key in row)
        with (
            staged_file(self.path / name) as file,
            open(file, "w", encoding="utf-8", newline="") as out,
        ):
            writer = csv.DictWriter(out, columns, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
