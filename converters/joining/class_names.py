"""The spellings under which a model and a dataset know one class."""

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


def _normalize(name: str) -> str:
    """Equal for names that differ in case or word breaks, or as COCO's older and newer ones do."""
    joined = "".join(name.casefold().replace("_", " ").replace("-", " ").split())
    return _OLDER_COCO_NAMES.get(joined, joined)


def rows_known_as(names: Sequence[str], others: Sequence[str]) -> list[int | None]:
    """Where each name is among the others, in any spelling. Several may get the same place."""
    rows: dict[str, int] = {}
    for row, name in enumerate(others):
        rows.setdefault(_normalize(name), row)
    return [others.index(name) if name in others else rows.get(_normalize(name)) for name in names]


def respelled(names: Sequence[str], others: Sequence[str]) -> list[str]:
    """The names as the others spell them. A name that could be several of those stays as it is."""
    own_spellings = _by_normal_form(set(names).difference(others))
    other_spellings = _by_normal_form(set(others).difference(names))
    replacements = {
        spellings[0]: other_spellings[key][0]
        for key, spellings in own_spellings.items()
        if len(spellings) == 1 and len(other_spellings.get(key, ())) == 1
    }
    return [replacements.get(name, name) for name in names]


def _by_normal_form(names: set[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(_normalize(name), []).append(name)
    return groups
