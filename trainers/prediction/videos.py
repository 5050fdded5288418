"""Predicting on videos: a table of boxes and drawn copies, written as the frames go by."""

import csv
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, TextIO

from PIL import Image

from annot.converters.options import Data, ReadOptions
from annot.converters.tables.dialect import escape_formula
from annot.errors import LossError
from annot.files.marker import Marker
from annot.files.names import stem_and_suffix
from annot.files.tree import walk
from annot.findings import Finding
from annot.logs import log_findings
from annot.notes import Note, Notes
from annot.output.staging import staged_folder
from annot.render.colors import class_colors
from annot.render.drawing import draw_objects
from annot.schema.dataset import Dataset
from annot.schema.rows import Annotation, Sample
from annot.trainers.prediction.detections import Detections
from annot.trainers.prediction.found import Found
from annot.trainers.prediction.model import Model
from annot.video.files import Video, find_videos, has_video_suffix, is_video
from annot.video.reading import Frame, read_frames
from annot.video.writing import write_video

DRAWINGS_DIR = "drawn"
TABLE_FILE = "detections.csv"
_PASSED_OVER = Note(
    "video-not-predicted", "video", "among the images left out; give each to predict by itself"
)
_COLUMNS = [
    "video",
    "frame",
    "time",
    "class",
    "score",
    "xmin",
    "ymin",
    "xmax",
    "ymax",
    "width",
    "height",
    "filename",
]
# A larger video is drawn at this size.
_MAX_DRAWN_SIDE = 1920


@dataclass
class SavedVideoPredictions:
    """The counts of what is in the folder `path`."""

    path: Path
    threshold: float
    frames: int = 0
    frames_without_boxes: int = 0
    boxes: int = 0
    files: list[str] = field(default_factory=list)
    findings: tuple[Finding, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        findings = [each.to_dict() for each in self.findings]
        return {**vars(self), "path": str(self.path), "findings": findings}


def videos_in(data: Data, reading: ReadOptions, notes: Notes) -> list[Video]:
    """The video that `data` is, or those of a folder without images. Any others are noted."""
    if not isinstance(data, str | os.PathLike):
        return []
    if is_video(data):
        return find_videos([data])
    folder = os.path.expanduser(data)
    files = list(walk(folder)) if os.path.isdir(folder) else []
    videos = sorted(filter(has_video_suffix, files))
    if not videos:
        return []
    if reading.image_dir or reading.format or any(stem_and_suffix(each)[1] for each in files):
        notes.add_many(_PASSED_OVER, len(videos), [(each, None, None) for each in videos])
        return []
    return find_videos([data])


def detect_frames(
    model: Model, videos: Sequence[Video], notes: Notes
) -> tuple[Dataset, list[Found]]:
    """All frames as a dataset of images without files, and what was found in each."""
    samples, results = [], []
    frames = ((frame, frame.image) for frame in read_frames(videos, notes))
    for frame, found in model.runner.detect(frames):
        samples.append(Sample(frame.name, *frame.image.size))
        results.append(found)
    return Dataset.from_samples(samples), results


def save_video_predictions(
    model: Model, videos: Sequence[Video], out: Path, draw: bool, strict: bool
) -> SavedVideoPredictions:
    """Only a few frames are in memory at a time."""
    saved, notes = SavedVideoPredictions(out, model.threshold, files=[TABLE_FILE]), Notes()
    with (
        staged_folder(out, Marker("csv")) as root,
        open(root / TABLE_FILE, "x", encoding="utf-8", newline="") as table,
    ):
        results = _logged(model.detect_videos(videos, notes, model.threshold), table, saved)
        if draw:
            objects = ((frame, detections.annotations) for frame, detections in results)
            names = _draw_videos(objects, model.classes, root / DRAWINGS_DIR)
            saved.files += [f"{DRAWINGS_DIR}/{name}" for name in names]
        for _ in results:
            pass
        saved.findings = tuple(notes.findings())
        if strict and saved.findings:
            raise LossError(
                "Nothing was written: --strict refuses a damaged video.", saved.findings
            )
    log_findings(saved.findings)
    return saved


def save_drawn_videos(videos: Sequence[Video], predictions: Dataset, folder: Path) -> None:
    """`predictions` has an image for each frame of these videos, which are read again."""
    objects = zip(read_frames(videos, Notes()), (sample.annotations for sample in predictions))
    with staged_folder(folder, Marker("drawings")) as root:
        _draw_videos(objects, predictions.class_names, root)


def _logged(
    results: Iterable[tuple[Frame, Detections]], table: TextIO, saved: SavedVideoPredictions
) -> Iterator[tuple[Frame, Detections]]:
    """Pass the results on, after writing and counting each. A frame without boxes has a row too."""
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for frame, detections in results:
        when = escape_formula(frame.video.name), frame.index, f"{frame.time:.3f}"
        image = *detections.size_wh, escape_formula(frame.name)
        boxes = [
            [escape_formula(label), f"{score:.6g}", *(f"{each:.2f}" for each in xyxy)]
            for label, score, xyxy in zip(detections.labels, detections.scores, detections.xyxy)
        ]
        writer.writerows([*when, *box, *image] for box in boxes or [[""] * 6])
        saved.frames += 1
        saved.frames_without_boxes += not boxes
        saved.boxes += len(boxes)
        yield frame, detections


def _draw_videos(
    frames: Iterable[tuple[Frame, Sequence[Annotation]]], classes: Sequence[str], folder: Path
) -> list[str]:
    """Write an MP4 for each video into the folder, and give their names."""
    colors = class_colors(classes)

    def drawn(frame: Frame, objects: Sequence[Annotation]) -> tuple[float, Image.Image]:
        picture = frame.image
        if max(picture.size) > _MAX_DRAWN_SIDE:
            picture = picture.copy()
            picture.thumbnail((_MAX_DRAWN_SIDE, _MAX_DRAWN_SIDE), Image.Resampling.BILINEAR)
        return frame.time, draw_objects(picture, frame.image.size, objects, colors)

    folder.mkdir(exist_ok=True)
    names = []
    for video, its_frames in groupby(frames, lambda each: each[0].video):
        names.append(f"{video.name}.mp4")
        write_video(folder / names[-1], (drawn(*each) for each in its_frames))
    return names
