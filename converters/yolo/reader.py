"""Reading YOLO labels: pairing label files with images, and class indices with names."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from itertools import batched, filterfalse
from pathlib import Path

import numpy as np

from annot.arrays import Ints
from annot.converters.parsing import values
from annot.converters.parsing.text_files import read_head, read_texts
from annot.converters.reading import class_lists, clutter
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.repeats import TWO_SPLITS
from annot.converters.reading.source import Source
from annot.converters.yolo.config import SUFFIXES, Config, choose_config, config_files, read_config
from annot.converters.yolo.layout import SplitMap, move_to_data
from annot.converters.yolo.rows import SURELY_PIXELS, add_rows, parse_rows
from annot.errors import AmbiguityError
from annot.files.finder import AmbiguousImageError
from annot.files.names import fold_case, is_layout_folder
from annot.notes import Note
from annot.runtime.parallel import in_processes
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.keypoints import flip_extras
from annot.schema.rows import Category

PAST_THE_LIST = Note(
    "class-unnamed",
    "box",
    "with a class index past the list named after the index; the others may be shifted too",
)
NOT_IN_CONFIG = Note(
    "outside-the-config", "label file", "in folders that the config does not name passed over"
)
LABELLED_ELSEWHERE = Note(
    "file-not-read", "image", "left unlabelled, as a file that was not read seems to label it"
)
BACKGROUND = Note("background-image", "image", "without a label file read as background", "info")
# The start of a row: a class index, which some tools write as a float, and four numbers.
_ROW = re.compile(
    r"(?m)^[ \t]*(?P<index>\d+)([.,]\d*(e[+-]?\d+)?)?([ \t,;\xa0]+[-+.\d][-+.\deE]*){4}"
)
_FILES_PER_TASK = 2000  # that a worker reads at a time
# A label file lies at most this deep in its `labels` folder, counting that folder.
_MAX_LABELS_DEPTH = 3


def _possible_label_files(source: Source) -> list[str]:
    """A file named like a class list is a label file only if an image has that name too."""
    files = (file for file in source.tree.with_suffix(".txt") if "imagesets/" not in file.lower())
    return [
        file for file in files if not class_lists.is_class_list(file) or _has_image(source, file)
    ]


def _stem(file: str) -> str:
    return file[: -len(".txt")]


def _has_image(source: Source, file: str) -> bool:
    return source.finder.has_stem(_stem(file))


def detect(source: Source) -> str | None:
    tree = source.tree
    for file in filterfalse(_is_anchors, tree.sample(".txt")):
        without_comments = re.sub(r"(?m)^#.*", "", read_head(tree.path(file)))
        if _ROW.match(text := without_comments.lstrip()) and not _is_of_another_format(
            source, text
        ):
            return file
    # A config alone may point to its labels, unless it lies among those of another format.
    if tree.is_file or not tree.with_suffix(".xml", ".json"):
        return next(iter(config_files(source)), None)
    return None


def _is_of_another_format(source: Source, text: str) -> bool:
    """DOTA, MOT, VisDrone and others have long rows of pixels too."""
    cells = re.split(r"[\s,;]+", text.partition("\n")[0].strip())
    numbers = list(map(values.float_or_nan, cells[1:5]))
    in_pixels = (
        sum(each > 1 and each % 1 == 0 for each in numbers) >= 2 or min(numbers) > SURELY_PIXELS
    )
    has_decimal_commas = " 0," in text
    return len(cells) > 7 and in_pixels and not (has_decimal_commas or source.options.box_format)


def read(draft: Draft) -> None:
    if draft.options.box_format:
        draft.set_box_format(BoxFormat(draft.options.box_format))
    config = _find_config(draft)
    if draft.has_errors:
        return
    draft.add_extras(config.extras)
    splits = SplitMap(draft, config)
    files = [file for file in _possible_label_files(draft.source) if file not in splits.list_files]
    files = _named_by_config(draft, files, splits)
    classes = _ClassIndices(draft, config, files)
    draft.images.read_ahead(map(_stem, files))
    groups = list(batched(files, _FILES_PER_TASK))
    paths = [list(map(draft.source.tree.path, group)) for group in groups]
    read_group = partial(read_texts, encoding=draft.options.encoding)
    for contents, group in zip(in_processes(read_group, paths), track(groups, "Reading YOLO")):
        texts, image_rows = _add_images(draft, zip(group, contents), splits)
        add_rows(draft, config, parse_rows(texts, image_rows), classes.ids)
    if len(draft.images) or config.file:
        _add_background(draft, splits)
    classes.declare_unnamed()


def _named_by_config(draft: Draft, files: list[str], splits: SplitMap) -> list[str]:
    """The first label file of a folder that has an image shows where its images are."""
    source, left_out = draft.source, {}
    kept = []
    for file in files:
        folder = file.rpartition("/")[0]
        if folder not in left_out:
            with suppress(AmbiguousImageError):
                split = source.tree.split_of_folder(file)
                if match := source.finder.find_by_stem(_stem(file), file, split, True):
                    left_out[folder] = splits.leaves_out(match.file)
        if left_out.get(folder):
            draft.note(NOT_IN_CONFIG, file)
        else:
            kept.append(file)
    return kept


def _add_images(
    draft: Draft, files: Iterable[tuple[str, str | Exception]], splits: SplitMap
) -> tuple[list[str], list[int]]:
    """Returns the text of each label file that could be read, and the row of its image."""
    source = draft.source
    texts, image_rows = [], []
    for file, text in files:
        if not _has_image(source, file) and not _is_label_file(source, file):
            continue
        with draft.record(file, boxes=partial(_row_count, text)):
            image = draft.images.add_for_label_file(file, labelled=False)
            _set_split(draft, image, splits)
            if isinstance(text, Exception):
                raise text
            texts.append(text)
            image_rows.append(image.row)
            image.labelled = True
    return texts, image_rows


def _row_count(text: str | Exception) -> int:
    return len(_ROW.findall(text)) if isinstance(text, str) else 0


def _is_label_file(source: Source, file: str) -> bool:
    """For a file with no image: it has rows, or it is empty and lies where labels do."""
    text = read_head(source.tree.path(file)).strip()
    folders = Path(source.tree.path(file)).parent.parts[-_MAX_LABELS_DEPTH:]
    if not text:
        return any(part.lower() == "labels" for part in folders)
    return bool(_ROW.search(text)) and not _is_anchors(file)


def _is_anchors(file: str) -> bool:
    return "anchors" in file.rpartition("/")[2].lower()


def _find_config(draft: Draft) -> Config:
    tree = draft.source.tree
    config = Config()
    named = tree.files[0] if tree.is_file and tree.files[0].lower().endswith(SUFFIXES) else None
    if named:
        draft.move_to(draft.source.at(Path(tree.name).parent))
    with draft.record(named or next(iter(config_files(draft.source)), "")):
        if file := named or choose_config(draft.source) or _config_above(draft.source):
            config = read_config(draft.source, file)
            config.is_source = bool(named)
            source = draft.source
            if file.startswith(".."):  # the source is one part of that dataset
                config.splits = {}
            elif not any(_is_label_file(source, each) for each in _possible_label_files(source)):
                move_to_data(draft, config)
    return config


def _config_above(source: Source) -> str | None:
    """The `data.yaml` of the dataset whose `train` or `labels` folder is the source."""
    folder = Path(source.tree.root)
    for file in ("../data.yaml", "../../data.yaml"):
        if not is_layout_folder(folder.name):
            break
        folder = folder.parent
        if (folder / "data.yaml").is_file():
            return file
    return None


def _set_split(draft: Draft, image: ImageRecord, splits: SplitMap) -> None:
    its_splits = splits.splits_of(image.file)
    if its_splits:
        image.split = its_splits[0]
    if len(its_splits) > 1:
        draft.note(TWO_SPLITS, image.label_file, detail=image.path)


def _add_background(draft: Draft, splits: SplitMap) -> None:
    """Images without a label file are background in a split, or among labelled images."""
    unclaimed = [file for file in draft.images.unclaimed() if not splits.leaves_out(file)]
    if not unclaimed:
        return
    read_files = {*splits.list_files, *(image.label_file for image in draft.images)}
    elsewhere = clutter.labelled_elsewhere(draft.source, unclaimed, read_files)
    labelled_folders = {os.path.dirname(image.file or "") for image in draft.images}
    for file in unclaimed:
        in_split = splits.splits_of(file.path) or draft.source.tree.split_of_folder(file.relative)
        is_background = bool(in_split) or os.path.dirname(file.path) in labelled_folders
        if is_background and file.path in elsewhere:
            is_background = False
            draft.note(LABELLED_ELSEWHERE, elsewhere[file.path], detail=file.relative)
        with draft.record(file.relative):
            _set_split(draft, draft.images.add_file(file, labelled=is_background), splits)
            if is_background:
                draft.note(BACKGROUND, file.relative)


class _ClassIndices:
    """Class names by index. labelImg keeps a list in each folder, and they need not agree."""

    def __init__(self, draft: Draft, config: Config, label_files: list[str]) -> None:
        self._draft = draft
        self._config = config
        self._label_files = label_files
        self._shared_list = config.names
        if draft.options.classes is not None:
            self._shared_list = class_lists.read_given_class_list(draft.options.classes)
        self._unnamed: set[int] = set()
        self._longest_list = 0
        self._ids_for_folder = cache(self._find_ids)
        self._ids_in_list = cache(self._read_ids)
        self._lists_above = cache(self._read_lists_above)
        if self._shared_list is not None:
            self._ids_for_folder("")  # declares the classes even if there are no boxes

    def _find_ids(self, folder: str) -> Ints:
        if self._shared_list is not None:
            return self._declare(self._shared_list.by_index(partial(self._indices_below, "")))
        file = None
        with self._draft.record(folder):
            file = class_lists.nearest_class_list(self._draft.source.tree, folder)
        return self._ids_in_list(file)

    def _read_ids(self, file: str | None) -> Ints:
        draft = self._draft
        names = []
        if file:
            with draft.record(file):
                listed = class_lists.read_class_list(draft.source.tree.path(file))
                folder = "" if file.startswith("..") else file[: file.rfind("/") + 1]
                names = listed.by_index(partial(self._indices_below, folder))
        return self._declare(names)

    def _indices_below(self, folder: str) -> set[int]:
        tree = self._draft.source.tree
        paths = [tree.path(file) for file in self._label_files if file.startswith(folder)]
        texts = read_texts(paths, self._draft.options.encoding)
        rows = (row for text in texts if isinstance(text, str) for row in _ROW.finditer(text))
        return {int(row["index"]) for row in rows if class_lists.is_index(row["index"])}

    def _declare(self, names: list[str]) -> Ints:
        self._longest_list = max(self._longest_list, len(names))
        categories = [self._category(index, name) for index, name in enumerate(names)]
        return np.array(self._draft.classes.declare_indexed(categories), dtype=np.int64)

    def _category(self, index: int, name: str) -> Category:
        return Category(
            name,
            keypoint_names=self._config.keypoint_names.get(index) or None,
            extras=flip_extras(self._config.flip_idx),
        )

    def ids(self, images: Ints, indices: Ints, lines: Ints) -> Ints:
        """The draft's class id for each box, given its image's row, its class index and its line."""
        draft = self._draft
        result = np.full(len(images), -1)
        groups: dict[str, list[int]] = {}
        for row in dict.fromkeys(images.tolist()):
            groups.setdefault(draft.images[row].label_file.rpartition("/")[0], []).append(row)
        for folder, members in groups.items():
            known = self._ids_for_folder(folder if self._shared_list is None else "")
            here = np.isin(images, members, kind="table")
            self._refuse_other_names(folder, np.unique(indices[here]).tolist())
            listed = here & (indices < len(known))
            result[listed] = known[indices[listed]]
            for index in np.unique(indices[here & ~listed]).tolist():
                rows = here & (indices == index)
                result[rows] = draft.classes.id_of(class_lists.name_for_index(index))
                self._unnamed.add(index)
                if not len(known) and draft.source.reference is not None:
                    continue  # the reference names them once all are read
                file = draft.images[images[rows][0]].label_file
                note = PAST_THE_LIST if len(known) else class_lists.NAMED_BY_INDEX
                draft.note(note, file, int(lines[rows][0]), f"class {index}", count=int(rows.sum()))
        return result

    def _refuse_other_names(self, folder: str, indices: list[int]) -> None:
        """All lists that could be meant for a folder must agree on the indices that it uses."""
        draft, config = self._draft, self._config
        if draft.options.classes is not None or (config.is_source and config.names):
            return
        lists = self._lists_above(folder)
        if config.names:
            lists = {config.names_file or config.file: config.names, **lists}
        for index in indices:
            names = {
                file: each.by_index(lambda: set(indices))[index : index + 1]
                for file, each in lists.items()
            }
            stated = [
                (file, name[0])
                for file, name in names.items()
                if name not in ([], [class_lists.name_for_index(index)])
            ]
            for file, name in stated[1:]:
                if fold_case(name) != fold_case(stated[0][1]):
                    shown = draft.source.tree.display_path
                    raise AmbiguityError(
                        f"Class {index} is {stated[0][1]} in {shown(stated[0][0])}, but {name} in "
                        f"{shown(file)}. Name the right list with --classes."
                    )

    def _read_lists_above(self, folder: str) -> dict[str, class_lists.ClassList]:
        tree, lists = self._draft.source.tree, {}
        for files in class_lists.class_lists_upward(tree, folder):
            for file in files:
                # One that cannot be read is an error only where it is the list in use.
                with suppress(values.RecordError, OSError):
                    if not _has_image(self._draft.source, file):
                        lists[file] = class_lists.read_class_list(tree.path(file))
        return lists

    def declare_unnamed(self) -> None:
        """Keep every index up to the highest, so that writing YOLO again gives the same numbers."""
        for index, name in class_lists.names_past_the_list(
            self._longest_list, self._unnamed
        ).items():
            self._draft.classes.declare(self._category(index, name))
