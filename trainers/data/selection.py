"""Which images a run trains on, validates on and tests on."""

from collections.abc import Sequence

import numpy as np

from annot.arrays import Mask
from annot.duplicates.search import Duplicates
from annot.errors import DataError
from annot.logs import log_findings
from annot.notes import Note, Notes
from annot.prepare.assignment import UNDEALT, Deal, dealt
from annot.prepare.options import USUAL_SHARES
from annot.prepare.stable import TRAIN, VAL, stable_parts
from annot.runs import RunData
from annot.schema.dataset import Dataset
from annot.trainers.data.lineage import Met, earlier_splits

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
_SPLITS = list(USUAL_SHARES)
OTHER_SPLIT = Note("split-not-used", "image", "outside train, val and test not used")


def _left_out(data: RunData, note: Note, images: Mask, notes: Notes) -> RunData:
    notes.add_images(note, data.whole, images & data.used)
    return data.without(images, note.code)


def usable_images(dataset: Dataset, split: str | None = None) -> RunData:
    """Those that have labels and pixels, and are in `split` if one is named."""
    notes, data = Notes(), RunData(dataset, [])
    if split is not None:
        data = data.without(~dataset.in_split(dataset.named_split(split)), OTHER_SPLIT.code)
    data = _left_out(data, UNLABELLED, ~dataset.labelled, notes)
    data = _left_out(data, NO_FILE, ~dataset.has_pixels, notes)
    if not data.used[dataset.image_ids].any():
        raise DataError(
            "There is no box on an image that was found, so nothing to train on.", notes.findings()
        )
    log_findings(notes.findings())
    return data


def with_training_splits(
    whole: Dataset, seed: int, split: str | None = None, lineage: Sequence[Met] = ()
) -> RunData:
    """The usable images go into train, val and perhaps test. Nothing is ever drawn from test.

    Those in `lineage`, which the model has met before, keep the split that they had then.
    """
    data, notes = usable_images(whole, split), Notes()
    dataset = data.used_part()
    val, test = dataset.in_split("val"), dataset.in_split("test")
    pool = ~val & ~test
    if "train" in dataset.splits:
        pool = dataset.in_split("train") | dataset.in_split(None)
    if not pool.any():
        pool, val = val, pool
    if pool.sum() < 2 - val.any():
        raise DataError(
            "Too few images lie outside the test split to train on. Run `annot split` first."
        )
    stated = np.array(dataset.images["split"].to_pylist(), dtype=object)
    earlier = np.array(earlier_splits(dataset, lineage), dtype=object)
    met = earlier.astype(bool) & (pool | val | test)
    splits = np.where(met, earlier, np.where(pool, "train", stated))
    # Without a val of its own, train is only where the data has the images that are to be dealt.
    notes.add_images(
        MOVED, dataset, met & (splits != stated) & stated.astype(bool) & (val.any() | test)
    )
    if not (val & (splits == "val")).any() and (new := pool & ~met).any():
        shares = list(USUAL_SHARES.values())
        if test.any() or "train" in dataset.splits:
            shares[-1] = 0
        splits[new] = _drawn(dataset, splits, new, shares, seed, notes)
        for name, note in DRAWN.items():
            notes.add(note, count=int((splits[new] == name).sum()))
        whole = whole.with_manifest(whole.manifest.after("split", seed=seed))
    else:
        notes.add_images(UNSPLIT, dataset, dataset.in_split(None) & (splits == "train"))
    if lineage and not {"train", "val"} <= set(splits):
        raise DataError(
            "With each image in the split that it had in the model's earlier runs, train or val is "
            "empty. Add the images that it was validated on, or new ones."
        )
    every_split = np.array(whole.images["split"].to_pylist(), dtype=object)
    every_split[data.used] = splits
    data = data._replace(whole=whole.with_images(split=every_split.tolist()))
    known = np.any([data.whole.in_split(name) for name in ("train", "val", "test")], axis=0)
    data = _left_out(data, OTHER_SPLIT, ~known, notes)
    log_findings(notes.findings())
    return data


def _drawn(
    dataset: Dataset, splits: np.ndarray, new: Mask, shares: list[float], seed: int, notes: Notes
) -> list[str]:
    """The splits of the `new` images. The others have theirs in `splits`."""
    given = np.array([_SPLITS.index(name) if name in _SPLITS else UNDEALT for name in splits])
    # What is tied to the data's own test split is no reason to add to that split.
    rows = new | ((given != UNDEALT) & ~dataset.in_split("test"))
    given[new] = UNDEALT
    dataset, given, new = dataset.select_images(rows), given[rows], new[rows]
    parts = dealt(dataset, Deal(shares, seed, given, stable_parts), Duplicates.of(dataset), notes)
    if new.all() and not {TRAIN, VAL} <= set(parts.tolist()):
        # All are copies of a few, and the checks will say so.
        parts = stable_parts(dataset, shares, seed, np.arange(len(dataset)))
    return [_SPLITS[part] for part in parts[new].tolist()]
