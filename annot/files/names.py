"""File names as data gives them, made safe to use under an output folder."""

import re
import sys
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from annot.images.decoding import SUFFIXES
from annot.schema.splits import NO_SPLIT, known_split

IMAGE_FOLDERS = frozenset(
    {"images", "image", "img", "imgs", "jpegimages", "pngimages", "image_2", "photos", "pictures"}
)
LABEL_FOLDERS = frozenset(
    {"annotations", "annotation", "ann", "anns", "labels", "label", "label_2", "xml", "xmls"}
    | {"json", "jsons", "txt"}
)
_LAYOUT_WORDS = IMAGE_FOLDERS | LABEL_FOLDERS | {"data", "set", "obj", "split"}
_UNPORTABLE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"|?*\\\u2028\u2029\ud800-\udfff\ufffe\uffff]')
_DEVICE = re.compile(
    r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)"
)  # Windows takes these for devices
_ENCODING = sys.getfilesystemencoding()
_LONGEST = 240  # bytes: file systems stop at 255, and a suffix or a number may be added


@lru_cache(maxsize=4096)
def folder_split(name: str) -> str | None:
    """The split that a folder's name states: `valid`, `train_images`, but not `test_tubes`."""
    words = [word for word in re.split(r"[\s_.-]+", name.lower()) if word not in _LAYOUT_WORDS]
    return known_split("".join(words))


def file_split(stem: str) -> str | None:
    """The split that a label file's name states: `test_labels`, `pascal_train2007`."""
    words = [word for word in re.split(r"[\s_.-]+", stem) if word.lower() != "dev" or word == stem]
    splits = set(map(known_split, words)) - {None}
    return splits.pop() if len(splits) == 1 else None


def is_layout(folder: str, splits: Collection[str] = ()) -> bool:
    """Whether a folder belongs to a format's layout rather than to the names of its images."""
    lowered = folder.lower()
    return (
        lowered in IMAGE_FOLDERS
        or lowered in LABEL_FOLDERS
        or folder in splits
        or folder_split(folder) is not None
    )


def dataset_path(name: str, splits: frozenset[str]) -> str:
    """An image's name within a dataset: relative, and without the folders of the layout."""
    folder, slash, base = name.replace("\\", "/").replace("\0", "_").rpartition("/")
    return (slash and _below_layout(folder, splits)) + (base if base.strip(". ") else "image")


@lru_cache(maxsize=4096)
def _below_layout(folder: str, splits: frozenset[str]) -> str:
    parts = folder.split("/")
    if not parts[0] or parts[0].endswith(":"):
        return ""  # the folders of an absolute path describe someone's machine
    folders = [part for part in parts if part not in ("", ".", "..")]
    layout = [i for i, part in enumerate(folders) if is_layout(part, splits)]
    return "".join(f"{part}/" for part in folders[layout[-1] + 1 if layout else 0 :])


def folders_above_layout(relative: str, splits: frozenset[str]) -> str:
    """The folders that `dataset_path` leaves out, other than those of the layout."""
    parts = relative.split("/")
    left_out = parts[: -1 - dataset_path(relative, splits).count("/")]
    return "/".join(
        part
        for part in left_out
        if part.strip(".") and not re.search(r"[\\:\0]", part) and not is_layout(part, splits)
    )


def portable(part: str) -> str:
    """A file or folder name that every system accepts, and that discovery does not take as hidden."""
    part = _UNPORTABLE.sub("_", part).replace("/", "_").strip()
    if not part.isascii():  # under a locale that is not UTF-8
        part = part.encode(_ENCODING, "xmlcharrefreplace").decode(_ENCODING)
    if not part or part[0] == "." or _DEVICE.match(part):
        part = "_" + part.removeprefix(".")
    part = f"{part[:-1]}_" if part[-1] == "." else part
    if len(part.encode()) > _LONGEST:
        stem, suffix = split_suffix(part)
        part = stem.encode()[: _LONGEST - len(suffix)].decode(errors="ignore") + suffix
    return part


def folded(name: str) -> str:
    """Equal for names that a file system blind to case and Unicode form takes as one."""
    return (name if name.isascii() else unicodedata.normalize("NFC", name)).casefold()


def split_folder(split: str | None) -> str:
    return NO_SPLIT if split is None else split


def split_suffix(name: str) -> tuple[str, str]:
    """Stem and image suffix. The dots in `clip.v1.001` start no suffix."""
    dot = name.rfind(".")
    suffix = name[dot:]
    return (name[:dot], suffix) if dot > 0 and suffix.lower() in SUFFIXES else (name, "")
