"""Writing COCO annotation files and results lists."""

from collections.abc import Iterable, Iterator

import msgspec

from annot.converters.coco import ids
from annot.converters.coco.annotations import Row
from annot.converters.coco.reader import HEADERS, KEYPOINT_FILES
from annot.converters.coco.record_texts import RecordTexts
from annot.converters.parsing import values
from annot.converters.parsing.json_files import json_list, record_lines
from annot.converters.spec import Feature
from annot.converters.writing.fit import drop_feature
from annot.converters.writing.job import Job
from annot.files.names import folder_for_split
from annot.notes import Note, loss
from annot.schema.dataset import Dataset
from annot.schema.rows import Category

RENUMBERED = {
    kind: Note("ids-renumbered", f"{kind} id", "replaced, because COCO's tools need them " + need)
    for kind, need in (
        ("annotation", "unique and from 1"),
        ("image", "unique"),
        ("category", "to be unique numbers"),
    )
}
SCORES_INVENTED = loss("scores-invented", "box", "without a score given 1.0")


def prepare(job: Job) -> None:
    """`segmentation` is polygons or a mask, never both."""
    drop_feature(job, Feature.MASKS, job.dataset.has("rle") & job.dataset.has("polygons"))


def write(job: Job) -> None:
    keypoint_files = job.dataset.manifest.extras.get("coco", {}).get(KEYPOINT_FILES, {})
    dataset = job.dataset
    all_ids, kept = ids.annotation_ids(dataset)
    job.notes.add_boxes(RENUMBERED["annotation"], dataset, dataset.has("source_id") & ~kept)
    for name, part, images, categories in _prepare_splits(job):
        box_ids = all_ids[dataset.in_split(part.splits[0])[dataset.image_ids]]
        records = RecordTexts(part, images, categories)
        stem = f"instances_{name}"
        if name not in keypoint_files:
            _write_file(job, stem, _header(job, name), images, categories, records.lines(box_ids))
            continue
        # The keypoints came in a file of their own, and go back into one.
        plain = [values.without_keys(each, "keypoints", "skeleton") for each in categories]
        lines = records.lines(box_ids, keypoints=False)
        _write_file(job, stem, _header(job, name), images, plain, lines)
        has_keypoints = part.has("keypoints")
        records = RecordTexts(part.select_annotations(has_keypoints), images, categories)
        lines = records.lines(box_ids[has_keypoints])
        skeletons = [category for category in categories if "keypoints" in category]
        _write_file(job, f"person_keypoints_{name}", keypoint_files[name], images, skeletons, lines)


def write_results(job: Job) -> None:
    """A bare list for each split, and the images and categories that its ids stand for."""
    for name, part, images, categories in _prepare_splits(job):
        job.notes.add_boxes(SCORES_INVENTED, part, ~part.has("score"))
        batches = RecordTexts(part, images, categories).lines(None)
        with open(job.path(f"results_{name}.json"), "wb") as out:
            out.writelines(json_list(batches))
        _write_file(job, f"image_info_{name}", _header(job, name), images, categories, None)


def _prepare_splits(job: Job) -> Iterator[tuple[str, Dataset, list[Row], list[Row]]]:
    """Place each split's images, and yield its name, dataset, `images` and `categories`."""
    dataset = job.dataset
    image_ids = ids.image_ids(dataset)
    category_ids = ids.category_ids(dataset)
    _note_new_ids(job, "image", dataset.images["source_id"].to_pylist(), image_ids)
    _note_new_ids(job, "category", dataset.categories["source_id"].to_pylist(), category_ids)
    categories = [_category(job, *each) for each in zip(category_ids, dataset.classes)]
    columns = (dataset.images[name].to_pylist() for name in ("split", "path", "width", "height"))
    images: dict[str, list[Row]] = {}
    for key, rest, split, path, width, height in zip(
        image_ids, job.extras(dataset.images), *columns
    ):
        image = {"id": key, "file_name": path, "width": width, "height": height, **rest}
        images.setdefault(folder_for_split(split), []).append(image)
    for name, part in job.splits():
        job.place_images(part, f"images/{name}")
        yield name, part, images[name], categories


def _note_new_ids(
    job: Job, kind: str, old_ids: list[str | None], new_ids: Iterable[object]
) -> None:
    for old, new in zip(old_ids, new_ids):
        if old not in (None, str(new)):
            job.notes.add(RENUMBERED[kind], detail=f"{old} -> {new}")


def _category(job: Job, key: int, category: Category) -> Row:
    optional = {
        "supercategory": category.supercategory,
        "keypoints": category.keypoint_names,
        "skeleton": category.skeleton,
    }
    stated = {field: value for field, value in optional.items() if value is not None}
    return {"id": key, "name": category.name, **stated, **job.extras_of(category)}


def _header(job: Job, split: str) -> Row:
    headers = job.dataset.manifest.extras.get("coco", {}).get(HEADERS, {})
    return dict(headers.get(split) or next(iter(headers.values()), {}))


def _write_file(
    job: Job,
    stem: str,
    header: Row,
    images: list[Row],
    categories: list[Row],
    annotations: Iterable[bytes] | None,
) -> None:
    # Some releases of pycocotools fail on a file without `info`.
    header = {"info": {}, "licenses": [], **header}
    if parent := ids.restore_parent(job.dataset, ids.category_ids(job.dataset)):
        categories = [_category(job, 0, parent), *categories]
    lists = {
        "categories": record_lines(categories),
        "images": record_lines(images),
        "annotations": annotations,
    }
    with open(job.path(f"annotations/{stem}.json"), "xb") as out:
        out.write(msgspec.json.encode(header)[:-1])  # without its closing brace
        for key, batches in lists.items():
            if batches is not None:
                out.write(b',\n"%s":' % key.encode())
                out.writelines(json_list(batches))
        out.write(b"}\n")
