"""Building output under a hidden name, and renaming it into place once it is whole."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from annot.errors import OutputError
from annot.files.checksums import embed_checksum, file_checksum, matches_embedded_checksum
from annot.files.marker import MARKER_FILE, Marker, encode_marker, read_checksums, read_marker
from annot.logs import logger
from annot.output.destination import Destination, files_below, lock_output
from annot.output.workspace import lock_path, working_path


@contextmanager
def staged_folder(
    out: Path, marker: Marker, checksums: Mapping[str, str] | None = None
) -> Iterator[Path]:
    """A hidden folder that takes the place of `out` on success, on the terms on which it is reserved.

    A writer that notes `checksums` as it goes spares those files a second reading.
    """
    with (
        lock_output(out) as destination,
        _hidden_folder(destination.working_folder, out) as staging,
    ):
        yield staging
        known = checksums or {}
        written = {
            file: known.get(file) or file_checksum(staging / file) for file in files_below(staging)
        }
        (staging / MARKER_FILE).write_bytes(encode_marker(marker, written))
        destination.check_contents()
        _swap(destination, staging)


@contextmanager
def _hidden_folder(folder: Path, out: Path) -> Iterator[Path]:
    staging = working_path(folder, "partial", out.name)
    staging.mkdir()
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _swap(destination: Destination, staging: Path) -> None:
    """Put the staged folder in the destination's place, and delete what was there."""
    out = destination.path
    old = working_path(destination.working_folder, "old", out.name)
    if destination.is_filled_in_place:
        kept_names = {staging.name, lock_path(out, out.name).name, *destination.volume_entries}
        moves = [(out / name, old / name) for name in os.listdir(out) if name not in kept_names]
        marker_last = sorted(os.listdir(staging), key=lambda name: name == MARKER_FILE)
        moves += [(staging / name, out / name) for name in marker_last]
        old.mkdir()
    elif out.exists():
        moves = [(out, old), (staging, out)]
    else:
        moves = [(staging, out)]
    try:
        _rename_all(moves)
    except BaseException:
        if old.is_dir() and not os.listdir(old):
            old.rmdir()
        raise
    shutil.rmtree(old, ignore_errors=True)


def _rename_all(moves: list[tuple[Path, Path]]) -> None:
    """All of them or none."""
    started = []
    try:
        for source, target in moves:
            started.append((source, target))
            source.rename(target)
    except BaseException:
        for source, target in reversed(started):
            if not os.path.lexists(source):
                target.rename(source)
        raise


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """A hidden file beside `path`, with the same suffix, that takes its place on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = working_path(path.parent, "partial", path.name)
    try:
        yield staging
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def save_with_checksum(content: bytes, path: Path) -> None:
    """Write a picture or a page. It replaces only a file that was saved so and is unchanged."""
    target = path.resolve()
    with staged_file(target) as file:
        file.write_bytes(embed_checksum(content))
        if target.exists() and not (
            target.is_file() and matches_embedded_checksum(target.read_bytes())
        ):
            raise OutputError(
                f"{path} exists, and annot did not write it or cannot tell that it is unchanged. "
                "Delete it yourself, or choose another name."
            )


def add_to_marker(output: Path, *names: str) -> None:
    """Count files, or folders with a marker of their own, as annot's part of an existing output."""
    checksums = read_checksums(output)
    marker = read_marker(output)
    if marker is None or checksums is None:
        return
    for name in names:
        if (output / name).is_dir():
            inner = read_checksums(output / name) or {}
            checksums |= {f"{name}/{file}": checksum for file, checksum in inner.items()}
            name = f"{name}/{MARKER_FILE}"
        checksums[name] = file_checksum(output / name)
    with staged_file(output / MARKER_FILE) as file:
        file.write_bytes(encode_marker(marker, checksums))


@contextmanager
def staged_additions(output: Path) -> Iterator[Path]:
    """A hidden folder whose files move into an existing output on success, and are recorded.

    Each appears whole. If someone else made or changed a file of its name, theirs is set aside.
    """
    with _hidden_folder(output, output) as staging:
        yield staging
        names, checksums = files_below(staging), read_checksums(output)
        for name in names:
            target = output / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if checksums is not None and os.path.lexists(target):
                _set_aside_if_edited(target, checksums.get(name))
            (staging / name).replace(target)
        add_to_marker(output, *names)


def _set_aside_if_edited(file: Path, checksum: str | None) -> None:
    if file_checksum(file) == checksum:
        return
    names = (file.with_stem(f"{file.stem}.edited-{number}") for number in count(1))
    kept = file.rename(next(name for name in names if not os.path.lexists(name)))
    logger.warning("%s was changed since annot wrote it, and is kept as %s", file, kept.name)
