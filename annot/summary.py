"""What a dataset holds, in numbers."""

from dataclasses import asdict
from typing import Any

import numpy as np

from annot.arrays import grouping_order
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import read_with
from annot.schema.box_formats import SIZES, BoxFormat, box_areas, size_classes
from annot.schema.classes import class_counts
from annot.schema.splits import NO_SPLIT
from annot.schema.tables import FLAGS


def summarize(
    dataset: Data, *, reading: ReadOptions = ReadOptions(skip_invalid=True)
) -> dict[str, Any]:
    """Splits, classes, sizes and provenance, as plain values."""
    dataset = read_with(dataset, reading)
    per_image, labelled = np.diff(dataset.offsets), dataset.labelled
    splits, class_boxes = {}, {}
    for split in dataset.splits:
        rows = dataset.in_split(split)
        splits[split or NO_SPLIT] = {
            "images": int(rows.sum()),
            "boxes": int(per_image[rows].sum()),
            "empty": int((rows & labelled & (per_image == 0)).sum()),
            "unlabelled": int((rows & ~labelled).sum()),
        }
        class_boxes[split or NO_SPLIT] = class_counts(dataset, rows[dataset.image_ids])

    xyxy = dataset.boxes(BoxFormat.XYXY)
    order, bounds = grouping_order(dataset.category_ids), class_counts(dataset).cumsum()[:-1]
    sides = (xyxy[:, 2:] - xyxy[:, :2]).T
    classes = [
        {
            "name": name,
            "boxes": len(rows),
            "images": int(np.count_nonzero(np.diff(dataset.image_ids[rows], prepend=-1))),
            "splits": {split: int(boxes[index]) for split, boxes in class_boxes.items()},
            "median_size_wh": _median(sides.take(rows, axis=1).T),
        }
        for index, (name, rows) in enumerate(zip(dataset.class_names, np.split(order, bounds)))
    ]
    sizes = np.bincount(size_classes(box_areas(xyxy)), minlength=3)
    table, image_sizes = dataset.annotations, dataset.sizes_wh
    optional = {
        name: len(table) - table[name].null_count
        for name in ("score", "polygons", "rle", "keypoints", "rotation")
    }
    optional |= {name: int(np.asarray(table[name]).sum()) for name in FLAGS}
    return {
        "images": len(dataset),
        "boxes": len(table),
        "splits": splits,
        "classes": classes,
        "median_image_size_wh": _median(image_sizes[~np.isnan(image_sizes[:, 0])]),
        "box_sizes": dict(zip(SIZES, sizes.tolist())),
        "boxes_with": {name: number for name, number in optional.items() if number},
        "sources": [asdict(each) for each in dataset.manifest.sources],
        "operations": [asdict(each) for each in dataset.manifest.operations],
        "findings": [finding.to_dict() for finding in dataset.findings],
    }


def _median(sizes_wh: Any) -> list[int] | None:
    return np.median(sizes_wh, axis=0).round().astype(int).tolist() if len(sizes_wh) else None
