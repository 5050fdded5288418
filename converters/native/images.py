"""Finding a stored dataset's images again. They may have been moved, renamed or resized since."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import SIZE_CHANGED, UNREADABLE
from annot.files.finder import AmbiguousImageError
from annot.files.fingerprints import Fingerprint, files_with, fingerprint, still_matches
from annot.files.names import split_suffix
from annot.findings import MISSING_IMAGE, Finding
from annot.images.decoding import Header, ImageError
from annot.notes import Note, loss
from annot.schema.dataset import Dataset
from annot.schema.image_transforms import resized, same_shape, with_sizes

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
SINCE_STORING = frozenset({GONE.code, RESIZED.code, EDITED.code, _RESHAPED_CODE})
_RESHAPED = (
    "{} was {}x{} when its labels were stored and is {}x{} now, so it was cropped, turned or "
    "stretched; put the original back, or say where it is with --image-dir"
)


@dataclass(slots=True)
class _Doubtful:
    """An image that is not known to lie unchanged at `stored`. `file` is the best one found."""

    row: int
    path: str
    split: str | None
    size: tuple[int, int] | None
    stored: str | None
    known: Fingerprint | None
    file: str | None = None


def with_images_found(
    draft: Draft, dataset: Dataset, fingerprints: list[Fingerprint | None], manifest: str
) -> Dataset:
    """`dataset` has each image's file where it was stored. `manifest` was written after them."""
    files = dataset.images["file"].to_pylist()
    stored_ns = os.stat(draft.source.tree.path(manifest)).st_mtime_ns
    searched = draft.options.image_dir is not None
    rows = [
        row
        for row, (file, known) in enumerate(zip(files, fingerprints))
        if (file or searched) and not (file and known and still_matches(file, known, stored_ns))
    ]
    if not rows:
        return dataset
    table = dataset.images.select(["path", "split", "width", "height"]).take(rows)
    images = [
        _Doubtful(row, path, split, width and (width, height), files[row], fingerprints[row])
        for row, path, split, width, height in zip(rows, *table.to_pydict().values())
    ]
    changed = _find_by_content(draft, images)
    taken = {image.file for image in images} | {
        files[r] for r in set(range(len(files))) - set(rows)
    }
    for image in changed:
        image.file = next((file for file in _namesakes(draft, image) if file not in taken), None)
    dataset = _measured(draft, dataset, [image for image in changed if image.file])
    for image in images:
        files[image.row] = image.file
        if image.stored and not image.file:
            draft.notes.add(GONE, detail=image.path)
            draft.moved_away.append(image.row)
    return dataset.with_images(file=files)


def _find_by_content(draft: Draft, images: list[_Doubtful]) -> list[_Doubtful]:
    """Gives those that no file is a copy of. Content beats names: files may have been renumbered."""
    wanted = {image.known for image in images if image.known}
    if not wanted:
        return images
    folders = sorted({os.path.dirname(image.stored) for image in images if image.stored})
    neighbours = (
        os.path.join(folder, name)
        for folder in filter(os.path.isdir, folders)
        for name in sorted(os.listdir(folder))
        if split_suffix(name)[1]
    )
    copies = files_with(wanted, [*(file.path for file in draft.source.finder.files), *neighbours])
    for image in images:
        if image.known in copies:
            same = (file for file in _namesakes(draft, image) if fingerprint(file) == image.known)
            image.file = next(same, copies[image.known])
            draft.notes.add(FOUND_AGAIN, detail=image.path)
    return [image for image in images if image.file is None]


def _namesakes(draft: Draft, image: _Doubtful) -> Iterator[str]:
    """The file of its name under `--image-dir`, and then the one where it was stored."""
    if draft.options.image_dir is not None:
        with suppress(AmbiguousImageError):
            if match := draft.source.finder.find(image.path, "", image.split):
                yield match.file.path
    if image.stored and os.path.isfile(image.stored):
        yield image.stored


def _measured(draft: Draft, dataset: Dataset, images: list[_Doubtful]) -> Dataset:
    """Labels follow an image that was scaled. One that changed its shape is no longer theirs."""
    scaled, corrected = np.full((2, len(dataset), 2), np.nan)
    paths, headers = dataset.images["path"].to_pylist(), draft.images.headers
    headers.expect([str(image.file) for image in images])
    for image in images:
        header = headers.read(str(image.file))
        if isinstance(header, ImageError):
            draft.notes.add(UNREADABLE, detail=image.path)
            continue
        size = header.width, header.height
        change = "{} {}x{} -> {}x{}".format(image.path, *image.size or size, *size)
        if image.size == size:
            draft.notes.add(EDITED, detail=image.path, count=int(image.known is not None))
        elif image.size is None or image.stored is None:  # only the labels gave its size
            corrected[image.row] = size
            draft.notes.add(SIZE_CHANGED, detail=change, count=int(image.size is not None))
        elif same_shape(image.size, size):
            scaled[image.row] = size
            draft.notes.add(RESIZED, detail=change)
        else:
            message = _RESHAPED.format(image.path, *image.size, *size)
            draft.errors.append(Finding(_RESHAPED_CODE, "error", message, image.file))
            image.file = None
            continue
        paths[image.row] = _with_suffix_of(image, header)
    if not np.isnan(scaled).all():
        dataset = resized(dataset, scaled)
    return with_sizes(dataset, corrected).with_images(path=paths)


def _with_suffix_of(image: _Doubtful, header: Header) -> str:
    """An image that was saved again in another format is written under that format's suffix."""
    if image.file == image.stored:
        return image.path
    return split_suffix(image.path)[0] + (split_suffix(str(image.file))[1] or header.suffix)
