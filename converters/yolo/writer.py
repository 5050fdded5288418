"""Writing the Ultralytics and Darknet layouts."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml

from annot.arrays import Floats, Ints, Mask
from annot.converters.parsing.columns import number_texts
from annot.converters.reading.class_lists import CLASS_FILE
from annot.converters.writing.job import Job, image_batches, image_stems, join_per_image
from annot.converters.yolo.config import RESERVED_KEYS
from annot.converters.yolo.tasks import keypoint_count, pose_config, task_of
from annot.files.names import folder_for_split
from annot.notes import Note, loss
from annot.schema import shapes
from annot.schema.box_formats import BoxFormat, convert_boxes
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT

CLIPPED = loss(
    "boxes-clipped", "box", "clipped to the image, which Ultralytics would otherwise skip"
)
OUTLINED = Note("boxes-as-polygons", "box", "without a polygon written as four corners", "info")
NO_VAL = Note(
    "no-validation-split",
    "split",
    "missing without which Ultralytics cannot train; run `annot split`",
)
UNSPLIT = Note(
    "unsplit-as-train",
    "image",
    "without a split listed under train, so Ultralytics trains on them",
    "info",
)
_DECIMALS = 6  # which keeps an edge within a millionth of the image


def write(job: Job) -> None:
    for name, part in job.splits():
        _write_labels(job, part, f"labels/{name}")
        job.place_images(part, f"images/{name}")
    _write_config(job)


def _write_config(job: Job) -> None:
    dataset = job.dataset
    task = task_of(job)
    # There is no `path`: Ultralytics would resolve it against the working directory.
    config: dict[str, Any] = {}
    for name in map(folder_for_split, dataset.splits):
        config[f"{name}_images" if name.lower() in RESERVED_KEYS else name] = f"images/{name}"
    if None in dataset.splits and not dataset.has("score").any():
        # They keep their own key too, by which annot knows that they are still to be assigned.
        unsplit = config[NO_SPLIT]
        config["train"] = [config["train"], unsplit] if "train" in config else unsplit
        job.notes.add_images(UNSPLIT, dataset, dataset.in_split(None))
    config |= {"nc": len(dataset.categories), "names": dict(enumerate(dataset.class_names))}
    if task != "detect":
        config["task"] = task
    if task == "pose":
        config |= pose_config(job)
    own = dataset.manifest.extras.get("yolo", {})
    config |= {key: own[key] for key in own if key not in config and key not in RESERVED_KEYS}
    job.write("data.yaml", yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
    for split in ("train", "val"):
        if split not in config and not dataset.has("score").any():
            job.notes.add(NO_VAL, detail=split)


def write_darknet(job: Job) -> None:
    """Labels lie beside the images with a class list, so labelImg opens each folder too."""
    settings = [f"classes = {len(job.dataset.categories)}", "names = obj.names", "backup = backup/"]
    for name, part in job.splits():
        _write_labels(job, part, f"images/{name}")
        job.place_images(part, f"images/{name}")
        job.write_class_list(f"images/{name}/{CLASS_FILE}")
        job.write_lines(
            f"{name}.txt", [f"images/{name}/{p}" for p in part.images["path"].to_pylist()]
        )
        settings.append(f"{'valid' if name == 'val' else name} = {name}.txt")
    job.write_class_list("obj.names")
    job.write_lines("obj.data", settings)


def _write_labels(job: Job, dataset: Dataset, folder: str) -> None:
    job.write_files(
        (f"{folder}/{stem}.txt", text)
        for batch in image_batches(dataset, "Writing YOLO")
        for stem, text in zip(image_stems(batch), join_per_image(batch, _rows(job, batch)))
    )


def _rows(job: Job, dataset: Dataset) -> pa.Array:
    if not len(dataset.annotations):
        return pa.array([], pa.string())
    if task_of(job) in ("segment", "obb"):
        numbers, counts = _outlines(job, dataset)
    else:
        numbers, counts = _boxes(job, dataset)
    nested = pa.ListArray.from_arrays(
        np.append(0, counts.cumsum()), number_texts(numbers, _DECIMALS)
    )
    fields = [pa.array(dataset.category_ids).cast(pa.string()), pc.binary_join(nested, " ")]
    fields.append(dataset.annotations["score"].combine_chunks().cast(pa.string()))
    if dataset.annotations["extras"].null_count < len(dataset.annotations):
        fields.append(
            pa.array([e.get("track_id") for e in job.extras(dataset.annotations)], pa.string())
        )
    joined = pc.binary_join_element_wise(*fields, " ", null_handling="skip")
    return pc.binary_join_element_wise(joined, "", "\n")


def _outside(values: Floats) -> Mask:
    rounded = values.round(_DECIMALS)
    return (rounded < 0) | (rounded > 1)


def _boxes(job: Job, dataset: Dataset) -> tuple[Floats, Ints]:
    """The numbers of all box or pose rows end to end, and how many each row has."""
    numbers = dataset.boxes(BoxFormat.CXCYWH_NORMALIZED)
    clipped = _outside(numbers).any(axis=1)
    inside = dataset.boxes(BoxFormat.XYXY_NORMALIZED)[clipped].clip(0, 1)
    numbers[clipped] = convert_boxes(inside, BoxFormat.XYXY_NORMALIZED, BoxFormat.CXCYWH_NORMALIZED)
    if task_of(job) == "pose":
        points = np.zeros((len(numbers), keypoint_count(job.dataset), 3))
        given = pc.list_flatten(dataset.annotations["keypoints"]).to_numpy()
        points[dataset.has("keypoints")] = given.reshape(-1, *points.shape[1:])
        points[..., :2] /= dataset.sizes_wh[dataset.image_ids, None]
        clipped |= _outside(points[..., :2]).any(axis=(1, 2))
        points[..., :2] = points[..., :2].clip(0, 1)
        numbers = np.hstack([numbers, points.reshape(len(numbers), -1)])
    job.notes.add_boxes(CLIPPED, dataset, clipped)
    return numbers.ravel(), np.full(len(numbers), numbers.shape[1])


def _outlines(job: Job, dataset: Dataset) -> tuple[Floats, Ints]:
    """The same for polygon rows. A box without a polygon gives its four corners."""
    points, box_rows = shapes.vertices(dataset.annotations["polygons"].combine_chunks())
    no_polygon = ~dataset.has("polygons")
    if task_of(job) == "segment":
        job.notes.add_boxes(OUTLINED, dataset, no_polygon)
    rotations = dataset.annotations["rotation"].filter(no_polygon).to_pylist()
    corners = map(shapes.corners_of, dataset.boxes(BoxFormat.XYXY)[no_polygon].tolist(), rotations)
    points = np.vstack([points, *corners])
    box_rows = np.append(box_rows, np.flatnonzero(no_polygon).repeat(4))
    counts = np.bincount(box_rows)
    points = points.take(box_rows.argsort(kind="stable"), axis=0)
    points = points / dataset.frames_wh.repeat(counts, axis=0)
    clipped = np.logical_or.reduceat(_outside(points.ravel()), 2 * (counts.cumsum() - counts))
    job.notes.add_boxes(CLIPPED, dataset, clipped)
    return points.clip(0, 1).ravel(), 2 * counts
