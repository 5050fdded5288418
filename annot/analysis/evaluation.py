"""Scoring predictions against their ground truth."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from annot.analysis.metrics import ClassMetrics, coco_metrics
from annot.analysis.pairing import Pair
from annot.analysis.verdicts import (
    MISTAKES,
    Side,
    Verdict,
    best_threshold,
    judge_predictions,
    judge_truth,
)
from annot.schema.box_formats import Ints, Mask
from annot.schema.splits import NO_SPLIT


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Metrics count every prediction. Mistakes count those that score `threshold` or more."""

    paired: Pair
    given_threshold: float | None = None

    @cached_property
    def _coco(self) -> tuple[dict[str, float], list[ClassMetrics]]:
        return coco_metrics(self.paired)

    @property
    def metrics(self) -> dict[str, float]:
        return self._coco[0]

    @property
    def classes(self) -> list[ClassMetrics]:
        return self._coco[1]

    @property
    def splits(self) -> list[str]:
        return [name or NO_SPLIT for name in self.paired.truth.splits]

    @cached_property
    def predicted(self) -> Side:
        return judge_predictions(self.paired)

    @cached_property
    def threshold(self) -> float:
        """The given score, or the one with the best F1."""
        given = self.given_threshold
        return best_threshold(self.paired, self.predicted) if given is None else given

    @cached_property
    def counted(self) -> Mask:
        return np.asarray(self.paired.predictions.annotations["score"].to_numpy() >= self.threshold)

    @cached_property
    def true(self) -> Side:
        return judge_truth(self.paired, self.predicted, self.counted)

    def mistakes_per_image(self, *kinds: Verdict) -> Ints:
        """Counted wrong predictions and missed true boxes, of all kinds or of those given."""
        kinds = kinds or MISTAKES
        wrong = self.paired.predictions.image_ids[
            self.counted & np.isin(self.predicted.verdicts, kinds)
        ]
        missed = (self.true.verdicts == Verdict.MISSED) & (Verdict.MISSED in kinds)
        owners = np.append(wrong, self.paired.truth.image_ids[missed])
        return np.bincount(owners, minlength=len(self.paired.truth))

    @property
    def errors(self) -> dict[str, int]:
        return {kind.name.lower(): int(self.mistakes_per_image(kind).sum()) for kind in MISTAKES}

    def to_dict(self) -> dict[str, Any]:
        return {
            "splits": self.splits,
            "images": len(self.paired.truth),
            "metrics": self.metrics,
            "classes": [asdict(each) for each in self.classes],
            "threshold": self.threshold,
            "errors": self.errors,
            "findings": [finding.to_dict() for finding in self.paired.findings],
        }

    def __repr__(self) -> str:
        shown = ", ".join(f"{name} {self.metrics[name]:.3f}" for name in ("AP", "AP50", "AP75"))
        return f"<Evaluation of {len(self.paired.truth):,} images: {shown}>"
