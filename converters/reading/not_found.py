"""Saying what a source holds, when it holds no labels that annot reads."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from annot.converters.parsing.text_files import read_head
from annot.converters.parsing.values import RecordError
from annot.converters.parsing.xml_files import parse_xml, root_tag
from annot.converters.reading.log import INVALID_RECORD
from annot.converters.reading.source import Source
from annot.converters.spec import Format
from annot.errors import DataError
from annot.files.archive import is_archive
from annot.files.marker import MARKER_FILE
from annot.findings import Finding, list_text
from annot.schema.rules import short_repr

_MAX_SUFFIXES_SHOWN = 6
_MAX_KEYS_SHOWN = 8
_MAX_FILES_DESCRIBED = 4
_LINE_SUFFIXES = (".txt", ".jsonl", ".ndjson", ".odgt", ".manifest")
# First lines that show a format which annot does not read.
_KNOWN_LINES = {
    r"(?=.*\bannotation_id\b)(?=.*\bannotator\b)": "is a Label Studio CSV; export JSON instead",
    r".*\bPredictionString\b": "has ImageNet's PredictionString, which annot does not read",
    r"\d+, ?-?\d+(, ?-?[\d.]+){7,8}$": "has MOT's rows, which annot does not read",
}


class NothingFoundError(DataError):
    """The source holds no labels."""


def nothing_found(
    source: Source, format: Format | None = None, detected: Sequence[Format] = ()
) -> DataError:
    """Say where we looked, what is there instead, and why that did not fit."""
    tree = source.tree
    kinds = Counter(Path(file).suffix.lower() or "other" for file in tree.files)
    seen = ", ".join(
        f"{count:,} {suffix}" for suffix, count in kinds.most_common(_MAX_SUFFIXES_SHOWN)
    )
    what = f"{format.name} labels" if format else "labels in a known format"
    where = "" if tree.is_file else f" or its sub-folders ({seen or 'no'} files)"
    sentences = [f"Found no {what} in {tree.name}{where}."]
    if others := [each.name for each in detected if each != format]:
        sentences.append(f"It holds {' and '.join(others)}.")
    else:
        sentences += _describe_files(source)
    if archives := [tree.display_path(file) for file in tree.files if is_archive(file)]:
        sentences.append(f"An archive is read only when it is named: {list_text(archives)}.")
    if not tree.is_file:
        outputs = sorted(marker.parent.name for marker in Path(tree.root).glob(f"*/{MARKER_FILE}"))
        if outputs:
            sentences.append(
                f"Sub-folders that annot wrote are read only when named: {list_text(outputs)}."
            )
    if not format:
        sentences.append("`annot formats` lists the formats.")
    return NothingFoundError(" ".join(sentences), _malformed_files(source))


def _describe_files(source: Source) -> list[str]:
    """One file of each kind in each folder."""
    tree = source.tree
    files = tree.with_suffix(".json", ".xml", ".csv", ".tsv", *_LINE_SUFFIXES)
    examples = {(Path(file).parent, Path(file).suffix): file for file in reversed(files)}
    described = ((file, _describe(source, file)) for file in sorted(examples.values()))
    sentences = (f"{tree.display_path(file)} {text}." for file, text in described if text)
    return [each for each, _ in zip(sentences, range(_MAX_FILES_DESCRIBED))]


def _describe(source: Source, file: str) -> str | None:
    path, suffix = source.tree.path(file), Path(file).suffix.lower()
    if suffix == ".json":
        keys = sorted(source.outline(file).keys)
        return (
            f"has the keys {list_text(keys, _MAX_KEYS_SHOWN)}, which fit no format"
            if keys
            else None
        )
    if suffix == ".xml":
        return f"has the root <{root_tag(path)}>, not VOC's <annotation> or CVAT's <annotations>"
    line = read_head(path).strip().partition("\n")[0]
    for pattern, text in _KNOWN_LINES.items():
        if re.match(pattern, line):
            return text
    if not line:
        return None
    if suffix in _LINE_SUFFIXES:
        return f"begins {short_repr(line)}, which is no format's row"
    return (
        f"begins {short_repr(line)}, and has no header that names an image and four sides of a box"
    )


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
