"""A second opinion on each label, from its embedding. It travels in the extras of the predictions.

So whatever takes the predictions, such as the viewer, finds the same suspects.
"""

from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints
from annot.evaluation.alignment import SECOND_OPINION, AlignedDatasets
from annot.schema import extras
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset

_DECIMALS = 2
# Corners are rounded at a fraction that, unlike a half, labels seldom have.
_ROUNDING_SHIFT = 0.373
# Stands for the log odds of a class that does not exist.
_IMPOSSIBLE = -99.0


class Opinions(NamedTuple):
    """For each true box: the likeliest other class, and the log odds against its own class.

    `other_odds` are for that class and `nothing_odds` for background. Both are NaN without an opinion.
    """

    other_classes: Ints
    other_odds: Floats
    nothing_odds: Floats


def with_opinions(predictions: Dataset, truth: Dataset, log_chances: Floats) -> Dataset:
    """The datasets have the same images. `log_chances` is by true box and class, then background."""
    rows = np.arange(len(log_chances))
    odds = log_chances - log_chances[rows, truth.category_ids, None]
    odds[rows, truth.category_ids] = _IMPOSSIBLE
    others = np.nan_to_num(odds[:, :-1]).argmax(axis=1)
    figures = np.column_stack([odds[rows, others], odds[:, -1]]).round(_DECIMALS).tolist()
    by_image: list[dict[str, list[object]]] = [{} for _ in range(len(truth))]
    for row, (image, key) in enumerate(zip(truth.image_ids, _keys(truth))):
        if not np.isnan(odds[row, -1]):
            by_image[image][key] = [truth.class_names[others[row]], *figures[row]]
    own = extras.extras_for(predictions.images["extras"], extras.OWN)
    packed = [
        extras.pack({extras.OWN: old | {SECOND_OPINION: new}}) for old, new in zip(own, by_image)
    ]
    predictions = predictions.with_images(extras=packed)
    return predictions.with_manifest(predictions.manifest.after(SECOND_OPINION, by="embeddings"))


def opinions_in(aligned: AlignedDatasets) -> Opinions:
    """A label that has been moved or given another class since then has no opinion."""
    truth = aligned.truth
    others, odds = truth.category_ids.copy(), np.full((len(truth.annotations), 2), np.nan)
    if not aligned.predictions.manifest.last(SECOND_OPINION):
        return Opinions(others, *odds.T)
    by_image = extras.extras_for(aligned.predictions.images["extras"], extras.OWN)
    class_rows = {name: row for row, name in enumerate(truth.class_names)}
    for row, (image, key) in enumerate(zip(truth.image_ids, _keys(truth))):
        name, *figures = by_image[image].get(SECOND_OPINION, {}).get(key, [None])
        if name in class_rows:
            others[row], odds[row] = class_rows[name], figures
    return Opinions(others, *odds.T)


def _keys(truth: Dataset) -> list[str]:
    """By which a label is known again in its image, whatever the format has done to its decimals."""
    corners = np.floor(truth.boxes(BoxFormat.XYXY) + _ROUNDING_SHIFT).astype(int).tolist()
    names = truth.class_names
    return [f"{names[label]} {box}" for label, box in zip(truth.category_ids, corners)]
