"""Reading rows of images and their objects, whose box format is not recorded."""

import posixpath
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any, Literal, NamedTuple

import numpy as np

from annot.converters.huggingface import storage
from annot.converters.huggingface.storage import BOX_FIELDS, CLASS_FIELDS, OBJECT_COLUMNS
from annot.converters.parsing import values
from annot.converters.parsing.columns import box_column, number_column
from annot.converters.reading import class_lists
from annot.converters.reading.box_batches import BoxFields
from annot.converters.reading.box_guess import GUESSED, guess_box_format
from annot.converters.reading.class_lists import ClassList
from annot.converters.reading.coco_shapes import parse_keypoints, parse_mask, parse_polygons
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.runtime.progress import track
from annot.schema import rules
from annot.schema.box_formats import BoxFormat
from annot.schema.rows import Category, Rotation

FLAG_FIELDS: dict[str, Literal["crowd", "difficult", "truncated", "occluded"]] = {
    "iscrowd": "crowd",
    "difficult": "difficult",
    "truncated": "truncated",
    "occluded": "occluded",
}
_IMAGE_FIELDS = ("image", "file_name", "width", "height", "image_id")
_ROTATION = ("width", "height", "degrees")
_OBJECT_FIELDS = (
    "id",
    "area",
    "score",
    "segmentation",
    "rle",
    "keypoints",
    "rotation",
    *FLAG_FIELDS,
)


class _Box(NamedTuple):
    """A `label` that is a number is an index into `listed`."""

    image: ImageRecord
    label: str | int
    listed: ClassList
    numbers: Any
    fields: BoxFields


def read(draft: Draft) -> None:
    reader = RowReader(draft)
    files = storage.data_files(draft.source)
    storage.refuse_several_configs(draft.source, files)
    for file in files:
        with draft.record(file):
            features = storage.stored_features(draft.source.tree.path(file))
            split = storage.split_of(draft.source, file)
            reader.add(storage.rows_of(draft, file), features, file, split)
    reader.finish()


class RowReader:
    """Boxes wait until all are seen, because it takes all of them to tell the box format."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._lists: dict[ClassList, ClassList] = {}
        self._lists_from_features: set[ClassList] = set()
        self._boxes: list[_Box] = []

    def add(
        self,
        rows: Iterable[tuple[dict[str, Any], int]],
        features: dict[str, Any],
        file: str,
        split: str | None,
    ) -> None:
        draft = self._draft
        of_objects = {name: each for name, each in features.items() if name in OBJECT_COLUMNS}
        labels = storage.class_labels(of_objects or features)
        listed = self._class_list(labels, file)
        for row, line in track(rows, "Reading rows"):
            with draft.record(file, line) as record:
                objects, used = _objects(row)
                record.boxes = len(objects)
                image = self._add_image(row, used, file, line, split)
                for each in objects:
                    with draft.box_record(image, line):
                        self._add_object(
                            image, values.expect(each, dict, "an object"), listed, labels
                        )

    def _class_list(self, labels: dict[str, list[str]], file: str) -> ClassList:
        """The features' names, else the user's, else the nearest file's. Equal lists are one object."""
        draft = self._draft
        tree = draft.source.tree
        listed = ClassList(())
        names = next((labels[field] for field in CLASS_FIELDS if field in labels), None)
        if names is not None:
            listed = ClassList(tuple(class_lists.parse_class_names(names)))
            self._lists_from_features.add(listed)
        elif draft.options.classes is not None:
            listed = class_lists.read_given_class_list(draft.options.classes)
        elif list_file := class_lists.nearest_class_list(tree, posixpath.dirname(file)):
            listed = class_lists.read_class_list(tree.path(list_file))
        return self._lists.setdefault(listed, listed)

    def _add_image(
        self, row: dict[str, Any], used: list[str], file: str, line: int, split: str | None
    ) -> ImageRecord:
        column = _image_column(row)
        cell = row.get(column) or {}
        cell = {"path": cell} if isinstance(cell, str) else values.expect(cell, dict, column)
        content = cell.get("bytes")
        if not isinstance(content, bytes | None):
            raise values.RecordError(
                f"{column}.bytes must be binary; got {rules.short_repr(content)}"
            )
        key = values.parse_id(row.get("image_id"))
        name = row.get("file_name") or cell.get("path") or None
        if name is None and content:
            name = key or f"{split or 'image'}_{len(self._draft.images)}"
        return self._draft.images.add(
            values.parse_label(name, "file_name"),
            file,
            line,
            content=content,
            split=split,
            source_id=key,
            declared_size=values.declared_size(row.get("width"), row.get("height")),
            extras=_as_extras(values.without_keys(row, column, *used, *_IMAGE_FIELDS)),
        )

    def _add_object(
        self,
        image: ImageRecord,
        given: dict[str, Any],
        listed: ClassList,
        labels: dict[str, list[str]],
    ) -> None:
        box_field = next((field for field in BOX_FIELDS if field in given), "bbox")
        class_field = _class_field(given, labels)
        label = given.get(class_field, class_lists.ONLY_CLASS)
        if not class_field:
            self._draft.note(class_lists.NO_CLASS, image.label_file, image.line)
        if isinstance(label, str):
            label = values.parse_label(label)
        else:
            label = int(values.parse_number(label, "the class", values.WHOLE_NUMBER))
        fields = _box_fields(self._draft, image, given)
        if rest := values.without_keys(given, box_field, class_field, "category", *_OBJECT_FIELDS):
            # Another ClassLabel, such as `label_source`, is kept by name: its numbering is not.
            for key, value in rest.items():
                if key in labels and isinstance(value, int) and 0 <= value < len(labels[key]):
                    rest[key] = labels[key][value]
            fields["extras"] = _as_extras(rest)
        self._boxes.append(_Box(image, label, listed, values.required(given, box_field), fields))

    def finish(self) -> None:
        draft = self._draft
        if draft.options.box_format:
            draft.set_box_format(BoxFormat(draft.options.box_format))
        elif self._boxes and not draft.source.tree.marker:
            guessed = guess_box_format(
                box_column([box.numbers for box in self._boxes]),
                draft.images.sizes_wh(np.array([box.image.row for box in self._boxes])),
                number_column([box.fields["area"] for box in self._boxes]),
                draft.source.tree.name,
            )
            draft.set_box_format(guessed)
            draft.note(GUESSED, detail=guessed)
        names = {id(listed): self._declare(listed) for listed in self._lists}
        for image, label, listed, numbers, fields in self._boxes:
            if isinstance(label, int):
                known = names[id(listed)]
                if label < len(known):
                    label = known[label]
                else:
                    draft.note(class_lists.NAMED_BY_INDEX, image.label_file, image.line)
                    label = class_lists.name_for_index(label)
            draft.add_box(image, label, numbers, draft.box_format, image.line, **fields)

    def _declare(self, listed: ClassList) -> list[str]:
        """The name of each index."""
        indices = {b.label for b in self._boxes if isinstance(b.label, int) and b.listed is listed}
        if indices and listed not in self._lists_from_features:
            names = listed.by_index(lambda: indices)
            self._draft.classes.declare_indexed(list(map(Category, names)))
        else:
            names = listed.names
            for name in names:
                self._draft.classes.declare(name)
        if names:  # without any, the numbers may as well be COCO's ids
            for name in class_lists.names_past_the_list(len(names), indices).values():
                self._draft.classes.declare(name)
        return names


