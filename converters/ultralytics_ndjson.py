"""Ultralytics NDJSON: a line for the dataset, and then one for each image with its YOLO rows."""

import re
from typing import Any

import numpy as np

from annot.arrays import Ints
from annot.converters.parsing import values
from annot.converters.parsing.json_files import load_object, read_json_lines
from annot.converters.reading import class_lists
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import checked_url
from annot.converters.reading.source import Source
from annot.converters.reading.text_labels import starts_with
from annot.converters.spec import Feature, Format
from annot.converters.yolo.config import TASKS, Config, parse_keypoint_shape
from annot.converters.yolo.rows import add_rows, parse_rows
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.rows import Category
from annot.schema.splits import split_name

_FIRST_LINE = re.compile(r'\{.*"(type"\s*:\s*"dataset|class_names)"')
# Where an image has its rows, for each task.
_ROW_KEYS = {"detect": "boxes", "segment": "segments", "pose": "pose", "obb": "obb"}


def _files(source: Source) -> list[str]:
    return [
        file
        for file in source.tree.with_suffix(".ndjson")
        if starts_with(source, file, _FIRST_LINE)
    ]


def _read(draft: Draft) -> None:
    for file in _files(draft.source):
        with draft.record(file):
            _read_file(draft, file)


def _read_file(draft: Draft, file: str) -> None:
    lines = read_json_lines(draft.source.tree.path(file))
    header = load_object(next(lines)[0])
    config = Config(task=header.get("task") or "detect")
    if config.task not in TASKS:
        raise values.RecordError(f"the task {config.task!r} has no boxes", 1)
    if shape := header.get("kpt_shape"):
        config.keypoint_shape = parse_keypoint_shape(shape)
    names = class_lists.parse_class_names(header.get("class_names") or [])
    draft.classes.declare_indexed(list(map(Category, names)))
    texts, images = [], []
    for content, line in track(lines, "Reading NDJSON"):
        with draft.record(file, line) as record:
            given = load_object(content)
            rows = _rows_of(given, config.task)
            record.boxes = len(rows)
            image = draft.images.add(
                values.parse_label(given.get("file"), "file"),
                file,
                line,
                split=split_name(values.expect(given.get("split") or "", str, "split")),
                declared_size=values.declared_size(given.get("width"), given.get("height")),
                url=checked_url(values.expect(given["url"], str, "url"))
                if given.get("url")
                else None,
            )
            texts.append("\n".join(" ".join(map(str, row)) for row in rows))
            images.append(image.row)

    def class_ids(_: Ints, indices: Ints, lines: Ints) -> Ints:
        past = class_lists.names_past_the_list(len(names), set(indices.tolist()))
        for line in lines[indices >= len(names)].tolist():
            draft.note(class_lists.NAMED_BY_INDEX, file, line)
        by_index = {
            index: draft.classes.declare(name)
            for index, name in (dict(enumerate(names)) | past).items()
        }
        return np.array([by_index[index] for index in indices.tolist()], np.int64)

    if texts:
        parsed = parse_rows(texts, images)
        parsed.lines = np.array(
            [draft.images[row].line for row in parsed.images.tolist()], np.int64
        )
        add_rows(draft, config, parsed, class_ids)


def _rows_of(image: dict[str, Any], task: str) -> list[list[Any]]:
    by_kind = values.expect(image.get("annotations") or {}, dict, "annotations")
    rows: Any = by_kind.get(_ROW_KEYS[task]) or next(filter(None, by_kind.values()), [])
    return [values.expect(row, list, "a row") for row in values.expect(rows, list, "the rows")]


NDJSON = Format(
    name="ultralytics-ndjson",
    summary="Ultralytics NDJSON",
    family="ultralytics-ndjson",
    box_format=BoxFormat.CXCYWH_NORMALIZED,
    holds=frozenset({Feature.POLYGONS, Feature.KEYPOINTS, Feature.ROTATION, Feature.EMPTY}),
    detect=lambda source: next(iter(_files(source)), None),
    read=_read,
)
