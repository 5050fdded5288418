"""Writing Hugging Face datasets, with a row for each image, as its tutorials expect."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import yaml

from annot.converters.huggingface.reader import FLAG_FIELDS
from annot.converters.parsing.json_files import dumps
from annot.converters.parsing.values import fill_missing_ids, is_integer_id
from annot.converters.writing.job import Job
from annot.files.names import folder_for_split
from annot.files.scratch import scratch_path
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat, box_areas
from annot.schema.dataset import Dataset
from annot.schema.extras import extras_for

if TYPE_CHECKING:
    import datasets

SPLIT_NOT_GUESSED = Note(
    "split-not-guessed",
    "split",
    'that load_dataset("imagefolder") would get wrong; pass the folder itself: load_dataset("./OUT")',
)
_SPLIT_WORD = re.compile(
    r"(^|[-._ \d/])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)[-._ \d/]"
)
# Shards stay easy to upload, and row groups small enough to hold their images in memory.
_SHARD_BYTES = 500 * 1024**2
_GROUP_ROWS = 100
_ROWS_FOR_TYPES = 1000  # of each split, from which the types of JSONL are inferred

_IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
# The annotation column behind each field that is written only if some box has it.
_OPTIONAL_FIELDS = {
    "score": "score",
    "segmentation": "polygons",
    "rle": "rle",
    "keypoints": "keypoints",
    "rotation": "rotation",
    **FLAG_FIELDS,
}


def hub_split(split: str | None) -> str:
    return "validation" if split == "val" else folder_for_split(split)


def split_name_for_hub(name: str) -> str:
    """`datasets` takes only word characters in a split's name."""
    return re.sub(r"\W", "_", name)


def _split_tables(job: Job) -> Iterator[tuple[str, pa.Table, list[str | None]]]:
    """Each split's labels and image files. All have one schema, which `datasets` insists on."""
    dataset = job.dataset
    labels = _label_table(dataset)
    embed = job.options.images != "none"
    for split in dataset.splits:
        rows = dataset.in_split(split)
        files = dataset.images["file"].filter(rows).to_pylist()
        yield hub_split(split), labels.filter(rows), files if embed else [None] * len(files)


def _row_groups(job: Job, labels: pa.Table, files: list[str | None]) -> Iterator[pa.Table]:
    for start in track(range(0, len(labels), _GROUP_ROWS), "Embedding images"):
        span = slice(start, start + _GROUP_ROWS)
        contents = job.image_contents(files[span], labels[span]["file_name"].to_pylist())
        yield _embed_images(labels[span], contents, job.dataset.class_names)


def _schema_with_images(job: Job, labels: pa.Table) -> pa.Schema:
    return _embed_images(labels[:0], [], job.dataset.class_names).schema


def _shards(files: list[str | None]) -> list[slice]:
    shard_of_row = (
        np.cumsum([os.path.getsize(file) if file else 0 for file in files]) // _SHARD_BYTES
    )
    starts = np.flatnonzero(np.diff(shard_of_row, prepend=-1)).tolist()
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(files)])]


def write_parquet(job: Job) -> None:
    import pyarrow.parquet as pq

    for split, labels, files in _split_tables(job):
        shards = _shards(files)
        schema = _schema_with_images(job, labels)
        for index, span in enumerate(shards):
            path = job.path(f"data/{split}-{index:05d}-of-{len(shards):05d}.parquet")
            with pq.ParquetWriter(path, schema, use_compliant_nested_type=False) as out:
                for group in _row_groups(job, labels[span], files[span]):
                    out.write_table(group)


def write_disk(job: Job) -> None:
    dataset_dict(job).save_to_disk(str(job.root))


