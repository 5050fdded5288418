"""The one training loop: the schedule, validation, and stopping and resuming."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import count, islice
from typing import Any

import torch

from annot.logs import logger
from annot.schema.dataset import Dataset
from annot.trainers.data.batches import Batch, View, Views, epoch_batches
from annot.trainers.models.frozen import CACHE_BYTES
from annot.trainers.prediction.detections import scored
from annot.trainers.training.engine import Engine
from annot.trainers.training.optimizer import rate_factor
from annot.trainers.training.progress import Display, training_display
from annot.trainers.training.run_folder import RunFolder

# With a frozen backbone on a CPU, each image gets this many views, whose features are then reused.
CACHED_DRAWS = 8
_VALIDATION_SHARE = 0.08
_CHECKPOINT_SECONDS = 300
# A checkpoint follows a validation unless writing would take more than this share of the time.
_CHECKPOINT_SHARE = 0.02


@dataclass
class Position:
    """How far a run has come. With the engine's state, this is all that resuming needs."""

    seconds: float = 0.0
    training_seconds: float = 0.0
    validation_seconds: float = 0.0
    last_validation: float = 0.0
    best: float = -2.0
    best_epoch: float = 0.0
    stale: int = 0
    view_bytes: int = 0
    losses: list[float] = field(default_factory=list)
    history: list[dict[str, float]] = field(default_factory=list)


