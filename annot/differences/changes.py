"""The record of a change to one box, which `diff`, `pull` and `audit` all list."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset


class BoxRecord(TypedDict):
    label: str
    xyxy: list[float]


class Change(TypedDict):
    """`before` is None for a box that is added, and `after` for one that is removed."""

    image: str
    action: str
    before: BoxRecord | None
    after: BoxRecord | None


def box_record(label: str, xyxy: Iterable[float]) -> BoxRecord:
    return BoxRecord(label=label, xyxy=list(xyxy))


def box_records(dataset: Dataset, rows: Sequence[int | None]) -> list[BoxRecord | None]:
    """The record of each of these boxes, and None for None."""
    present = [row for row in rows if row is not None]
    labels = (dataset.class_names[index] for index in dataset.category_ids[present].tolist())
    records = map(box_record, labels, dataset.boxes(BoxFormat.XYXY)[present].tolist())
    return [None if row is None else next(records) for row in rows]


def make_change(
    image: str, before: BoxRecord | None, after: BoxRecord | None, action: str | None = None
) -> Change:
    """The `action` defaults to added, removed, relabelled or moved: the first that is true."""
    return Change(image=image, action=action or _action(before, after), before=before, after=after)


def _action(before: BoxRecord | None, after: BoxRecord | None) -> str:
    if before is None:
        return "added"
    if after is None:
        return "removed"
    return "moved" if before["label"] == after["label"] else "relabelled"


def format_box(box: BoxRecord | None) -> str:
    """Such as "fox 20,30,80.5,70"."""
    return "-" if box is None else f"{box['label']} {_format_corners(box)}"


def format_instruction(change: Change) -> str:
    """What somebody has to do to make the change, such as "remove fox 20,30,80,70"."""
    before, after = change["before"], change["after"]
    if before is None:
        return f"add {format_box(after)}"
    if after is None:
        return f"remove {format_box(before)}"
    if change["action"] == "relabelled":
        return f"relabel {format_box(before)} as {after['label']}"
    return f"move {format_box(before)} to {_format_corners(after)}"


def _format_corners(box: BoxRecord) -> str:
    return ",".join(f"{value:.1f}".removesuffix(".0") for value in box["xyxy"])
