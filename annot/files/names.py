"""What the names of files and folders say, and making them safe to use under an output folder.

A dataset's layout is the folders that its format prescribes, such as `images/train`. Those are no
part of an image's name.
"""

import re
import sys
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from annot.images.decoding import IMAGE_SUFFIXES
from annot.schema.splits import NO_SPLIT, known_split

IMAGE_FOLDERS = frozenset(
    {"images", "image", "img", "imgs", "jpegimages", "pngimages", "image_2", "photos", "pictures"}
)
LABEL_FOLDERS = frozenset(
    {"annotations", "annotation", "ann", "anns", "labels", "label", "label_2", "xml", "xmls"}
    | {"json", "jsons", "txt"}
)
_LAYOUT_WORDS = IMAGE_FOLDERS | LABEL_FOLDERS | {"data", "set", "obj", "split"}
_UNPORTABLE_CHARACTER = re.compile(
    r'[\x00-\x1f\x7f-\x9f<>:"|?*\\\u2028\u2029\ud800-\udfff\ufffe\uffff]'
)
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)")
_WORD_SEPARATOR = re.compile(r"[\s_.-]+")
_ENCODING = sys.getfilesystemencoding()
_MAX_NAME_BYTES = 240  # file systems stop at 255, and a suffix or a number may be added


@lru_cache(maxsize=4096)
def split_in_folder_name(name: str) -> str | None:
    """The split that a folder's name states: `valid`, `train_images`, but not `test_tubes`."""
    words = [word for word in _WORD_SEPARATOR.split(name.lower()) if word not in _LAYOUT_WORDS]
    return known_split("".join(words))


def split_in_file_name(stem: str) -> str | None:
    """The split that a label file's name states: `test_labels`, `pascal_train2007`."""
    words = _WORD_SEPARATOR.split(stem)
    if len(words) > 1:  # "dev" alone is the validation split, but not in `test-dev`
        words = [word for word in words if word.lower() != "dev"]
    splits = set(map(known_split, words)) - {None}
    return splits.pop() if len(splits) == 1 else None


def is_layout_folder(folder: str, splits: Collection[str] = ()) -> bool:
    """Whether a folder belongs to a format's layout rather than to the names of its images."""
    lowered = folder.lower()
    return (
        lowered in IMAGE_FOLDERS
        or lowered in LABEL_FOLDERS
        or folder in splits
        or split_in_folder_name(folder) is not None
    )


def dataset_path(name: str, splits: frozenset[str]) -> str:
    """An image's name within a dataset: relative, and without the folders of the layout."""
    folder, slash, base = name.replace("\\", "/").replace("\0", "_").rpartition("/")
    if not base.strip(". "):
        base = "image"
    return _below_layout(folder, splits) + base if slash else base


@lru_cache(maxsize=4096)
def _below_layout(folder: str, splits: frozenset[str]) -> str:
    """The folders after the last one of the layout, each followed by a slash."""
    parts = folder.split("/")
    if not parts[0] or parts[0].endswith(":"):
        return ""  # the folders of an absolute path describe someone's machine
    folders = [part for part in parts if part not in ("", ".", "..")]
    layout = [i for i, part in enumerate(folders) if is_layout_folder(part, splits)]
    if layout:
        folders = folders[layout[-1] + 1 :]
    return "".join(f"{part}/" for part in folders)


def folders_above_layout(relative: str, splits: frozenset[str]) -> str:
    """The folders that `dataset_path` leaves out, other than those of the layout."""
    kept_parts = dataset_path(relative, splits).count("/") + 1
    left_out = relative.split("/")[:-kept_parts]
    return "/".join(
        part
        for part in left_out
        if part.strip(".")
        and not re.search(r"[\\:\0]", part)
        and not is_layout_folder(part, splits)
    )


def portable_name(part: str) -> str:
    """A file or folder name that every system accepts, and that discovery does not take as hidden."""
    part = _UNPORTABLE_CHARACTER.sub("_", part).replace("/", "_").strip()
    if not part.isascii():  # under a locale that is not UTF-8
        part = part.encode(_ENCODING, "xmlcharrefreplace").decode(_ENCODING)
    if not part or part[0] == "." or _WINDOWS_DEVICE.match(part):
        part = "_" + part.removeprefix(".")
    if part.endswith("."):
        part = f"{part[:-1]}_"
    if len(part.encode()) > _MAX_NAME_BYTES:
        stem, suffix = stem_and_suffix(part)
        part = stem.encode()[: _MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
    return part


def fold_case(name: str) -> str:
    """Equal for names that a file system blind to case and Unicode form takes as one."""
    return (name if name.isascii() else unicodedata.normalize("NFC", name)).casefold()


def folder_for_split(split: str | None) -> str:
    return NO_SPLIT if split is None else split


def stem_and_suffix(name: str) -> tuple[str, str]:
    """Stem and image suffix. The dots in `clip.v1.001` start no suffix."""
    dot = name.rfind(".")
    suffix = name[dot:]
    if dot > 0 and suffix.lower() in IMAGE_SUFFIXES:
        return name[:dot], suffix
    return name, ""
