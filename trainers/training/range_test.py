"""The learning-rate range test: raise the rate step by step, and see where the loss turns."""

import math
import os
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.converters.reading.inputs import inputs_of
from annot.files.marker import Marker
from annot.output.staging import staged_folder
from annot.render.curves import save_range_test
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.trainers.data.batches import Views, epoch_batches
from annot.trainers.data.lineage import lineage_of
from annot.trainers.data.preflight import check_box_format
from annot.trainers.data.selection import with_training_splits
from annot.trainers.devices import memory_explained
from annot.trainers.settings import TrainSettings
from annot.trainers.training.engine import DivergedError
from annot.trainers.training.run_folder import RANGE_PLOT, RANGE_TEST, claimed_on_first_rank
from annot.trainers.training.settings_file import settings_file
from annot.trainers.training.setup import start_engine

_RATES = np.geomspace(1e-6, 3e-2, 80)
_SMOOTHING = 7


@dataclass(frozen=True)
class RangeTest:
    """`suggested` is a tenth of the rate at which the smoothed loss was lowest."""

    suggested: float
    plot: Path
    rates: list[float]
    losses: list[float]


@memory_explained("Lower --image-size, or choose a smaller --model.")
def find_learning_rate(
    data: Data,
    out: str | os.PathLike[str] = "run",
    *,
    config: str | os.PathLike[str] | None = None,
    force: bool = False,
    settings: TrainSettings = TrainSettings(),
    reading: ReadOptions = ReadOptions(),
) -> RangeTest:
    """Draw the test into the folder `out`."""
    settings = TrainSettings(**{**settings_file(config), **settings.given})
    whole = read_with(data, reading)
    check_box_format(whole, settings.trust_boxes)
    dataset = with_training_splits(
        whole, settings.seed, lineage=lineage_of(settings.model)
    ).used_part()
    with claimed_on_first_rank(Path(out), force, inputs_of(whole)):
        return _range_test(settings, dataset, Path(out))


def _range_test(settings: TrainSettings, dataset: Dataset, out: Path) -> RangeTest:
    engine = start_engine(settings, dataset)[0]
    settings, train = engine.settings, dataset.select_split("train")
    views = Views(
        train,
        engine.detector.input_size((1, 1)),
        settings.augment,
        settings.seed,
        engine.detector.antialias,
    )
    epochs = (
        epoch_batches(len(train), epoch, settings.batch_size or 1, settings.seed, None, 0, 1)
        for epoch in count()
    )
    batches = views.batches(islice(chain.from_iterable(epochs), len(_RATES)), engine.device)
    engine.set_training()
    losses: list[float] = []
    for rate, batch in zip(track(_RATES.tolist(), "Trying learning rates"), batches):
        loss = engine.step(batch, rate / (settings.learning_rate or 1))
        if not math.isfinite(loss):
            break
        losses.append(loss)
    if not losses:
        raise DivergedError("The loss is NaN from the first step. Try --precision fp32.")
    padded = np.pad(losses, _SMOOTHING // 2, mode="reflect")
    smoothed = np.convolve(padded, np.ones(_SMOOTHING) / _SMOOTHING, "valid")
    suggested = float(f"{_RATES[smoothed.argmin()] / 10:.1g}")
    result = RangeTest(
        suggested, Path(out, RANGE_PLOT), _RATES[: len(losses)].tolist(), smoothed.tolist()
    )
    if engine.ranks.is_main_process:
        with staged_folder(out, Marker(RANGE_TEST)) as folder:
            save_range_test(result.rates, result.losses, suggested, folder / RANGE_PLOT)
    return result