def _image_column(row: dict[str, Any]) -> str:
    if "image" in row:
        return "image"
    embedded = (key for key, value in row.items() if isinstance(value, dict) and "bytes" in value)
    return next(embedded, "image")


def _class_field(given: dict[str, Any], labels: dict[str, list[str]]) -> str:
    """A field that has a name, or a number that a `ClassLabel` names, beats a bare number. "" for none."""
    present = [field for field in CLASS_FIELDS if given.get(field) is not None]
    if given.keys().isdisjoint(CLASS_FIELDS):
        return ""
    if not present:
        raise values.RecordError(f"the object has no class; it may be in {', '.join(CLASS_FIELDS)}")
    named = (field for field in present if field in labels or isinstance(given[field], str))
    return next(named, present[0])


def _box_fields(draft: Draft, image: ImageRecord, given: dict[str, Any]) -> BoxFields:
    fields: BoxFields = {
        "score": given.get("score"),
        "area": given.get("area"),
        "source_id": values.parse_id(given.get("id")),
    }
    for key, flag in FLAG_FIELDS.items():
        if key in given:
            fields[flag] = values.parse_flag(given[key])
    outline, mask = given.get("segmentation"), given.get("rle")
    if isinstance(outline, dict):
        fields["rle"] = parse_mask(outline)
    elif outline:
        fields["polygons"] = parse_polygons(draft, image.label_file, image.line, outline) or None
    if mask and "rle" not in fields:
        mask = values.expect(mask, dict, "rle")
        fields["rle"] = parse_mask(mask | {"size": [mask.get("height"), mask.get("width")]})
    if given.get("keypoints"):
        fields["keypoints"] = parse_keypoints(given["keypoints"])
    if given.get("rotation"):
        rotation = values.expect(given["rotation"], dict, "rotation")
        parts = (values.parse_number(rotation.get(part), f"rotation {part}") for part in _ROTATION)
        fields["rotation"] = asdict(Rotation(*parts))
    return fields


def _objects(row: dict[str, Any]) -> tuple[list[Any], list[str]]:
    """The row's objects as a list of dicts, and the columns that they came from."""
    column = next((name for name in OBJECT_COLUMNS if name in row), None)
    given: Any
    if column is None:
        names = (*BOX_FIELDS, *CLASS_FIELDS, *_OBJECT_FIELDS)
        used = [name for name in names if isinstance(row.get(name), list)]
        if not any(name in row for name in BOX_FIELDS):
            raise values.RecordError("the row has neither objects nor annotations")
        given = {name: row[name] for name in used}
    else:
        used = [column]
        given = row[column] or []
    if not isinstance(given, dict):
        return values.expect(given, list, str(column)), used
    lists = {key: value for key, value in given.items() if isinstance(value, list)}
    if len(set(map(len, lists.values()))) > 1:
        lengths = ", ".join(f"{key} {len(value)}" for key, value in lists.items())
        raise values.RecordError(
            f"the lists of an image's objects must be equally long; got {lengths}"
        )
    shared = values.without_keys(given, *lists)
    return [dict(zip(lists, each)) | shared for each in zip(*lists.values())], used


def _as_extras(fields: dict[str, Any]) -> dict[str, Any]:
    stated = {key: value for key, value in fields.items() if value is not None}
    return dict(values.as_json(stated)) if stated else {}
