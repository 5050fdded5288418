"""The files that Hugging Face datasets are stored in: fetching them, and their rows and class names."""

import csv
import io
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa

from annot.converters.parsing.json_files import load_object, loads, parse_cell, read_json_lines
from annot.converters.parsing.text_files import read_head, read_text
from annot.converters.parsing.values import RecordError, expect
from annot.converters.reading.draft import Draft
from annot.converters.reading.source import Source
from annot.errors import AmbiguityError, DataError, UsageError, require_extra
from annot.runtime.hub import bound_hub_timeout
from annot.schema.splits import split_name

OBJECT_COLUMNS = ("objects", "annotations", "faces", "detections", "instances")
BOX_FIELDS = ("bbox", "bboxes", "boxes", "box")
CLASS_FIELDS = (
    "category_name",
    "category",
    "categories",
    "category_id",
    "label",
    "labels",
    "class",
    "classes",
    "class_id",
    "class_ids",
    "category_ids",
    "name",
)
_SHARD = re.compile(r"(.+?)-\d{5}-of-\d{5}.*")
_ARROW_SUFFIXES = (".parquet", ".arrow")
_METADATA_FILES = ("metadata.jsonl", "metadata.csv", "metadata.parquet")
_HEAD_BYTES = 65536  # of a text file, searched for the names of box fields
ROWS_AT_A_TIME = 64
"""Few, because each row may hold a whole image."""


def _read_schema(path: str) -> pa.Schema:
    import pyarrow.parquet as pq

    if path.lower().endswith(".parquet"):
        return pq.read_schema(path)
    return pa.ipc.open_stream(pa.memory_map(path)).schema


def _holds_boxes(source: Source, file: str) -> bool:
    """A file that cannot be opened counts too, so that the reader reports it."""
    path = source.tree.path(file)
    if file.lower().endswith(_ARROW_SUFFIXES):
        with suppress(pa.ArrowException, OSError, ValueError):
            return not set(_read_schema(path).names).isdisjoint((*OBJECT_COLUMNS, *BOX_FIELDS))
        return True
    text = read_head(path, _HEAD_BYTES)
    if file.lower().endswith(".csv"):
        return "file_name" in text and "[[" in text
    return '"file_name"' in text and any(
        f'"{name}"' in text for name in (*OBJECT_COLUMNS, *BOX_FIELDS)
    )


def is_metadata(file: str) -> bool:
    return posixpath.basename(file).lower() in _METADATA_FILES


def data_files(source: Source) -> list[str]:
    tree = source.tree
    files = [
        *tree.with_suffix(*_ARROW_SUFFIXES, ".jsonl"),
        *filter(is_metadata, tree.with_suffix(".csv")),
    ]
    files = [file for file in files if not posixpath.basename(file).startswith("cache-")]

    def is_data(file: str) -> bool:
        # One split of several may have no boxes at all.
        may_be_empty_split = is_metadata(file) and file.endswith(".jsonl") and len(files) > 1
        return may_be_empty_split or _holds_boxes(source, file)

    return list(filter(is_data, files))


def refuse_several_configs(source: Source, files: list[str]) -> None:
    """A repository may hold versions of one dataset side by side, each with its own splits."""
    configs_of_split: dict[str, set[str]] = {}
    for file in files:
        if file.lower().endswith(_ARROW_SUFFIXES) and (split := split_of(source, file)):
            folders = file.split("/")[:-1]
            config = "/".join(takewhile(lambda name: not source.tree.split_among(name), folders))
            configs_of_split.setdefault(split, set()).add(config)
    for configs in configs_of_split.values():
        if len(configs) > 1:
            paths = sorted(source.tree.display_path(each).rstrip("/") or "." for each in configs)
            raise AmbiguityError(
                f"{source.tree.name} has several configs, each with its own splits. "
                f"Give one of them as the source: {', '.join(paths)}."
            )


def split_of(source: Source, file: str) -> str | None:
    shard = _SHARD.fullmatch(posixpath.basename(file))
    if shard and shard[1] != "data":
        return split_name(shard[1])
    folder = posixpath.dirname(file)
    dataset_dict = posixpath.join(posixpath.dirname(folder), "dataset_dict.json")
    if dataset_dict in source.tree.with_suffix(".json"):
        return split_name(posixpath.basename(folder))
    return source.tree.split_of_file(file)


def class_labels(features: Any) -> dict[str, list[str]]:
    """The names of each `ClassLabel` field, under any spelling of the lists around it."""
    labels: dict[str, list[str]] = {}

    def search(name: str, node: Any) -> None:
        if isinstance(node, dict) and node.get("_type") == "ClassLabel":
            labels[name] = list(map(str, expect(node.get("names") or [], list, "names")))
        elif isinstance(node, dict):
            for key, child in node.items():
                search(name if key == "feature" else key, child)
        elif isinstance(node, list):
            for child in node:
                search(name, child)

    search("", features)
    return labels


def stored_features(path: str) -> dict[str, Any]:
    if not path.lower().endswith(_ARROW_SUFFIXES):
        return {}
    stored = loads((_read_schema(path).metadata or {}).get(b"huggingface", b"{}"))
    info = expect(expect(stored, dict, "the metadata").get("info") or {}, dict, "info")
    return expect(info.get("features") or {}, dict, "features")


def rows_of(draft: Draft, file: str) -> Iterator[tuple[dict[str, Any], int]]:
    """Each row with its line, or in a binary file its row number from 1."""
    import pyarrow.parquet as pq

    path, suffix = draft.source.tree.path(file), posixpath.splitext(file)[1].lower()
    if suffix == ".jsonl":
        for content, line in read_json_lines(path):
            with draft.record(file, line):
                yield load_object(content), line
    elif suffix == ".csv":
        reader = csv.DictReader(io.StringIO(read_text(path)))
        for cells in reader:
            with draft.record(file, reader.line_num):
                if None in cells:
                    raise RecordError("the row has more cells than the header")
                yield {key: parse_cell(text or "") for key, text in cells.items()}, reader.line_num
    elif suffix == ".parquet":
        yield from numbered_rows(pq.ParquetFile(path).iter_batches(ROWS_AT_A_TIME))
    else:
        yield from numbered_rows(pa.ipc.open_stream(pa.memory_map(path)))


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


def fetch_from_hub(address: str) -> Path:
    """Fetch the files of `hf://owner/name[/folder][@revision]`. A loading script there is never run."""
    match = re.fullmatch(
        r"hf://?(?:datasets/)?([\w.-]+/[\w.-]+)((?:/\w[\w.-]*)*)(?:@(.+?))?/?", address
    )
    if not match:
        raise UsageError(f"A Hub dataset is written hf://owner/name; got {address!r}.")
    require_extra("hf")
    from huggingface_hub import snapshot_download

    bound_hub_timeout()
    try:
        only: Any = {"allow_patterns": f"{match[2][1:]}/*"} if match[2] else {}
        folder = snapshot_download(match[1], repo_type="dataset", revision=match[3], **only)
    except Exception as error:  # the Hub's client raises from several unrelated families
        reason = str(error).strip().partition("\n")[0]
        raise DataError(
            f"{address} could not be fetched from the Hugging Face Hub: {reason}"
        ) from error
    if not (path := Path(f"{folder}{match[2]}")).is_dir():
        raise DataError(f"{match[1]} has no folder {match[2][1:]}.")
    return path
