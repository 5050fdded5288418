"""The images of a draft: each paired with its file, and sized by that file where there is one."""

import base64
import binascii
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from annot.arrays import Floats, Ints
from annot.converters.joining.partners import folders_agree
from annot.converters.parsing.values import RecordError, expect
from annot.converters.reading.source import Source
from annot.files import urls
from annot.files.finder import AmbiguousImageError, ImageFile, Match, stem_key, stem_keys
from annot.files.names import dataset_path, folded, split_suffix
from annot.files.scratch import scratch_file
from annot.images.decoding import SUFFIXES, ImageError, ImageTooLargeError
from annot.images.headers import Headers
from annot.notes import Note, Notes
from annot.schema.authors import Author
from annot.schema.rows import Sample
from annot.schema.splits import split_name

Size = tuple[int, int]

SIZE_CHANGED = Note("size-changed", "image", "sized by the file, which the label contradicts")
SIZE_FILLED = Note(
    "size-filled", "image", "with no usable size in the label sized by the file", "info"
)
UNREADABLE = Note("unreadable-image", "image file", "that cannot be decoded")
STALE_NAME = Note("stale-filename", "image", "paired by the label file's name, not the name in it")
_DERIVED = re.compile(
    r"(?i)segmentation(class|object)|\bmasks?\b|visuali[sz]|(^|/)(runs|predict\d*)/"
)


@dataclass(slots=True)
class ImageRecord:
    row: int
    path: str
    label_file: str
    line: int | None = None
    size: Size | None = None
    declared_size: Size | None = None
    split: str | None = None
    labelled: bool = True
    file: str | None = None
    found_as: str = ""
    claim: tuple[int, ...] = ()
    url: str | None = None
    source_id: str | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    author: Author | None = None
    """Who gave the boxes, where the source shows it."""
    boxes_seen: int = 0
    sideways: int = 0
    """The EXIF orientation, where the label declares the size before that turn."""

    has_namesakes: bool = False
    """Whether its name fits several images of the reference."""

    def size_complaint(self) -> str:
        if self.has_namesakes:
            return f"the name {self.path} fits several images of the ground truth; --split chooses"
        if self.file:
            return f"the box needs the size of {self.path}, which cannot be decoded"
        hint = "--download fetches it" if self.url else "--image-dir says where the images are"
        return f"the box needs the size of the image {self.path}, which was not found; {hint}"

    def known_size(self) -> Size:
        if self.size is None:
            raise RecordError(self.size_complaint())
        return self.size


class _Twin(NamedTuple):
    """An image of the reference."""

    path: str
    split: str | None
    file: str | None
    width: int | None
    height: int | None


def _bare(path: str) -> str:
    return split_suffix(path)[0]


def decode_base64(text: Any) -> bytes:
    """The bytes of a data URI or of bare base64."""
    expect(text, str, "the embedded image")
    try:
        return base64.b64decode(text.partition(",")[2] if text.startswith("data:") else text)
    except (binascii.Error, ValueError):
        raise RecordError("the embedded image is not valid base64") from None


def checked_url(url: str) -> str:
    try:
        urlsplit(url)
    except ValueError:
        raise RecordError("the image's URL is malformed") from None
    return url


