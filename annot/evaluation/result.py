"""The result of an evaluation. Each part of it is computed when it is first asked for."""

from collections import Counter
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from annot.arrays import Ints, Mask
from annot.evaluation.advice import advice_lines, ap50_gains
from annot.evaluation.alignment import AlignedDatasets
from annot.evaluation.comparison import Comparison
from annot.evaluation.metrics import ClassMetrics, coco_metrics, object_areas
from annot.evaluation.ranking import BestF1, Curve, Ranking, voc_ap50
from annot.evaluation.shape_metrics import ShapeMetrics, shape_metrics
from annot.evaluation.verdicts import MISTAKES, BoxVerdicts, Verdict, judge_predictions, judge_truth
from annot.findings import Finding
from annot.matching import Overlaps, dataset_overlaps
from annot.notebook import titled_table
from annot.schema.box_formats import SIZES, size_classes
from annot.schema.classes import class_counts
from annot.schema.splits import NO_SPLIT

# A model with a lower F1 gets no advice, and an audit warns of it.
_MIN_F1_TO_JUDGE = 0.3


class Inputs(NamedTuple):
    """What was scored, by name, and what the user was told about it.

    `cut_off` is the remark on predictions that lack their low scores.
    """

    model: str = "the predictions"
    data: str = "the ground truth"
    warnings: tuple[str, ...] = ()
    cut_off: str | None = None


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Metrics count every prediction. Mistakes count those that score `threshold` or more.

    `comparison` is there if `evaluate` was given another model as `against`.
    """

    aligned: AlignedDatasets
    given_threshold: float | None = None
    threshold_source: str = "the best F1 on these images"
    comparison: Comparison | None = None
    inputs: Inputs = Inputs()  # noqa: RUF009

    def with_threshold(self, threshold: float, source: str) -> Evaluation:
        return replace(self, given_threshold=threshold, threshold_source=source)

    def with_inputs(self, inputs: Inputs, comparison: Comparison | None = None) -> Evaluation:
        result = copy(self)  # unlike `replace`, this keeps what has been computed
        vars(result).update(inputs=inputs, comparison=comparison)
        return result

    @cached_property
    def _coco(self) -> tuple[dict[str, float], list[ClassMetrics]]:
        return coco_metrics(self.aligned)

    @property
    def metrics(self) -> dict[str, float]:
        return self._coco[0]

    @property
    def classes(self) -> list[ClassMetrics]:
        return self._coco[1]

    @property
    def splits(self) -> list[str]:
        return [name or NO_SPLIT for name in self.aligned.truth.splits]

    @cached_property
    def overlaps(self) -> Overlaps:
        return dataset_overlaps(self.aligned.predictions, self.aligned.truth)

    @cached_property
    def predicted(self) -> BoxVerdicts:
        return judge_predictions(self.aligned, self.overlaps)

    @cached_property
    def _ranking(self) -> Ranking:
        predictions = self.aligned.predictions
        return Ranking(predictions.scores, predictions.category_ids, len(predictions.categories))

    def _outcomes(self) -> tuple[Mask, Mask, Ints]:
        """The predictions that are right, those that count, and each class's true boxes."""
        truth, verdicts = self.aligned.truth, self.predicted.verdicts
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
    def best_f1(self) -> BestF1:
        """The best F1 over all classes together, and its threshold."""
        return self.curve.best_f1()

    @cached_property
    def shapes(self) -> ShapeMetrics:
        return shape_metrics(self.aligned)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """How the predictions were read, and what was left out of the scores."""
        return (*self.aligned.findings, *self.shapes.findings)

    @property
    def too_weak(self) -> bool:
        """Whether the model is wrong so often that its disagreeing with a label says nothing."""
        return bool(len(self.aligned.truth.annotations)) and self.best_f1.f1 < _MIN_F1_TO_JUDGE

    @property
    def threshold(self) -> float:
        return self.best_f1.threshold if self.given_threshold is None else self.given_threshold

    @cached_property
    def gains(self) -> dict[Verdict, float]:
        """The AP50 that fixing each type of mistake would gain."""
        return ap50_gains(self.aligned, self.predicted, self._ranking)

    @property
    def advice(self) -> list[str]:
        """A line for each of the types of mistake that are most worth fixing."""
        return advice_lines(self)

    @cached_property
    def counted(self) -> Mask:
        """The predictions that reach the threshold."""
        return np.asarray(self.aligned.predictions.scores >= self.threshold)

    @cached_property
    def true(self) -> BoxVerdicts:
        return judge_truth(self.aligned, self.predicted, self.counted)

    def mistake_rows(self, kind: Verdict) -> Ints:
        """The rows of the true boxes that were missed, or of the counted predictions of this kind."""
        if kind is Verdict.MISSED:
            return np.flatnonzero(self.true.verdicts == kind)
        return np.flatnonzero(self.counted & (self.predicted.verdicts == kind))

    def mistakes_per_image(self) -> Ints:
        """Counted wrong predictions and missed true boxes."""
        truth, predictions = self.aligned.truth, self.aligned.predictions
        is_wrong = np.isin(self.predicted.verdicts[self.counted], MISTAKES)
        wrong = predictions.image_ids[self.counted][is_wrong]
        missed = truth.image_ids[self.mistake_rows(Verdict.MISSED)]
        return np.bincount(np.append(wrong, missed), minlength=len(truth))

    @property
    def errors(self) -> dict[str, int]:
        return {kind.key: len(self.mistake_rows(kind)) for kind in MISTAKES}

    @cached_property
    def class_errors(self) -> list[dict[str, int]]:
        """`errors` for each class. A wrong class counts for the true class and the predicted one."""
        truth, predictions = self.aligned.truth, self.aligned.predictions
        counts = {}
        for kind in MISTAKES:
            rows = self.mistake_rows(kind)
            classes = (truth if kind is Verdict.MISSED else predictions).category_ids[rows]
            if kind is Verdict.WRONG_CLASS:
                classes = np.append(classes, truth.category_ids[self.predicted.partners[rows]])
            counts[kind.key] = np.bincount(classes, minlength=len(truth.categories)).tolist()
        return [dict(zip(counts, each)) for each in zip(*counts.values())]

    @cached_property
    def confusion_matrix(self) -> Ints:
        """True class by predicted class, with a last row and column for none.

        Each true box and each counted prediction stands in exactly one cell.
        """
        truth, predictions = self.aligned.truth, self.aligned.predictions
        none = len(truth.categories)
        detected = np.isin(self.true.verdicts, (Verdict.CORRECT, Verdict.WRONG_CLASS))
        detections = self.true.partners[detected]
        taken_for = np.full(len(detected), none)
        taken_for[detected] = predictions.category_ids[detections]
        objects = self.true.verdicts != Verdict.IGNORED
        matrix = np.zeros((none + 1, none + 1), np.int64)
        np.add.at(matrix, (truth.category_ids[objects], taken_for[objects]), 1)
        unmatched = self.counted & (self.predicted.verdicts != Verdict.IGNORED)
        unmatched[detections] = False
        matrix[none] = np.bincount(predictions.category_ids[unmatched], minlength=none + 1)
        return matrix

    @cached_property
    def confusions(self) -> list[tuple[str, str, int]]:
        """True class, predicted class and count of the wrong-class predictions, commonest first."""
        names = self.aligned.truth.class_names
        rows = self.mistake_rows(Verdict.WRONG_CLASS)
        true_classes = self.aligned.truth.category_ids[self.predicted.partners[rows]]
        counts = Counter(zip(true_classes, self.aligned.predictions.category_ids[rows]))
        return [
            (names[true], names[predicted], count)
            for (true, predicted), count in counts.most_common()
        ]

    @property
    def sizes(self) -> dict[str, dict[str, float]]:
        """Results for small, medium and large objects."""
        sizes = size_classes(object_areas(self.aligned.truth))
        verdicts = self.true.verdicts
        return {
            name: {
                "boxes": int(((sizes == index) & (verdicts != Verdict.IGNORED)).sum()),
                "found": int(((sizes == index) & (verdicts == Verdict.CORRECT)).sum()),
                "AP": self.metrics[f"AP{name[0]}"],
                "AR": self.metrics[f"AR{name[0]}"],
            }
            for index, name in enumerate(SIZES)
        }

    def to_dict(self) -> dict[str, Any]:
        """What `annot eval --json` prints."""
        return self.summary() | {"confusion_matrix": self.confusion_matrix.tolist()}

    def summary(self) -> dict[str, Any]:
        """`to_dict` without the confusion matrix, which grows with the square of the classes."""
        voc_by_class = voc_ap50(self.aligned, self.overlaps, self._ranking)
        voc_values = [value for value in voc_by_class if value is not None]
        scores = self.aligned.predictions.scores
        document = {
            "model": self.inputs.model,
            "data": self.inputs.data,
            "splits": self.splits,
            "images": len(self.aligned.truth),
            "metrics": self.metrics,
            "voc_AP50": float(np.mean(voc_values)) if voc_values else None,
            "shape_metrics": self.shapes.metrics,
            "threshold": self.threshold,
            "threshold_source": self.threshold_source,
            **self.curve.rates_at(self.threshold),
            "best_F1": self.best_f1.f1,
            "lowest_score": float(scores.min()) if len(scores) else None,
            "classes": list(
                map(self._class_dict, self.classes, voc_by_class, self.curves, self.class_errors)
            ),
            "sizes": self.sizes,
            "errors": self.errors,
            "gains": {kind.key: gain for kind, gain in self.gains.items()},
            "findings": [finding.to_dict() for finding in self.findings],
            "advice": self.advice,
        }
        if self.comparison is not None:
            document["against"] = self.comparison.to_dict()
        return document

    def _class_dict(
        self, coco: ClassMetrics, voc: float | None, curve: Curve, errors: dict[str, int]
    ) -> dict[str, Any]:
        best = curve.best_f1()
        return {
            **asdict(coco),
            "voc_AP50": voc,
            **curve.rates_at(self.threshold),
            "best_F1": best.f1,
            "threshold": best.threshold,
            "errors": errors,
        }

    def __repr__(self) -> str:
        shown = ", ".join(f"{name} {self.metrics[name]:.3f}" for name in ("AP", "AP50", "AP75"))
        return f"<Evaluation of {len(self.aligned.truth):,} images: {shown}>"

    def _repr_html_(self) -> str:
        return titled_table(repr(self), self.classes)
