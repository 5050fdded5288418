"""Predictions for every image, each from a model that did not train on it."""

import shutil

import numpy as np

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.duplicates.search import Duplicates
from annot.errors import UsageError
from annot.files.scratch import scratch_path
from annot.logs import findings_not_logged, log_findings
from annot.notes import Note, Notes
from annot.prepare.assignment import SplitPlan, assign_splits
from annot.runtime.progress import is_first_rank
from annot.schema.authors import as_labels
from annot.schema.concatenation import concatenate
from annot.schema.dataset import Dataset
from annot.trainers.data.lineage import earlier_splits, lineage_of
from annot.trainers.data.selection import usable_images
from annot.trainers.models.info import SCORE_FLOOR
from annot.trainers.prediction.api import predict
from annot.trainers.settings import PredictSettings, TrainSettings
from annot.trainers.training.api import train
from annot.trainers.training.display import training_display

TRAINED_ON = Note(
    "trained-on-before",
    "image",
    "trained on in the model's earlier runs, so its label errors may stay hidden",
)


def cross_validate(
    data: Data,
    folds: int = 3,
    *,
    settings: TrainSettings = TrainSettings(),
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """Train `folds` models, each without one part of the images, and predict on that part.

    `epochs` and `max_minutes` are for each fold.
    """
    dataset = usable_images(ensure_dataset(data, reading)).used_part()
    if not 2 <= folds <= len(dataset) // 2:
        raise UsageError(f"folds must be from 2 to half the number of images; got {folds}")
    notes = Notes()
    parts = assign_splits(
        dataset, SplitPlan([1] * folds, settings.seed), Duplicates.of(dataset), notes
    )
    earlier = earlier_splits(dataset, lineage_of(settings.model_name))
    notes.add_images(TRAINED_ON, dataset, [split == "train" for split in earlier])
    log_findings(notes.findings())
    keep_all = PredictSettings(threshold=SCORE_FLOOR, device=settings.device)
    by_fold = []
    for fold in range(folds):
        # A model's boxes can be audited too, and no fold's own score is reported.
        rest = as_labels(dataset.select_images(parts != fold))
        folder = scratch_path()
        with training_display(is_first_rank()) as display:
            display.say(f"Fold {fold + 1} of {folds}")
        with findings_not_logged():
            run = train(rest.with_images(split=["train"] * len(rest)), folder, settings=settings)
        by_fold.append(predict(run, dataset.select_images(parts == fold), settings=keep_all))
        shutil.rmtree(folder)
    original_order = np.argsort(np.argsort(parts, kind="stable"))
    predictions = concatenate(by_fold).select_images(original_order)
    return predictions.with_manifest(dataset.manifest.after("cross_validate", folds=folds))