class ImageRecords:
    def __init__(self, source: Source, notes: Notes) -> None:
        self.source, self._notes = source, notes
        self.records: list[ImageRecord] = []
        self.headers = Headers()

    def __getitem__(self, row: int) -> ImageRecord:
        return self.records[row]

    def __iter__(self) -> Iterator[ImageRecord]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def sizes_wh(self, rows: Ints) -> Floats:
        distinct, back = np.unique(rows, return_inverse=True)
        sizes = [(row >= 0 and self.records[row].size) or (None, None) for row in distinct.tolist()]
        return np.array(sizes, dtype=np.float64).reshape(-1, 2)[back]

    def expect(self, names: Iterable[str]) -> None:
        """Images of these names are about to be added, so their headers can be read ahead."""
        self.headers.expect(self.source.finder.candidates(names))

    def add(
        self,
        name: str,
        label_file: str,
        line: int | None = None,
        *,
        content: bytes | None = None,
        is_stem: bool = False,
        **fields: Any,
    ) -> ImageRecord:
        """Add an image that a label file names by path or URL, or whose `content` it embeds.

        `fields` are those of `ImageRecord`; give the label's size as `declared_size`.
        """
        if urls.is_url(name):
            fields["url"], name = checked_url(name), urls.url_file_name(name)
        if content is not None:
            match: Match | None = Match(ImageFile(scratch_file(content), name), ())
        else:
            match = self._find(
                self.source.finder.find, name, label_file, fields.get("split"), is_stem
            )
        if match is None and fields.get("url") and self.source.options.download:
            match = Match(ImageFile(urls.download(fields["url"]), name), ())
        return self.add_matched(name, match, label_file, line, is_stem, **fields)

    def add_for(
        self,
        label_file: str,
        named: str | None = None,
        content: Callable[[], bytes] | None = None,
        **fields: Any,
    ) -> ImageRecord:
        """Add the image of a label file of its own. The file's name beats the name within it.

        `content` gives the embedded image, which is used if there is no file.
        """
        finder, split = self.source.finder, fields.get("split")
        stem = label_file.rpartition(".")[0]
        agrees = not named or stem_key(named.replace("\\", "/")) in stem_keys(stem)
        in_full = self._names_in_full(label_file, named)
        name = stem + split_suffix(named)[1] if named and not in_full else stem
        is_stem = name == stem and not in_full
        match = self._find(finder.find_by_stem, name, label_file, split, is_stem)
        if match and not agrees:
            self._notes.add(STALE_NAME, self.source.tree.shown(label_file), None, f"names {named}")
        if match is None and named:
            match = self._find(finder.find, named, label_file, split)
            name = name if agrees else named
            if match and not agrees:  # a label file of the image's own name has the better claim
                match = match._replace(claim=(0,))
        if match is None and content:
            match = Match(ImageFile(scratch_file(content()), name), ())
        name = match.file.relative if match else name
        return self.add_matched(name, match, label_file, None, is_stem, **fields)

    def _find(self, find: Callable[..., Match | None], *clues: Any) -> Match | None:
        """Which of several files a prediction is for is settled by its reference."""
        try:
            return find(*clues)
        except AmbiguousImageError:
            if self.source.reference is None:
                raise
            return None

    def _names_in_full(self, label_file: str, named: str | None) -> bool:
        """Whether `a.jpg.json` is for `a.jpg`, as some tools have it, rather than for `a.jpg.jpg`."""
        stem, _, kind = label_file.rpartition(".")
        shorter, suffix = split_suffix(stem)
        tree = self.source.tree
        if not suffix or f"{shorter}.{kind}" in tree:
            return False
        if named:
            return stem_key(named.replace("\\", "/")) != folded(stem.rpartition("/")[2])
        return any(f"{stem}{each}.{kind}" in tree for each in SUFFIXES)

    def add_matched(
        self,
        name: str,
        match: Match | None,
        label_file: str,
        line: int | None = None,
        is_stem: bool = False,
        **fields: Any,
    ) -> ImageRecord:
        path = dataset_path(name, self.source.tree.own_splits)
        image = ImageRecord(len(self.records), path, label_file, line, **fields)
        image.size = image.declared_size
        if match:
            if not match.file.path.isascii() and re.search("[\ud800-\udfff]", match.file.path):
                raise RecordError("the name of the image file is not UTF-8; rename the file")
            (image.file, image.found_as), image.claim = match
            self._measure(image, match.file, "declared_size" in fields)
        elif self.source.reference is not None:
            self._borrow(image, is_stem)
        self.records.append(image)
        return image

    def _measure(self, image: ImageRecord, file: ImageFile, size_expected: bool) -> None:
        header = self.headers.read(file.path)
        if isinstance(header, ImageTooLargeError):
            raise header
        if isinstance(header, ImageError):
            if os.path.isfile(file.path):
                self._note(UNREADABLE, image, image.path)
            else:  # a dead link
                image.file = None
            return
        name, real_name = image.path.rpartition("/")[2], file.relative.rpartition("/")[2]
        real_stem, real_suffix = split_suffix(real_name)
        if not real_suffix:
            image.path = split_suffix(image.path)[0] + header.suffix
        elif name != real_name:
            is_stem = folded(name) == folded(real_stem)
            image.path = (image.path if is_stem else split_suffix(image.path)[0]) + real_suffix
        declared, image.size = image.declared_size, (header.width, header.height)
        if declared is None and size_expected:
            self._note(SIZE_FILLED, image, image.path)
        elif header.sideways and declared == image.size[::-1] != image.size:
            image.sideways = header.sideways
        elif declared is not None and self.source.reference is not None:
            image.size = declared  # predictions on a resized copy are rescaled from it
        elif declared is not None and declared != image.size:
            self._note(
                SIZE_CHANGED, image, "{} {}x{} -> {}x{}".format(image.path, *declared, *image.size)
            )

    def _note(self, note: Note, image: ImageRecord, detail: str) -> None:
        self._notes.add(note, self.source.tree.shown(image.label_file), image.line, detail)

    @cached_property
    def _reference_rows(self) -> dict[str, list[_Twin]]:
        rows: dict[str, list[_Twin]] = {}
        if self.source.reference is not None:
            columns = self.source.reference.images.select(_Twin._fields).to_pydict()
            for twin in map(_Twin, *columns.values()):
                rows.setdefault(stem_key(twin.path), []).append(twin)
        return rows

    def _borrow(self, image: ImageRecord, is_stem: bool) -> None:
        """Take file and size from the reference, for predictions that come without images."""
        namesakes = map(self._reference_rows.get, stem_keys(image.path, is_stem))
        rows = next(filter(None, namesakes), [])
        twins = [twin for twin in rows if folders_agree(image.path, twin.path)]
        for split in filter(None, (image.split, split_name(self.source.options.split))):
            twins = [twin for twin in twins if twin.split == split] or twins
        twins = [twin for twin in twins if _bare(twin.path) == _bare(image.path)] or twins
        if len({twin.path for twin in twins}) == 1:
            image.path = twins[0].path
        if len(twins) == 1:
            image.file = twins[0].file
        sizes = {(twin.width, twin.height) for twin in twins if twin.width and twin.height}
        if image.size is None and len(sizes) == 1:
            image.size = sizes.pop()
        image.has_namesakes = len(twins) > 1

    def add_sample(self, sample: Sample, label_file: str) -> ImageRecord:
        """Add an image that another dataset has paired and measured already."""
        size = (sample.width, sample.height) if sample.width and sample.height else None
        image = ImageRecord(
            len(self.records), sample.path, label_file, None, size, size, sample.split
        )
        image.file, image.source_id = str(sample.file) if sample.file else None, sample.source_id
        self.records.append(image)
        return image

    def unclaimed(self) -> list[ImageFile]:
        """The source's images that no record has. Beyond the source, only those among its own."""
        if self.source.tree.is_file:
            return []
        claimed, files = {image.file for image in self.records}, self.source.finder.files
        free = [file for file in files if file.path not in claimed]
        if self.source.reference is not None:  # which stands in where no one file was found
            borrowed = {stem_key(image.path) for image in self.records if not image.found_as}
            free = [file for file in free if stem_key(file.relative) not in borrowed]
        if not free:
            return []
        folders = {file.relative.rpartition("/")[0] for file in files if file.path in claimed}
        inside = self.source.options.image_dir is None and bool(self.source.tree.images)
        free = [
            file
            for file in free
            if (folder := file.relative.rpartition("/")[0]) in folders
            or (inside and not _DERIVED.search(f"{folder}/"))
        ]
        return self.without_drawings(free)

    def without_drawings(self, files: list[ImageFile]) -> list[ImageFile]:
        self.headers.expect([file.path for file in files])
        return [f for f in files if not getattr(self.headers.read(f.path), "drawn_by_annot", False)]

    def add_unclaimed(self, file: ImageFile, **fields: Any) -> ImageRecord:
        fields.setdefault("split", self.source.tree.split_of_folder(file.relative))
        return self.add_matched(file.relative, Match(file, ()), file.relative, **fields)
