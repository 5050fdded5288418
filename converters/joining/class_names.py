"""The spellings under which a model and a dataset know one class."""

from collections import Counter
from collections.abc import Sequence

# Many checkpoints trained on COCO kept the names that Pascal VOC and Darknet have for its classes.
_OLDER_COCO_NAMES = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
    "doughnut": "donut",
    "hairdryer": "hairdrier",
}


def plain_name(name: str) -> str:
    """Equal for names that differ in case or word breaks, or as COCO's older and newer ones do."""
    joined = "".join(name.casefold().replace("_", " ").replace("-", " ").split())
    return _OLDER_COCO_NAMES.get(joined, joined)


def rows_known_as(names: Sequence[str], others: Sequence[str]) -> list[int | None]:
    """Where each name is among the others, in any spelling. Several may get the same place."""
    rows = {plain_name(name): row for row, name in reversed(list(enumerate(others)))}
    return [others.index(name) if name in others else rows.get(plain_name(name)) for name in names]


def _namesakes(names: Sequence[str], others: Sequence[str]) -> list[int | None]:
    """Where each name is among the others: as it is, else as the only one with its plain name."""
    exact = {name: row for row, name in enumerate(others)}
    spare = set(others).difference(names)
    unmatched = set(names).difference(others)
    mine, theirs = Counter(map(plain_name, unmatched)), Counter(map(plain_name, spare))
    loose = {
        key: exact[name]
        for name in spare
        if theirs[key := plain_name(name)] == 1 and mine[key] == 1
    }
    return [exact.get(name, loose.get(plain_name(name))) for name in names]


def respelled(names: Sequence[str], others: Sequence[str]) -> list[str]:
    """The names as the others spell them, where they have them."""
    rows = _namesakes(names, others)
    return [name if row is None else others[row] for name, row in zip(names, rows)]
