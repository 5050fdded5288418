"""What lies in a project's folder beside its dataset: training runs, and a model's detections."""

import posixpath
import re
from collections.abc import Iterable
from itertools import compress

import numpy as np

from annot.converters.parsing.text_files import read_head
from annot.converters.reading.draft import FinishedDraft
from annot.converters.reading.source import Source
from annot.files.finder import ImageFile, stem_key
from annot.files.tree import FileTree
from annot.notes import Note

RUNS = Note("runs-passed-over", "folder", "of training runs passed over", "info")
DETECTIONS = Note(
    "detections-passed-over",
    "file",
    "of scored detections beside the labels passed over; give them as the source to read them",
)
_RUNS_FOLDER = re.compile(
    r"(?i)(?:^|.*?/)(?:runs(?=/(?:detect|segment|pose|obb|train|val|test|exp|predict))"
    r"|wandb|mlruns|lightning_logs|work_dirs)/"
)
# What Ultralytics and YOLOv5 write into the folder of a run, wherever that is.
_RUN_FILES = ("args.yaml", "opt.yaml")
_TEXT_SUFFIXES = (
    ".txt",
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".ndjson",
    ".xml",
    ".odgt",
    ".manifest",
)
# So much of so many unread files is searched for the names of images.
_MAX_SEARCHED_FILES, _MAX_SEARCHED_BYTES = 200, 50_000_000
_IMAGE_NAME = re.compile(
    r"(?i)(?<![^\s\"',;/\\<>=|])[^\s\"',;/\\<>=|]+\.(?:jpe?g|png|bmp|tiff?|webp)\b"
)


def run_folders(tree: FileTree) -> list[str]:
    """Each ends in a slash."""
    folders = {file.rpartition("/")[0] + "/" for file in tree.files}
    found = {match[0] for folder in folders if (match := _RUNS_FOLDER.match(folder))}
    for file in tree.with_suffix(".yaml"):
        folder, name = posixpath.split(file)
        is_run = f"{folder}/results.csv" in tree or f"{folder}/weights/" in folders
        if folder and name in _RUN_FILES and is_run and not file.startswith(tuple(found)):
            found.add(f"{folder}/")
    return sorted(found)


def detection_files(draft: FinishedDraft) -> set[str]:
    """The label files that hold a model's output, if others hold labels.

    Where each image has a file, a whole folder is the one or the other.
    """
    scores = draft.boxes["score"]
    source, format = draft.source, draft.format
    if scores.null_count == len(scores) or format.records_authors or source.tree.marker:
        return set()
    files = [image.label_file for image in draft.images]
    places = files if format.label_files == "per split" else list(map(posixpath.dirname, files))
    groups = np.unique(places, return_inverse=True)[1]
    of_boxes, values = groups[draft.boxes["image_id"].to_numpy()], scores.to_numpy()
    has_unscored = np.bincount(of_boxes, np.isnan(values), groups.max() + 1) > 0
    # Some tools give ground truth a score of 1.
    is_output = (np.bincount(of_boxes, values < 1, groups.max() + 1) > 0) & ~has_unscored
    if is_output[of_boxes].all():
        return set()
    return set(compress(files, is_output[groups]))


def labelled_elsewhere(
    source: Source, images: Iterable[ImageFile], read: set[str]
) -> dict[str, str]:
    """For those of the images that a file other than the `read` ones seems to label: that file."""
    wanted: dict[str, list[str]] = {}
    for image in images:
        wanted.setdefault(stem_key(image.relative), []).append(image.path)
    unread = [file for file in source.tree.with_suffix(*_TEXT_SUFFIXES) if file not in read]
    found: dict[str, str] = {}
    searched = 0
    for file in (*source.unread_labels, *unread):
        names = [posixpath.splitext(file)[0] + ".jpg"]
        if not source.finder.has_stem(names[0]) and searched < _MAX_SEARCHED_FILES:
            searched += 1
            text = read_head(source.tree.path(file), _MAX_SEARCHED_BYTES)
            # A list of names, or prose, has no coordinates.
            if len(re.findall(r"\b\d+\b", _IMAGE_NAME.sub("", text[:100_000]))) >= 4:
                names = _IMAGE_NAME.findall(text)
        for name in names:
            found |= dict.fromkeys(wanted.get(stem_key(name), ()), file)
    return found
