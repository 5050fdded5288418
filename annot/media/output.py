"""Output that appears whole or not at all, and never in place of someone's own files."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from annot.media.marker import MARKER, Marker, read_marker, write_marker
from annot.schema.errors import OutputError
from annot.schema.findings import listed

_LEFT_BY_A_KILL = (".partial-", ".old-")
_LITTER = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})


def check_destination(out: Path, force: bool, sources: Iterable[str] = ()) -> None:
    """Raise unless `out` is absent, empty, or (with `force`) wholly annot's and not a source."""
    if not out.exists():
        return
    if not out.is_dir():
        raise OutputError(f"{out} is a file. Give a folder for the output.")
    target = out.resolve()
    if Path.cwd().is_relative_to(target):
        raise OutputError(f"{out} holds the current folder. Give another folder with -o.")
    if all(name in _LITTER for name in os.listdir(out)):
        return
    folders = {os.path.dirname(s) if os.path.isfile(s) else s for s in _with_link_targets(sources)}
    if any(Path(folder).resolve().is_relative_to(target) for folder in folders):
        raise OutputError(
            f"{out} holds the source, which is never changed. Choose another with -o."
        )
    if foreign := _foreign_files(out):
        raise OutputError(
            f"{out} holds files that annot did not write ({listed(foreign)}), so even --force "
            "does not replace it. Choose another folder with -o."
        )
    if not force:
        raise OutputError(f"{out} holds earlier output. Pass --force to replace it.")


def _with_link_targets(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        yield path
        if os.path.islink(path):
            yield os.path.realpath(path)


def _foreign_files(out: Path) -> list[str]:
    marker = read_marker(out) or Marker("")
    own, folders = (
        {MARKER, *marker.files},
        (*(f"{name}/" for name in marker.folders), *_LEFT_BY_A_KILL),
    )
    return [
        file
        for file in _all_files(out)
        if file not in own and not file.startswith(folders) and Path(file).name not in _LITTER
    ]


def _all_files(root: Path) -> list[str]:
    found: list[str] = []
    for folder, folders, files in os.walk(root):
        prefix = Path(folder).relative_to(root).as_posix() + "/"
        links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
        found += [prefix.removeprefix("./") + name for name in (*files, *links)]
    return sorted(found)


def _beside(path: Path, purpose: str) -> Path:
    return path.with_name(f".{purpose}-{secrets.token_hex(4)}-{path.name[-40:]}")


@contextmanager
def staged_folder(out: Path, marker: Marker) -> Iterator[Path]:
    """A hidden folder beside `out` that takes its place on success. Check the destination first."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    staging, old = _beside(out, "partial"), _beside(out, "old")
    staging.mkdir()
    try:
        yield staging
        marker.files = sorted({*marker.files, *_all_files(staging)})
        write_marker(staging, marker)
        if out.exists():
            out.rename(old)
        staging.rename(out)
    finally:
        if old.exists() and not out.exists():
            old.rename(out)
        shutil.rmtree(staging, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """A hidden file beside `path`, with the same suffix, that takes its place on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = _beside(path, "partial")
    try:
        yield staging
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)
