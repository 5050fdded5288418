"""LabelMe JSON, one file per image, also as X-AnyLabeling writes it."""

import base64
import io
import math
import posixpath
from dataclasses import asdict
from typing import Any

import numpy as np
from PIL import Image

from annot.arrays import Mask
from annot.converters.parsing import values
from annot.converters.parsing.json_files import dumps, load_object
from annot.converters.reading.box_batches import BoxFields
from annot.converters.reading.draft import EMPTY_MASK, ROUND_AS_BOX, Draft
from annot.converters.reading.image_records import ImageRecord, decode_base64
from annot.converters.reading.source import Source
from annot.converters.spec import FLAGS, Feature, Format
from annot.converters.tasks import LABELME_FLAG, settle_task
from annot.converters.writing.job import Job
from annot.files.names import stem_and_suffix
from annot.images.decoding import load_upright
from annot.notes import loss
from annot.runtime.progress import track
from annot.schema import shapes
from annot.schema.box_formats import BoxFormat
from annot.schema.extras import SHAPES
from annot.schema.rle import mask_extent, patch_of, rle_from_patch
from annot.schema.rows import Annotation, Sample

CUBOID_AS_BOX = loss("cuboids-as-boxes", "cuboid", "read as the bounding box")
_IMAGE_KEYS = ("imagePath", "imageData", "imageWidth", "imageHeight")
_FLAG_NAMES = ("difficult", "truncated", "occluded")
_POINTS_AND_LINES = ("point", "points", "line", "linestrip")
# These are read as polygons if their points make no rectangle.
_POLYGON_KINDS = ("polygon", "rectangle", "oriented_rectangle", "rotation", "quadrilateral")
_TWO_POINT_KINDS = ("rectangle", "circle", "mask")


def _detect(source: Source) -> str | None:
    return source.find_json(lambda outline: "shapes" in outline.keys and not outline.is_list)


def _read(draft: Draft) -> None:
    for file in track(draft.label_files(".json"), "Reading LabelMe"):
        with draft.record(file) as record:
            document = draft.source.json(file)
            if isinstance(document.top, dict) and "shapes" in document.top:
                records = document.records("shapes")
                record.boxes = len(records.raws)
                image = _add_image(draft, file, document.fields("shapes"))
                for raw, line in records.each():
                    with draft.box_record(image, line):
                        _add_shape(draft, image, load_object(raw), line)
                _settle_if_task(image, bool(records.raws))
    draft.images.add_unlabelled()


def _settle_if_task(image: ImageRecord, has_shapes: bool) -> None:
    """annot's tasks have no version, which the tool adds when a person saves one."""
    flags = image.extras.get("flags")
    if isinstance(flags, dict) and LABELME_FLAG in flags:
        checked = values.parse_flag(flags[LABELME_FLAG]) or "version" in image.extras
        settle_task(image, checked, has_shapes)


def _add_image(draft: Draft, file: str, header: dict[str, Any]) -> ImageRecord:
    embedded = header.get("imageData")
    return draft.images.add_for_label_file(
        file,
        values.expect(header.get("imagePath") or "", str, "imagePath"),
        content=(lambda: decode_base64(embedded)) if embedded else None,
        declared_size=values.declared_size(header.get("imageWidth"), header.get("imageHeight")),
        expects_size=True,
        extras={
            key: value
            for key, value in values.without_keys(header, *_IMAGE_KEYS).items()
            if value != {}
        },
    )


def _add_shape(draft: Draft, image: ImageRecord, shape: dict[str, Any], line: int) -> None:
    kind = str(shape.get("shape_type") or "polygon").strip().lower()
    points = values.parse_points(values.required(shape, "points"), "points")
    count = len(points) // 2
    if kind in _POINTS_AND_LINES or (kind == "polygon" and count < 3):
        draft.add_shape_without_area(image, shape, line)
        return
    label = values.required(shape, "label")
    fields = _box_fields(shape)
    if count == 4 and kind != "polygon" and (rectangle := shapes.rectangle_of(points)):
        box, fields["rotation"] = rectangle
        if kind == "rectangle" and not fields["rotation"]:
            box = shapes.extent(points)
        if kind == "rotation":
            fields["extras"] = {**(fields["extras"] or {}), "shape_type": kind}
    elif kind == "cuboid" and count:
        box = shapes.extent(points)
        draft.note(CUBOID_AS_BOX, image.label_file, line)
    elif count >= 3 and kind in _POLYGON_KINDS:
        draft.add_polygon(image, label, points, line, **fields)
        return
    elif count != 2 or kind not in _TWO_POINT_KINDS:
        raise values.RecordError(f"a {kind} with {count} points is no shape that annot knows")
    elif kind == "circle":
        x, y = points[:2]
        radius = math.dist(points[:2], points[2:])
        box = (x - radius, y - radius, x + radius, y + radius)
        draft.note(ROUND_AS_BOX, image.label_file, line)
    elif kind == "mask" and (patch := _decode_mask(shape)).any():
        left, top = map(int, shapes.extent(points)[:2])
        fields["rle"] = rle = rle_from_patch(patch, left, top, image.known_size())
        box = mask_extent(rle)
    else:
        box = shapes.extent(points)
        if kind == "mask":
            draft.note(EMPTY_MASK, image.label_file, line)
    draft.add_box(image, label, box, BoxFormat.XYXY, line, **fields)


