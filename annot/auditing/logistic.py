"""Logistic regression that starts from a guess, so that it also serves for a handful of rows."""

from collections.abc import Sequence

import numpy as np

from annot.arrays import Floats, Ints, Mask

_FIRMNESS = 2.0
_CLASS_FIRMNESS = 2.0


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-30, 30))))


def fitted_log_odds(
    features: Sequence[Floats], guess: Sequence[float], classes: Ints, outcomes: Mask
) -> Floats:
    """The log odds of each row's outcome, from its features and its class.

    `guess` has the intercept and then a weight for each feature. A class's own offset leaves the
    row itself out: otherwise a class with one box would explain away that box's fault.
    """
    table = np.stack([np.ones(len(outcomes)), *features]).T
    weights = prior = np.array(guess)
    for _ in range(25):
        chances = sigmoid(table @ weights)
        slope = table.T @ (outcomes - chances) - _FIRMNESS * (weights - prior)
        bend = (table.T * (chances * (1 - chances))) @ table + _FIRMNESS * np.eye(len(prior))
        weights = weights + (step := np.linalg.solve(bend, slope).clip(-1, 1))
        if np.abs(step).max() < 1e-6:
            break
    chances = sigmoid(table @ weights)
    slopes, bends = outcomes - chances, chances * (1 - chances)
    offsets = (np.bincount(classes, slopes)[classes] - slopes) / (
        np.bincount(classes, bends)[classes] - bends + _CLASS_FIRMNESS
    )
    return np.asarray(table @ weights + offsets)
