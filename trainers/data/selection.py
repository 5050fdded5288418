"""Which images a run trains on, validates on and tests on."""

from collections.abc import Sequence

import numpy as np

from annot.arrays import Mask
from annot.duplicates.search import Duplicates
from annot.errors import DataError
from annot.logs import log_findings
from annot.notes import Note, Notes
from annot.prepare.assignment import UNASSIGNED, SplitPlan, assign_splits
from annot.prepare.options import DEFAULT_SHARES
from annot.prepare.stable import TRAIN, VAL, assign_stable
from annot.runs import RunData
from annot.schema.authors import HOW_TO_ACCEPT, predicted_images
from annot.schema.dataset import Dataset
from annot.settings import Names
from annot.trainers.data.lineage import SPLITS, UsedImage, earlier_splits

UNLABELLED = Note("unlabelled-left-out", "unlabelled image", "not used")
NO_FILE = Note("missing-image", "image", "without a readable file not used")
DRAWN = {
    split: Note("split-drawn", "image", f"set aside as {split}, which the data lacks")
    for split in ("val", "test")
}
UNSPLIT = Note("unsplit-as-train", "image", "without a split trained on")
MOVED = Note(
    "earlier-split-kept", "image", "put back in the split that it had in the model's earlier runs"
)
UNCHECKED = Note(
    "predictions-not-scored",
    "image",
    "of val or test not used, as nobody has accepted the model's boxes there",
)
UNCHECKED_TRAINED_ON = Note(
    "predictions-trained-on", "image", "with a model's boxes that nobody has accepted trained on"
)
OTHER_SPLIT = Note("split-not-used", "image", "outside train, val and test not used")


def _leave_out(data: RunData, note: Note, images: Mask, notes: Notes) -> RunData:
    notes.add_images(note, data.whole, images & data.used)
    return data.without(images, note.code)


def usable_images(dataset: Dataset, split: Names | None = None) -> RunData:
    """Those that have labels and pixels, and are in `split` if one is named."""
    data = RunData(dataset, [])
    notes = Notes()
    if split is not None:
        data = data.without(~dataset.in_named_splits(split), OTHER_SPLIT.code)
    data = _leave_out(data, UNLABELLED, ~dataset.labelled, notes)
    data = _leave_out(data, NO_FILE, ~dataset.has_pixels, notes)
    if not data.used[dataset.image_ids].any():
        raise DataError(
            "There is no box on an image that was found, so nothing to train on.", notes.findings()
        )
    log_findings(notes.findings())
    return data


def with_training_splits(
    whole: Dataset, seed: int, split: Names | None = None, lineage: Sequence[UsedImage] = ()
) -> RunData:
    """The usable images go into train, val and perhaps test. Nothing is ever drawn from test.

    Those in `lineage`, which the model's earlier runs used, keep the split that they had then.
    """
    data = usable_images(whole, split)
    notes = Notes()
    predicted = predicted_images(whole) & data.used
    if np.array_equal(predicted, data.used):
        raise DataError(
            f"All boxes are a model's, so there is nothing to validate on. {HOW_TO_ACCEPT}"
        )
    for_training = predicted & (whole.in_split("train") | whole.in_split(None))
    data = _leave_out(
        data, UNCHECKED, predicted & (whole.in_split("val") | whole.in_split("test")), notes
    )
    notes.add_images(UNCHECKED_TRAINED_ON, whole, for_training)
    checked = data.without(predicted, UNCHECKED.code)
    splits, drawn = _choose_splits(checked.used_part(), seed, lineage, notes)
    if lineage and not {"train", "val"} <= set(splits):
        raise DataError(
            "With each image in the split that it had in the model's earlier runs, train or val is "
            "empty. Add the images that it was validated on, or new ones."
        )
    if drawn:
        whole = whole.with_manifest(whole.manifest.after("split", seed=seed))
    every_split = _splits_of(whole)
    every_split[checked.used] = splits
    every_split[for_training] = "train"
    data = data._replace(whole=whole.with_images(split=every_split.tolist()))
    in_a_run_split = np.any([data.whole.in_split(name) for name in SPLITS], axis=0)
    data = _leave_out(data, OTHER_SPLIT, ~in_a_run_split, notes)
    log_findings(notes.findings())
    return data


def _splits_of(dataset: Dataset) -> np.ndarray:
    return np.array(dataset.images["split"].to_pylist(), dtype=object)


def _choose_splits(
    dataset: Dataset, seed: int, lineage: Sequence[UsedImage], notes: Notes
) -> tuple[np.ndarray, bool]:
    """Each image's split, and whether any were drawn at random."""
    pool, val = _training_pool_and_val(dataset)
    test = dataset.in_split("test")
    stated = _splits_of(dataset)
    earlier = np.array(earlier_splits(dataset, lineage), dtype=object)
    used_before = earlier.astype(bool) & (pool | val | test)
    splits = np.where(used_before, earlier, np.where(pool, "train", stated))
    moved = used_before & stated.astype(bool) & (splits != stated)
    # In data without a val, train only holds the images to be assigned, so leaving it is no move.
    notes.add_images(MOVED, dataset, moved if val.any() else moved & test)

    new = pool & ~used_before
    has_val = (val & (splits == "val")).any()
    if has_val or not new.any():
        notes.add_images(UNSPLIT, dataset, dataset.in_split(None) & (splits == "train"))
        return splits, False
    shares = dict(DEFAULT_SHARES)
    if test.any() or "train" in dataset.splits:
        shares["test"] = 0
    splits[new] = _draw_splits(dataset, splits, new, list(shares.values()), seed, notes)
    for name, note in DRAWN.items():
        notes.add(note, count=int((splits[new] == name).sum()))
    return splits, True


def _training_pool_and_val(dataset: Dataset) -> tuple[Mask, Mask]:
    """The images that may be trained on, and those that the data has for validation."""
    val = dataset.in_split("val")
    if "train" in dataset.splits:
        pool = dataset.in_split("train") | dataset.in_split(None)
    else:
        pool = ~val & ~dataset.in_split("test")
    if not pool.any():  # there is only a val split, which is then divided
        pool, val = val, np.zeros_like(val)
    min_images = 1 if val.any() else 2
    if pool.sum() < min_images:
        raise DataError(
            "Too few images lie outside the test split to train on. Run `annot split` first."
        )
    return pool, val


def _draw_splits(
    dataset: Dataset, splits: np.ndarray, new: Mask, shares: list[float], seed: int, notes: Notes
) -> list[str]:
    """The splits of the `new` images. `splits` has those of the others."""
    given = np.array([SPLITS.index(name) if name in SPLITS else UNASSIGNED for name in splits])
    # What is tied to the data's own test split is no reason to add to that split.
    rows = new | ((given != UNASSIGNED) & ~dataset.in_split("test"))
    given[new] = UNASSIGNED
    dataset = dataset.select_images(rows)
    given, new = given[rows], new[rows]
    parts = assign_splits(
        dataset, SplitPlan(shares, seed, given, assign_stable), Duplicates.of(dataset), notes
    )
    if new.all() and not {TRAIN, VAL} <= set(parts.tolist()):
        # All are copies of a few, and the checks will say so.
        parts = assign_stable(dataset, shares, seed, np.arange(len(dataset)))
    return [SPLITS[part] for part in parts[new].tolist()]
