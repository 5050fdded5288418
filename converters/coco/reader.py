"""Finding and reading COCO annotation files."""

import posixpath
import re
from itertools import islice
from typing import Any

from annot.converters.coco.annotations import (
    KEYPOINT_FIELDS,
    Row,
    add_annotations,
    decode_objects,
    id_columns,
)
from annot.converters.parsing import values
from annot.converters.parsing.json_files import JsonFile
from annot.converters.reading.class_lists import name_for_index
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import checked_url
from annot.converters.reading.source import Outline, Source
from annot.errors import AmbiguityError
from annot.files.names import folder_for_split
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema.classes import is_parent, with_keypoints_of
from annot.schema.rows import Category
from annot.schema.splits import ordered_splits, split_name

HEADERS = "headers"
"""In the manifest's extras: the fields beside the three lists, such as `info`, for each split."""
KEYPOINT_FILES = "keypoint_files"
"""The same for the splits whose keypoints came in a file of their own."""

SAME_NAME = Note("classes-joined", "category", "with the name of another joined to it")
NOT_READ = Note("file-not-read", "other COCO file", "not read; give one as the source to read it")
NOT_JOINED = Note(
    "annotations-not-joined", "annotation", "beside instances_*.json not read: no id joins"
)
BOXES_NOT_JOINED = NOT_JOINED._replace(noun="box", loss=True, drops_boxes=True)
NO_CATEGORIES = Note("class-unnamed", "category id", "not among the categories named after the id")
_LISTS = ("images", "annotations", "categories")
_OFFICIAL_NAME = re.compile(
    r"(?i)(instances|image_info|results|person_keypoints|captions|stuff)_(.+)"
)


def is_annotation_file(outline: Outline) -> bool:
    return not outline.is_list and {"images", "annotations"} <= outline.keys


def is_image_info(outline: Outline) -> bool:
    return not outline.is_list and {"images", "categories"} <= outline.keys


def is_results_list(outline: Outline) -> bool:
    return outline.is_list and {"image_id", "category_id"} <= outline.keys


def detect(source: Source) -> str | None:
    return source.find_json(is_annotation_file)


def detect_results(source: Source) -> str | None:
    """An empty list that is given by itself is from a model that detected nothing."""
    empty_list = Outline(is_list=True)
    return source.find_json(
        lambda outline: is_results_list(outline) or (source.tree.is_file and outline == empty_list)
    )


def kind_and_split(source: Source, file: str) -> tuple[str, str | None]:
    """For `instances_val2017.json`, "instances" and "val". Other names have no kind."""
    tree = source.tree
    official = _OFFICIAL_NAME.fullmatch(posixpath.splitext(posixpath.basename(file))[0])
    if official is None:
        return "", tree.split_of_file(file)
    kind, name = official[1].lower(), official[2]
    if name in tree.known_split_folders:
        return kind, split_name(name)
    return kind, tree.split_of_file(file) or split_name(name)


def read_annotation_files(draft: Draft, files: list[str]) -> None:
    kinds_by_split: dict[str | None, dict[str, str]] = {}
    for file in files:
        kind, split = kind_and_split(draft.source, file)
        kinds_by_split.setdefault(split, {})[file] = kind
    for split in ordered_splits(kinds_by_split):
        _read_split(draft, split, kinds_by_split[split])


def _read_split(draft: Draft, split: str | None, kinds: dict[str, str]) -> None:
    """Files beside a split's one `instances` file may add keypoints to it."""
    main = [file for file, kind in kinds.items() if kind == "instances"]
    if not main:
        main = [file for file, kind in kinds.items() if kind != "captions"]
    beside = [file for file in kinds if file not in main]
    label_file_of: dict[str, str] = {}
    for file in main:
        first_row = len(draft.images)
        with draft.record(file):
            _read_file(draft, file, split, beside if len(main) == 1 else [])
        for image in islice(draft.images, first_row, None):
            if (other := label_file_of.setdefault(image.file or image.path, file)) != file:
                shown = draft.source.tree.display_path
                raise AmbiguityError(
                    f"{shown(other)} and {shown(file)} both label {image.path}. "
                    "Give the file that you want as the source."
                )
    if len(main) != 1:
        for file in beside:
            draft.note(NOT_READ, file)


def _read_file(draft: Draft, file: str, split: str | None, beside: list[str]) -> None:
    document = draft.source.json(file)
    if header := document.fields(*_LISTS):
        draft.add_extras({HEADERS: {folder_for_split(split): header}})
    classes = _declare(draft, _read_categories(draft, file, document))
    images = _add_images(draft, file, document, split)
    records = document.records("annotations")
    keypoints_by_id: dict[str | None, Row] = {}
    if beside:
        ids = id_columns(records, "id", "image_id")
        known_ids = set(zip(ids["id"].to_pylist(), ids["image_id"].to_pylist()))
        for other in beside:
            with draft.record(other):
                keypoints_by_id |= _read_keypoint_file(draft, other, split, known_ids)
    if not classes:
        used = id_columns(records, "category_id")["category_id"].unique()
        for key in sorted(filter(None, used.to_pylist())):
            classes[key] = draft.classes.declare(Category(name_for_index(key), source_id=key))
            draft.note(NO_CATEGORIES, file, detail=key)
    add_annotations(draft, file, records, images, classes, keypoints_by_id)


