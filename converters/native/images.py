"""Finding a stored dataset's images again. They may have been moved, renamed or resized since."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import SIZE_CHANGED, UNREADABLE, describe_resize
from annot.files.finder import AmbiguousImageError
from annot.files.fingerprints import Fingerprint, find_by_fingerprint, fingerprint, still_matches
from annot.files.names import stem_and_suffix
from annot.findings import MISSING_IMAGE, Finding
from annot.images.decoding import ImageError, ImageHeader
from annot.images.headers import HeaderReader
from annot.notes import Note, loss
from annot.schema.dataset import Dataset
from annot.schema.image_transforms import resize_labels, same_aspect_ratio, with_sizes

GONE = loss(
    MISSING_IMAGE,
    "image file",
    "moved, deleted or replaced since the labels were stored; --image-dir says where they are now",
)
FOUND_AGAIN = Note("image-found-again", "image", "found by content in another place", "info")
RESIZED = Note("image-resized", "image", "resized since the labels were stored had them scaled too")
EDITED = Note(
    "image-changed", "image file", "changed since the labels were stored, but not in size"
)
_RESHAPED_CODE = "image-reshaped"
IMAGE_CHANGE_CODES = frozenset({GONE.code, RESIZED.code, EDITED.code, _RESHAPED_CODE})
_RESHAPED = (
    "{} was {}x{} when its labels were stored and is {}x{} now, so it was cropped, turned or "
    "stretched; put the original back, or say where it is with --image-dir"
)


@dataclass(slots=True)
class _StoredImage:
    """An image that is not known to lie unchanged at `stored`. `file` is the best one found."""

    row: int
    path: str
    split: str | None
    size: tuple[int, int] | None
    stored: str | None
    fingerprint: Fingerprint | None
    file: str | None = None


def relocate_images(
    draft: Draft, dataset: Dataset, fingerprints: list[Fingerprint | None], manifest: str
) -> tuple[Dataset, list[int]]:
    """The dataset with each image's file where it is now, and the rows of those that are gone.

    `dataset` has each file where it was stored. `manifest` was written after them.
    """
    files = dataset.images["file"].to_pylist()
    stored_ns = os.stat(draft.source.tree.path(manifest)).st_mtime_ns

    def needs_search(file: str | None, known: Fingerprint | None) -> bool:
        if not file:
            return draft.options.image_dir is not None
        return not (known and still_matches(file, known, stored_ns))

    rows = np.flatnonzero(list(map(needs_search, files, fingerprints))).tolist()
    if not rows:
        return dataset, []
    table = dataset.images.select(["path", "split", "width", "height"]).take(rows)
    images = []
    for row, path, split, width, height in zip(rows, *table.to_pydict().values()):
        size = (width, height) if width else None
        images.append(_StoredImage(row, path, split, size, files[row], fingerprints[row]))

    changed = _find_by_content(draft, images)
    for image in images:
        files[image.row] = image.file
    taken = set(files)
    for image in changed:
        image.file = next(
            (file for file in _files_by_name(draft, image) if file not in taken), None
        )
    with closing(HeaderReader()) as headers:
        dataset = _follow_size_changes(
            draft, dataset, [each for each in changed if each.file], headers
        )

    gone = []
    for image in images:
        files[image.row] = image.file
        if image.stored and not image.file:
            draft.note(GONE, detail=image.path)
            gone.append(image.row)
    return dataset.with_images(file=files), gone


def _find_by_content(draft: Draft, images: list[_StoredImage]) -> list[_StoredImage]:
    """Returns those of which there is no copy. Content beats names: files may have been renumbered."""
    wanted = {image.fingerprint for image in images if image.fingerprint}
    if not wanted:
        return images
    folders = sorted({os.path.dirname(image.stored) for image in images if image.stored})
    neighbours = (
        os.path.join(folder, name)
        for folder in filter(os.path.isdir, folders)
        for name in sorted(os.listdir(folder))
        if stem_and_suffix(name)[1]
    )
    copies = find_by_fingerprint(
        wanted, [*(file.path for file in draft.source.finder.files), *neighbours]
    )
    for image in images:
        if image.fingerprint in copies:
            same = (
                file
                for file in _files_by_name(draft, image)
                if fingerprint(file) == image.fingerprint
            )
            image.file = next(same, copies[image.fingerprint])
            draft.note(FOUND_AGAIN, detail=image.path)
    return [image for image in images if image.file is None]


def _files_by_name(draft: Draft, image: _StoredImage) -> Iterator[str]:
    """The file of its name under `--image-dir`, and then the one where it was stored."""
    if draft.options.image_dir is not None:
        with suppress(AmbiguousImageError):
            if match := draft.source.finder.find(image.path, "", image.split):
                yield match.file.path
    if image.stored and os.path.isfile(image.stored):
        yield image.stored


def _follow_size_changes(
    draft: Draft, dataset: Dataset, images: list[_StoredImage], headers: HeaderReader
) -> Dataset:
    """Labels follow an image that was scaled. One that changed its shape is no longer theirs."""
    scaled, corrected = np.full((2, len(dataset), 2), np.nan)
    paths = dataset.images["path"].to_pylist()
    headers.expect([str(image.file) for image in images])
    for image in images:
        header = headers.read(str(image.file))
        if isinstance(header, ImageError):
            draft.note(UNREADABLE, detail=image.path)
            continue
        size = header.width, header.height
        if image.size == size:
            if image.fingerprint is not None:
                draft.note(EDITED, detail=image.path)
        elif image.size is None:
            corrected[image.row] = size
        elif image.stored is None:  # only the labels gave its size
            corrected[image.row] = size
            draft.note(SIZE_CHANGED, detail=describe_resize(image.path, image.size, size))
        elif same_aspect_ratio(image.size, size):
            scaled[image.row] = size
            draft.note(RESIZED, detail=describe_resize(image.path, image.size, size))
        else:
            message = _RESHAPED.format(image.path, *image.size, *size)
            draft.add_findings([Finding(_RESHAPED_CODE, "error", message, image.file)])
            image.file = None
            continue
        paths[image.row] = _with_suffix_of(image, header)
    if not np.isnan(scaled).all():
        dataset = resize_labels(dataset, scaled)
    return with_sizes(dataset, corrected).with_images(path=paths)


def _with_suffix_of(image: _StoredImage, header: ImageHeader) -> str:
    """An image that was saved again in another format is written under that format's suffix."""
    if image.file == image.stored:
        return image.path
    return stem_and_suffix(image.path)[0] + (stem_and_suffix(str(image.file))[1] or header.suffix)
