"""What a dataset holds, in numbers."""

from dataclasses import asdict
from typing import Any

import numpy as np

from annot.arrays import Floats, grouping_order
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.evaluation.inputs import load_truth
from annot.runs import Run
from annot.schema.box_formats import SIZES, BoxFormat, box_areas, size_classes
from annot.schema.classes import class_counts
from annot.schema.dataset import Dataset
from annot.schema.splits import NO_SPLIT
from annot.schema.tables import FLAGS


def read_data_or_run(data: Data | Run, options: ReadOptions) -> Dataset:
    """A dataset, or the images that a run used."""
    whole, used = load_truth(data, options)
    return ensure_dataset(whole.select_images(used), options)


def summarize(
    dataset: Data | Run, *, reading: ReadOptions = ReadOptions(skip_invalid=True)
) -> dict[str, Any]:
    """Splits, classes, sizes and provenance, as plain values. Of a run, the images that it used."""
    dataset = read_data_or_run(dataset, reading)
    xyxy = dataset.boxes(BoxFormat.XYXY)
    box_sizes = np.bincount(size_classes(box_areas(xyxy)), minlength=len(SIZES))
    image_sizes = dataset.sizes_wh
    return {
        "images": len(dataset),
        "boxes": len(dataset.annotations),
        "splits": {split or NO_SPLIT: _split_counts(dataset, split) for split in dataset.splits},
        "classes": _class_summaries(dataset, xyxy),
        "median_image_size_wh": _median_size(image_sizes[~np.isnan(image_sizes[:, 0])]),
        "box_sizes": dict(zip(SIZES, box_sizes.tolist())),
        "boxes_with": _optional_field_counts(dataset),
        "sources": [asdict(each) for each in dataset.manifest.sources],
        "operations": [asdict(each) for each in dataset.manifest.operations],
        "findings": [finding.to_dict() for finding in dataset.findings],
    }


def _split_counts(dataset: Dataset, split: str | None) -> dict[str, int]:
    in_split = dataset.in_split(split)
    box_counts = np.diff(dataset.offsets)[in_split]
    labelled = dataset.labelled[in_split]
    return {
        "images": len(box_counts),
        "boxes": int(box_counts.sum()),
        "empty": int((labelled & (box_counts == 0)).sum()),
        "unlabelled": int((~labelled).sum()),
    }


def _class_summaries(dataset: Dataset, xyxy: Floats) -> list[dict[str, Any]]:
    counts_by_split = {
        split or NO_SPLIT: class_counts(dataset, dataset.in_split(split)[dataset.image_ids])
        for split in dataset.splits
    }
    class_ends = class_counts(dataset).cumsum()
    rows_by_class = np.split(grouping_order(dataset.category_ids), class_ends[:-1])
    sides = (xyxy[:, 2:] - xyxy[:, :2]).T
    return [
        {
            "name": name,
            "boxes": len(rows),
            # Boxes are in image order, so each change of image is one more image.
            "images": int(np.count_nonzero(np.diff(dataset.image_ids[rows], prepend=-1))),
            "splits": {split: int(counts[index]) for split, counts in counts_by_split.items()},
            "median_size_wh": _median_size(sides.take(rows, axis=1).T),
        }
        for index, (name, rows) in enumerate(zip(dataset.class_names, rows_by_class))
    ]


def _optional_field_counts(dataset: Dataset) -> dict[str, int]:
    """How many boxes have each optional field or flag, for those that some box has."""
    names = ("score", "polygons", "rle", "keypoints", "rotation", *FLAGS)
    counts = {name: int(np.count_nonzero(dataset.has(name))) for name in names}
    return {name: count for name, count in counts.items() if count}


def _median_size(sizes_wh: Floats) -> list[int] | None:
    return np.median(sizes_wh, axis=0).round().astype(int).tolist() if len(sizes_wh) else None