def _read_categories(draft: Draft, file: str, document: JsonFile) -> list[Category]:
    categories: dict[str | None, Category] = {}
    for row, line in zip(*decode_objects(draft, file, document.records("categories"))):
        with draft.record(file, line):
            category = _parse_category(row)
            key = category.source_id
            if categories.setdefault(key, category).name != category.name:
                raise values.RecordError(f"category id {key} is also {categories[key].name!r}")
    listed = list(categories.values())
    numbered = all(values.is_integer_id(category.source_id) for category in listed)
    return sorted(listed, key=lambda category: int(category.source_id or 0)) if numbered else listed


def _parse_category(row: Row) -> Category:
    key = values.parse_id(values.required(row, "id"))
    name = values.parse_label(values.required(row, "name"), "name")
    parent, keypoint_names, skeleton = map(row.get, ("supercategory", "keypoints", "skeleton"))
    if keypoint_names is not None:
        keypoint_names = list(map(str, values.expect(keypoint_names or [], list, "keypoints")))
    if skeleton is not None:
        ends = values.parse_whole_numbers(
            values.parse_points(skeleton or [], "skeleton"), "skeleton"
        )
        skeleton = list(map(list, zip(ends[0::2], ends[1::2])))
    return Category(
        name,
        source_id=key,
        supercategory=None if parent is None else str(parent),
        keypoint_names=keypoint_names,
        skeleton=skeleton,
        extras={
            "coco": values.without_keys(row, "id", "name", "supercategory", "keypoints", "skeleton")
        },
    )


def _declare(draft: Draft, categories: list[Category]) -> dict[str | None, int]:
    names = [category.name for category in categories]
    seen: set[str] = set()
    for category in categories:
        # Roboflow's parent can have the name of the class below it, whose id is the one in use.
        if is_parent(category, categories) and names.count(category.name) > 1:
            continue
        if category.name in seen:
            draft.note(SAME_NAME, detail=category.name)
        seen.add(category.name)
        draft.classes.declare(category)
    return {category.source_id: draft.classes.id_of(category.name) for category in categories}


def _add_images(
    draft: Draft, file: str, document: JsonFile, split: str | None
) -> dict[str | None, int]:
    """Returns the draft's row for each image id, or -1 for an id that two images have."""
    images: dict[str | None, int] = {}
    names: dict[str | None, Any] = {}
    rows, lines = decode_objects(draft, file, document.records("images"))
    draft.images.read_ahead(str(row.get("file_name")) for row in rows)
    for row, line in zip(track(rows, "Finding images"), lines):
        with draft.record(file, line):
            key = values.parse_id(values.required(row, "id"))
            del row["id"]
            name = row.pop("file_name", None) or row.get("coco_url") or row.pop("filename", None)
            if key in images:
                if names[key] != name:
                    images[key] = -1
                    raise values.RecordError(f"image id {key} is both {names[key]!r} and {name!r}")
                continue
            size = values.declared_size(row.pop("width", None), row.pop("height", None))
            url = row.get("coco_url") if draft.options.download else None
            image = draft.images.add(
                values.parse_label(name, "file_name"),
                file,
                line,
                declared_size=size,
                expects_size=True,
                split=split,
                source_id=key,
                url=checked_url(values.expect(url, str, "coco_url")) if url else None,
                extras=dict(row),
            )
            images[key] = image.row
            names[key] = name
    return images


def _read_keypoint_file(
    draft: Draft, file: str, split: str | None, known_ids: set[tuple[str | None, str | None]]
) -> dict[str | None, Row]:
    """What another file of the split adds to the annotations that have these ids and images."""
    document = draft.source.json(file)
    keypoints_by_id: dict[str | None, Row] = {}
    for row, line in zip(*decode_objects(draft, file, document.records("annotations"))):
        key = values.parse_id(row.get("id"))
        if (key, values.parse_id(row.get("image_id"))) in known_ids and "caption" not in row:
            keypoints_by_id[key] = {name: row[name] for name in KEYPOINT_FIELDS if name in row}
        else:
            draft.note(BOXES_NOT_JOINED if row.get("bbox") else NOT_JOINED, file, line)
    if not any(keypoints_by_id.values()):
        draft.note(NOT_READ, file)
        return {}
    for category in _read_categories(draft, file, document):
        if category.keypoint_names and (known := draft.classes.declared.get(category.name)):
            draft.classes.redeclare(with_keypoints_of(known, category))
    draft.add_extras({KEYPOINT_FILES: {folder_for_split(split): document.fields(*_LISTS)}})
    return keypoints_by_id
