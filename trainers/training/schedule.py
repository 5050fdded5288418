"""The schedule: how far a run has come, its learning rate there, and when it validates and stops."""

from dataclasses import dataclass, field

from annot.trainers.settings import TrainSettings

# The progress from which the learning rate falls.
_DECAY_FROM = 0.5
# The first and last steps still learn something.
_MIN_RATE_FACTOR = 0.01
# Under a time limit, validation takes no more than this share of the time that training takes.
_VALIDATION_SHARE = 0.08
# The time kept for the final validation, as a multiple of what the latest one took.
_VALIDATION_MARGIN = 1.2
# Until one has been timed, a validation counts as a training step for each batch, plus these.
_VALIDATION_EXTRA_STEPS = 2
# However slow validation is, training gets this share of a time limit.
_MIN_TRAINING_SHARE = 0.5
# Lower than any metric. COCO's are -1 where there is nothing to measure.
_NO_SCORE = -2.0


@dataclass
class LoopState:
    """With the engine's state, all that resuming needs. Checkpoints store these fields by name."""

    seconds: float = 0.0
    training_seconds: float = 0.0
    validation_seconds: float = 0.0
    last_validation: float = 0.0
    """The seconds that the latest validation took."""
    best: float = _NO_SCORE
    """The highest sum of the model's selection metrics so far."""
    best_epoch: float = 0.0
    stale: int = 0
    """The number of validations since that sum last rose."""
    view_bytes: int = 0
    """The size of a frozen backbone's features for one image."""
    preparing_seconds: float = 0.0
    """The part of `seconds` before the first step, where features are computed first."""
    prepared_views: int = 0
    """The number of views that were computed then."""
    losses: list[float] = field(default_factory=list)
    """Those of the steps since the last row of `history`."""
    history: list[dict[str, float]] = field(default_factory=list)

    def record_score(self, score: float, epoch: float) -> bool:
        """Whether this validation is the best so far. Of equal ones, the later wins."""
        # A model that has not started to find anything has not stopped improving.
        self.stale = 0 if score > self.best or score <= 0 else self.stale + 1
        if score >= self.best:
            self.best, self.best_epoch = score, epoch
            return True
        return False


@dataclass(frozen=True)
class Schedule:
    settings: TrainSettings
    steps_per_epoch: int
    validation_batches: float
    max_validations: int | None = None

    def progress(self, state: LoopState, steps: int, elapsed_seconds: float) -> float:
        """The share of the schedule that is spent, by steps or by the clock, whichever is more."""
        epochs, minutes = self.settings.epochs, self.settings.max_minutes
        by_steps = steps / self.steps_per_epoch / epochs if epochs else 0.0
        if not minutes or not steps:
            return by_steps
        step_seconds = state.training_seconds / steps
        estimate = step_seconds * (self.validation_batches + _VALIDATION_EXTRA_STEPS)
        reserved = _VALIDATION_MARGIN * (state.last_validation or estimate) + step_seconds
        limit = max(minutes * 60 - state.preparing_seconds, step_seconds)
        spent = elapsed_seconds - state.preparing_seconds
        return max(by_steps, spent / max(limit - reserved, _MIN_TRAINING_SHARE * limit))

    def rate_factor(self, progress: float) -> float:
        """The share of the peak rate: it rises, stays level, then falls as `progress` reaches 1."""
        rising = progress / self.settings.warmup if self.settings.warmup else 1
        falling = (1 - progress) / (1 - _DECAY_FROM)
        return max(min(rising, 1, falling), _MIN_RATE_FACTOR)

    def skips_validation(self, state: LoopState, progress: float) -> bool:
        done = sum("AP" in row for row in state.history)
        if self.max_validations and progress * self.max_validations < done + 1:
            return True
        if not self.settings.max_minutes:
            return False
        with_one_more = state.validation_seconds + state.last_validation
        return with_one_more > _VALIDATION_SHARE * state.training_seconds

    def out_of_patience(self, state: LoopState) -> bool:
        return 0 < self.settings.patience <= state.stale
