"""A dataset as the Arrow table that Hugging Face tutorials expect: a row for each image."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from annot.converters.huggingface.reader import FLAG_FIELDS
from annot.converters.parsing.values import is_integer
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset
from annot.schema.extras import extras_for

IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_OPTIONAL = {
    "score": "score",
    "segmentation": "polygons",
    "rle": "rle",
    "keypoints": "keypoints",
    "rotation": "rotation",
}


def label_table(dataset: Dataset, *, with_names: bool = False) -> pa.Table:
    """Everything but the pixels. `bbox` is xywh in pixels, and `area`, the box's, shows that."""
    annotations = dataset.annotations.combine_chunks()
    xywh = dataset.boxes(BoxFormat.XYWH).ravel()
    objects = {
        "id": _ids(annotations),
        "bbox": pa.ListArray.from_arrays(np.arange(0, len(xywh) + 1, 4), xywh),
        "category": pa.array(dataset.category_ids),
        "area": pa.array(box_areas(dataset.boxes(BoxFormat.XYXY))),
    }
    if with_names:
        objects["category_name"] = dataset.labels.combine_chunks().cast(pa.string())
    for name, column in (_OPTIONAL | FLAG_FIELDS).items():
        if dataset.has(column).any():
            objects[name] = annotations[column].combine_chunks()
    objects = objects | {k: v for k, v in _extra_columns(annotations).items() if k not in objects}
    nested = [pa.ListArray.from_arrays(dataset.offsets, each) for each in objects.values()]
    columns = {
        "file_name": dataset.images["path"].cast(pa.string()),
        "image_id": _ids(dataset.images),
        "width": dataset.images["width"],
        "height": dataset.images["height"],
        "objects": pa.StructArray.from_arrays(nested, list(objects)),
    }
    return pa.table(
        columns | {k: v for k, v in _extra_columns(dataset.images).items() if k not in columns}
    )


def _ids(table: pa.Table) -> pa.Array:
    given = table["source_id"].to_pylist()
    if None in given:
        return pa.array(np.arange(1, len(given) + 1))
    return pa.array(map(int, given), pa.int64()) if all(map(is_integer, given)) else pa.array(given)


def _extra_columns(table: pa.Table) -> dict[str, pa.Array]:
    own, columns = extras_for(table["extras"], "hf"), {}
    for key in dict.fromkeys(key for each in own for key in each):
        cells = [each.get(key) for each in own]
        try:
            columns[key] = pa.array(cells)
        except (pa.ArrowException, OverflowError):  # a column has one type
            columns[key] = pa.array([None if cell is None else json.dumps(cell) for cell in cells])
    return columns


def with_images(labels: pa.Table, contents: list[bytes | None], names: tuple[str, ...]) -> pa.Table:
    """The table with each image's bytes, and the features that give classes their names."""
    paths = labels["file_name"].to_pylist()
    pictures = [
        None if content is None else {"bytes": content, "path": path}
        for content, path in zip(contents, paths)
    ]
    table = labels.add_column(0, "image", pa.array(pictures, IMAGE_TYPE))
    features = {field.name: _feature(field.type) for field in table.schema}
    features["image"] = {"_type": "Image"}
    features["objects"]["category"] = _list_of({"names": list(names), "_type": "ClassLabel"})
    return table.replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )


def _list_of(feature: dict[str, Any]) -> dict[str, Any]:
    return {"feature": feature, "_type": "List"}


def _feature(kind: pa.DataType) -> dict[str, Any]:
    if pa.types.is_struct(kind):
        return {field.name: _feature(field.type) for field in kind}
    if pa.types.is_list(kind):
        return _list_of(_feature(kind.value_type))
    return {"dtype": "float64" if kind == pa.float64() else str(kind), "_type": "Value"}
