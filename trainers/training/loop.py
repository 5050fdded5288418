"""The one training loop: epochs of steps, with validation, checkpoints and interrupts."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch

from annot.logs import logger
from annot.runs import headline_metrics
from annot.trainers.data.batches import Batch
from annot.trainers.training.display import Display, training_display
from annot.trainers.training.feed import Feed
from annot.trainers.training.run_folder import RunFolder
from annot.trainers.training.schedule import LoopState, Schedule
from annot.trainers.training.scoring import score_detections
from annot.trainers.training.step import Engine

# Where epochs are short, a row of the history waits for this many steps.
_MIN_STEPS_PER_ROW = 50
_MAX_SECONDS_BETWEEN_CHECKPOINTS = 300
# A checkpoint follows a validation unless writing would take more than this share of the time.
_CHECKPOINT_SHARE = 0.02


class TrainingLoop:
    def __init__(self, engine: Engine, feed: Feed, folder: RunFolder, started: float) -> None:
        """`started` is the `time.monotonic()` from which a time limit counts."""
        self.state = LoopState()
        self._engine = engine
        self._settings = engine.settings
        self._feed = feed
        self._folder = folder
        self._schedule = Schedule(
            engine.settings,
            feed.steps_per_epoch,
            validation_batches=len(feed.val) / feed.images_per_step,
            max_validations=feed.max_validations,
        )
        self._started = started
        self._last_checkpoint = time.monotonic()
        self._checkpoint_seconds = 0.0
        self._unsaved_best: dict[str, torch.Tensor] | None = None

    @property
    def epoch(self) -> float:
        return self._engine.steps / self._schedule.steps_per_epoch

    @property
    def images_per_second(self) -> float:
        seconds = self.state.training_seconds
        return self._engine.steps * self._feed.images_per_step / seconds if seconds else 0.0

    def resume(self, checkpoint: dict[str, Any]) -> None:
        self._engine.restore(checkpoint["engine"])
        self.state = LoopState(**checkpoint["position"])
        self._started -= self.state.seconds

    def run(self) -> None:
        with training_display(self._folder.writes) as display:
            if not self.state.prepared_views:
                self._feed.prepare(self.state, self._elapsed, display)
            with _defer_interrupt() as interrupted:
                while self._train_epoch(display, interrupted):
                    self._end_epoch(display)
                    if self._schedule.out_of_patience(self.state):
                        break
                if not self._is_validated():
                    self._validate(display)
                self._save_best()
        self.state.seconds = self._elapsed()

    def _progress(self) -> float:
        return self._schedule.progress(self.state, self._engine.steps, self._elapsed())

    def _train_epoch(self, display: Display, interrupted: Callable[[], bool]) -> bool:
        """Train to the end of the epoch. False if the schedule ends first."""
        engine, state, schedule = self._engine, self.state, self._schedule
        engine.set_training()
        steps_left = schedule.steps_per_epoch - engine.steps % schedule.steps_per_epoch
        step_began = time.monotonic()
        for _ in range(steps_left):
            progress, stop = self._max_over_ranks(self._progress(), interrupted())
            if stop or self._since_checkpoint() > _MAX_SECONDS_BETWEEN_CHECKPOINTS:
                self._checkpoint()
            if stop:
                raise KeyboardInterrupt
            if progress >= 1:
                return False
            self._step(self._feed.batch(state, progress), schedule.rate_factor(progress))
            state.training_seconds += time.monotonic() - step_began
            step_began = time.monotonic()
            display.step(progress, self.epoch, state.losses, self.images_per_second)
        return True

    def _step(self, batch: Batch, rate_factor: float) -> None:
        engine = self._engine
        # Seeding each step makes a resumed run draw what an unbroken one would.
        seed = hash((self._settings.seed, engine.steps, engine.ranks.process_index))
        torch.manual_seed(seed % 2**63)
        loss = engine.step(batch, rate_factor)
        if math.isfinite(loss):
            self.state.losses.append(loss)
        else:
            logger.warning("Step %d was skipped, as its loss is not a number", engine.steps)
        if engine.feature_cache:
            self.state.view_bytes = engine.feature_cache.bytes_per_image

    def _end_epoch(self, display: Display) -> None:
        (skip,) = self._max_over_ranks(
            self._schedule.skips_validation(self.state, self._progress())
        )
        if not skip:
            self._validate(display)
        elif not self._feed.max_validations or len(self.state.losses) >= _MIN_STEPS_PER_ROW:
            self._log({})

    def _is_validated(self) -> bool:
        """Whether the weights as they are now have been."""
        history = self.state.history
        return not self.state.losses and bool(history) and "AP" in history[-1]

    def _validate(self, display: Display) -> None:
        engine, state = self._engine, self.state
        began = time.monotonic()
        engine.detector.eval()
        with engine.with_ema_weights():
            _, metrics = score_detections(self._feed.val, self._feed.detect_val(), engine.detector)
            score = sum(metrics[name] for name in engine.detector.selection_metrics)
            if state.record_score(score, self.epoch):
                self._unsaved_best = engine.copy_weights()
        display.validated(self._log(metrics), headline_metrics(metrics))
        if self._checkpoint_seconds <= _CHECKPOINT_SHARE * self._since_checkpoint():
            self._checkpoint()
        state.last_validation = time.monotonic() - began
        state.validation_seconds += state.last_validation

    def _log(self, metrics: dict[str, float]) -> dict[str, float]:
        """Add a row for the steps since the last one. With no such steps, complete the last."""
        history, losses = self.state.history, self.state.losses
        if losses or not history:
            history.append({"epoch": self.epoch, "loss": sum(losses) / max(len(losses), 1)})
        history[-1] |= {"seconds": self._elapsed(), **metrics}
        losses.clear()
        self._folder.log(history)
        return history[-1]

    def _save_best(self) -> None:
        if self._unsaved_best is not None and self._folder.writes:
            with self._engine.with_weights(self._unsaved_best):
                self._folder.save_model(self._engine.detector)
        self._unsaved_best = None

    def _checkpoint(self) -> None:
        began = time.monotonic()
        self._save_best()
        self.state.seconds = self._elapsed()
        self._folder.save_checkpoint(
            {"engine": self._engine.state(), "position": asdict(self.state)}
        )
        self._last_checkpoint = time.monotonic()
        self._checkpoint_seconds = self._last_checkpoint - began

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    def _since_checkpoint(self) -> float:
        return time.monotonic() - self._last_checkpoint

    def _max_over_ranks(self, *values: float) -> list[float]:
        """The highest of each value on any rank, so that all ranks decide alike."""
        if self._engine.ranks.num_processes == 1:
            return list(values)
        shared = torch.tensor(values, device=self._engine.device)
        torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
        return shared.tolist()


@contextmanager
def _defer_interrupt() -> Iterator[Callable[[], bool]]:
    """Ctrl-C and SIGTERM wait for the end of a step, where the state is whole. A second does not."""
    received = threading.Event()

    def defer(number: int, frame: object) -> None:
        if received.is_set():
            raise KeyboardInterrupt
        received.set()

    previous = {}
    if threading.current_thread() is threading.main_thread():  # no other may handle signals
        previous = {each: signal.signal(each, defer) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received.is_set
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
