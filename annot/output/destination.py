"""Whether a folder may be replaced: only if annot wrote all of it, and nothing else needs it."""

import os
import time
from collections.abc import Container, Iterable, Iterator
from functools import cache
from pathlib import Path

from annot.errors import OutputError
from annot.files.checksums import file_checksum
from annot.files.marker import MARKER, RUN, read_checksums, read_marker
from annot.files.tree import walk
from annot.findings import counted, listed
from annot.output.workspace import is_working_name, working_folder
from annot.runtime.progress import track

_LITTER = frozenset({".DS_Store", "Thumbs.db", "desktop.ini"})
_MOST_NAMED = 10
_MOST_LINKS = 40
# Some file systems keep times only to two seconds, and would not show an edit within them.
_SETTLED_SECONDS = 2
_ELSEWHERE = "Choose another folder with -o."


class Destination:
    """An output folder, and the terms on which it may be replaced. `out` is as the user gave it."""

    def __init__(self, out: Path) -> None:
        self.out, self.path = out, out.resolve()
        if self.path.exists() and not self.path.is_dir():
            raise OutputError(f"{out} is a file. Give a folder for the output.")
        self.working_folder = working_folder(self.path)
        self.force = False
        self.replaces_run = False
        self._other_inputs: set[str] = set()
        self._unchanged: dict[str, int] = {}

    @property
    def is_filled_in_place(self) -> bool:
        return self.working_folder == self.path

    @property
    def fixtures(self) -> set[str]:
        """What a volume has of its own, which stays in it."""
        return {"lost+found"} if self.is_filled_in_place else set()

    def is_free(self) -> bool:
        names = os.listdir(self.path) if self.path.exists() else []
        return all(name in self.fixtures or _is_litter(name) for name in names)

    def check_inputs(self, inputs: Iterable[str]) -> None:
        """Raise if one of these files or folders lies in the output, or has a link that leads there."""
        if self.is_free():
            return
        # By identity, as links, mounts and letter case give one folder many names.
        own, identity = {_identity(folder) for folder, _, _ in os.walk(self.path)}, cache(_identity)
        for path in self._new_inputs(inputs):
            if any(identity(folder) in own for folder in _folders_on_the_way(path)):
                raise OutputError(
                    f"{self.out} holds the source or its images, which are never changed. "
                    + _ELSEWHERE
                )

    def _new_inputs(self, inputs: Iterable[str]) -> Iterator[str]:
        """Each path and the files below it. One that has passed is not given again."""
        for given in map(os.path.expanduser, inputs):
            if given in self._other_inputs:
                continue
            yield given
            if os.path.isdir(given):
                folder = os.path.abspath(given)
                below = {os.path.join(folder, file) for file in walk(folder)} - self._other_inputs
                yield from below
                self._other_inputs |= below
            self._other_inputs.add(given)

    def check_contents(self) -> None:
        """Raise unless the folder is absent, empty, or earlier output that may be replaced."""
        if self.is_free():
            return
        out, marker, checksums = self.out, read_marker(self.path), read_checksums(self.path)
        if marker and marker.kind == RUN and not self.replaces_run:
            raise OutputError(f"{out} is a training run, with its model. {_ELSEWHERE}")
        if marker and checksums is None:
            raise OutputError(
                f"{out} was written by annot 0.1.0, which kept no checksums, so edits in it would "
                "go unnoticed. Delete it yourself, or choose another folder with -o."
            )
        checksums = checksums or {}
        files = sorted(files_below(self.path, without=self.fixtures))
        if marker:
            files.remove(MARKER)
        self._refuse_foreign([file for file in files if file not in checksums])
        checked = track(files, f"Checking {out}")
        if edited := [file for file in checked if self._differs(file, checksums[file])]:
            raise OutputError(
                f"{out} holds {counted(len(edited), 'file')} changed since annot wrote it "
                f"({listed(edited, _MOST_NAMED)}), so it is not replaced. {_ELSEWHERE}"
            )
        if not self.force and marker and marker.kind == RUN:
            raise OutputError(
                f"{out} is a training run. Continue it with --resume, or choose another folder "
                "with -o. Training with --force deletes its model."
            )
        if not self.force:
            raise OutputError(f"{out} holds earlier output. Pass --force to replace it.")

    def _refuse_foreign(self, files: list[str]) -> None:
        ending = f"/{MARKER}"
        if outputs := [file.removesuffix(ending) for file in files if file.endswith(ending)]:
            raise OutputError(
                f"{self.out} holds the output of other commands ({listed(outputs, _MOST_NAMED)}), "
                f"so it is not replaced. {_ELSEWHERE}"
            )
        if files:
            raise OutputError(
                f"{self.out} holds files that annot did not write ({listed(files, _MOST_NAMED)}), "
                f"so it is not replaced. {_ELSEWHERE}"
            )

    def _differs(self, file: str, checksum: str) -> bool:
        """A file is read once, unless its size or times have changed by the next check."""
        path = f"{self.path}{os.sep}{file}"
        status = os.lstat(path)
        state = hash((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        if self._unchanged.get(file) == state:
            return False
        settled = time.time() - max(status.st_mtime, status.st_ctime) > _SETTLED_SECONDS
        if file_checksum(path) != checksum:
            return True
        if settled:
            self._unchanged[file] = state
        return False


def _identity(folder: str) -> object:
    try:
        status = os.stat(folder or os.curdir)
    except (OSError, ValueError):
        return object()
    return status.st_dev, status.st_ino


def _folders_on_the_way(path: str) -> Iterator[str]:
    """A folder itself. For a file, its folder and that of each link in the chain that it begins."""
    if os.path.isdir(path):
        yield path
        return
    for _ in range(_MOST_LINKS):
        folder = os.path.dirname(path)
        yield folder
        if not os.path.islink(path):
            return
        path = os.path.join(folder, os.readlink(path))


def _is_litter(name: str) -> bool:
    """Left by a file manager, or one of annot's working files."""
    return name in _LITTER or is_working_name(name)


def files_below(folder: str | Path, prefix: str = "", without: Container[str] = ()) -> list[str]:
    """Files and links as relative paths with /. Hidden ones count, and litter does not."""
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name in without or _is_litter(entry.name):
                continue
            if entry.is_dir(follow_symlinks=False):
                files += files_below(entry.path, f"{prefix}{entry.name}/")
            else:
                files.append(prefix + entry.name)
    return files


def run_that_owns(folder: Path) -> Path | None:
    """The run whose data or predictions this folder is."""
    for above in folder.parents[:2]:
        marker = read_marker(above)
        name = (folder / MARKER).relative_to(above).as_posix()
        if marker and marker.kind == RUN and name in (read_checksums(above) or ()):
            return above
    return None
