"""Which of the truth's classes predictions mean by a number."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from annot.converters.joining import evidence
from annot.converters.joining.names import match_spelling
from annot.converters.options import ClassIds, ReadOptions
from annot.converters.parsing.values import is_integer_id
from annot.converters.reading.class_lists import read_given_class_list
from annot.errors import AmbiguityError
from annot.findings import Finding, Severity, list_text
from annot.schema.classes import class_counts, without_parent_class
from annot.schema.dataset import Dataset

CLASSES_READ = "class-numbers-read"

ClassNames = dict[str, str]
"""The class of each number. Numbers are text, as ids are."""
Votes = Counter[tuple[str, str]]
"""How many true boxes were detected, by the number that was predicted and their own class."""

# COCO numbers its 80 classes from 1 to 90, with gaps.
_COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
INDEXED_FORMATS = {"yolo", "darknet"}
"""The formats in which a class is its place in a list."""
_DESCRIPTIONS = {
    "truth": "the ground truth's ids",
    "from-0": "counting from 0",
    "from-1": "counting from 1",
    "coco": "COCO's ids from 1 to 90",
}
# A number is given a class by its boxes alone if this many of them, and this share, lie on it.
_MIN_VOTES = 2
_MIN_VOTE_SHARE = 0.75
_MAX_LISTED = 8
_MAX_LISTED_WITH_NUMBERS = 6
_ASK_FOR_CLASSES = "Give the model's class names in their order with --classes."


class Numbering(NamedTuple):
    """`others` are the numbers that were shown to be of classes that the truth does not have."""

    names: ClassNames
    findings: tuple[Finding, ...] = ()
    others: Sequence[str] = ()


def count_votes(numbers: Sequence[str], boxes: evidence.PredictedBoxes, truth: Dataset) -> Votes:
    """`numbers` has the class number of each box."""
    rows, true_rows = evidence.best_on_each_object(boxes, truth)
    names = (truth.class_names[row] for row in truth.category_ids[true_rows].tolist())
    return Counter(zip((numbers[row] for row in rows.tolist()), names))


def choose_numbering(
    numbers: Sequence[str],
    truth: Dataset,
    options: ReadOptions,
    default: ClassIds | None,
    get_votes: Callable[[], Votes],
    heading: str | None = None,
) -> Numbering:
    """`default` is what the format of the predictions means by a number, where it has a rule.

    `heading` is the name of a category 0 that the truth has set aside.
    """
    numberings = _possible_numberings(numbers, truth, options, heading)
    if options.class_ids is not None:
        return Numbering(numberings[options.class_ids])
    if default == "from-0":
        del numberings["from-1"], numberings["coco"]
    plausible = _plausible_numberings(numberings, default, len(numbers))
    if not numbers or (default == "truth" and list(plausible) == [default]):
        return Numbering(numberings[default or "truth"])
    votes = get_votes()
    winner = _clear_winner(plausible, votes)
    kind = winner
    if default in plausible:
        _refuse_shifted(default, winner)
        kind = default
    if options.classes is None and not _has_own_order(truth):
        return _infer_order(numbers, plausible[kind] if kind else {}, truth, votes)
    if kind is None:
        raise _undecided_error(numbers, list(plausible), truth)
    names = plausible[kind]
    if default == "truth":
        if kind == "truth":
            return Numbering(names)
        # Some numbers are no ids of the truth. That alone does not show that all are shifted.
        by_id = numberings["truth"]
        if _count_wins(names, by_id, votes) <= _count_wins(by_id, names, votes):
            raise _undecided_error(numbers, [*plausible, "truth"], truth)
    return _check_order(kind, names, truth, options, votes)


def _refuse_shifted(default: ClassIds, winner: ClassIds | None) -> None:
    if winner is not None and winner != default:
        raise AmbiguityError(
            f"The predictions' class numbers should be {_DESCRIPTIONS[default]}, but their boxes fit "
            f"the classes far better as {_DESCRIPTIONS[winner]}: they look shifted. Pass "
            f"--class-ids {winner} if they are, or --class-ids {default} if the model is wrong."
        )


def _undecided_error(
    numbers: Sequence[str], kinds: list[ClassIds], truth: Dataset
) -> AmbiguityError:
    subject = f"The predictions' class numbers ({list_text(numbers, _MAX_LISTED)})"
    classes = list_text(truth.class_names, _MAX_LISTED)
    if not kinds:
        return AmbiguityError(
            f"{subject} are none of the ground truth's, whose classes are {classes}. "
            + _ASK_FOR_CLASSES
        )
    flags = " or ".join(f"--class-ids {kind}" for kind in kinds)
    return AmbiguityError(
        f"{subject} can be read in several ways, and their boxes do not settle it. Pass {flags}. "
        f"If the model has other classes than {classes}, give their names in order with --classes."
    )


def _possible_numberings(
    numbers: Sequence[str], truth: Dataset, options: ReadOptions, heading: str | None
) -> dict[ClassIds, ClassNames]:
    """Under each value of --class-ids, the class of every number that has one."""
    order = list(without_parent_class(truth).class_names)
    if options.classes is not None:
        used = {int(number) for number in numbers if is_integer_id(number)}
        order = match_spelling(
            read_given_class_list(options.classes).by_index(lambda: used), truth.class_names
        )
    ids = {each.source_id: each.name for each in truth.classes if each.source_id is not None}
    if heading is not None:
        ids["0"] = heading
    is_coco = len(order) == len(_COCO_IDS) and order[0].casefold() == "person"
    tables: dict[ClassIds, ClassNames] = {
        "truth": ids or {name: name for name in truth.class_names},
        "from-0": {str(number): name for number, name in enumerate(order)},
        "from-1": {str(number): name for number, name in enumerate(order, 1)},
        "coco": dict(zip(map(str, _COCO_IDS), order)) if is_coco else {},
    }
    return {
        kind: {number: table[number] for number in numbers if number in table}
        for kind, table in tables.items()
    }


def _plausible_numberings(
    numberings: Mapping[ClassIds, ClassNames], default: ClassIds | None, count: int
) -> dict[ClassIds, ClassNames]:
    """The numberings that differ: those with a class for every number, if there are any."""
    complete = [kind for kind, names in numberings.items() if len(names) == count]
    partial = [kind for kind, names in numberings.items() if names or kind == default]
    plausible: dict[ClassIds, ClassNames] = {}
    # Of equal ones the first is kept, so the default goes first.
    for kind in sorted(complete or partial, key=lambda kind: kind != default):
        if numberings[kind] not in plausible.values():
            plausible[kind] = numberings[kind]
    return plausible


def _count_wins(names: ClassNames, other: ClassNames, votes: Votes) -> int:
    """The boxes that have their true class under one numbering, and not under the other."""
    return sum(
        count
        for (number, name), count in votes.items()
        if names.get(number) == name != other.get(number)
    )


def _mostly_right(names: ClassNames, votes: Votes) -> bool:
    """Each class counts alike, or a model that always names the commonest one would pass."""
    totals: Counter[str] = Counter()
    for (_, name), count in votes.items():
        totals[name] += count
    shares = (votes[number, name] / totals[name] for number, name in names.items() if totals[name])
    return sum(shares) > len(totals) / 2


def _clear_winner(plausible: Mapping[ClassIds, ClassNames], votes: Votes) -> ClassIds | None:
    if len(plausible) == 1:
        return next(iter(plausible))
    for kind, names in plausible.items():
        others = (other for other in plausible.values() if other is not names)
        if _mostly_right(names, votes) and all(_beats(names, other, votes) for other in others):
            return kind
    return None


def _beats(names: ClassNames, other: ClassNames, votes: Votes) -> bool:
    wins, losses = _count_wins(names, other, votes), _count_wins(other, names, votes)
    return evidence.is_clear_majority(wins, losses)


def _best_fit(votes: Votes) -> ClassNames:
    """The class that each number lies on most. No two numbers get the same."""
    names: ClassNames = {}
    taken: set[str] = set()
    for (number, name), _ in votes.most_common():
        if number not in names and name not in taken:
            names[number] = name
            taken.add(name)
    return names


def _firm_fit(votes: Votes) -> ClassNames:
    """`_best_fit`, for the numbers whose boxes leave no doubt."""
    totals: Counter[str] = Counter()
    for (number, _), count in votes.items():
        totals[number] += count
    return {
        number: name
        for number, name in _best_fit(votes).items()
        if votes[number, name] >= max(_MIN_VOTES, _MIN_VOTE_SHARE * totals[number])
    }


def _gain_from_reordering(names: ClassNames, votes: Votes) -> int:
    """How many boxes another order of the classes puts right, if that is most of the wrong ones."""
    fit = _best_fit(votes)
    wins = _count_wins(fit, names, votes)
    still_wrong = votes.total() - sum(votes[number, name] for number, name in fit.items())
    return wins if wins > still_wrong else 0


def _is_from_yolo(truth: Dataset) -> bool:
    return set(truth.images["source_format"].unique().to_pylist()) <= INDEXED_FORMATS


def _has_own_order(truth: Dataset) -> bool:
    """Labels that are names, without a list, only get the order of the alphabet from annot."""
    return (
        list(truth.class_names) != sorted(truth.class_names)
        or truth.categories["source_id"].null_count < len(truth.categories)
        or _is_from_yolo(truth)
        or truth.format is None  # built in Python, where the order is the caller's
        or not class_counts(truth).all()
    )


def _check_order(
    kind: ClassIds, names: ClassNames, truth: Dataset, options: ReadOptions, votes: Votes
) -> Numbering:
    """A model may have been trained with the classes in another order than the truth lists them."""
    if not evidence.is_clear_majority(_gain_from_reordering(names, votes), losses=0):
        opening = f"Class numbers were read as {_DESCRIPTIONS[kind]}"
        return Numbering(names, (_finding(opening, names, "info"),))
    doubt = (
        f"As {_DESCRIPTIONS[kind]}, the predictions' class numbers are {_list_names(names)}, "
        f"but their boxes lie on {_list_names(_best_fit(votes))}"
    )
    if options.classes is not None or _is_from_yolo(truth):
        warning = f"{doubt}. Either the model is wrong, or it has its classes in another order"
        return Numbering(names, (Finding(CLASSES_READ, "warning", warning),))
    raise AmbiguityError(f"{doubt}. {_ASK_FOR_CLASSES} If it is wrong, pass --class-ids {kind}.")


def _infer_order(
    numbers: Sequence[str], alphabetical: ClassNames, truth: Dataset, votes: Votes
) -> Numbering:
    """For a truth without an order of its own, the boxes have to show which number is which."""
    if alphabetical and len(numbers) == len(truth.categories) == 1:
        return Numbering(alphabetical)
    if _mostly_right(alphabetical, votes) and not _gain_from_reordering(alphabetical, votes):
        opening = "Class numbers were read in alphabetical order, which their boxes confirm"
        return Numbering(alphabetical, (_finding(opening, alphabetical, "info"),))
    names = _firm_fit(votes)
    unassigned_numbers = [number for number in numbers if number not in names]
    seen = {name for _, name in votes}
    unassigned_names = seen.difference(names.values())
    if names and len(unassigned_numbers) == len(unassigned_names) == 1:
        names[unassigned_numbers.pop()] = unassigned_names.pop()
    unseen = set(truth.class_names) - seen
    if not names or unassigned_names or (unassigned_numbers and unseen):
        raise AmbiguityError(
            f"The predictions have class numbers ({list_text(numbers, _MAX_LISTED)}), the ground truth does not "
            f"number its classes ({list_text(truth.class_names, _MAX_LISTED)}), and the boxes do not settle "
            f"which is which. {_ASK_FOR_CLASSES}"
        )
    opening = (
        "The ground truth does not number its classes, so each class number was given the class "
        "that its boxes lie on; --classes gives the model's own list"
    )
    return Numbering(names, (_finding(opening, names, "warning"),), unassigned_numbers)


def _list_names(names: ClassNames) -> str:
    ordered = sorted(names, key=lambda number: (len(number), number))
    return list_text([f"{number} {names[number]}" for number in ordered], _MAX_LISTED_WITH_NUMBERS)


def _finding(opening: str, names: ClassNames, severity: Severity) -> Finding:
    return Finding(CLASSES_READ, severity, f"{opening} ({_list_names(names)})")
