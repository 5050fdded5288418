"""The images of a draft: each paired with its file, and sized by that file where there is one."""

import base64
import binascii
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from annot.arrays import Floats, Ints
from annot.converters.parsing.values import RecordError, expect
from annot.converters.reading.log import ReadLog, RecordGuard
from annot.converters.reading.source import Source
from annot.files import urls
from annot.files.finder import AmbiguousImageError, ImageFile, ImageMatch, stem_key, stem_keys
from annot.files.names import dataset_path, fold_case, stem_and_suffix
from annot.files.scratch import scratch_file
from annot.images.decoding import (
    IMAGE_SUFFIXES,
    NEEDS_HEIC,
    ImageError,
    ImageHeader,
    ImageTooLargeError,
)
from annot.images.headers import HeaderReader
from annot.notes import Note
from annot.schema.authors import Author
from annot.schema.rows import Sample

Size = tuple[int, int]

SIZE_CHANGED = Note("size-changed", "image", "sized by the file, which the label contradicts")
SIZE_FILLED = Note(
    "size-filled", "image", "with no usable size in the label sized by the file", "info"
)
UNREADABLE = Note("unreadable-image", "image file", "that cannot be decoded")
STALE_NAME = Note("stale-filename", "image", "paired by the label file's name, not the name in it")
# Folders of pictures that were made from the images, and are none of the dataset's own.
_DERIVED_FOLDER = re.compile(
    r"(?i)segmentation(class|object)|\bmasks?\b|visuali[sz]|(^|/)(runs|predict\d*)/"
)
# How Python spells the bytes of a file name that is not UTF-8.
_SURROGATE = re.compile("[\ud800-\udfff]")
# Below the priority of any label file that has the image's own name.
_LOW_PRIORITY = (0,)


@dataclass(slots=True)
class ImageRecord:
    """One image. A reader may change the first group of fields as it learns more."""

    label_file: str
    line: int | None = None
    split: str | None = None
    labelled: bool = True
    size: Size | None = None
    source_id: str | None = None
    url: str | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    author: Author | None = None
    """Who gave the boxes, where the source shows it."""

    # Only the `reading` package sets the rest.
    row: int = -1
    path: str = ""
    file: str | None = None
    declared_size: Size | None = None
    found_as: str = ""
    """The path of its file below the folder that was searched."""
    priority: tuple[int, ...] = ()
    """Of two records that find one file, the one with the higher priority keeps it."""
    sideways: int = 0
    """The EXIF orientation, where the label declares the size before that turn."""
    lost_boxes: bool = False
    """Whether any of its boxes could not be read."""
    ambiguous: bool = False
    """Whether its name fits several images of the reference."""

    def why_size_is_unknown(self) -> str:
        if self.ambiguous:
            return f"the name {self.path} fits several images of the ground truth; --split chooses"
        if self.file and self.file.lower().endswith((".heic", ".heif")):
            return f"the box needs the size of {self.path}, and {NEEDS_HEIC}"
        if self.file:
            return f"the box needs the size of {self.path}, which cannot be decoded"
        hint = "--download fetches it" if self.url else "--image-dir says where the images are"
        return f"the box needs the size of the image {self.path}, which was not found; {hint}"

    def known_size(self) -> Size:
        if self.size is None:
            raise RecordError(self.why_size_is_unknown())
        return self.size


def decode_base64(text: Any) -> bytes:
    """The bytes of a data URI or of bare base64."""
    expect(text, str, "the embedded image")
    try:
        return base64.b64decode(text.partition(",")[2] if text.startswith("data:") else text)
    except binascii.Error, ValueError:
        raise RecordError("the embedded image is not valid base64") from None


def checked_url(url: str) -> str:
    try:
        urlsplit(url)
    except ValueError:
        raise RecordError("the image's URL is malformed") from None
    return url


