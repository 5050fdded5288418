"""Whether the data given to a resumed run is the data that it started with."""

from collections import defaultdict

import numpy as np

from annot.duplicates.search import Duplicates
from annot.errors import DataError
from annot.files.fingerprints import fingerprint
from annot.runs import Run, run_data
from annot.schema.box_formats import PIXEL_ROUNDING, BoxFormat, same_box
from annot.schema.dataset import Dataset
from annot.trainers.data.lineage import LINEAGE, stored_fingerprints


def files_in(given: Dataset, run: Run) -> list[str | None]:
    """The file that `given` has for each of the run's images. Other data is refused."""
    stored, prints = run_data(run).whole, stored_fingerprints(run.path)
    waiting: dict[str, list[int]] = defaultdict(list)
    for row, path in enumerate(given.images["path"].to_pylist()):
        waiting[path].append(row)
    files, splits = (given.images[name].to_pylist() for name in ("file", "split"))
    # The run's splits are the data's own only if it drew none, and took none from an earlier run.
    splits_count = {"train", "val"} <= set(given.splits) and not (run.path / LINEAGE).exists()
    ours, theirs = _Boxes(stored), _Boxes(given)

    def refused(reason: str) -> DataError:
        return DataError(
            f"{run.run} started on other data: {reason}. Resume without giving data, or train on "
            f"from it in a new folder with --model {run.run}."
        )

    def is_copy(row: int, other: int) -> bool:
        """An export may have saved the image anew, and the run can still use its own file."""
        file = stored.images["file"][row].as_py()
        intact = file and fingerprint(file) == prints[row]
        return bool(intact and Duplicates([file, files[other]]).links)

    def difference(row: int, other: int, split: str | None) -> str | None:
        if not ours.equal(row, theirs, other):
            return "has other labels"
        if splits_count and splits[other] not in (split, None):
            return "is in another split"
        if prints[row] and files[other] and fingerprint(files[other]) != prints[row]:
            return None if is_copy(row, other) else "is another picture"
        return None

    found = []
    columns = (stored.images[name].to_pylist() for name in ("path", "split"))
    for row, (path, split) in enumerate(zip(*columns)):
        differences = {other: difference(row, other, split) for other in waiting[path]}
        same = next((other for other, reason in differences.items() if not reason), None)
        if same is None:
            raise refused(f"{path} {next(iter(differences.values()), 'is missing')}")
        waiting[path].remove(same)
        found.append(files[same])
    # A run of version 1 did not store the images that it left out.
    if run.version > 1 and (added := [path for path, rows in waiting.items() if rows]):
        raise refused(f"{added[0]} is new")
    return found


class _Boxes:
    def __init__(self, dataset: Dataset) -> None:
        self._offsets, self._xyxy = dataset.offsets, dataset.boxes(BoxFormat.XYXY)
        self._names = np.array(dataset.labels.to_pylist(), dtype=object)

    def equal(self, row: int, other: "_Boxes", other_row: int) -> bool:
        """Whether two images have the same boxes, in any order."""
        ours, theirs = (
            slice(*self._offsets[row : row + 2]),
            slice(*other._offsets[other_row : other_row + 2]),
        )
        twins = self._names[ours, None] == other._names[theirs]
        twins &= same_box(self._xyxy[ours, None], other._xyxy[theirs], PIXEL_ROUNDING)
        return len(set(twins.shape)) == 1 and bool(
            twins.any(axis=0).all() and twins.any(axis=1).all()
        )
