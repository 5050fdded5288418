"""Which images a run trains on, validates on and tests on."""

import numpy as np

from annot.logs import log_findings
from annot.prepare.options import USUAL_SHARES
from annot.prepare.splitting import image_groups
from annot.prepare.stratify import stratified_parts
from annot.schema.classes import without_parent_class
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


def usable_images(dataset: Dataset) -> Dataset:
    notes = Notes()
    unlabelled = ~dataset.labelled
    absent = ~dataset.has_pixels
    notes.add_images(UNLABELLED, dataset, unlabelled)
    notes.add_images(NO_FILE, dataset, absent & ~unlabelled)
    dataset = without_parent_class(dataset.select_images(~unlabelled & ~absent))
    if not len(dataset.annotations):
        raise DataError(
            "There is no box on an image that was found, so nothing to train on.", notes.findings()
        )
    log_findings(notes.findings())
    return dataset


def with_training_splits(dataset: Dataset, seed: int) -> Dataset:
    """The usable images, in train, val and perhaps test. Nothing is ever drawn from test."""
    dataset, notes = usable_images(dataset), Notes()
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
        dataset = dataset.with_manifest(dataset.manifest.after("split", seed=seed))
    notes.add_images(OTHER_SPLIT, dataset, ~(pool | val | test))
    log_findings(notes.findings())
    return dataset.with_images(split=splits.tolist()).select_images(pool | val | test)
