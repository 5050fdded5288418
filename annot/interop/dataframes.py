"""Datasets from pandas tables that have a row for each box."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from annot.arrays import Ints
from annot.converters.options import Data, ReadOptions
from annot.converters.reading.api import ensure_dataset
from annot.errors import AnnotError, DataError, UsageError
from annot.files.scratch import scratch_path
from annot.findings import Finding, list_text
from annot.logs import findings_not_logged, log_findings
from annot.notes import Note, Notes, loss
from annot.schema import tables
from annot.schema.box_formats import BoxFormat
from annot.schema.dataset import Dataset
from annot.schema.manifest import Manifest, Origin
from annot.schema.row_tables import category_table
from annot.schema.rows import Category
from annot.schema.shape_transforms import move_shape_columns
from annot.schema.splits import split_name

_NAME = "DataFrame"
_BOX_COLUMNS = ["path", "label", *tables.CORNERS]
_IMAGE_COLUMNS = ["path", "split", "width", "height", "file"]
_REMOVED = loss("boxes-removed", "box", "without a row in the table removed", drops_boxes=True)
_EMPTIED = Note("images-emptied", "image", "that lost every box marked as unlabelled")


def from_pandas(
    table: pd.DataFrame,
    dataset: Data | None = None,
    *,
    class_names: Sequence[str] | None = None,
    reading: ReadOptions = ReadOptions(),
) -> Dataset:
    """A dataset from a table with a row for each box. Its columns are named as in a CSV file.

    `class_names` gives the classes their order, and names labels that are numbers.

    If the table is an edited `dataset.to_pandas()`, give that `dataset` too. The rows then replace
    its boxes, and what the table cannot show is kept: empty images, polygons, masks and ids.
    """
    if not isinstance(table, pd.DataFrame):
        raise UsageError(f"table must be a DataFrame; got {type(table).__name__}")
    if dataset is not None:
        edited = _with_rows(ensure_dataset(dataset, reading), table)
        result = edited.with_manifest(edited.manifest.after("from_pandas"))
    else:
        if {*_BOX_COLUMNS, *_IMAGE_COLUMNS} <= set(table.columns) and not reading.given:
            result = _from_own_layout(table)
        else:
            result = _read_as_csv(table, reading)
        origin = Origin(_NAME, "pandas", _box_format_of(result))
        result = result.with_manifest(Manifest((origin,), inputs=result.manifest.inputs))
    return result if class_names is None else _with_class_list(result, list(class_names))


def _box_format_of(dataset: Dataset) -> str:
    sources = dataset.manifest.sources
    return sources[0].box_format if sources else BoxFormat.XYXY.value


def _from_own_layout(table: pd.DataFrame) -> Dataset:
    """A table from `to_pandas` describes its images too."""
    # Two images may have one name, and no file to tell them apart.
    keys = ["path", "file", "image_id" if "image_id" in table else "split"]
    # A row that was added by hand may give the path alone, of an image that other rows describe.
    has_size = table["width"].notna()
    describes = has_size | ~table["path"].isin(table["path"][has_size])
    groups = table[describes].groupby(keys, sort=False, dropna=False, observed=True)
    image_rows = np.full(len(table), np.nan)
    image_rows[describes] = groups.ngroup()
    columns = {name: _arrow(groups.head(1)[name]) for name in _IMAGE_COLUMNS}
    images = replace(Dataset.from_samples([]), images=tables.build_table(tables.IMAGES, columns))
    return _with_rows(images, table.assign(image_id=image_rows))


def _arrow(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException as error:
        raise DataError(f"The column {column.name} has values of several types: {error}") from None


def _with_rows(dataset: Dataset, table: pd.DataFrame) -> Dataset:
    if lacking := [name for name in _BOX_COLUMNS if name not in table.columns]:
        raise UsageError(
            f"The table must have the columns of to_pandas. It lacks {list_text(lacking, 6)}."
        )
    for name in _BOX_COLUMNS:
        if table[name].isna().any():
            raise DataError(f"Row {table.index[table[name].isna()][0]} of the table has no {name}.")
    image_rows = _image_rows(dataset, table)
    old_rows = _old_rows(dataset, table, image_rows)
    is_old = old_rows >= 0
    labels = table["label"].convert_dtypes().astype(str)  # class 1, not 1.0
    new_names = sorted(set(labels.unique()) - set(dataset.class_names))

    annotations = dataset.annotations.take(pa.array(old_rows, mask=~is_old))
    columns: dict[str, Any] = dict(zip(annotations.column_names, annotations.columns))
    columns |= {
        name: _arrow(table[name])
        for name in (*tables.CORNERS, "score", *tables.FLAGS)
        if name in table
    }
    columns |= {name: columns[name].cast(pa.bool_()).fill_null(False) for name in tables.FLAGS}
    columns["image_id"] = image_rows
    columns["category_id"] = pd.Index([*dataset.class_names, *new_names]).get_indexer(labels)
    annotations = tables.build_table(tables.ANNOTATIONS, columns)
    new_xyxy = np.column_stack([annotations[name].to_numpy() for name in tables.CORNERS])
    old_xyxy = new_xyxy.copy()
    old_xyxy[is_old] = dataset.boxes(BoxFormat.XYXY)[old_rows[is_old]]

    has_rows = np.bincount(image_rows, minlength=len(dataset)) > 0
    notes = Notes()
    notes.add_boxes(_REMOVED, dataset, ~np.isin(np.arange(len(dataset.annotations)), old_rows))
    # The rows of an image may have been filtered out, and its objects are then still there.
    is_label = ~dataset.has("score")
    emptied = ~has_rows & (np.bincount(dataset.image_ids[is_label], minlength=len(dataset)) > 0)
    notes.add_images(_EMPTIED, dataset, emptied)
    log_findings(notes.findings())
    return replace(
        dataset,
        images=tables.with_columns(
            dataset.images,
            labelled=(dataset.labelled & ~emptied) | has_rows,
            split=_splits(dataset, table, image_rows),
        ),
        annotations=tables.with_columns(
            annotations, **move_shape_columns(annotations, old_xyxy, new_xyxy)
        ),
        categories=category_table([*dataset.classes, *map(Category, new_names)]),
        findings=(*dataset.findings, *notes.findings()),
    )


def _image_rows(dataset: Dataset, table: pd.DataFrame) -> Ints:
    """By path. Where several images have that path, by `image_id`, else by file or by split."""
    images = dataset.images.select(["path", "id", "file", "split"]).to_pandas()
    images = images.rename(columns={"id": "image_id"})
    rows = np.full(len(table), -1)
    for keys in (["path"], ["path", "image_id"], ["path", "file"], ["path", "split"]):
        if (rows < 0).any() and set(keys) <= set(table.columns):
            distinct = images.drop_duplicates(keys, keep=False)
            matches = _as_keys(distinct[keys]).get_indexer(_as_keys(table[keys]))
            rows = np.where(rows < 0, np.append(distinct.index, -1)[matches], rows)
    if (rows < 0).any():
        paths = table["path"][rows < 0].astype(str).unique().tolist()
        raise DataError(
            f"These paths do not name exactly one image of the dataset: {list_text(paths)}."
        )
    return rows


def _as_keys(columns: pd.DataFrame) -> pd.MultiIndex:
    """As text, in which 1.0 equals 1 and every kind of missing value is the same."""
    return pd.MultiIndex.from_frame(columns.convert_dtypes().astype("string").fillna(""))


def _old_rows(dataset: Dataset, table: pd.DataFrame, image_rows: Ints) -> Ints:
    """The annotation that each row came from; -1 for a new one, or one that is on another image."""
    if "annotation_id" not in table:
        return np.full(len(table), -1)
    rows = table["annotation_id"].fillna(-1).to_numpy(np.int64)
    is_on_image = (rows >= dataset.offsets[image_rows]) & (rows < dataset.offsets[image_rows + 1])
    return np.asarray(np.where(is_on_image, rows, -1))


def _splits(dataset: Dataset, table: pd.DataFrame, image_rows: Ints) -> list[str | None]:
    splits: list[str | None] = dataset.images["split"].to_pylist()
    if "split" not in table:
        return splits
    pairs = pd.DataFrame({"row": image_rows, "split": table["split"].to_numpy()})
    stated: dict[int, str | None] = {}
    for row, split in pairs.dropna().drop_duplicates().itertuples(index=False):
        splits[row] = split_name(str(split))
        if stated.setdefault(row, splits[row]) != splits[row]:
            raise DataError(
                f"The rows of {dataset[row].path} put it in {stated[row]} and in {split}."
            )
    return splits


def _read_as_csv(table: pd.DataFrame, reading: ReadOptions) -> Dataset:
    """The CSV reader knows the columns' usual names, finds the images and repairs the boxes."""
    file = scratch_path() / f"{_NAME}.csv"
    file.parent.mkdir()
    if any(table.index.names):  # the images' names may be there
        table = table.reset_index(allow_duplicates=True)
    if "path" in table:  # the row numbers that `to_pandas` adds mean nothing in another dataset
        table = table.drop(columns=["image_id", "annotation_id"], errors="ignore")
    table = table.convert_dtypes()  # class 1, not 1.0
    # With one line for each row, a finding's line tells its row.
    table.replace(r"[\r\n]+", " ", regex=True).to_csv(file, index=False)
    reading = replace(reading, format="csv", image_dir=reading.image_dir or Path())

    def located(finding: Finding) -> Finding:
        has_row = finding.line is not None and finding.line > 1
        place = f"row {table.index[finding.line - 2]}" if finding.line and has_row else _NAME
        return replace(finding, file=place, line=None, examples=(), places=())

    try:
        with findings_not_logged():
            dataset = ensure_dataset(file, reading)
    except AnnotError as error:
        message = error.message.replace(str(file), _NAME)
        raise type(error)(message, list(map(located, error.findings))) from None
    findings = tuple(map(located, dataset.findings))
    log_findings(findings)
    dataset = dataset.with_images(label_file=None, source_format=None).with_annotations(line=None)
    return replace(dataset, findings=findings, format=None)


def _with_class_list(dataset: Dataset, class_names: list[str]) -> Dataset:
    rows = {str(row): row for row in range(len(class_names))}
    rows |= {name: row for row, name in enumerate(class_names)}
    used = dataset.labels.unique().to_pylist()
    if unknown := [name for name in used if name not in rows]:
        raise DataError(f"The labels {list_text(unknown, 8)} are not among class_names.")
    new_rows = np.array([rows.get(name, -1) for name in dataset.class_names], np.int64)
    known = {category.name: category for category in dataset.classes}
    return replace(
        dataset,
        annotations=tables.with_columns(
            dataset.annotations, category_id=new_rows[dataset.category_ids]
        ),
        categories=category_table([known.get(name) or Category(name) for name in class_names]),
    )
