"""Finding video files, and naming them apart."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from annot.errors import DataError
from annot.files.tree import walk

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".mts", ".m2ts"}
    | {".wmv", ".flv", ".ogv"}
)
# In a folder, these are more often TypeScript.
_TRANSPORT_STREAM = ".ts"


class Video(NamedTuple):
    """`name` is fit for a file name, and no other video of the same command has it."""

    file: Path
    name: str


def is_video(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in {*VIDEO_SUFFIXES, _TRANSPORT_STREAM} and not os.path.isdir(
        path
    )


def has_video_suffix(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in VIDEO_SUFFIXES


def find_videos(sources: Sequence[str | os.PathLike[str]]) -> list[Video]:
    """Each source is a video, or a folder with videos anywhere below it."""
    stems: dict[Path, str] = {}
    for source in map(Path, map(os.path.expanduser, sources)):
        if source.is_dir():
            names = sorted(filter(has_video_suffix, walk(str(source))))
            if not names:
                raise DataError(f"Found no videos in {source}.")
            stems |= {source / name: os.path.splitext(name)[0] for name in names}
        elif source.exists():
            stems[source] = source.stem
        else:
            raise DataError(f"{source} does not exist.")
    return _named_apart(stems)


def _named_apart(stems: dict[Path, str]) -> list[Video]:
    videos = []
    taken: Counter[str] = Counter()
    for file, stem in stems.items():
        name = re.sub(r"[^\w-]+", "_", stem)
        while taken[name.casefold()]:
            taken[name.casefold()] += 1
            name = f"{name}-{taken[name.casefold()]}"
        taken[name.casefold()] += 1
        videos.append(Video(file, name))
    return videos
