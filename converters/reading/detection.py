"""Finding a source's format. Formats that share a folder must agree, or the user must choose."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from annot.arrays import Floats, Ints
from annot.converters.joining.names import match_classes, match_images
from annot.converters.reading.class_lists import name_for_index
from annot.converters.reading.clutter import DETECTIONS
from annot.converters.reading.not_found import NothingFoundError, nothing_found
from annot.converters.reading.source import Source
from annot.converters.registry import format_names, formats, get_format
from annot.converters.spec import Format
from annot.errors import AmbiguityError, DataError
from annot.files.marker import read_marker
from annot.findings import count_text, list_text
from annot.notes import Note, Notes
from annot.schema import tables
from annot.schema.authors import holds_only_predictions
from annot.schema.box_formats import CONVENTION_SHIFT, BoxFormat, same_box
from annot.schema.dataset import Dataset
from annot.schema.row_tables import category_table
from annot.schema.rows import Category

AGREEING = Note("formats-agree", "other format", "in the folder with the same boxes", "info")
# A file of anchors has a row or three of numbers. More that cannot be read are broken labels.
_MAX_LOOKALIKE_ROWS = 3
# So many images are searched for an example of a difference.
_MAX_COMPARED = 2000
NO_BOXES = Note("file-not-read", "file", "of another format, with no box, passed over")


class _Reading(NamedTuple):
    """The source in one format, with a file that shows it. `dataset` is None if it was refused."""

    format: Format
    file: str
    dataset: Dataset | None
    refusal: DataError | None = None

    @property
    def boxes(self) -> int:
        return 0 if self.dataset is None else len(self.dataset.annotations)


def detect_formats(source: Source) -> list[tuple[Format, str]]:
    """The formats that the source holds, one of each family, with a file that shows it."""
    tree = source.tree
    marker = None if tree.is_file else read_marker(Path(tree.root))
    if marker and marker.kind in format_names():
        return [(get_format(marker.kind), "")]
    by_family: dict[str, tuple[Format, str]] = {}
    for format in formats(read_only=True):
        if format.family not in by_family and (file := format.detect(source)):
            by_family[format.family] = format, tree.display_path(file)
    return list(by_family.values())


def read_detected(source: Source, read_in_format: Callable[[Source, Format], Dataset]) -> Dataset:
    candidates = detect_formats(source)
    if not candidates:
        raise nothing_found(source)
    if len(candidates) == 1:
        return read_in_format(source, candidates[0][0])
    readings = []
    for format, file in candidates:
        try:
            readings.append(_Reading(format, file, read_in_format(source, format)))
        except DataError as error:
            readings.append(_Reading(format, file, None, error))
    notes = Notes()
    # A format that only numbers its classes yields to one that names them.
    first, *others = sorted(_rivals(readings, notes), key=_lacks_names)
    if first.refusal and not others:
        raise first.refusal
    differences = list(filter(None, (_difference(first, other) for other in others)))
    if first.dataset is None or differences:
        described = "; ".join(
            f"{each.format.name} ({each.file}, {_describe_contents(each.dataset)})"
            for each in (first, *others)
        )
        raise AmbiguityError(
            f"{source.tree.name} holds labels in formats that disagree: {described}. "
            f"{differences[0]} Name the format, with --format or as FROM in `annot convert`, or "
            "give one file or sub-folder."
        )
    for other in others:
        notes.add(AGREEING, other.file, detail=f"({other.format.name})")
    return first.dataset.with_findings([*first.dataset.findings, *notes.findings()])


def _rivals(readings: list[_Reading], notes: Notes) -> list[_Reading]:
    """Beside labels, neither detections nor a file that only looks like labels is a rival."""

    def is_detections(each: _Reading) -> bool:
        if each.dataset is None:
            return each.format.name == "coco-results"
        scores = each.dataset.scores
        return holds_only_predictions(each.dataset) and bool((scores < 1).any())

    def is_lookalike(each: _Reading) -> bool:
        if each.dataset is None:
            return isinstance(each.refusal, NothingFoundError)
        has_errors = any(finding.severity == "error" for finding in each.dataset.findings)
        finds_images = (each.dataset.has_pixels & each.dataset.labelled).any()
        lost_boxes = sum(finding.boxes_dropped for finding in each.dataset.findings)
        return (
            not each.boxes
            and lost_boxes <= _MAX_LOOKALIKE_ROWS
            and not (has_errors and finds_images)
        )

    has_labels = any(each.boxes and not is_detections(each) for each in readings)
    rivals = []
    for each in readings:
        if has_labels and (
            is_detections(each) or (each.format.name == "coco-results" and not each.boxes)
        ):
            notes.add(DETECTIONS, each.file)
        elif has_labels and is_lookalike(each):
            notes.add(NO_BOXES, each.file, detail=f"({each.format.name})")
        else:
            rivals.append(each)
    return rivals


def _lacks_names(reading: _Reading) -> bool:
    names = () if reading.dataset is None else reading.dataset.class_names
    return bool(names) and all(name == name_for_index(index) for index, name in enumerate(names))


def _describe_contents(dataset: Dataset | None) -> str:
    return "unreadable" if dataset is None else count_text(len(dataset.annotations), "box")


def _difference(first: _Reading, second: _Reading) -> str | None:
    """A sentence on how two readings differ, with an example. None if they agree."""
    if first.dataset is None or second.dataset is None:
        refused = first if first.dataset is None else second
        return f"As {refused.format.name} it is refused: {str(refused.refusal).splitlines()[0]}"
    one, other = first.dataset, second.dataset
    if same_boxes(one, other):
        return None
    if same_boxes(_in_one_class(one), _in_one_class(other)):
        if _lacks_names(second):
            return None
        names = [list_text(sorted(set(each.labels.to_pylist()))) for each in (one, other)]
        return f"The boxes are the same, but not their classes: {names[0]} against {names[1]}."
    rows = match_images(one, other)
    for row, other_row in enumerate(rows.tolist()):
        own = one.select_images([row])
        if other_row < 0:
            if len(own.annotations):
                return f"Only {first.format.name} has {own[0].path}."
        elif not same_boxes(own, theirs := other.select_images([other_row])):
            return (
                f"In {own[0].path}, {first.format.name} has {_some_boxes(own)} and "
                f"{second.format.name} has {_some_boxes(theirs)}."
            )
        if row >= _MAX_COMPARED:
            break
    unmatched = np.flatnonzero(~np.isin(np.arange(len(other)), rows) & (np.diff(other.offsets) > 0))
    return (
        f"Only {second.format.name} has {other[unmatched[0]].path}."
        if len(unmatched)
        else "Their boxes differ."
    )


def _in_one_class(dataset: Dataset) -> Dataset:
    boxes = tables.with_columns(
        dataset.annotations, category_id=np.zeros_like(dataset.category_ids)
    )
    return replace(dataset, annotations=boxes, categories=category_table([Category("object")]))


def _some_boxes(image: Dataset) -> str:
    boxes = [f"{a.label} {' '.join(f'{v:.0f}' for v in a.box.xyxy)}" for a in image[0].annotations]
    return f"{count_text(len(boxes), 'box')} ({list_text(sorted(boxes))})" if boxes else "no box"


def same_boxes(first: Dataset, second: Dataset) -> bool:
    if len(first.annotations) != len(second.annotations):
        return False
    images = match_images(second, first)[second.image_ids]
    classes = match_classes(second, first)[second.category_ids]
    if (images < 0).any() or (classes < 0).any():
        return False
    # One number for each pair of image and class.
    first_groups = first.image_ids * len(first.categories) + first.category_ids
    second_groups = images * len(first.categories) + classes
    if not np.array_equal(np.sort(first_groups), np.sort(second_groups)):
        return False
    first_edges = _sorted_edges(first, first_groups)
    second_edges = _sorted_edges(second, second_groups)
    return bool(same_box(first_edges, second_edges, CONVENTION_SHIFT).all())


def _sorted_edges(dataset: Dataset, groups: Ints) -> Floats:
    """Each coordinate is sorted by itself within its group, so near-ties cannot mispair boxes."""
    columns = dataset.boxes(BoxFormat.XYXY).T
    return np.transpose([column[np.lexsort((column, groups))] for column in columns])