def write_imagefolder(job: Job) -> None:
    """JSONL, unless a split's rows would give `datasets` other types than the rest: then Parquet."""
    import pyarrow.parquet as pq

    labels = _label_table(job.dataset, with_names=True)
    parts = {split: labels.filter(job.dataset.in_split(split)) for split in job.dataset.splits}
    rows = {split: part.to_pylist() for split, part in parts.items()}
    as_text = len({pa.array(each[:_ROWS_FOR_TYPES]).type for each in rows.values()}) == 1
    for split, part in parts.items():
        if as_text:
            job.write(
                f"{folder_for_split(split)}/metadata.jsonl", b"".join(map(dumps, rows[split]))
            )
        else:
            pq.write_table(part, job.path(f"{folder_for_split(split)}/metadata.parquet"))
    for name, images in job.splits():
        job.place_images(images, name)
    job.write_class_list()
    _name_splits(job)


def _name_splits(job: Job) -> None:
    """`datasets` guesses splits from words in paths, and loses what lies in any other folder."""
    splits = job.dataset.splits
    others = [split for split in splits if split not in ("train", "val", "test")]
    if not others:
        return
    if len(splits) == 1 and not any(
        map(_SPLIT_WORD.search, job.dataset.images["path"].to_pylist())
    ):
        return
    files = [
        {"split": hub_split(split), "path": f"{folder_for_split(split)}/**"} for split in splits
    ]
    card = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": files}]})
    job.write("README.md", f"---\n{card}---\n")
    for split in others:
        job.notes.add(SPLIT_NOT_GUESSED, detail=folder_for_split(split))


def _label_table(dataset: Dataset, *, with_names: bool = False) -> pa.Table:
    """Everything but the pixels. `bbox` is xywh in pixels, which a reader can tell from `area`."""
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
    for name, column in _OPTIONAL_FIELDS.items():
        if dataset.has(column).any():
            objects[name] = annotations[column].combine_chunks()
    for name, column in _extra_columns(annotations).items():
        objects.setdefault(name, column)
    nested = [pa.ListArray.from_arrays(dataset.offsets, each) for each in objects.values()]
    columns = {
        "file_name": dataset.images["path"].cast(pa.string()),
        "image_id": _ids(dataset.images),
        "width": dataset.images["width"],
        "height": dataset.images["height"],
        "objects": pa.StructArray.from_arrays(nested, list(objects)),
    }
    for name, column in _extra_columns(dataset.images).items():
        columns.setdefault(name, column)
    return pa.table(columns)


def _ids(table: pa.Table) -> pa.Array:
    given = table["source_id"].to_pylist()
    if all(is_integer_id(key) for key in given if key is not None):
        return pa.array(fill_missing_ids(given), pa.int64())
    taken = set(given)
    new_ids = (key for key in map(str, itertools.count(1)) if key not in taken)
    return pa.array([next(new_ids) if key is None else key for key in given])


def _extra_columns(table: pa.Table) -> dict[str, pa.Array]:
    own = extras_for(table["extras"], "hf")
    columns = {}
    for key in dict.fromkeys(key for each in own for key in each):
        cells = [each.get(key) for each in own]
        try:
            columns[key] = pa.array(cells)
        except pa.ArrowException, OverflowError:  # a column has one type
            columns[key] = pa.array([None if cell is None else json.dumps(cell) for cell in cells])
    return columns


def _embed_images(
    labels: pa.Table, contents: list[bytes | None], names: tuple[str, ...]
) -> pa.Table:
    """The table with each image's bytes, and the features that give classes their names."""
    paths = labels["file_name"].to_pylist()
    pictures = [
        None if content is None else {"bytes": content, "path": path}
        for content, path in zip(contents, paths)
    ]
    table = labels.add_column(0, "image", pa.array(pictures, _IMAGE_TYPE))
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


def dataset_dict(job: Job) -> datasets.DatasetDict:
    """The tables are mapped from scratch files, so that the images need not fit in memory."""
    import datasets

    parts = {}
    for split, labels, files in _split_tables(job):
        path = str(scratch_path(".arrow"))
        schema = _schema_with_images(job, labels)
        with pa.ipc.new_stream(path, schema) as out:
            for group in _row_groups(job, labels, files):
                out.write_table(group)
        parts[split] = datasets.Dataset.from_file(path)
    return datasets.DatasetDict(parts)
