"""`flip_idx`: the keypoint that each one becomes when its image is mirrored.

It is kept as a field of COCO's category, beside the names of the keypoints that it pairs.
"""

import re
from collections.abc import Sequence

from annot.schema.rows import Category, Extras

FLIP_IDX = "flip_idx"
_OPPOSITES = {"left": "right", "right": "left", "l": "r", "r": "l"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_]")


def flip_extras(flip_idx: list[int] | None) -> Extras:
    return {"coco": {FLIP_IDX: flip_idx}} if flip_idx else {}


def stated_flips(category: Category) -> object:
    """Whatever the source gave, which need not be valid."""
    return category.extras.get("coco", {}).get(FLIP_IDX)


def flips_from_names(names: Sequence[str]) -> list[int] | None:
    """`left_eye` pairs with `right_eye`, and `LKnee` with `RKnee`. None unless every side has its other."""
    words = [[word.lower() for word in _WORD.findall(name)] for name in names]
    mirrored = [[_OPPOSITES.get(word, word) for word in each] for each in words]
    if mirrored == words or any(words.count(each) != 1 for each in mirrored):
        return None
    return list(map(words.index, mirrored))
