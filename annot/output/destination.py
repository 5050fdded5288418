"""Reserving a folder for output. It is replaced only if annot wrote all of it, and no input needs it."""

import os
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from annot.errors import OutputError
from annot.files.checksums import file_checksum
from annot.files.marker import MARKER_FILE, RUN_KIND, read_checksums, read_marker
from annot.files.tree import walk
from annot.findings import count_text, list_text
from annot.output.workspace import file_lock, is_working_name, lock_path, working_folder
from annot.runtime.progress import track

_FILE_MANAGER_FILES = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})
_MAX_FILES_NAMED = 10
_MAX_LINK_CHAIN = 40  # as in Linux
# Some file systems keep times only to two seconds, and would not show an edit within them.
_TIMESTAMP_RESOLUTION_SECONDS = 2
_CHOOSE_ANOTHER = "Choose another folder with -o."

_locked: ContextVar[tuple[Destination, ...]] = ContextVar("locked_outputs", default=())


class Destination:
    """An output folder, and the terms on which it may be replaced. `out` is as the user gave it."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.path = out.resolve()
        if self.path.exists() and not self.path.is_dir():
            raise OutputError(f"{out} is a file. Give a folder for the output.")
        self.working_folder = working_folder(self.path)
        self.force = False
        self.replaces_run = False
        self._checked_inputs: set[str] = set()
        self._unchanged_states: dict[str, int] = {}

    @property
    def is_filled_in_place(self) -> bool:
        """A mount point cannot be renamed, so its contents are replaced instead."""
        return self.working_folder == self.path

    @property
    def volume_entries(self) -> set[str]:
        """What a volume has of its own, which stays in it."""
        return {"lost+found"} if self.is_filled_in_place else set()

    def _is_empty(self) -> bool:
        names = os.listdir(self.path) if self.path.exists() else []
        return all(name in self.volume_entries or _is_ignorable(name) for name in names)

    def check_inputs(self, inputs: Iterable[str]) -> None:
        """Raise if one of these files or folders lies in the output, or has a link that leads there."""
        if self._is_empty():
            return
        # By identity, as links, mounts and letter case give one folder many names.
        output_folders = {_identity(folder) for folder, _, _ in os.walk(self.path)}
        identity = cache(_identity)
        for path in self._new_inputs(inputs):
            if any(identity(folder) in output_folders for folder in _folders_on_the_way(path)):
                raise OutputError(
                    f"{self.out} holds the source or its images, which are never changed. "
                    + _CHOOSE_ANOTHER
                )

    def _new_inputs(self, inputs: Iterable[str]) -> Iterator[str]:
        """Each path and the files below it. One that has passed is not given again."""
        for given in map(os.path.expanduser, inputs):
            if given in self._checked_inputs:
                continue
            yield given
            if os.path.isdir(given):
                folder = os.path.abspath(given)
                below = {os.path.join(folder, file) for file in walk(folder)} - self._checked_inputs
                yield from below
                self._checked_inputs |= below
            self._checked_inputs.add(given)

    def check_contents(self) -> None:
        """Raise unless the folder is absent, empty, or earlier output that may be replaced."""
        if self._is_empty():
            return
        out = self.out
        marker = read_marker(self.path)
        checksums = read_checksums(self.path)
        is_run = marker is not None and marker.kind == RUN_KIND
        if is_run and not self.replaces_run:
            raise OutputError(f"{out} is a training run, with its model. {_CHOOSE_ANOTHER}")
        if marker and checksums is None:
            raise OutputError(
                f"{out} was written by annot 0.1.0, which kept no checksums, so edits in it would "
                "go unnoticed. Delete it yourself, or choose another folder with -o."
            )
        checksums = checksums or {}
        files = sorted(files_below(self.path, without=self.volume_entries))
        if marker:
            files.remove(MARKER_FILE)
        self._refuse_foreign_files([file for file in files if file not in checksums])
        self._refuse_edited_files(files, checksums)
        if is_run and not self.force:
            raise OutputError(
                f"{out} is a training run. Continue it with --resume, or choose another folder "
                "with -o. Training with --force deletes its model."
            )
        if not self.force:
            raise OutputError(f"{out} holds earlier output. Pass --force to replace it.")

    def _refuse_foreign_files(self, files: list[str]) -> None:
        ending = f"/{MARKER_FILE}"
        if outputs := [file.removesuffix(ending) for file in files if file.endswith(ending)]:
            raise OutputError(
                f"{self.out} holds the output of other commands ({list_text(outputs, _MAX_FILES_NAMED)}), "
                f"so it is not replaced. {_CHOOSE_ANOTHER}"
            )
        if files:
            raise OutputError(
                f"{self.out} holds files that annot did not write ({list_text(files, _MAX_FILES_NAMED)}), "
                f"so it is not replaced. {_CHOOSE_ANOTHER}"
            )

    def _refuse_edited_files(self, files: list[str], checksums: dict[str, str]) -> None:
        checked = track(files, f"Checking {self.out}")
        if edited := [file for file in checked if self._was_edited(file, checksums[file])]:
            raise OutputError(
                f"{self.out} holds {count_text(len(edited), 'file')} changed since annot wrote it "
                f"({list_text(edited, _MAX_FILES_NAMED)}), so it is not replaced. {_CHOOSE_ANOTHER}"
            )

    def _was_edited(self, file: str, checksum: str) -> bool:
        """A file is read once, unless its size or times have changed by the next check."""
        path = f"{self.path}{os.sep}{file}"
        status = os.lstat(path)
        state = hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        if self._unchanged_states.get(file) == state:
            return False
        age = time.time() - max(status.st_mtime, status.st_ctime)
        if file_checksum(path) != checksum:
            return True
        if age > _TIMESTAMP_RESOLUTION_SECONDS:
            self._unchanged_states[file] = state
        return False


@contextmanager
def lock_output(out: Path) -> Iterator[Destination]:
    """Keep every other thread and process of annot from writing the folder. This may be nested."""
    if destination := _locked_destination(out.resolve()):
        yield destination
        return
    destination = Destination(out)
    with file_lock(lock_path(destination.working_folder, destination.path.name), out):
        token = _locked.set((*_locked.get(), destination))
        try:
            yield destination
        finally:
            _locked.reset(token)


@contextmanager
def reserve_output(
    out: Path, force: bool, inputs: Iterable[str] = (), *, replaces_run: bool = False
) -> Iterator[None]:
    """Lock a folder for a command's output, and raise at once if it may not be replaced.

    `inputs` are the files and folders that the command reads. Reserving a folder that is already
    reserved only adds these.
    """
    if Path.cwd().is_relative_to(out.resolve()):
        raise OutputError(f"{out} holds the current folder. Give another folder with -o.")
    nested = _locked_destination(out.resolve()) is not None
    with lock_output(out) as destination:
        destination.check_inputs(inputs)
        if not nested:
            run = _run_that_owns(destination.path)
            if run and not _locked_destination(run):
                raise OutputError(f"{out} is a part of a training run. Choose another with -o.")
            destination.force = force
            destination.replaces_run = replaces_run
            destination.check_contents()
        yield


def _locked_destination(path: Path) -> Destination | None:
    return next((each for each in _locked.get() if each.path == path), None)


def _identity(folder: str) -> object:
    """Equal for all names of one folder. One that cannot be reached equals nothing."""
    try:
        status = os.stat(folder or os.curdir)
    except OSError, ValueError:
        return object()
    return status.st_dev, status.st_ino


def _folders_on_the_way(path: str) -> Iterator[str]:
    """A folder itself. For a file, its folder and that of each link in the chain that it begins."""
    if os.path.isdir(path):
        yield path
        return
    for _ in range(_MAX_LINK_CHAIN):
        folder = os.path.dirname(path)
        yield folder
        if not os.path.islink(path):
            return
        path = os.path.join(folder, os.readlink(path))


def _is_ignorable(name: str) -> bool:
    """Left by a file manager, or one of annot's working files."""
    return name in _FILE_MANAGER_FILES or is_working_name(name)


def files_below(folder: str | Path, prefix: str = "", without: Container[str] = ()) -> list[str]:
    """Files and links as relative paths with /. Hidden ones count, and ignorable ones do not."""
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name in without or _is_ignorable(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                files += files_below(entry.path, f"{prefix}{entry.name}/")
            else:
                files.append(prefix + entry.name)
    return files


def _run_that_owns(folder: Path) -> Path | None:
    """The run whose data or predictions this folder is."""
    for above in folder.parents[:2]:
        marker = read_marker(above)
        name = (folder / MARKER_FILE).relative_to(above).as_posix()
        if marker and marker.kind == RUN_KIND and name in (read_checksums(above) or ()):
            return above
    return None
