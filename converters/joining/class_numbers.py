"""Which of the truth's classes predictions mean by a number."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from annot.converters.joining import evidence
from annot.converters.joining.class_names import respelled
from annot.converters.options import ClassIds, ReadOptions
from annot.converters.parsing.values import is_integer
from annot.converters.reading.class_lists import given_classes
from annot.errors import AmbiguityError
from annot.findings import Finding, Severity, listed
from annot.schema.classes import class_counts, without_parent_class
from annot.schema.dataset import Dataset

CLASSES_READ = "class-numbers-read"

Names = dict[str, str]
"""The class of each number. Numbers are text, as ids are."""
Votes = Counter[tuple[str, str]]
"""How many true boxes were found, by the number that was predicted and their own class."""

_COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_INDEXED_FORMATS = {"yolo", "darknet"}
_DESCRIPTIONS = {
    "truth": "the ground truth's ids",
    "from-0": "counting from 0",
    "from-1": "counting from 1",
    "coco": "COCO's ids from 1 to 90",
}
_FIRM_SHARE = 0.75
_GIVE_THE_LIST = "Give the model's class names in their order with --classes."


class Numbering(NamedTuple):
    """`others` are the numbers that were shown to be of classes that the truth does not have."""

    names: Names
    findings: tuple[Finding, ...] = ()
    others: Sequence[str] = ()


def count_votes(numbers: Sequence[str], found: evidence.Found, truth: Dataset) -> Votes:
    """`numbers` has the class number of each box."""
    boxes, objects = evidence.best_on_each_object(found, truth)
    names = (truth.class_names[row] for row in truth.category_ids[objects].tolist())
    return Counter(zip((numbers[row] for row in boxes.tolist()), names))


def choose_numbering(
    numbers: Sequence[str],
    truth: Dataset,
    options: ReadOptions,
    usual: ClassIds | None,
    votes: Callable[[], Votes],
    heading: str | None = None,
) -> Numbering:
    """`usual` is what the format of the predictions means by a number, where it has a rule.

    `heading` is the name of a category 0 that the truth has set aside.
    """
    readings = _readings(numbers, truth, options, heading)
    if options.class_ids is not None:
        return Numbering(readings[options.class_ids])
    if usual == "from-0":
        del readings["from-1"], readings["coco"]
    rivals = _distinct(readings, usual, len(numbers))
    if not numbers or (usual == "truth" and list(rivals) == [usual]):
        return Numbering(readings[usual or "truth"])
    counted = votes()
    winner = _winner(rivals, counted)
    if usual in rivals and winner is not None and winner != usual:
        raise AmbiguityError(
            f"The predictions' class numbers should be {_DESCRIPTIONS[str(usual)]}, but their boxes fit "
            f"the classes far better as {_DESCRIPTIONS[winner]}: they look shifted. Pass "
            f"--class-ids {winner} if they are, or --class-ids {usual} if the model is wrong."
        )
    kind = usual if usual in rivals else winner
    if options.classes is None and not _has_own_order(truth):
        return _without_order(numbers, rivals[kind] if kind else {}, truth, counted)
    if usual == "truth" and kind is not None and kind != usual:
        # Some numbers are no ids of the truth. That alone does not show that all are shifted.
        wins = _wins(rivals[kind], readings[usual], counted)
        if wins <= _wins(readings[usual], rivals[kind], counted):
            kind, rivals = None, {**rivals, usual: readings[usual]}
    if kind is None:
        if not rivals:
            raise AmbiguityError(
                f"The predictions' class numbers ({listed(numbers, 8)}) are none of the ground "
                f"truth's, whose classes are {listed(truth.class_names, 8)}. {_GIVE_THE_LIST}"
            )
        flags = " or ".join(f"--class-ids {each}" for each in rivals)
        raise AmbiguityError(
            f"The predictions' class numbers ({listed(numbers, 8)}) can be read in several ways, "
            f"and their boxes do not settle it. Pass {flags}. If the model has other classes than "
            f"{listed(truth.class_names, 8)}, give their names in order with --classes."
        )
    if kind == usual == "truth":
        return Numbering(rivals[kind])
    return _checked(kind, rivals[kind], truth, options, counted)


def _readings(
    numbers: Sequence[str], truth: Dataset, options: ReadOptions, heading: str | None
) -> dict[ClassIds, Names]:
    order = list(without_parent_class(truth).class_names)
    if options.classes is not None:
        used = {int(number) for number in numbers if is_integer(number)}
        order = respelled(given_classes(options.classes).by_index(lambda: used), truth.class_names)
    ids = {each.source_id: each.name for each in truth.classes if each.source_id is not None}
    if heading is not None:
        ids["0"] = heading
    is_coco = len(order) == len(_COCO_IDS) and order[0].casefold() == "person"
    tables: dict[ClassIds, Names] = {
        "truth": ids or {name: name for name in truth.class_names},
        "from-0": {str(number): name for number, name in enumerate(order)},
        "from-1": {str(number): name for number, name in enumerate(order, 1)},
        "coco": dict(zip(map(str, _COCO_IDS), order)) if is_coco else {},
    }
    return {
        kind: {number: table[number] for number in numbers if number in table}
        for kind, table in tables.items()
    }


def _distinct(
    readings: Mapping[ClassIds, Names], usual: ClassIds | None, count: int
) -> dict[ClassIds, Names]:
    """The readings that differ: those with a class for every number, if there are any."""
    complete = [kind for kind, names in readings.items() if len(names) == count]
    kinds = complete or [kind for kind, names in readings.items() if names or kind == usual]
    rivals: dict[ClassIds, Names] = {}
    for kind in sorted(kinds, key=lambda kind: kind != usual):
        if readings[kind] not in rivals.values():
            rivals[kind] = readings[kind]
    return rivals


def _wins(names: Names, other: Names, votes: Votes) -> int:
    """The boxes that have their true class under one reading, and not under the other."""
    return sum(
        count
        for (number, name), count in votes.items()
        if names.get(number) == name != other.get(number)
    )


def _mostly_right(names: Names, votes: Votes) -> bool:
    """Each class counts alike, or a model that always names the commonest one would pass."""
    totals: Counter[str] = Counter()
    for (_, name), count in votes.items():
        totals[name] += count
    shares = (votes[number, name] / totals[name] for number, name in names.items() if totals[name])
    return 2 * sum(shares) > len(totals)


def _winner(rivals: Mapping[ClassIds, Names], votes: Votes) -> ClassIds | None:
    if len(rivals) == 1:
        return next(iter(rivals))
    for kind, names in rivals.items():
        if _mostly_right(names, votes) and all(
            evidence.outvotes(_wins(names, other, votes), _wins(other, names, votes))
            for other in rivals.values()
            if other is not names
        ):
            return kind
    return None


def _best_fit(votes: Votes) -> Names:
    """The class that each number lies on most. No two numbers get the same."""
    names: Names = {}
    taken: set[str] = set()
    for (number, name), _ in votes.most_common():
        if number not in names and name not in taken:
            names[number] = name
            taken.add(name)
    return names


def _gain_from_reordering(names: Names, votes: Votes) -> int:
    """How many boxes another order of the classes puts right, if that is most of the wrong ones."""
    fit = _best_fit(votes)
    wins, still_wrong = _wins(fit, names, votes), votes.total() - _wins(fit, {}, votes)
    return wins if wins > still_wrong else 0


def _follows_yolo(truth: Dataset) -> bool:
    return set(truth.images["source_format"].unique().to_pylist()) <= _INDEXED_FORMATS


def _has_own_order(truth: Dataset) -> bool:
    """Labels that are names, without a list, only get the order of the alphabet from annot."""
    return (
        list(truth.class_names) != sorted(truth.class_names)
        or truth.categories["source_id"].null_count < len(truth.categories)
        or _follows_yolo(truth)
        or truth.format is None  # built in Python, where the order is the caller's
        or not class_counts(truth).all()
    )


def _checked(
    kind: ClassIds, names: Names, truth: Dataset, options: ReadOptions, votes: Votes
) -> Numbering:
    """A model may have been trained with the classes in another order than the truth lists them."""
    told = _told(f"Class numbers were read as {_DESCRIPTIONS[kind]}", names, "info")
    if not evidence.outvotes(_gain_from_reordering(names, votes), 0):
        return Numbering(names, (told,))
    doubt = (
        f"As {_DESCRIPTIONS[kind]}, the predictions' class numbers are {_shown(names)}, "
        f"but their boxes lie on {_shown(_best_fit(votes))}"
    )
    if options.classes is not None or _follows_yolo(truth):
        warning = f"{doubt}. Either the model is wrong, or it has its classes in another order"
        return Numbering(names, (Finding(CLASSES_READ, "warning", warning),))
    raise AmbiguityError(f"{doubt}. {_GIVE_THE_LIST} If it is wrong, pass --class-ids {kind}.")


def _without_order(
    numbers: Sequence[str], alphabetical: Names, truth: Dataset, votes: Votes
) -> Numbering:
    if alphabetical and len(numbers) == len(truth.categories) == 1:
        return Numbering(alphabetical)
    if _mostly_right(alphabetical, votes) and not _gain_from_reordering(alphabetical, votes):
        opening = "Class numbers were read in alphabetical order, which their boxes confirm"
        return Numbering(alphabetical, (_told(opening, alphabetical, "info"),))
    totals: Counter[str] = Counter()
    for (number, _), count in votes.items():
        totals[number] += count
    names = {
        number: name
        for number, name in _best_fit(votes).items()
        if votes[number, name] >= max(2, _FIRM_SHARE * totals[number])
    }
    open_numbers = [number for number in numbers if number not in names]
    seen = {name for _, name in votes}
    open_names = seen.difference(names.values())
    if names and len(open_numbers) == len(open_names) == 1:
        names[open_numbers.pop()] = open_names.pop()
    unseen = set(truth.class_names) - seen
    if not names or open_names or (open_numbers and unseen):
        raise AmbiguityError(
            f"The predictions have class numbers ({listed(numbers, 8)}), the ground truth does not "
            f"number its classes ({listed(truth.class_names, 8)}), and the boxes do not settle "
            f"which is which. {_GIVE_THE_LIST}"
        )
    opening = (
        "The ground truth does not number its classes, so each class number was given the class "
        "that its boxes lie on; --classes gives the model's own list"
    )
    return Numbering(names, (_told(opening, names, "warning"),), open_numbers)


def _shown(names: Names) -> str:
    ordered = sorted(names, key=lambda number: (len(number), number))
    return listed([f"{number} {names[number]}" for number in ordered], 6)


def _told(opening: str, names: Names, severity: Severity) -> Finding:
    return Finding(CLASSES_READ, severity, f"{opening} ({_shown(names)})")