def _box_fields(shape: dict[str, Any]) -> BoxFields:
    """A flag may be under `flags`, or beside it. There its key stays, to be written again."""
    flags = dict(values.expect(shape.get("flags") or {}, dict, "flags"))
    difficult, truncated, occluded = (
        values.parse_flag(flags.pop(name, shape.get(name))) for name in _FLAG_NAMES
    )
    rest = values.without_keys(shape, "label", "points", "shape_type", "score", "mask", "flags")
    for name in rest.keys() & _FLAG_NAMES:
        rest[name] = False
    if rest.get("group_id") is None:
        rest.pop("group_id", None)
    if flags:
        rest["flags"] = flags
    return {
        "difficult": difficult,
        "truncated": truncated,
        "occluded": occluded,
        "score": shape.get("score"),
        "extras": rest,
    }


def _decode_mask(shape: dict[str, Any]) -> Mask:
    if not shape.get("mask"):
        return np.zeros((0, 0), bool)
    picture = load_upright(io.BytesIO(decode_base64(shape["mask"])), background="black")
    return np.asarray(picture)[..., 0] > 0


def _write(job: Job) -> None:
    job.write_class_list()
    for name, part in job.splits():
        job.place_images(part, name)
        job.write_files(
            (
                f"{name}/{stem_and_suffix(sample.path)[0]}.json",
                dumps(_document(job, sample), indent=2),
            )
            for sample in track(part, "Writing LabelMe")
            if sample.labelled
        )


def _document(job: Job, sample: Sample) -> dict[str, Any]:
    rest = job.extras_of(sample)
    return {
        "flags": {},
        "shapes": [*(_shape(job, each) for each in sample.annotations), *rest.pop(SHAPES, [])],
        "imagePath": posixpath.basename(sample.path),
        "imageData": None,
        "imageHeight": sample.height,
        "imageWidth": sample.width,
        **rest,
    }


def _shape(job: Job, annotation: Annotation) -> dict[str, Any]:
    shape: dict[str, Any] = {
        "label": annotation.label,
        "group_id": None,
        "flags": {},
        **job.extras_of(annotation),
    }
    box = annotation.box.xyxy
    if shape.get("shape_type") == "rotation" and not (annotation.polygons or annotation.rle):
        # X-AnyLabeling's own kind, which it cannot open without the angle.
        rotation = asdict(annotation.rotation) if annotation.rotation else None
        shape["points"] = shapes.corners_of(box, rotation).tolist()
        shape["direction"] = math.radians(rotation["degrees"] % 360 if rotation else 0)
    elif annotation.rotation:
        corners = shapes.corners_of(box, asdict(annotation.rotation))
        shape |= {"shape_type": "oriented_rectangle", "points": corners.tolist()}
    elif annotation.polygons:
        shape |= {"shape_type": "polygon", "points": values.xy_pairs(annotation.polygons[0])}
    elif annotation.rle:
        patch, left, top = patch_of(asdict(annotation.rle))
        png = io.BytesIO()
        Image.fromarray(patch.astype(np.uint8)).save(png, "PNG")
        last = [left + patch.shape[1] - 1, top + patch.shape[0] - 1]
        shape |= {"shape_type": "mask", "points": [[left, top], last]}
        shape["mask"] = base64.b64encode(png.getvalue()).decode()
    else:
        shape |= {"shape_type": "rectangle", "points": values.xy_pairs(box)}
    for name in _FLAG_NAMES:
        if getattr(annotation, name):
            holder = shape if name in shape else shape["flags"]
            holder[name] = True
    if annotation.score is not None:
        shape["score"] = annotation.score
    return shape


LABELME = Format(
    name="labelme",
    summary="LabelMe and X-AnyLabeling JSON",
    family="labelme",
    records_authors=True,
    keeps_image_bytes=True,
    box_format=BoxFormat.XYXY,
    holds=FLAGS
    | {Feature.SCORES, Feature.POLYGONS, Feature.MASKS, Feature.ROTATION}
    | {Feature.EMPTY, Feature.UNLABELLED},
    detect=_detect,
    read=_read,
    write=_write,
    label_files="per image",
)
