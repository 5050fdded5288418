"""Writing Hugging Face datasets in their three stored forms."""

import os
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from annot.converters.huggingface.table import label_table, with_images
from annot.converters.parsing.json_files import dumps
from annot.converters.writing.job import Job
from annot.files.names import split_folder
from annot.runtime.progress import track
from annot.schema.dataset import Dataset

_SHARD_BYTES = 500 * 1024**2
_GROUP_ROWS = 100


def hub_split(split: str | None) -> str:
    return "validation" if split == "val" else split_folder(split)


def split_name_for_hub(name: str) -> str:
    """`datasets` takes only word characters in a split's name."""
    return re.sub(r"\W", "_", name)


def split_tables(dataset: Dataset, embed: bool) -> Iterator[tuple[str, pa.Table, list[str | None]]]:
    """Each split's labels and image files. All have one schema, which `datasets` insists on."""
    labels = label_table(dataset)
    for split in dataset.splits:
        rows = dataset.in_split(split)
        files = dataset.images["file"].filter(rows).to_pylist()
        yield hub_split(split), labels.filter(rows), files if embed else [None] * len(files)


def groups(job: Job, labels: pa.Table, files: list[str | None]) -> Iterator[pa.Table]:
    for start in track(range(0, len(labels), _GROUP_ROWS), "Embedding images"):
        span = slice(start, start + _GROUP_ROWS)
        contents = job.image_contents(files[span], labels[span]["file_name"].to_pylist())
        yield with_images(labels[span], contents, job.dataset.class_names)


def _shards(files: list[str | None]) -> list[slice]:
    filled = np.cumsum([os.path.getsize(file) if file else 0 for file in files]) // _SHARD_BYTES
    starts = np.flatnonzero(np.diff(filled, prepend=-1)).tolist()
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(files)])]


def write_parquet(job: Job) -> None:
    import pyarrow.parquet as pq

    names = job.dataset.class_names
    for split, labels, files in split_tables(job.dataset, job.options.images != "none"):
        shards, schema = _shards(files), with_images(labels[:0], [], names).schema
        for index, span in enumerate(shards):
            path = job.path(f"data/{split}-{index:05d}-of-{len(shards):05d}.parquet")
            with pq.ParquetWriter(path, schema, use_compliant_nested_type=False) as out:
                for group in groups(job, labels[span], files[span]):
                    out.write_table(group)


def write_disk(job: Job) -> None:
    from annot.converters.huggingface.objects import dataset_dict

    dataset_dict(job).save_to_disk(str(job.root))


def write_imagefolder(job: Job) -> None:
    """JSONL, unless a split's rows would give `datasets` other types than the rest: then Parquet."""
    import pyarrow.parquet as pq

    labels = label_table(job.dataset, with_names=True)
    parts = {split: labels.filter(job.dataset.in_split(split)) for split in job.dataset.splits}
    rows = {split: part.to_pylist() for split, part in parts.items()}
    as_text = len({pa.array(each[:1000]).type for each in rows.values()}) == 1
    for split, part in parts.items():
        if as_text:
            job.write(f"{split_folder(split)}/metadata.jsonl", b"".join(map(dumps, rows[split])))
        else:
            pq.write_table(part, job.path(f"{split_folder(split)}/metadata.parquet"))
    for name, images in job.splits():
        job.place_images(images, name)
    job.write_class_list()
