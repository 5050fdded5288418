"""Rows and class names out of the files that Hugging Face datasets are stored in."""

import ast
import csv
import io
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa

from annot.converters.parsing.json_files import json_lines, load_object, loads
from annot.converters.parsing.text_files import head, read_text
from annot.converters.parsing.values import RecordError, expect
from annot.converters.reading.draft import Draft
from annot.converters.reading.source import Source
from annot.schema.splits import split_name

OBJECT_COLUMNS = ("objects", "annotations")
BOX_FIELDS = ("bbox", "bboxes", "boxes", "box")
CLASS_FIELDS = (
    "category_name",
    "category",
    "categories",
    "category_id",
    "label",
    "labels",
    "class",
    "name",
)
_SHARD = re.compile(r"(.+?)-\d{5}-of-\d{5}.*")


def _schema(path: str) -> pa.Schema:
    import pyarrow.parquet as pq

    return (
        pq.read_schema(path)
        if path.lower().endswith(".parquet")
        else pa.ipc.open_stream(pa.memory_map(path)).schema
    )


def holds_boxes(source: Source, file: str) -> bool:
    """A file that cannot be opened counts too, so that the reader reports it."""
    path = source.tree.path(file)
    if file.lower().endswith((".parquet", ".arrow")):
        with suppress(pa.ArrowException, OSError, ValueError):
            return not set(_schema(path).names).isdisjoint((*OBJECT_COLUMNS, *BOX_FIELDS))
        return True
    text = head(path, 65536)
    if file.lower().endswith(".csv"):
        return "file_name" in text and "[[" in text
    return '"file_name"' in text and any(
        f'"{name}"' in text for name in (*OBJECT_COLUMNS, *BOX_FIELDS)
    )


def is_metadata(file: str) -> bool:
    return posixpath.basename(file).lower() in (
        "metadata.jsonl",
        "metadata.csv",
        "metadata.parquet",
    )


def data_files(source: Source) -> list[str]:
    tree = source.tree
    files = tree.with_suffix(".parquet", ".arrow", ".jsonl") + list(
        filter(is_metadata, tree.with_suffix(".csv"))
    )
    files = [f for f in files if not posixpath.basename(f).startswith("cache-")]
    return [
        f
        for f in files
        if holds_boxes(source, f) or (is_metadata(f) and f.endswith(".jsonl") and len(files) > 1)
    ]


def split_of(source: Source, file: str) -> str | None:
    shard = _SHARD.fullmatch(posixpath.basename(file))
    if shard and shard[1] != "data":
        return split_name(shard[1])
    folder = posixpath.dirname(file)
    if posixpath.join(posixpath.dirname(folder), "dataset_dict.json") in source.tree.with_suffix(
        ".json"
    ):
        return split_name(posixpath.basename(folder))
    return source.tree.split_of_file(file)


def class_labels(features: Any) -> dict[str, list[str]]:
    """The names of each `ClassLabel` field, under any spelling of the lists around it."""
    found: dict[str, list[str]] = {}

    def search(name: str, node: Any) -> None:
        if isinstance(node, dict) and node.get("_type") == "ClassLabel":
            found[name] = list(map(str, expect(node.get("names") or [], list, "names")))
        elif isinstance(node, dict):
            for key, child in node.items():
                search(name if key == "feature" else key, child)
        elif isinstance(node, list):
            for child in node:
                search(name, child)

    search("", features)
    return found


def stored_features(path: str) -> dict[str, Any]:
    if not path.lower().endswith((".parquet", ".arrow")):
        return {}
    stored = loads((_schema(path).metadata or {}).get(b"huggingface", b"{}"))
    info = expect(expect(stored, dict, "the metadata").get("info") or {}, dict, "info")
    return expect(info.get("features") or {}, dict, "features")


def rows_of(draft: Draft, file: str) -> Iterator[tuple[dict[str, Any], int]]:
    """Each row with its line, or in a binary file its row number from 1."""
    import pyarrow.parquet as pq

    path, suffix = draft.source.tree.path(file), posixpath.splitext(file)[1].lower()
    if suffix == ".jsonl":
        for content, line in json_lines(path):
            with draft.record(file, line):
                yield load_object(content), line
    elif suffix == ".csv":
        reader = csv.DictReader(io.StringIO(read_text(path)))
        for cells in reader:
            with draft.record(file, reader.line_num):
                if None in cells:
                    raise RecordError("the row has more cells than the header")
                yield {key: _cell(text or "") for key, text in cells.items()}, reader.line_num
    else:
        batches = (
            pq.ParquetFile(path).iter_batches(64)
            if suffix == ".parquet"
            else pa.ipc.open_stream(pa.memory_map(path))
        )
        yield from numbered_rows(batches)


def numbered_rows(batches: Any) -> Iterator[tuple[dict[str, Any], int]]:
    number = 0
    for batch in batches:
        batch.validate(full=True)
        try:
            rows = batch.to_pylist()
        except (OverflowError, ValueError) as error:  # such as a date past the year 9999
            raise RecordError(f"a value cannot be read: {error}", number + 1) from None
        for row in rows:
            number += 1
            yield row, number


def _cell(text: str) -> Any:
    """A CSV holds lists and dicts as JSON, or as Python prints them."""
    if text[:1] not in ("[", "{"):
        return text
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        return loads(text)
