"""Finding a source's format. Formats that share a folder must agree, or the user must choose."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

from annot.arrays import Floats, Ints
from annot.converters.joining.names import match_classes, match_images
from annot.converters.parsing.values import RecordError
from annot.converters.parsing.xml_files import parse_xml
from annot.converters.reading.log import INVALID_RECORD
from annot.converters.reading.source import Source
from annot.converters.registry import format_names, formats, get_format
from annot.converters.spec import Format
from annot.errors import AmbiguityError, DataError
from annot.files.marker import MARKER_FILE, read_marker
from annot.findings import Finding, count_text, list_text
from annot.notes import Note, Notes
from annot.schema.box_formats import CONVENTION_SHIFT, BoxFormat, same_box
from annot.schema.dataset import Dataset

AGREEING = Note("formats-agree", "other format", "in the folder with the same boxes", "info")
_MAX_SUFFIXES_SHOWN = 6


class NothingFoundError(DataError):
    """The source holds no labels."""


def detect_formats(source: Source) -> list[tuple[Format, str]]:
    """The formats that the source holds, one of each family, with a file that shows it."""
    tree = source.tree
    marker = None if tree.is_file else read_marker(Path(tree.root))
    if marker and marker.kind in format_names():
        return [(get_format(marker.kind), "")]
    by_family: dict[str, tuple[Format, str]] = {}
    for format in formats():
        if format.family not in by_family and (file := format.detect(source)):
            by_family[format.family] = format, tree.display_path(file)
    return list(by_family.values())


def read_detected(source: Source, read_in_format: Callable[[Source, Format], Dataset]) -> Dataset:
    candidates = detect_formats(source)
    if not candidates:
        raise nothing_found(source, None)
    if len(candidates) == 1:
        return read_in_format(source, candidates[0][0])
    datasets: list[Dataset | None] = []
    for format, _ in candidates:
        try:
            datasets.append(read_in_format(source, format))
        except DataError:
            datasets.append(None)
    first, *others = datasets
    if first is None or not all(other is not None and same_boxes(first, other) for other in others):
        described = "; ".join(
            f"{format.name} ({file}, {_describe_contents(dataset)})"
            for (format, file), dataset in zip(candidates, datasets)
        )
        raise AmbiguityError(
            f"{source.tree.name} holds labels in formats that disagree: {described}. Name the "
            "format, with --format or as FROM in `annot convert`, or give one file or sub-folder."
        )
    notes = Notes()
    for format, file in candidates[1:]:
        notes.add(AGREEING, file, detail=f"({format.name})")
    return first.with_findings([*first.findings, *notes.findings()])


def _describe_contents(dataset: Dataset | None) -> str:
    return "unreadable" if dataset is None else count_text(len(dataset.annotations), "box")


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


def nothing_found(source: Source, format: Format | None) -> DataError:
    """Say where we looked and what is there instead."""
    tree = source.tree
    kinds = Counter(Path(file).suffix.lower() or "other" for file in tree.files)
    seen = ", ".join(
        f"{count:,} {suffix}" for suffix, count in kinds.most_common(_MAX_SUFFIXES_SHOWN)
    )
    what = f"{format.name} labels" if format else "labels in a known format"
    where = "" if tree.is_file else f" or its sub-folders ({seen or 'no'} files)"
    message = f"Found no {what} in {tree.name}{where}."
    if format and (others := [each.name for each, _ in detect_formats(source) if each != format]):
        message += f" It holds {' and '.join(others)}."
    elif not format:
        message += " `annot formats` lists the formats; naming one gives its reader's errors."
    if not tree.is_file:
        outputs = sorted(marker.parent.name for marker in Path(tree.root).glob(f"*/{MARKER_FILE}"))
        if outputs:
            message += (
                f" Sub-folders that annot wrote are read only when named: {list_text(outputs)}."
            )
    return NothingFoundError(message, _malformed_files(source))


def _malformed_files(source: Source) -> list[Finding]:
    """Broken JSON or XML may be why no format was found."""
    tree = source.tree
    errors = {file: source.outline(file).error for file in tree.sample(".json")}
    for file in tree.sample(".xml"):
        try:
            parse_xml(tree.path(file))
        except RecordError as error:
            errors[file] = error
    return [
        Finding(INVALID_RECORD, "error", error.message, tree.display_path(file), error.line)
        for file, error in errors.items()
        if error
    ]
