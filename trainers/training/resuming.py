"""Whether a run is resumed with the settings and the data that it started with."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from annot.duplicates.search import Duplicates
from annot.errors import DataError, UsageError
from annot.files.fingerprints import fingerprint
from annot.runs import Run, load_run_data
from annot.schema.box_formats import PIXEL_ROUNDING, BoxFormat, same_box
from annot.schema.dataset import Dataset
from annot.trainers.data.lineage import LINEAGE_FILE, stored_fingerprints
from annot.trainers.devices import best_precision, chosen_device
from annot.trainers.models.loading import resolve_name
from annot.trainers.settings import TrainSettings

# What may differ when a run is resumed, as it may be on another machine.
_MACHINE_SETTINGS = ("device", "precision", "compile")


def check_same_settings(run: Run, given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if not _may_resume_with(run, name, value):
            raise UsageError(
                f"The run has {name} {run.settings[name]}, and resuming cannot change it to {value}."
            )


def _may_resume_with(run: Run, name: str, value: Any) -> bool:
    saved = run.settings.get(name, value)
    if value in (saved, None) or name in (*_MACHINE_SETTINGS, "trust_boxes"):
        return True
    if name == "batch_size":  # a smaller batch adds up to the run's own over several passes
        return bool(value < saved)
    return name == "model" and resolve_name(value) == run.requested_model


def resumed_settings(run: Run, given: Mapping[str, Any]) -> TrainSettings:
    """The run's own, adapted to this machine."""
    saved = {f.name: run.settings[f.name] for f in fields(TrainSettings) if f.name in run.settings}
    changes = {name: given[name] for name in _MACHINE_SETTINGS if name in given}
    settings = TrainSettings(**{**saved, "model": run.model, **changes})
    if "precision" in changes or settings.precision == "fp32":
        return settings
    # The half precision that the run had may not be one that this hardware has.
    device = chosen_device(settings.device)
    if not run.device.endswith(device.type) or best_precision(device) == "fp16":
        return replace(settings, precision=best_precision(device))
    return settings


def matching_files(given: Dataset, run: Run) -> list[str | None]:
    """The file that `given` has for each of the run's images. Other data is refused."""
    comparison = _Comparison(run, given)
    unmatched: dict[str, list[int]] = defaultdict(list)
    for row, path in enumerate(comparison.given.paths):
        unmatched[path].append(row)
    files = []
    for stored_row, path in enumerate(comparison.stored.paths):
        if not unmatched[path]:
            raise _other_data(run, f"{path} is missing")
        differences = [comparison.difference(stored_row, row) for row in unmatched[path]]
        if None not in differences:
            raise _other_data(run, f"{path} {differences[0]}")
        row = unmatched[path].pop(differences.index(None))
        files.append(comparison.given.files[row])
    added = [path for path, rows in unmatched.items() if rows]
    if added and run.version > 1:  # a run of version 1 did not store the images that it left out
        raise _other_data(run, f"{added[0]} is new")
    return files


def _other_data(run: Run, reason: str) -> DataError:
    return DataError(
        f"{run.run} started on other data: {reason}. Resume without giving data, or train on "
        f"from it in a new folder with --model {run.run}."
    )


class _Columns:
    """The columns of a dataset that are compared, in a form that is quick to index."""

    def __init__(self, dataset: Dataset) -> None:
        self.paths: list[str] = dataset.images["path"].to_pylist()
        self.files: list[str | None] = dataset.images["file"].to_pylist()
        self.splits: list[str | None] = dataset.images["split"].to_pylist()
        self._offsets = dataset.offsets
        self._xyxy = dataset.boxes(BoxFormat.XYXY)
        self._labels = np.array(dataset.labels.to_pylist(), dtype=object)

    def labels_and_boxes(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        boxes = slice(self._offsets[row], self._offsets[row + 1])
        return self._labels[boxes], self._xyxy[boxes]


class _Comparison:
    def __init__(self, run: Run, given: Dataset) -> None:
        self.stored = _Columns(load_run_data(run).whole)
        self.given = _Columns(given)
        self._fingerprints = stored_fingerprints(run.path)
        # The run's splits are the data's own only if it drew none, and took none from an earlier run.
        has_lineage = (run.path / LINEAGE_FILE).exists()
        self._compares_splits = {"train", "val"} <= set(given.splits) and not has_lineage

    def difference(self, stored_row: int, given_row: int) -> str | None:
        if not self._same_labels(stored_row, given_row):
            return "has other labels"
        split = self.given.splits[given_row]
        if self._compares_splits and split not in (self.stored.splits[stored_row], None):
            return "is in another split"
        if not self._same_picture(stored_row, given_row):
            return "is another picture"
        return None

    def _same_labels(self, stored_row: int, given_row: int) -> bool:
        """The same boxes of the same classes, in any order."""
        stored_labels, stored_xyxy = self.stored.labels_and_boxes(stored_row)
        given_labels, given_xyxy = self.given.labels_and_boxes(given_row)
        if len(stored_labels) != len(given_labels):
            return False
        equal = stored_labels[:, None] == given_labels
        equal &= same_box(stored_xyxy[:, None], given_xyxy, PIXEL_ROUNDING)
        return bool(equal.any(axis=0).all() and equal.any(axis=1).all())

    def _same_picture(self, stored_row: int, given_row: int) -> bool:
        expected = self._fingerprints[stored_row]
        stored_file, given_file = self.stored.files[stored_row], self.given.files[given_row]
        if not expected or not given_file or fingerprint(given_file) == expected:
            return True
        # An export may have saved the image anew, and the run can still use its own file.
        if not stored_file or fingerprint(stored_file) != expected:
            return False
        return bool(Duplicates([stored_file, given_file]).copy_pairs)
