"""Renaming, joining, dropping, ordering and numbering classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.errors import UsageError
from annot.notes import Note, Notes
from annot.prepare.outcome import recorded
from annot.schema import tables
from annot.schema.classes import class_index, named_classes
from annot.schema.dataset import Dataset
from annot.schema.row_tables import category_table
from annot.schema.rows import Category

DROPPED = Note("class-dropped", "box", "dropped with their class", "info", drops_boxes=True)


def remap(
    dataset: Data,
    *,
    rename: Mapping[str, str] | None = None,
    drop: Sequence[str] = (),
    order: Sequence[str] = (),
    ids: Mapping[str, int] | None = None,
    first_id: int | None = None,
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """Classes that get one name are joined. `order` and `ids` use the new names.

    The classes in `order` come first, and are added if the data lacks them. With `order` or
    `first_id`, category ids count along the new order, from 1 by default.
    """
    dataset = read_with(dataset, reading)
    notes, result = Notes(), dataset
    if drop:
        result = result.select_classes(~named_classes(result, drop))
        notes.add(DROPPED, count=len(dataset.annotations) - len(result.annotations))
    result = renamed(
        result,
        {result.class_names[class_index(result, old)]: new for old, new in (rename or {}).items()},
        order,
    )
    keys = result.categories["source_id"].to_pylist()
    if order or first_id is not None:
        keys = [str(index + (1 if first_id is None else first_id)) for index in range(len(keys))]
    for name, key in (ids or {}).items():
        keys[class_index(result, name)] = str(key)
    if len({key for key in keys if key is not None}) < len(keys) - keys.count(None):
        listing = ", ".join(
            f"{name}={key}"
            for name, key in zip(result.class_names, keys)
            if keys.count(key) > 1 and key
        )
        raise UsageError(f"Two classes would have one id: {listing}.")
    result = replace(result, categories=tables.with_columns(result.categories, source_id=keys))
    given = {
        "rename": rename and dict(rename),
        "drop": list(drop),
        "order": list(order),
        "ids": ids and dict(ids),
    }
    return recorded(
        result,
        notes,
        "remap",
        **{key: value for key, value in given.items() if value},
        first_id=first_id,
    )


def renamed(dataset: Dataset, new_names: Mapping[str, str], order: Sequence[str] = ()) -> Dataset:
    """A class that others are joined to keeps its own place, id and keypoint names."""
    targets = [new_names.get(name, name) for name in dataset.class_names]
    classes = {
        name: replace(category, name=name)
        for name, category in reversed(list(zip(targets, dataset.classes)))
    }
    staying = {c.name: c for c, name in zip(dataset.classes, targets) if c.name == name}
    places = (
        name
        for old, name in zip(dataset.class_names, targets)
        if old == name or name not in staying
    )
    names = list(dict.fromkeys([*order, *places]))
    rows = np.array(
        list(map({name: row for row, name in enumerate(names)}.get, targets)), dtype=np.int64
    )
    return replace(
        dataset,
        categories=category_table(
            [staying.get(name) or classes.get(name) or Category(name) for name in names]
        ),
        annotations=tables.with_columns(
            dataset.annotations, category_id=rows[dataset.category_ids]
        ),
    )
