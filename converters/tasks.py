"""Images as tasks for a person: with a note beside them, and marked until they are checked.

Prodigy and Label Studio record who answered. LabelMe and CVAT do not, so there a task carries a
flag or a tag, which the readers of those formats look for.
"""

from collections.abc import Callable, Sequence
from typing import Any

from annot.converters.reading.image_records import ImageRecord
from annot.schema import extras
from annot.schema.authors import AUTHOR
from annot.schema.dataset import Dataset

LABELME_FLAG = "checked"
CVAT_TAG = "unchecked"
_MARKS: dict[str, dict[str, Any]] = {
    "labelme": {"flags": {LABELME_FLAG: False}},
    "cvat": {extras.SHAPES: [{"tag": {"@label": CVAT_TAG, "@source": "auto"}}]},
}
NOTE_NAMES = ("audit", "why")
# The field of a task that each labelling tool shows beside its image.
_NOTE_FIELDS = {"prodigy": "meta", "labelstudio": "data"}


def with_notes(dataset: Dataset, family: str | None, name: str, notes: Sequence[str]) -> Dataset:
    """A note for each image, if the tool can show one."""
    if family not in _NOTE_FIELDS:
        return dataset
    field = _NOTE_FIELDS[family]
    return _with_fields(
        dataset, family, lambda row, task: {field: {**(task.get(field) or {}), name: notes[row]}}
    )


def as_unanswered(dataset: Dataset, family: str | None) -> Dataset:
    """Label Studio takes a task with an annotation for done, so its labels must be suggestions."""
    if family != "labelstudio":
        return dataset
    return _with_fields(dataset, extras.OWN, lambda row, task: {AUTHOR: "model"})


def as_unchecked(dataset: Dataset, family: str) -> Dataset:
    """Marked so that neither a model's boxes nor the lack of any pass for a person's answer."""
    if family not in _MARKS:
        return dataset
    marked = _with_fields(dataset, family, lambda row, task: _MARKS[family])
    if family == "cvat":  # which takes a shape without a source for a person's
        source = extras.pack({family: {"@source": "auto"}})
        marked = marked.with_annotations(extras=[source] * len(marked.annotations))
    return marked.with_images(labelled=[True] * len(dataset))


def has_cvat_tasks(dataset: Dataset) -> bool:
    """Whether every image has the tag. One without it would then count as checked."""
    marks = extras.extras_for(dataset.images["extras"], "cvat")
    return all(each.get(extras.SHAPES) == _MARKS["cvat"][extras.SHAPES] for each in marks)


def settle_task(image: ImageRecord, checked: bool, has_shapes: bool) -> None:
    """For a reader that has found the mark."""
    image.labelled = checked or has_shapes
    if image.labelled:
        image.author = "person" if checked else "model"


def _with_fields(
    dataset: Dataset, family: str, fields: Callable[[int, dict[str, Any]], dict[str, Any]]
) -> Dataset:
    every = list(map(extras.unpack, dataset.images["extras"].to_pylist()))
    for row, by_format in enumerate(every):
        task = by_format.setdefault(family, {})
        task |= fields(row, task)
    return dataset.with_images(extras=list(map(extras.pack, every)))
