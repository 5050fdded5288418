"""Taking frames from videos, as images to label."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from annot.errors import UsageError
from annot.files.marker import Marker
from annot.findings import Finding
from annot.logs import log_findings
from annot.notes import Notes
from annot.output.destination import reserve_output
from annot.output.staging import staged_folder
from annot.video.files import find_videos
from annot.video.reading import Frame, read_frames

_DEFAULT_FPS = 1
# Scenes are looked for this often in a second, unless the user says otherwise.
_SCENE_FPS = 5
DEFAULT_CHANGE = 0.3
# Pictures are compared on a grid of this many cells a side...
_GRID = 12
# ...and a cell has changed if its mean red, green or blue has, by this many levels.
_CHANGED_LEVELS = 20
_JPEG_QUALITY = 95


@dataclass(frozen=True)
class SavedFrames:
    """`videos` has the number of frames that were taken from each."""

    path: Path
    videos: dict[str, int]
    findings: tuple[Finding, ...]

    @property
    def frames(self) -> int:
        return sum(self.videos.values())

    def to_dict(self) -> dict[str, Any]:
        findings = [each.to_dict() for each in self.findings]
        return {
            "path": str(self.path),
            "frames": self.frames,
            "videos": self.videos,
            "findings": findings,
        }


def frames(
    videos: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    fps: float | None = None,
    scenes: bool = False,
    change: float | None = None,
    force: bool = False,
) -> SavedFrames:
    """Save frames of a video, several, or a folder of them as JPEGs in the folder `out`.

    It takes `fps` frames a second, by default one. With `scenes` or `change`, it takes a frame
    only when that share of the picture has changed since the last one taken, by default 0.3.
    """
    if fps is not None and not 0 < fps < math.inf:
        raise UsageError(f"fps must be above 0; got {fps}")
    if change is not None and not 0 < change <= 1:
        raise UsageError(f"change must be above 0 and at most 1; got {change}")
    change = change or (DEFAULT_CHANGE if scenes else None)
    fps = fps or (_SCENE_FPS if change else _DEFAULT_FPS)
    sources = [videos] if isinstance(videos, str | os.PathLike) else videos
    found, notes, out = find_videos(sources), Notes(), Path(out)
    counts: dict[str, int] = {}
    with (
        reserve_output(out, force, [str(each.file) for each in found]),
        staged_folder(out, Marker("frames")) as root,
    ):
        for video, every in groupby(read_frames(found, notes), lambda frame: frame.video):
            taken = _at_rate(every, fps)
            for count, frame in enumerate(_on_change(taken, change) if change else taken, 1):
                frame.image.save(root / frame.name, quality=_JPEG_QUALITY)
                counts[str(video.file)] = count
    log_findings(notes.findings())
    return SavedFrames(out, counts, tuple(notes.findings()))


def _at_rate(frames: Iterable[Frame], fps: float) -> Iterator[Frame]:
    """The first frame of each interval. Some containers round times to a millisecond."""
    for _, interval in groupby(frames, lambda frame: math.floor((frame.time + 1e-3) * fps)):
        yield next(interval)


def _on_change(frames: Iterable[Frame], share: float) -> Iterator[Frame]:
    """Comparing with the last frame that was taken notices a slow pan as well as a cut."""
    last = None
    for frame in frames:
        cells = np.asarray(frame.image.resize((_GRID, _GRID), Image.Resampling.BOX), dtype=np.int16)
        if last is None or (abs(cells - last).max(axis=2) > _CHANGED_LEVELS).mean() >= share:
            last = cells
            yield frame
