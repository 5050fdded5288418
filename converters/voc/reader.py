"""Reading VOC XML, in the devkit layout or beside the images."""

from collections import Counter
from typing import Any

import numpy as np

from annot.converters.common import values
from annot.converters.common.draft import BATCH, Draft, add_unlabelled_images
from annot.converters.common.notes import Note
from annot.converters.common.source import Source
from annot.converters.common.xml_files import (
    TAGS,
    Element,
    add_plain,
    parse_xml,
    root_tag,
    to_plain,
)
from annot.converters.voc.image_sets import assign_splits
from annot.converters.voc.pixels import OFFSETS, STATED, convention_of, implied_convention
from annot.media.progress import track
from annot.schema import rules
from annot.schema.box_formats import DECIMALS, BoxFormat

_OFFSET_NOTES = {
    "devkit": "read as 1-based, so xmin and ymin move by -1; --voc-pixels plain keeps the numbers",
    "shifted": "read as Roboflow's, so all corners move by -1; --voc-pixels plain keeps the numbers",
}
_PLAIN = frozenset({"name", "difficult", "truncated", "occluded", "score", "confidence"})


def detect(source: Source) -> str | None:
    tree = source.tree
    return next((f for f in tree.sample(".xml") if root_tag(tree.path(f)) == "annotation"), None)


def read(draft: Draft) -> None:
    conventions: Counter[str] = Counter()
    objects: list[tuple[Any, ...]] = []
    for file in track(draft.source.tree.with_suffix(".xml"), "Reading VOC"):
        with draft.record(file):
            root = parse_xml(draft.source.tree.path(file))
            if TAGS[root.tag] == "annotation":
                conventions[_read_file(draft, file, root, objects)] += 1
        if len(objects) >= BATCH:
            _add(draft, objects)
    _add(draft, objects)
    add_unlabelled_images(draft)
    assign_splits(draft)
    draft.convention = " and ".join(sorted(conventions)) + " pixels"
    for name, message in _OFFSET_NOTES.items():
        draft.notes.add(Note("voc-pixels", "file", message, "info"), count=conventions[name])


def _read_file(draft: Draft, file: str, root: Element, objects: list[tuple[Any, ...]]) -> str:
    header: dict[str, Any] = {f"@{key}": value for key, value in root.items() if "{" not in key}
    elements, size, named = [], {}, None
    for child in root:
        tag = TAGS[child.tag]
        if tag == "object":
            elements.append(child)
        elif tag == "objects":
            elements += child
        elif tag == "size":
            size = {TAGS[side.tag]: side.text for side in child}
        elif tag == "filename":
            named = (child.text or "").strip()
        else:
            add_plain(header, child)
    if (depth := (size.get("depth") or "").strip()) not in ("", "3"):
        header["#depth"] = depth
    convention = draft.options.voc_pixels or convention_of(header)
    header.pop(STATED, None)
    if convention != implied_convention(header):
        header[STATED] = convention
    image = draft.images.add_for(
        file,
        named,
        declared_size=values.declared_size(size.get("width"), size.get("height")),
        split=draft.source.tree.split_of_folder(file),
        extras=header,
    )
    for element in elements:
        with draft.box_record(image, element.sourceline):
            objects.append(
                (image.row, OFFSETS[convention], *_read_object(draft, element, convention))
            )
    return convention


def _read_object(draft: Draft, element: Element, convention: str) -> tuple[Any, ...]:
    """Only direct children count: a `<part>` has a name and a box too, and is no object."""
    fields: dict[str, Any] = {}
    rest: dict[str, Any] = {}
    box = polygons = None
    for child in element:
        tag = TAGS[child.tag]
        if tag in _PLAIN:
            fields[tag] = child.text
        elif tag == "bndbox":
            if box is not None:
                raise values.RecordError("the object has several <bndbox> elements")
            sides = {TAGS[side.tag]: side.text for side in child}
            box = sides["xmin"], sides["ymin"], sides["xmax"], sides["ymax"]
        elif tag == "polygon" and len(child) >= 6 and TAGS[child[0].tag] == "x1":
            polygons = [*(polygons or []), _ring(child, OFFSETS[convention][0])]
        elif tag != "pose" or child.text != "Unspecified":
            add_plain(rest, child)
    if box is None:
        raise values.RecordError("the object has no <bndbox>")
    if "occluded" in fields and not values.flag(fields["occluded"]):
        rest["occluded"] = False  # so that it is written again
    return (
        draft.class_id((fields.get("name") or "").strip() or values.label("", "<name>")),
        box,
        element.sourceline,
        polygons,
        draft.pack(rest),
        fields,
    )


def _ring(polygon: Element, offset: int) -> list[float]:
    ring = values.coordinates(list(to_plain(polygon).values()), "<polygon>")
    rules.RING_LENGTH.check("the number of a polygon's coordinates", len(ring))
    return [round(value - offset, DECIMALS) for value in ring]


def _add(draft: Draft, objects: list[tuple[Any, ...]]) -> None:
    if not objects:
        return
    images, offsets, classes, texts, lines, polygons, extras, fields = zip(*objects)
    objects.clear()
    columns: dict[str, Any] = {}
    for name in ("difficult", "truncated", "occluded"):
        stated = [row.get(name) for row in fields]
        meaning = {text: values.flag(text) for text in set(stated)}
        columns[name] = [meaning[text] for text in stated]
    columns["score"] = [row.get("score") or row.get("confidence") for row in fields]
    draft.add_boxes(
        np.array(images),
        np.array(classes),
        texts,
        BoxFormat.XYXY,
        lines,
        shift=-np.array(offsets, dtype=np.float64),
        polygons=polygons,
        extras=extras,
        **columns,
    )