class Loop:
    def __init__(
        self, engine: Engine, train: Dataset, val: Dataset, folder: RunFolder, started: float
    ) -> None:
        self.engine, self.settings, self.folder, self.val = engine, engine.settings, folder, val
        size, seed = engine.detector.input_size((1, 1)), self.settings.seed
        self.train_views = Views(
            train, size, self.settings.augment, seed, engine.detector.antialias
        )
        self.val_views = Views(val, size, "none", seed, engine.detector.antialias)
        self.batch_size = self.settings.batch_size or 1
        self.images_per_step: int = self.batch_size * engine.ranks.num_processes
        self.steps_per_epoch: int = -(-len(train) // self.images_per_step)
        self.position = Position()
        self._started, self._saved = started, time.monotonic()
        self._saving_seconds = 0.0
        self._unsaved_best: dict[str, torch.Tensor] | None = None

    @property
    def epoch(self) -> float:
        return self.engine.steps / self.steps_per_epoch

    def resume(self, checkpoint: dict[str, Any]) -> None:
        self.engine.restore(checkpoint["engine"])
        self.position = Position(**checkpoint["position"])
        self._started -= self.position.seconds

    def run(self) -> None:
        batches = self.train_views.batches(self._plan(), self.engine.device)
        with training_display(self.folder.writes) as display, _deferred_interrupt() as interrupted:
            while self._epoch(batches, display, interrupted):
                pass
            history = self.position.history
            if self.position.losses or not history or "AP" not in history[-1]:
                self._validate(display)
            self._save_best()
        self.position.seconds = self._elapsed()

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _agreed(self, *values: float) -> list[float]:
        """The highest of each value on any rank, so that all ranks decide alike."""
        if self.engine.ranks.num_processes == 1:
            return list(values)
        shared = torch.tensor(values, device=self.engine.device)
        torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
        return shared.tolist()

    def _progress(self) -> float:
        """The share of the schedule that is spent, by steps or by the clock, whichever is more."""
        epochs, minutes, position = self.settings.epochs, self.settings.max_minutes, self.position
        by_steps = self.epoch / epochs if epochs else 0.0
        if not minutes or not self.engine.steps:
            return by_steps
        step = position.training_seconds / self.engine.steps
        last = position.last_validation or step * (len(self.val_views) / self.images_per_step + 2)
        return max(by_steps, self._elapsed() / max(minutes * 60 - 1.2 * last - step, minutes * 30))

    def _draws(self) -> int | None:
        if self.engine.frozen is None or self.engine.device.type != "cpu":
            return None
        draws = 1 if self.settings.augment == "none" else CACHED_DRAWS
        return (
            draws
            if len(self.train_views) * draws * self.position.view_bytes <= CACHE_BYTES
            else None
        )

    def _plan(self) -> Iterator[list[View]]:
        """The batches of all epochs from this step on, so that loading never pauses between two."""
        first, done = divmod(self.engine.steps, self.steps_per_epoch)
        size, seed = self.batch_size, self.settings.seed
        ranks = self.engine.ranks.process_index, self.engine.ranks.num_processes
        for epoch in count(first):
            plan = epoch_batches(len(self.train_views), epoch, size, seed, self._draws(), *ranks)
            yield from islice(plan, done if epoch == first else 0, None)

    def _epoch(
        self, batches: Iterator[Batch], display: Display, interrupted: Callable[[], bool]
    ) -> bool:
        """Train to the end of the epoch, and say whether the run goes on."""
        engine, position, rank = self.engine, self.position, self.engine.ranks.process_index
        engine.set_training()
        mark = time.monotonic()
        for batch in islice(batches, self.steps_per_epoch - engine.steps % self.steps_per_epoch):
            progress, stop = self._agreed(self._progress(), interrupted())
            if stop or time.monotonic() - self._saved > _CHECKPOINT_SECONDS:
                self._checkpoint()
            if stop:
                raise KeyboardInterrupt
            if progress >= 1:
                return False
            # Seeding each step makes a resumed run draw what an unbroken one would.
            torch.manual_seed(hash((self.settings.seed, engine.steps, rank)) % 2**63)
            loss = engine.step(batch, rate_factor(progress, self.settings.warmup))
            if math.isfinite(loss):
                position.losses.append(loss)
            else:
                logger.warning("Step %d was skipped, as its loss is not a number", engine.steps)
            position.view_bytes = engine.frozen.view_bytes if engine.frozen else 0
            position.training_seconds += time.monotonic() - mark
            mark = time.monotonic()
            display.step(progress, self.epoch, position.losses, self.images_per_second)
        spent = position.validation_seconds + position.last_validation
        (hurried,) = self._agreed(
            bool(self.settings.max_minutes)
            and spent > _VALIDATION_SHARE * position.training_seconds
        )
        if hurried:
            self._log({})
        else:
            self._validate(display)
        return not 0 < self.settings.patience <= position.stale

    @property
    def images_per_second(self) -> float:
        return self.engine.steps * self.images_per_step / max(self.position.training_seconds, 1e-9)

    def _validate(self, display: Display) -> None:
        engine, position, began = self.engine, self.position, time.monotonic()
        with engine.averaged():
            _, metrics = scored(self.val, engine.detect(self.val_views), engine.detector)
            own = [metrics[name] for name in ("accuracy", "IoU") if name in metrics]
            merit = sum(own) if own else metrics["AP"]
            # A model that has not started to find anything has not stopped improving.
            position.stale = 0 if merit > position.best or merit <= 0 else position.stale + 1
            if merit >= position.best:
                position.best, position.best_epoch = merit, self.epoch
                self._unsaved_best = engine.weights()
        display.validated(self._log(metrics))
        if self._saving_seconds <= _CHECKPOINT_SHARE * (time.monotonic() - self._saved):
            self._checkpoint()
        position.last_validation = time.monotonic() - began
        position.validation_seconds += position.last_validation

    def _log(self, metrics: dict[str, float]) -> dict[str, float]:
        """Add a row for the steps since the last one. With no such steps, complete the last."""
        history, losses = self.position.history, self.position.losses
        if losses or not history:
            history.append({"epoch": self.epoch, "loss": sum(losses) / max(len(losses), 1)})
        history[-1] |= {"seconds": self._elapsed(), **metrics}
        losses.clear()
        self.folder.log(history)
        return history[-1]

    def _save_best(self) -> None:
        if self._unsaved_best is not None and self.folder.writes:
            with self.engine.with_weights(self._unsaved_best):
                self.folder.save_model(self.engine.detector)
        self._unsaved_best = None

    def _checkpoint(self) -> None:
        began = time.monotonic()
        self._save_best()
        self.position.seconds = self._elapsed()
        self.folder.save_checkpoint(
            {"engine": self.engine.state(), "position": asdict(self.position)}
        )
        self._saved = time.monotonic()
        self._saving_seconds = self._saved - began


@contextmanager
def _deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """Ctrl-C and SIGTERM wait for the end of a step, where the state is whole. A second does not."""
    pressed = threading.Event()

    def defer(number: int, frame: object) -> None:
        if pressed.is_set():
            raise KeyboardInterrupt
        pressed.set()

    numbers = (
        (signal.SIGINT, signal.SIGTERM)
        if threading.current_thread() is threading.main_thread()
        else ()
    )
    before = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield pressed.is_set
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
