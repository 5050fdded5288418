"""Which images a run trains on, validates on and tests on."""

import numpy as np

from annot.analysis.runs import RunData
from annot.logs import log_findings
from annot.prepare.options import USUAL_SHARES
from annot.prepare.splitting import image_groups
from annot.prepare.stratify import stratified_parts
from annot.schema.box_formats import Mask
from annot.schema.dataset import Dataset
from annot.schema.errors import DataError
from annot.schema.notes import Note, Notes

UNLABELLED = Note("unlabelled-left-out", "unlabelled image", "not used")
NO_FILE = Note("missing-image", "image", "without a readable file not used")
DRAWN = {
    split: Note("split-drawn", "image", f"set aside as {split}, which the data lacks")
    for split in ("val", "test")
}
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


def with_training_splits(whole: Dataset, seed: int, split: str | None = None) -> RunData:
    """The usable images go into train, val and perhaps test. Nothing is ever drawn from test."""
    data, notes = usable_images(whole, split), Notes()
    dataset = data.used_part()
    val, test = dataset.in_split("val"), dataset.in_split("test")
    pool = dataset.in_split("train") if "train" in dataset.splits else ~val & ~test
    if not pool.any():
        pool, val = val, pool
    if pool.sum() < 2 - val.any():
        raise DataError(
            "Too few images lie outside the test split to train on. Run `annot split` first."
        )
    splits = np.array(dataset.images["split"].to_pylist(), dtype=object)
    splits[pool] = "train"
    if not val.any():
        shares = list(USUAL_SHARES.values())
        if test.any() or "train" in dataset.splits:
            shares[-1] = 0
        parts = stratified_parts(
            drawn := dataset.select_images(pool), shares, seed, image_groups(drawn)
        )
        if not {0, 1} <= set(parts.tolist()):  # all are copies of a few; the checks will say so
            parts = stratified_parts(drawn, shares, seed)
        splits[pool] = np.array(["train", "val", "test"], dtype=object)[parts]
        for part, note in enumerate(DRAWN.values(), 1):
            notes.add(note, count=int((parts == part).sum()))
        whole = whole.with_manifest(whole.manifest.after("split", seed=seed))
    every_split = np.array(whole.images["split"].to_pylist(), dtype=object)
    every_split[data.used] = splits
    data = data._replace(whole=whole.with_images(split=every_split.tolist()))
    known = np.any([data.whole.in_split(name) for name in ("train", "val", "test")], axis=0)
    data = _left_out(data, OTHER_SPLIT, ~known, notes)
    log_findings(notes.findings())
    return data
