"""Scoring predictions against their ground truth."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from annot.arrays import Ints, Mask
from annot.evaluation.gains import gains
from annot.evaluation.metrics import ClassMetrics, coco_metrics, object_areas
from annot.evaluation.pairing import Pair
from annot.evaluation.ranking import Curve, Ranking, voc_ap50
from annot.evaluation.shape_metrics import ShapeMetrics, shape_metrics
from annot.evaluation.verdicts import MISTAKES, Side, Verdict, judge_predictions, judge_truth
from annot.matching import Overlaps, dataset_overlaps
from annot.notebook import titled_table
from annot.schema.box_formats import SIZES, size_classes
from annot.schema.classes import class_counts
from annot.schema.splits import NO_SPLIT

LEAST_F1_TO_JUDGE = 0.3


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Metrics count every prediction. Mistakes count those that score `threshold` or more."""

    paired: Pair
    given_threshold: float | None = None
    threshold_source: str = "the best F1 on these images"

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
    def overlaps(self) -> Overlaps:
        return dataset_overlaps(self.paired.predictions, self.paired.truth)

    @cached_property
    def predicted(self) -> Side:
        return judge_predictions(self.paired, self.overlaps)

    @cached_property
    def _ranking(self) -> Ranking:
        predictions = self.paired.predictions
        return Ranking(predictions.scores, predictions.category_ids, len(predictions.categories))

    def _outcomes(self) -> tuple[Mask, Mask, Ints]:
        """The predictions that are right, those that count, and each class's true boxes."""
        truth, verdicts = self.paired.truth, self.predicted.verdicts
        true_boxes = class_counts(truth, ~truth.has("crowd"))
        return verdicts == Verdict.CORRECT, verdicts != Verdict.IGNORED, true_boxes

    @cached_property
    def curves(self) -> list[Curve]:
        """Precision and recall at IoU 0.5, for each class."""
        return self._ranking.class_curves(*self._outcomes())

    @cached_property
    def curve(self) -> Curve:
        """Precision and recall over all classes together."""
        hits, kept, true_boxes = self._outcomes()
        return self._ranking.curve(hits, kept, int(true_boxes.sum()))

    @cached_property
    def best_f1(self) -> tuple[float, float]:
        """The best F1 over all classes together, and its threshold."""
        return self.curve.best_f1()

    @cached_property
    def shapes(self) -> ShapeMetrics:
        return shape_metrics(self.paired)

    @property
    def too_weak(self) -> bool:
        """Whether the model is wrong so often that its disagreeing with a label says nothing."""
        return bool(len(self.paired.truth.annotations)) and self.best_f1[0] < LEAST_F1_TO_JUDGE

    @property
    def threshold(self) -> float:
        return self.best_f1[1] if self.given_threshold is None else self.given_threshold

    @cached_property
    def gains(self) -> dict[Verdict, float]:
        return gains(self.paired, self.predicted, self._ranking)

    @cached_property
    def counted(self) -> Mask:
        return np.asarray(self.paired.predictions.scores >= self.threshold)

    @cached_property
    def true(self) -> Side:
        return judge_truth(self.paired, self.predicted, self.counted)

    def mistakes_per_image(self, *kinds: Verdict) -> Ints:
        """Counted wrong predictions and missed true boxes, of all kinds or of those given."""
        kinds = kinds or MISTAKES
        wrong = self.paired.predictions.image_ids[self.counted][
            np.isin(self.predicted.verdicts[self.counted], kinds)
        ]
        missed = (self.true.verdicts == Verdict.MISSED) & (Verdict.MISSED in kinds)
        owners = np.append(wrong, self.paired.truth.image_ids[missed])
        return np.bincount(owners, minlength=len(self.paired.truth))

    @property
    def errors(self) -> dict[str, int]:
        return {kind.name.lower(): int(self.mistakes_per_image(kind).sum()) for kind in MISTAKES}

    @cached_property
    def confusion_matrix(self) -> Ints:
        """True class by predicted class, with a last row and column for none.

        Each true box and each counted prediction stands in exactly one cell.
        """
        truth, predictions, none = (
            self.paired.truth,
            self.paired.predictions,
            len(self.paired.truth.categories),
        )
        matrix = np.zeros((none + 1, none + 1), np.int64)
        met = np.isin(self.true.verdicts, (Verdict.CORRECT, Verdict.WRONG_CLASS))
        partners, single = (
            np.where(met, self.true.partners, -1),
            self.true.verdicts != Verdict.IGNORED,
        )
        np.add.at(
            matrix,
            (
                truth.category_ids[single],
                np.append(predictions.category_ids, none)[partners[single]],
            ),
            1,
        )
        spare = self.counted & (self.predicted.verdicts != Verdict.IGNORED)
        spare[partners[met]] = False
        matrix[none] = np.bincount(predictions.category_ids[spare], minlength=none + 1)
        return matrix

    @cached_property
    def confusions(self) -> list[tuple[str, str, int]]:
        """True class, predicted class and count of the wrong-class predictions, commonest first."""
        truth, rows = (
            self.paired.truth,
            self.counted & (self.predicted.verdicts == Verdict.WRONG_CLASS),
        )
        pairs = zip(
            truth.category_ids[self.predicted.partners[rows]],
            self.paired.predictions.category_ids[rows],
        )
        return [
            (truth.class_names[a], truth.class_names[b], n)
            for (a, b), n in Counter(pairs).most_common()
        ]

    @property
    def sizes(self) -> dict[str, dict[str, float]]:
        classes, verdicts = size_classes(object_areas(self.paired.truth)), self.true.verdicts
        return {
            name: {
                "boxes": int(((classes == index) & (verdicts != Verdict.IGNORED)).sum()),
                "found": int(((classes == index) & (verdicts == Verdict.CORRECT)).sum()),
                "AP": self.metrics[f"AP{name[0]}"],
                "AR": self.metrics[f"AR{name[0]}"],
            }
            for index, name in enumerate(SIZES)
        }

    def to_dict(self) -> dict[str, Any]:
        by_voc = voc_ap50(self.paired, self.overlaps, self._ranking)
        defined = [value for value in by_voc if value is not None]
        return {
            "splits": self.splits,
            "images": len(self.paired.truth),
            "metrics": self.metrics,
            "voc_AP50": float(np.mean(defined)) if defined else None,
            "shape_metrics": self.shapes.metrics,
            "threshold": self.threshold,
            "threshold_source": self.threshold_source,
            **self.curve.at(self.threshold),
            "best_F1": self.best_f1[0],
            "lowest_score": float(scores.min())
            if len(scores := self.paired.predictions.scores)
            else None,
            "classes": [
                asdict(each)
                | {"voc_AP50": value}
                | curve.at(self.threshold)
                | dict(zip(("best_F1", "threshold"), curve.best_f1()))
                for each, value, curve in zip(self.classes, by_voc, self.curves)
            ],
            "sizes": self.sizes,
            "errors": self.errors,
            "gains": {kind.name.lower(): gain for kind, gain in self.gains.items()},
            "confusion_matrix": self.confusion_matrix.tolist(),
            "findings": [
                finding.to_dict() for finding in (*self.paired.findings, *self.shapes.findings)
            ],
        }

    def __repr__(self) -> str:
        shown = ", ".join(f"{name} {self.metrics[name]:.3f}" for name in ("AP", "AP50", "AP75"))
        return f"<Evaluation of {len(self.paired.truth):,} images: {shown}>"

    def _repr_html_(self) -> str:
        return titled_table(repr(self), self.classes)
