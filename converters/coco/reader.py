"""Reading COCO annotation files."""

from typing import Any

from annot.converters.coco import files
from annot.converters.coco.annotations import Row, add_annotations, decoded, ids_of
from annot.converters.parsing import values
from annot.converters.parsing.json_files import JsonFile
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import checked_url
from annot.errors import AmbiguityError
from annot.files.names import split_folder
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema.classes import is_parent, with_keypoints_of
from annot.schema.rows import Category
from annot.schema.splits import ordered_splits

KEYPOINT_FILES = "keypoint_files"
"""In the manifest's extras: the splits whose keypoints came in a file of their own."""

SAME_NAME = Note("classes-joined", "category", "with the name of another joined to it")
NOT_READ = Note("file-not-read", "other COCO file", "not read; give one as the source to read it")
NOT_JOINED = Note(
    "annotations-not-joined", "annotation", "beside instances_*.json not read: no id joins"
)
BOXES_NOT_JOINED = NOT_JOINED._replace(noun="box", loss=True, drops_boxes=True)
NO_CATEGORIES = Note("class-unnamed", "category id", "not among the categories named after the id")
_LISTS = ("images", "annotations", "categories")


def read_annotation_files(draft: Draft, chosen: list[str]) -> None:
    by_split: dict[str | None, dict[str, str]] = {}
    for file in chosen:
        kind, split = files.kind_and_split(draft.source, file)
        by_split.setdefault(split, {})[file] = kind
    for split in ordered_splits(by_split):
        kinds = by_split[split]
        main = [file for file in kinds if kinds[file] == "instances"]
        main = main or [file for file in kinds if kinds[file] != "captions"]
        beside = [file for file in kinds if file not in main]
        seen: dict[str, str] = {}
        for file in main:
            first_row = len(draft.images)
            with draft.record(file):
                _read_file(draft, file, split, beside if len(main) == 1 else [])
            for image in draft.images.records[first_row:]:
                if (other := seen.setdefault(image.file or image.path, file)) != file:
                    shown = draft.source.tree.shown
                    raise AmbiguityError(
                        f"{shown(other)} and {shown(file)} both label {image.path}. "
                        "Give the file that you want as the source."
                    )
        for file in beside if len(main) != 1 else ():
            draft.note(NOT_READ, file)


def _read_file(draft: Draft, file: str, split: str | None, beside: list[str]) -> None:
    document = draft.source.json(file)
    if header := document.fields(*_LISTS):
        draft.extras.setdefault("headers", {})[split_folder(split)] = header
    classes = _declare(draft, _categories(draft, file, document))
    images = _add_images(draft, file, document, split)
    records = document.records("annotations")
    additions: dict[str | None, Row] = {}
    if beside:
        own = set(zip(*(each.to_pylist() for each in ids_of(records, "id", "image_id").values())))
        for other in beside:
            with draft.record(other):
                additions |= _keypoints_beside(draft, other, split, own)
    if not classes:
        used = ids_of(records, "category_id")["category_id"].unique()
        for key in sorted(filter(None, used.to_pylist())):
            classes[key] = draft.declare(Category(f"class_{key}", source_id=key))
            draft.note(NO_CATEGORIES, file, detail=key)
    add_annotations(draft, file, records, images, classes, additions)


def _categories(draft: Draft, file: str, document: JsonFile) -> list[Category]:
    categories: dict[str | None, Category] = {}
    for row, line in zip(*decoded(draft, file, document.records("categories"))):
        with draft.record(file, line):
            key, parent = values.identifier(values.required(row, "id")), row.get("supercategory")
            names, skeleton = row.get("keypoints"), row.get("skeleton")
            rest = values.others(row, "id", "name", "supercategory", "keypoints", "skeleton")
            category = Category(
                values.label(values.required(row, "name"), "name"),
                source_id=key,
                supercategory=None if parent is None else str(parent),
                keypoint_names=None
                if names is None
                else list(map(str, values.expect(names or [], list, "keypoints"))),
                skeleton=None if skeleton is None else _skeleton(skeleton),
                extras={"coco": rest},
            )
            if categories.setdefault(key, category).name != category.name:
                raise values.RecordError(f"category id {key} is also {categories[key].name!r}")
    listed = list(categories.values())
    numbered = all(values.is_integer(category.source_id) for category in listed)
    return sorted(listed, key=lambda category: int(category.source_id or 0)) if numbered else listed


def _skeleton(given: Any) -> list[list[int]]:
    ends = values.whole_numbers(values.points(given or [], "skeleton"), "skeleton")
    return list(map(list, zip(ends[0::2], ends[1::2])))


def _declare(draft: Draft, categories: list[Category]) -> dict[str | None, int]:
    names = [category.name for category in categories]
    seen: set[str] = set()
    for category in categories:
        # Roboflow's heading can have the name of the class below it, whose id is the one in use.
        if is_parent(category, categories) and names.count(category.name) > 1:
            continue
        if category.name in seen:
            draft.notes.add(SAME_NAME, detail=category.name)
        seen.add(category.name)
        draft.declare(category)
    return {category.source_id: draft.class_id(category.name) for category in categories}


def _add_images(
    draft: Draft, file: str, document: JsonFile, split: str | None
) -> dict[str | None, int]:
    images: dict[str | None, int] = {}
    names: dict[str | None, Any] = {}
    rows, lines = decoded(draft, file, document.records("images"))
    draft.images.expect(str(row.get("file_name")) for row in rows)
    for row, line in zip(track(rows, "Finding images"), lines):
        with draft.record(file, line):
            key = values.identifier(values.required(row, "id"))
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
                values.label(name, "file_name"),
                file,
                line,
                declared_size=size,
                split=split,
                source_id=key,
                url=checked_url(values.expect(url, str, "coco_url")) if url else None,
                extras=dict(row),
            )
            images[key], names[key] = image.row, name
    return images


def _keypoints_beside(
    draft: Draft, file: str, split: str | None, own: set[tuple[str | None, str | None]]
) -> dict[str | None, Row]:
    """What another file of the split adds to the annotations that have these ids and images."""
    document = draft.source.json(file)
    additions: dict[str | None, Row] = {}
    for row, line in zip(*decoded(draft, file, document.records("annotations"))):
        key = values.identifier(row.get("id"))
        if (key, values.identifier(row.get("image_id"))) in own and "caption" not in row:
            additions[key] = {
                name: row[name] for name in ("keypoints", "num_keypoints") if name in row
            }
        else:
            draft.note(BOXES_NOT_JOINED if row.get("bbox") else NOT_JOINED, file, line)
    if not any(additions.values()):
        draft.note(NOT_READ, file)
        return {}
    for category in _categories(draft, file, document):
        if category.keypoint_names and (known := draft.declared.get(category.name)):
            draft.declared[category.name] = with_keypoints_of(known, category)
    draft.extras.setdefault(KEYPOINT_FILES, {})[split_folder(split)] = document.fields(*_LISTS)
    return additions
