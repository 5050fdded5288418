"""VGG Image Annotator 1 and 2: its JSON export, its project file and its CSV."""

import csv
import io
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from annot.converters.parsing import values
from annot.converters.parsing.json_files import load_object
from annot.converters.parsing.text_files import read_head, read_text
from annot.converters.reading import class_lists
from annot.converters.reading.draft import ROUND_AS_BOX, Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Source
from annot.converters.spec import Feature, Format
from annot.notes import Note
from annot.schema import shapes
from annot.schema.box_formats import BoxFormat

CLASS_GUESSED = Note("column-guessed", "region attribute", "of several read as the class")
# Users name a region's attributes themselves. The first of these is its class.
_CLASS_KEYS = ("class", "label", "category", "name", "type", "object", "classes", "labels", "names")
_PROJECT_KEY = "_via_img_metadata"
_HEAD_BYTES = 65536


class _Region(NamedTuple):
    image: ImageRecord
    line: int | None
    shape: dict[str, Any]
    attributes: dict[str, Any]


def _files(source: Source, *, sample: bool) -> Iterator[str]:
    tree = source.tree
    for file in (tree.sample if sample else tree.with_suffix)(".json", ".csv"):
        head = read_head(tree.path(file), _HEAD_BYTES)
        if file.lower().endswith(".csv"):
            if "region_shape_attributes" in head.partition("\n")[0]:
                yield file
        elif '"_via_settings"' in head or all(
            f'"{key}"' in head for key in ("filename", "regions", "file_attributes")
        ):
            yield file


def _read(draft: Draft) -> None:
    regions: list[_Region] = []
    for file in _files(draft.source, sample=False):
        with draft.record(file):
            regions += (_csv_regions if file.lower().endswith(".csv") else _json_regions)(
                draft, file
            )
    key = _class_key(draft, regions)
    for region in regions:
        with draft.box_record(region.image, region.line):
            _add_region(draft, region, key)


def _add_image(
    draft: Draft, name: Any, file: str, line: int | None, attributes: Any
) -> ImageRecord:
    """VIA lists every image that was opened, so one without a region is not known to be empty."""
    return draft.images.add(
        values.parse_label(name, "filename"),
        file,
        line,
        split=draft.source.tree.split_of_file(file),
        labelled=False,
        extras=dict(values.expect(attributes or {}, dict, "file_attributes")),
    )


def _region(image: ImageRecord, line: int | None, shape: Any, attributes: Any) -> _Region:
    image.labelled = True
    return _Region(
        image,
        line,
        values.expect(shape, dict, "shape_attributes"),
        values.expect(attributes or {}, dict, "region_attributes"),
    )


def _json_regions(draft: Draft, file: str) -> Iterator[_Region]:
    document = draft.source.json(file).fields()
    for key, entry in values.expect(
        document.get(_PROJECT_KEY, document), dict, _PROJECT_KEY
    ).items():
        with draft.record(file) as record:
            regions = values.expect(entry, dict, key).get("regions") or []
            # VIA 1 numbers them in an object.
            regions = (
                list(regions.values())
                if isinstance(regions, dict)
                else values.expect(regions, list, "regions")
            )
            record.boxes = len(regions)
            image = _add_image(
                draft, entry.get("filename"), file, None, entry.get("file_attributes")
            )
            for each in regions:
                with draft.box_record(image, None):
                    given = values.expect(each, dict, "a region")
                    yield _region(
                        image, None, given.get("shape_attributes"), given.get("region_attributes")
                    )


def _csv_regions(draft: Draft, file: str) -> Iterator[_Region]:
    rows = csv.DictReader(io.StringIO(read_text(draft.source.tree.path(file)).removeprefix("#")))
    images: dict[str, ImageRecord] = {}
    for row in rows:
        with draft.record(file, rows.line_num, boxes=1) as record:
            name = row.get("filename") or ""
            of_image, shape, attributes = (
                load_object((row.get(key) or "{}").encode())
                for key in ("file_attributes", "region_shape_attributes", "region_attributes")
            )
            if name not in images:
                images[name] = _add_image(draft, name, file, rows.line_num, of_image)
            record.image = images[name]
            if shape:
                yield _region(images[name], rows.line_num, shape, attributes)


def _class_key(draft: Draft, regions: list[_Region]) -> str | None:
    keys = list(dict.fromkeys(key for region in regions for key in region.attributes))
    usual = [key for name in _CLASS_KEYS for key in keys if key.lower() == name]
    chosen = next(iter(usual or keys), None)
    if len(usual or keys) > 1:
        draft.note(CLASS_GUESSED, detail=f"{chosen}, of {', '.join(keys)}")
    return chosen


def _label(draft: Draft, region: _Region, key: str | None) -> Any:
    if key is None:
        draft.note(class_lists.NO_CLASS, region.image.label_file, region.line)
        return class_lists.ONLY_CLASS
    label = region.attributes.get(key)
    if isinstance(label, dict):  # check boxes
        ticked = [name for name, is_ticked in label.items() if is_ticked]
        if len(ticked) != 1:
            raise values.RecordError(f"one {key} must be ticked; got {len(ticked)}")
        label = ticked[0]
    return values.parse_label(label.strip() if isinstance(label, str) else label, key)


def _add_region(draft: Draft, region: _Region, key: str | None) -> None:
    image, line, shape, attributes = region
    kind = shape.get("name")
    if kind in ("point", "polyline"):
        draft.add_shape_without_area(image, {**shape, "attributes": attributes}, line)
        return
    label, rest = _label(draft, region, key), values.without_keys(attributes, key or "")
    if kind == "polygon":
        xs, ys = (
            values.parse_coordinates(shape.get(name), name)
            for name in ("all_points_x", "all_points_y")
        )
        if len(xs) != len(ys):
            raise values.RecordError(f"the polygon has {len(xs)} x and {len(ys)} y")
        draft.add_polygon(
            image, label, [value for point in zip(xs, ys) for value in point], line, extras=rest
        )
        return
    if kind == "rect":
        box = values.named_box(shape)
    elif kind in ("circle", "ellipse"):
        x, y, *radii = (
            values.parse_number(shape.get(name, shape.get("r") if name[0] == "r" else None), name)
            for name in ("cx", "cy", "rx", "ry")
        )
        degrees = math.degrees(values.parse_number(shape.get("theta", 0), "theta"))
        box = list(shapes.ellipse_extent((x, y), radii, degrees))
        draft.note(ROUND_AS_BOX, image.label_file, line)
    else:
        raise values.RecordError(f"{kind!r} is no shape that annot knows")
    draft.add_box(image, label, box, BoxFormat.XYXY, line, extras=rest)


VIA = Format(
    name="via",
    summary="VGG Image Annotator JSON, project or CSV",
    family="via",
    box_format=BoxFormat.XYWH,
    holds=frozenset({Feature.POLYGONS, Feature.UNLABELLED}),
    detect=lambda source: next(_files(source, sample=True), None),
    read=_read,
)
