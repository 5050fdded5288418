"""Renaming, joining, dropping, ordering and numbering classes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.errors import UsageError
from annot.notes import Note, Notes
from annot.prepare.outcome import record_operation
from annot.schema import tables
from annot.schema.classes import class_index, named_classes
from annot.schema.dataset import Dataset
from annot.schema.row_tables import category_table
from annot.schema.rows import Category
from annot.settings import name_list

DROPPED = Note("class-dropped", "box", "dropped with their class", "info", drops_boxes=True)


def remap(
    dataset: Data,
    *,
    rename: Mapping[str, str] | None = None,
    drop: Sequence[str] | str = (),
    order: Sequence[str] | str = (),
    ids: Mapping[str, int] | None = None,
    first_id: int | None = None,
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """Rename, drop, order and number classes. Classes that get one name are joined.

    `drop` is a name or a list, and `order` a list or names with commas. `order` and `ids` use the
    new names. The classes in `order` come first, and are added if the data lacks them. With
    `order` or `first_id`, category ids count along the new order, from 1 by default.
    """
    dataset = ensure_dataset(dataset, reading)
    rename, ids = dict(rename or {}), dict(ids or {})
    drop = [drop] if isinstance(drop, str) else list(drop)
    order = name_list(order) if isinstance(order, str) else list(order)

    notes = Notes()
    result = dataset.select_classes(~named_classes(dataset, drop))
    notes.add(DROPPED, count=len(dataset.annotations) - len(result.annotations))
    new_names = {result.class_names[class_index(result, old)]: new for old, new in rename.items()}
    result = rename_classes(result, new_names, order)
    result = _set_category_ids(result, ids, 1 if order and first_id is None else first_id)

    changes = {"rename": rename, "drop": drop, "order": order, "ids": ids}
    given = {key: value for key, value in changes.items() if value}
    return record_operation(result, notes, "remap", **given, first_id=first_id)


def _set_category_ids(dataset: Dataset, ids: Mapping[str, int], first_id: int | None) -> Dataset:
    """Number the classes from `first_id` if it is given, and then set the `ids`."""
    source_ids = dataset.categories["source_id"].to_pylist()
    if first_id is not None:
        source_ids = [str(first_id + index) for index in range(len(source_ids))]
    for name, number in ids.items():
        source_ids[class_index(dataset, name)] = str(number)
    uses = Counter(source_ids)
    clashes = [
        f"{name}={source_id}"
        for name, source_id in zip(dataset.class_names, source_ids)
        if source_id is not None and uses[source_id] > 1
    ]
    if clashes:
        raise UsageError(f"Two classes would have one id: {', '.join(clashes)}.")
    categories = tables.with_columns(dataset.categories, source_id=source_ids)
    return replace(dataset, categories=categories)


def rename_classes(
    dataset: Dataset, new_names: Mapping[str, str], order: Sequence[str] = ()
) -> Dataset:
    """A class that others are joined to keeps its own place, id and keypoint names."""
    targets = [new_names.get(name, name) for name in dataset.class_names]
    unchanged = {old for old, new in zip(dataset.class_names, targets) if old == new}
    classes: dict[str, Category] = {}
    for category, name in zip(dataset.classes, targets):
        is_absorbed = name in unchanged and name != category.name
        if not is_absorbed and name not in classes:
            classes[name] = replace(category, name=name)

    rows = {name: row for row, name in enumerate(dict.fromkeys([*order, *classes]))}
    new_ids = np.array([rows[name] for name in targets], dtype=np.int64)[dataset.category_ids]
    return replace(
        dataset,
        categories=category_table([classes.get(name, Category(name)) for name in rows]),
        annotations=tables.with_columns(dataset.annotations, category_id=new_ids),
    )
