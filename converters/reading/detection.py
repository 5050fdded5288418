"""Finding a source's format. Formats that share a folder must agree, or the user must choose."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from annot.converters.joining.partners import class_partners, image_partners
from annot.converters.parsing.values import RecordError
from annot.converters.parsing.xml_files import parse_xml
from annot.converters.reading.source import Source
from annot.converters.registry import format_names, formats, get_format
from annot.converters.spec import Format
from annot.errors import AmbiguityError, DataError
from annot.files.marker import MARKER, read_marker
from annot.findings import Finding, counted, listed
from annot.notes import Note, Notes
from annot.schema.box_formats import CONVENTION_SHIFT, BoxFormat, same_box
from annot.schema.dataset import Dataset

AGREEING = Note("formats-agree", "other format", "in the folder with the same boxes", "info")


class NothingFoundError(DataError):
    """The source holds no labels."""


def detect_formats(source: Source) -> list[tuple[Format, str]]:
    """The formats that the source holds, one of each family, with a file that shows it."""
    tree = source.tree
    marker = None if tree.is_file else read_marker(Path(tree.root))
    if marker and marker.kind in format_names():
        return [(get_format(marker.kind), "")]
    found: dict[str, tuple[Format, str]] = {}
    for format in formats():
        if format.family not in found and (evidence := format.detect(source)):
            found[format.family] = format, tree.shown(evidence)
    return list(found.values())


def read_detected(source: Source, read_as: Callable[[Source, Format], Dataset]) -> Dataset:
    candidates = detect_formats(source)
    if not candidates:
        raise nothing_found(source, None)
    if len(candidates) == 1:
        return read_as(source, candidates[0][0])
    readings: list[Dataset | None] = []
    for format, _ in candidates:
        try:
            readings.append(read_as(source, format))
        except DataError:
            readings.append(None)
    first, *others = readings
    if first is None or not all(other is not None and same_boxes(first, other) for other in others):
        described = "; ".join(
            f"{format.name} ({file}, "
            f"{'unreadable' if dataset is None else counted(len(dataset.annotations), 'box')})"
            for (format, file), dataset in zip(candidates, readings)
        )
        raise AmbiguityError(
            f"{source.tree.name} holds labels in formats that disagree: {described}. Name the "
            "format, with --format or as FROM in `annot convert`, or give one file or sub-folder."
        )
    notes = Notes()
    for format, file in candidates[1:]:
        notes.add(AGREEING, file, detail=f"({format.name})")
    return first.with_findings([*first.findings, *notes.findings()])


def same_boxes(first: Dataset, second: Dataset) -> bool:
    if len(first.annotations) != len(second.annotations):
        return False
    images = image_partners(second, first)[second.image_ids]
    classes = class_partners(second, first)[second.category_ids]
    if (images < 0).any() or (classes < 0).any():
        return False
    width = len(first.categories)
    groups = first.image_ids * width + first.category_ids, images * width + classes
    if not np.array_equal(np.sort(groups[0]), np.sort(groups[1])):
        return False
    # Each coordinate is sorted within its image and class, so near-ties cannot mispair boxes.
    first_edges, second_edges = [
        [column[np.lexsort((column, group))] for column in dataset.boxes(BoxFormat.XYXY).T]
        for dataset, group in zip((first, second), groups)
    ]
    return bool(
        same_box(np.transpose(first_edges), np.transpose(second_edges), CONVENTION_SHIFT).all()
    )


def nothing_found(source: Source, format: Format | None) -> DataError:
    """Say where we looked and what is there instead."""
    tree = source.tree
    kinds = Counter(Path(file).suffix.lower() or "other" for file in tree.files)
    seen = ", ".join(f"{count:,} {suffix}" for suffix, count in kinds.most_common(6))
    what = f"{format.name} labels" if format else "labels in a known format"
    where = "" if tree.is_file else f" or its sub-folders ({seen or 'no'} files)"
    message = f"Found no {what} in {tree.name}{where}."
    if format and (others := [each.name for each, _ in detect_formats(source) if each != format]):
        message += f" It holds {' and '.join(others)}."
    elif not format:
        message += " `annot formats` lists the formats; naming one gives its reader's errors."
    if not tree.is_file and (
        own := sorted(each.parent.name for each in Path(tree.root).glob(f"*/{MARKER}"))
    ):
        message += f" Sub-folders that annot wrote are read only when named: {listed(own)}."
    errors = [(file, source.outline(file).error) for file in tree.sample(".json")]
    for file in tree.sample(".xml"):
        try:
            parse_xml(tree.path(file))
        except RecordError as error:
            errors.append((file, error))
    return NothingFoundError(
        message,
        [
            Finding("invalid-record", "error", e.message, tree.shown(f), e.line)
            for f, e in errors
            if e
        ],
    )
