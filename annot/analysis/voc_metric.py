"""PASCAL VOC's AP at IoU 0.5, in which a difficult box counts neither for nor against."""

import numpy as np

from annot.analysis.matching import MATCH_IOU, Overlaps
from annot.analysis.pairing import Pair
from annot.analysis.ranking import Ranking
from annot.schema.arrays import firsts
from annot.schema.classes import class_counts


def voc_ap50(paired: Pair, overlaps: Overlaps, ranking: Ranking) -> list[float | None]:
    """For each class. Unlike COCO's, a prediction tries only the box that it overlaps most."""
    truth, predictions = paired.truth, paired.predictions
    same = predictions.category_ids[overlaps.mine] == truth.category_ids[overlaps.theirs]
    best = overlaps.best_of_mine(same & (overlaps.ious >= MATCH_IOU))
    aim = np.full(len(predictions.annotations), -1)
    aim[overlaps.mine[best]] = overlaps.theirs[best]
    excused = truth.has("difficult") | truth.has("crowd")
    aimed = ranking.order[aim[ranking.order] >= 0]
    hits = np.zeros(len(aim), bool)
    hits[aimed[firsts(aim[aimed])]] = True
    curves = ranking.class_curves(
        hits, ~np.append(excused, False)[aim], class_counts(truth, ~excused)
    )
    return [curve.area() if curve.true_boxes else None for curve in curves]