class ImageRecords:
    """The images in the order of adding. Each one's `row` is its index."""

    def __init__(self, source: Source, log: ReadLog) -> None:
        self._source = source
        self._log = log
        self._records: list[ImageRecord] = []
        self._headers = HeaderReader()

    def __getitem__(self, row: int) -> ImageRecord:
        return self._records[row]

    def __iter__(self) -> Iterator[ImageRecord]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def move_to(self, source: Source) -> None:
        self._source = source

    def close(self) -> None:
        self._headers.close()

    def sizes_wh(self, rows: Ints) -> Floats:
        """Shape (N, 2), with NaN for an unknown size and for row -1."""
        distinct, inverse = np.unique(rows, return_inverse=True)
        sizes = [self._records[row].size if row >= 0 else None for row in distinct.tolist()]
        table = np.array([size or (None, None) for size in sizes], dtype=np.float64)
        return table.reshape(-1, 2)[inverse]

    def read_ahead(self, names: Iterable[str]) -> None:
        """Images of these names are about to be added, so workers may start on their headers."""
        self._headers.expect(self._source.finder.candidates(names))

    def add(
        self,
        name: str,
        label_file: str,
        line: int | None = None,
        *,
        content: bytes | None = None,
        is_stem: bool = False,
        split: str | None = None,
        labelled: bool = True,
        declared_size: Size | None = None,
        expects_size: bool = False,
        source_id: str | None = None,
        url: str | None = None,
        extras: dict[str, Any] | None = None,
    ) -> ImageRecord:
        """Add an image that a label file names by path or URL, or whose `content` it embeds.

        With `is_stem`, the name has no suffix. The file's size beats `declared_size`. If the
        format `expects_size`, a label without one is reported.
        """
        if urls.is_url(name):
            url = checked_url(name)
            name = urls.url_file_name(url)
        if content is not None:
            match: ImageMatch | None = ImageMatch(ImageFile(scratch_file(content), name), ())
        else:
            match = self._find(self._source.finder.find, name, label_file, split, is_stem)
        if match is None and url and self._source.options.download:
            match = ImageMatch(ImageFile(urls.download(url), name), ())
        image = ImageRecord(
            label_file, line, split, labelled, declared_size, source_id, url, extras or {}
        )
        return self._append(image, name, match, is_stem, expects_size)

    def add_for_label_file(
        self,
        label_file: str,
        named: str | None = None,
        *,
        content: Callable[[], bytes] | None = None,
        labelled: bool = True,
        declared_size: Size | None = None,
        expects_size: bool = False,
        extras: dict[str, Any] | None = None,
    ) -> ImageRecord:
        """Add the image of a label file of its own, in the split of that file's folder.

        The file's name beats the one that is `named` within it. `content` gives the embedded
        image, which is used if there is no file.
        """
        finder = self._source.finder
        split = self._source.tree.split_of_folder(label_file)
        stem = label_file.rpartition(".")[0]
        names_agree = not named or stem_key(named.replace("\\", "/")) in stem_keys(stem)
        has_suffix = self._has_image_suffix(label_file, named)
        name = stem
        if named and not has_suffix:
            name += stem_and_suffix(named)[1]
        is_stem = name == stem and not has_suffix

        match = self._find(finder.find_by_stem, name, label_file, split, is_stem)
        if match and not names_agree:
            self._log.note(STALE_NAME, label_file, detail=f"names {named}")
        if match is None and named:
            match = self._find(finder.find, named, label_file, split)
            if not names_agree:
                name = named
                if match:
                    match = match._replace(priority=_LOW_PRIORITY)
        if match is None and content:
            match = ImageMatch(ImageFile(scratch_file(content()), name), ())
        if match:
            name = match.file.relative
        image = ImageRecord(label_file, None, split, labelled, declared_size, extras=extras or {})
        return self._append(image, name, match, is_stem, expects_size)

    def add_file(self, file: ImageFile, *, labelled: bool) -> ImageRecord:
        """Add an image that no label file names."""
        split = self._source.tree.split_of_folder(file.relative)
        image = ImageRecord(file.relative, split=split, labelled=labelled)
        return self._append(image, file.relative, ImageMatch(file, ()))

    def add_unlabelled(self) -> None:
        """For formats with a label file for each image: add the images that have none."""
        if self._records or self._source.tree.marker:
            for file in self.unclaimed():
                with RecordGuard(self._log, file.relative):
                    self.add_file(file, labelled=False)

    def add_sample(self, sample: Sample, label_file: str) -> ImageRecord:
        """Add an image that another dataset has paired and measured already."""
        image = ImageRecord(label_file, split=sample.split, source_id=sample.source_id)
        image.row = len(self._records)
        image.path = sample.path
        if sample.file:
            image.file = str(sample.file)
        if sample.width and sample.height:
            image.size = image.declared_size = sample.width, sample.height
        self._records.append(image)
        return image

    def unclaimed(self) -> list[ImageFile]:
        """The image files that no record has.

        Outside the source, only those that share a folder with one of its images count.
        """
        source = self._source
        if source.tree.is_file:
            return []
        claimed = {image.file for image in self._records}
        files = [file for file in source.finder.files if file.path not in claimed]
        if source.reference is not None:  # which stands in where no one file was found
            from_reference = {stem_key(image.path) for image in self if not image.found_as}
            files = [file for file in files if stem_key(file.relative) not in from_reference]
        if not files:
            return []
        used_folders = {_folder_of(file) for file in source.finder.files if file.path in claimed}
        in_source = source.options.image_dir is None and bool(source.tree.images)

        def belongs(file: ImageFile) -> bool:
            folder = _folder_of(file)
            return folder in used_folders or (
                in_source and not _DERIVED_FOLDER.search(f"{folder}/")
            )

        return self.without_drawings(list(filter(belongs, files)))

    def without_drawings(self, files: list[ImageFile]) -> list[ImageFile]:
        """Leave out the pictures on which annot has drawn boxes."""
        self._headers.expect([file.path for file in files])
        headers = (self._headers.read(file.path) for file in files)
        return [
            file
            for file, header in zip(files, headers)
            if isinstance(header, ImageError) or not header.drawn_by_annot
        ]

    def _find(self, find: Callable[..., ImageMatch | None], *arguments: Any) -> ImageMatch | None:
        """Which of several files a prediction is for is settled by its reference."""
        try:
            return find(*arguments)
        except AmbiguousImageError:
            if self._source.reference is None:
                raise
            return None

    def _has_image_suffix(self, label_file: str, named: str | None) -> bool:
        """Whether `a.jpg.json` is for `a.jpg`, as some tools have it, rather than for `a.jpg.jpg`."""
        stem, _, extension = label_file.rpartition(".")
        shorter, suffix = stem_and_suffix(stem)
        tree = self._source.tree
        if not suffix or f"{shorter}.{extension}" in tree:
            return False
        if named:
            return stem_key(named.replace("\\", "/")) != fold_case(stem.rpartition("/")[2])
        return any(f"{stem}{each}.{extension}" in tree for each in IMAGE_SUFFIXES)

    def _append(
        self,
        image: ImageRecord,
        name: str,
        match: ImageMatch | None,
        is_stem: bool = False,
        expects_size: bool = False,
    ) -> ImageRecord:
        """`image.size` is so far what the label declares."""
        image.row = len(self._records)
        image.path = dataset_path(name, self._source.tree.known_split_folders)
        image.declared_size = image.size
        if match:
            if not match.file.path.isascii() and _SURROGATE.search(match.file.path):
                raise RecordError("the name of the image file is not UTF-8; rename the file")
            image.file, image.found_as = match.file
            image.priority = match.priority
            self._measure(image, match.file, expects_size)
        elif self._source.reference is not None:
            self._fill_from_reference(image, is_stem)
        self._records.append(image)
        return image

    def _measure(self, image: ImageRecord, file: ImageFile, expects_size: bool) -> None:
        header = self._headers.read(file.path)
        if isinstance(header, ImageTooLargeError):
            raise header
        if isinstance(header, ImageError):
            if os.path.isfile(file.path):
                self._log.note(UNREADABLE, image.label_file, image.line, image.path)
            else:  # a dead link
                image.file = None
            return
        image.path = _with_real_suffix(image.path, file, header)
        image.size = header.width, header.height
        declared = image.declared_size
        if declared is None:
            if expects_size:
                self._log.note(SIZE_FILLED, image.label_file, image.line, image.path)
        elif declared != image.size:
            if header.sideways and declared == image.size[::-1]:
                image.sideways = header.sideways
            elif self._source.reference is not None:
                image.size = declared  # predictions on a resized copy are rescaled from it
            else:
                change = describe_resize(image.path, declared, image.size)
                self._log.note(SIZE_CHANGED, image.label_file, image.line, change)

    def _fill_from_reference(self, image: ImageRecord, is_stem: bool) -> None:
        """Take path, file and size from the reference, for predictions that come without images."""
        candidates = self._source.find_in_reference(image.path, image.split, is_stem)
        if len({each.path for each in candidates}) == 1:
            image.path = candidates[0].path
        if len(candidates) == 1:
            image.file = candidates[0].file
        sizes = {(each.width, each.height) for each in candidates if each.width and each.height}
        if image.size is None and len(sizes) == 1:
            image.size = sizes.pop()
        image.ambiguous = len(candidates) > 1


def describe_resize(path: str, before: Size, after: Size) -> str:
    return "{} {}x{} -> {}x{}".format(path, *before, *after)


def _folder_of(file: ImageFile) -> str:
    return file.relative.rpartition("/")[0]


def _with_real_suffix(path: str, file: ImageFile, header: ImageHeader) -> str:
    """The path with the suffix of the file, or of its contents if the file has none."""
    name = path.rpartition("/")[2]
    real_name = file.relative.rpartition("/")[2]
    real_stem, real_suffix = stem_and_suffix(real_name)
    if not real_suffix:
        return stem_and_suffix(path)[0] + header.suffix
    if name == real_name:
        return path
    if fold_case(name) == fold_case(real_stem):
        return path + real_suffix
    return stem_and_suffix(path)[0] + real_suffix
