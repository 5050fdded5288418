"""Writing COCO annotation files and results lists."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from annot.converters.coco import ids
from annot.converters.coco.annotations import ATTRIBUTE_FLAGS, Row
from annot.converters.coco.reader import KEYPOINT_FILES
from annot.converters.common.draft import BATCH
from annot.converters.common.fit import clear, loss, present
from annot.converters.common.job import Job
from annot.converters.common.notes import Note
from annot.converters.spec import Feature
from annot.media.names import split_folder
from annot.schema.box_formats import BoxFormat, Ints, box_areas
from annot.schema.dataset import Dataset
from annot.schema.rle import runs_of
from annot.schema.shapes import polygon_area

RENUMBERED = {
    kind: Note("ids-renumbered", f"{kind} id", "replaced, because COCO's tools need them " + need)
    for kind, need in (
        ("annotation", "unique and from 1"),
        ("image", "unique"),
        ("category", "to be unique numbers"),
    )
}
SCORED = loss("scores-invented", "box", "without a score given 1.0")
_encode = msgspec.json.Encoder().encode


def prepare(job: Job) -> None:
    """`segmentation` is polygons or a mask, never both."""
    clear(job, Feature.MASKS, present(job.dataset, "rle") & present(job.dataset, "polygons"))


def write(job: Job) -> None:
    numbered = 0
    keypoint_files = job.dataset.manifest.extras.get("coco", {}).get(KEYPOINT_FILES, {})
    for name, part, images, categories in _splits(job):
        numbers = ids.kept_annotation_ids(part)
        if numbers is None:
            job.notes.add_boxes(RENUMBERED["annotation"], part, present(part, "source_id"))
            numbers = np.arange(len(part.annotations)) + numbered + 1
        numbered += len(numbers)
        header = _header(job, name)
        batches = _annotations(job, part, images, categories, numbers)
        if name in keypoint_files:
            posed: list[Row] = []
            batches = _without_keypoints(batches, posed)
            plain = [
                {k: v for k, v in c.items() if k not in ("keypoints", "skeleton")}
                for c in categories
            ]
            _write_file(job, f"instances_{name}", header, images, plain, batches)
            with_points = [category for category in categories if "keypoints" in category]
            _write_file(
                job, f"person_keypoints_{name}", keypoint_files[name], images, with_points, [posed]
            )
        else:
            _write_file(job, f"instances_{name}", header, images, categories, batches)


def write_results(job: Job) -> None:
    """A bare list for each split, and the images and categories that its ids stand for."""
    for name, part, images, categories in _splits(job):
        job.notes.add_boxes(SCORED, part, ~present(part, "score"))
        batches = _annotations(job, part, images, categories, None)
        with open(job.path(f"results_{name}.json"), "wb") as out:
            out.writelines(_json_list(batches))
        _write_file(job, f"image_info_{name}", _header(job, name), images, categories, None)


def _splits(job: Job) -> Iterator[tuple[str, Dataset, list[Row], list[Row]]]:
    dataset = job.dataset
    image_ids, category_ids = ids.image_ids(dataset), ids.category_ids(dataset)
    for kind, table, new in (
        ("image", dataset.images, image_ids),
        ("category", dataset.categories, category_ids),
    ):
        old = table["source_id"].to_pylist()
        changes = [(None, None, f"{a} -> {b}") for a, b in zip(old, new) if a not in (None, str(b))]
        job.notes.add_many(RENUMBERED[kind], len(changes), changes)
    categories = []
    for key, category in zip(category_ids, dataset.classes):
        optional = {
            "supercategory": category.supercategory,
            "keypoints": category.keypoint_names,
            "skeleton": category.skeleton,
        }
        stated = {field: value for field, value in optional.items() if value is not None}
        categories.append({"id": key, "name": category.name, **stated, **job.own(category)})
    columns = (dataset.images[name].to_pylist() for name in ("split", "path", "width", "height"))
    images: dict[str, list[Row]] = {}
    for key, rest, split, path, width, height in zip(
        image_ids, job.extras(dataset.images), *columns
    ):
        image = {"id": key, "file_name": path, "width": width, "height": height, **rest}
        images.setdefault(split_folder(split), []).append(image)
    for name, part in job.splits():
        job.place_images(part, f"images/{name}")
        yield name, part, images[name], categories


def _header(job: Job, split: str) -> Row:
    headers = job.dataset.manifest.extras.get("coco", {}).get("headers", {})
    return dict(headers.get(split) or next(iter(headers.values()), {}))


def _annotations(
    job: Job, part: Dataset, images: list[Row], categories: list[Row], numbers: Ints | None
) -> Iterator[list[Row]]:
    """Batches of annotations, or without `numbers`, of results."""
    all_xywh, all_areas = part.boxes(BoxFormat.XYWH), box_areas(part.boxes(BoxFormat.XYXY))
    for start in range(0, len(part.annotations), BATCH):
        span = slice(start, start + BATCH)
        table = part.annotations[span]
        rows: list[Row] = [
            {
                "image_id": images[image]["id"],
                "category_id": categories[category]["id"],
                "bbox": box,
            }
            for image, category, box in zip(
                part.image_ids[span].tolist(),
                part.category_ids[span].tolist(),
                all_xywh[span].tolist(),
            )
        ]
        if numbers is None:
            for row in rows:
                row["score"] = 1.0
        else:
            crowd = np.asarray(table["crowd"]).astype(int).tolist()
            rows = [
                {"id": key, **row, "area": area, "iscrowd": flag, "segmentation": ()}
                for row, key, area, flag in zip(
                    rows, numbers[span].tolist(), all_areas[span].tolist(), crowd
                )
            ]
        _add_optional(job, table, rows)
        yield rows


def _add_optional(job: Job, table: Any, rows: list[Row]) -> None:
    def stated(column: str) -> Iterator[tuple[Row, Any]]:
        where = np.flatnonzero(table[column].is_valid()).tolist()
        return zip((rows[index] for index in where), table[column].drop_null().to_pylist())

    has_area = "area" in rows[0]
    unmeasured = has_area and table["area"].null_count > 0
    if table["extras"].null_count < len(table):
        for row, rest in zip(rows, job.extras(table)):
            row.update(rest)
    for row, rings in stated("polygons"):
        row["segmentation"] = rings
        if unmeasured:
            row["area"] = polygon_area(rings)
    for row, rle in stated("rle"):
        runs = runs_of(**rle)
        # As in COCO itself, only crowds have their runs uncompressed.
        counts = runs.tolist() if row.get("iscrowd") else rle["counts"]
        row["segmentation"] = {"size": [rle["height"], rle["width"]], "counts": counts}
        if has_area:
            row["area"] = int(runs[1::2].sum())
    for row, points in stated("keypoints"):
        row["keypoints"] = [int(value) if value.is_integer() else value for value in points]
        row["num_keypoints"] = sum(visibility > 0 for visibility in points[2::3])
    for column in ("area", "score") if has_area else ("score",):
        for row, value in stated(column):
            row[column] = value
    for flag in ATTRIBUTE_FLAGS:
        for index in np.flatnonzero(table[flag]).tolist():
            _raise_flag(rows[index], flag)


def _raise_flag(row: Row, flag: str) -> None:
    """Where the source had the flag; else `ignore` for difficult, and under `attributes`."""
    attributes = row.get("attributes", {})
    nested = isinstance(attributes, dict) and flag in attributes
    own_keys = [key for key in (flag, "ignore" if flag == "difficult" else flag) if key in row]
    if not own_keys and not nested:
        own_keys = (
            ["ignore"] if flag == "difficult" else [] if isinstance(attributes, dict) else [flag]
        )
        nested = isinstance(attributes, dict)
    row.update(dict.fromkeys(own_keys, 1))
    if nested:
        row["attributes"] = {**attributes, flag: True}


def _without_keypoints(batches: Iterable[list[Row]], posed: list[Row]) -> Iterator[list[Row]]:
    for rows in batches:
        for row in rows:
            if "keypoints" in row:
                posed.append(dict(row))
                del row["keypoints"], row["num_keypoints"]
        yield rows


def _json_list(batches: Iterable[list[Row]]) -> Iterator[bytes]:
    """One record a line, so that people and diffs can find their way in it."""
    opening = b"[\n"
    for rows in filter(None, batches):
        yield opening + b",\n".join(map(_encode, rows))
        opening = b",\n"
    yield b"[]" if opening == b"[\n" else b"\n]"


def _write_file(
    job: Job,
    stem: str,
    header: Row,
    images: list[Row],
    categories: list[Row],
    annotations: Iterable[list[Row]] | None,
) -> None:
    # Some releases of pycocotools fail on a file without `info`.
    header = {"info": {}, "licenses": [], **header}
    lists = {"categories": [categories], "images": [images], "annotations": annotations}
    with open(job.path(f"annotations/{stem}.json"), "xb") as out:
        out.write(_encode(header)[:-1])
        for key, batches in lists.items():
            if batches is not None:
                out.write(b',\n"%s":' % key.encode())
                out.writelines(_json_list(batches))
        out.write(b"}\n")
