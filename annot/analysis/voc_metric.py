"""PASCAL VOC's AP at IoU 0.5, in which a difficult box counts neither for nor against."""

import numpy as np

from annot.analysis.pairing import Pair
from annot.analysis.ranking import class_curves
from annot.analysis.verdicts import MATCH_IOU, Overlaps


def voc_ap50(paired: Pair, overlaps: Overlaps) -> list[float | None]:
    """For each class. Unlike COCO's, a prediction tries only the box that it overlaps most."""
    truth, predictions = paired.truth, paired.predictions
    same = predictions.category_ids[overlaps.mine] == truth.category_ids[overlaps.theirs]
    best = overlaps.best_of_each_prediction(same & (overlaps.ious >= MATCH_IOU))
    aim = np.full(len(predictions.annotations), -1)
    aim[overlaps.mine[best]] = overlaps.theirs[best]
    excused = np.asarray(truth.annotations["difficult"]) | np.asarray(truth.annotations["crowd"])
    scores = predictions.annotations["score"].to_numpy()
    order = np.argsort(-scores, kind="stable")
    hits = np.zeros(len(aim), bool)
    hits[order[np.unique(aim[order], return_index=True)[1]]] = True
    kept = ~np.append(excused, False)[aim]
    counts = np.bincount(truth.category_ids[~excused], minlength=len(truth.categories))
    curves = class_curves(
        predictions.category_ids[kept], scores[kept], (hits & (aim >= 0))[kept], counts
    )
    return [curve.area() if curve.true_boxes else None for curve in curves]
