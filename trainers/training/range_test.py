"""The learning-rate range test: raise the rate step by step, and see where the loss turns."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset, inputs_of
from annot.files.marker import Marker
from annot.output.staging import staged_folder
from annot.render.curves import save_range_test
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.trainers.data.lineage import lineage_of
from annot.trainers.data.preflight import check_box_format
from annot.trainers.data.selection import with_training_splits
from annot.trainers.devices import explain_out_of_memory
from annot.trainers.settings import TrainSettings
from annot.trainers.training.run_folder import RANGE_PLOT_FILE, RANGE_TEST_KIND, claim_on_first_rank
from annot.trainers.training.schedule import LoopState
from annot.trainers.training.settings_file import with_settings_file
from annot.trainers.training.setup import TRAINING_MEMORY_ADVICE, feed_for, start_engine
from annot.trainers.training.step import DivergedError, Engine

_RATES = np.geomspace(1e-6, 3e-2, 80)
# Each loss is averaged with its neighbours, as each step sees other images.
_SMOOTHING_STEPS = 7
# The loss is lowest just before training diverges, so the suggestion is this much lower.
_SAFETY_FACTOR = 10
# A head on frozen features gets its crops from this many views.
_VIEWS = 40


@dataclass(frozen=True)
class RangeTest:
    """`suggested` is a tenth of the rate at which the smoothed loss was lowest."""

    suggested: float
    plot: Path
    rates: list[float]
    losses: list[float]


@explain_out_of_memory(TRAINING_MEMORY_ADVICE)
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
    settings = with_settings_file(settings, config)
    whole = ensure_dataset(data, reading)
    check_box_format(whole, settings.trust_boxes)
    lineage = lineage_of(settings.model_name)
    dataset = with_training_splits(whole, settings.seed, lineage=lineage).used_part()
    out = Path(out)
    with claim_on_first_rank(out, force, inputs_of(whole)):
        engine = start_engine(settings, dataset)
        losses = _smooth(_losses_at_rising_rates(engine, dataset))
        rates = _RATES[: len(losses)].tolist()
        suggested = float(f"{rates[int(np.argmin(losses))] / _SAFETY_FACTOR:.1g}")
        if engine.ranks.is_main_process:
            with staged_folder(out, Marker(RANGE_TEST_KIND)) as folder:
                save_range_test(rates, losses, suggested, folder / RANGE_PLOT_FILE)
    return RangeTest(suggested, out / RANGE_PLOT_FILE, rates, losses)


def _losses_at_rising_rates(engine: Engine, dataset: Dataset) -> list[float]:
    """One step at each rate, until the loss is no longer a number."""
    feed, state = feed_for(engine, dataset), LoopState(prepared_views=_VIEWS)
    engine.set_training()
    losses = []
    for rate in track(_RATES.tolist(), "Trying learning rates"):
        loss = engine.step(feed.batch(state, 0), rate / (engine.settings.learning_rate or 1))
        if not math.isfinite(loss):
            break
        losses.append(loss)
    if not losses:
        raise DivergedError("The loss is NaN from the first step. Try --precision fp32.")
    return losses


def _smooth(losses: list[float]) -> list[float]:
    padded = np.pad(losses, _SMOOTHING_STEPS // 2, mode="reflect")
    kernel = np.ones(_SMOOTHING_STEPS) / _SMOOTHING_STEPS
    return list(np.convolve(padded, kernel, "valid").tolist())
