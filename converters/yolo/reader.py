"""Reading YOLO labels: pairing label files with images, and class indices with names."""

import os
import re
from functools import cache, partial
from pathlib import Path

import numpy as np

from annot.arrays import Ints
from annot.converters.parsing.text_files import head, read_texts
from annot.converters.reading import class_lists
from annot.converters.reading.draft import Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.repeats import TWO_SPLITS
from annot.converters.reading.source import Source
from annot.converters.yolo.config import SUFFIXES, Config, choose_config, config_files, read_config
from annot.converters.yolo.layout import SplitMap, move_to_data
from annot.converters.yolo.rows import add_rows, parse
from annot.files.names import is_layout
from annot.notes import Note
from annot.runtime.parallel import batched, in_processes
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.keypoints import flip_extras
from annot.schema.rows import Category

PAST_THE_LIST = Note(
    "class-unnamed", "box", "with a class index past the list named after the index"
)
NO_LIST = Note("class-unnamed", "box", "named after the class index; --classes gives the names")
BACKGROUND = Note("background-image", "image", "without a label file read as background", "info")
_ROW = re.compile(
    r"(?m)^[ \t]*(?P<index>\d+)([.,]\d*(e[+-]?\d+)?)?([ \t,;\xa0]+[-+.\d][-+.\deE]*){4}"
)


def _candidates(source: Source) -> list[str]:
    texts = (file for file in source.tree.with_suffix(".txt") if "imagesets/" not in file.lower())
    return [f for f in texts if not class_lists.is_class_list(f) or source.finder.has_stem(f[:-4])]


def detect(source: Source) -> str | None:
    tree = source.tree
    with_rows = (
        file
        for file in tree.sample(".txt")
        if _ROW.match(re.sub(r"(?m)^#.*", "", head(tree.path(file))).lstrip())
    )
    described = (
        config_files(source) if tree.is_file or not tree.with_suffix(".xml", ".json") else []
    )
    return next(with_rows, None) or next(iter(described), None)


def read(draft: Draft) -> None:
    draft.box_format = BoxFormat(draft.options.box_format or draft.box_format)
    config = _config(draft)
    if draft.errors:
        return
    draft.extras = config.extras
    splits, source, tree = SplitMap(draft, config), draft.source, draft.source.tree
    files = [file for file in _candidates(source) if file not in splits.lists]
    classes = _Classes(draft, config, files)
    draft.images.expect(file[:-4] for file in files)
    groups = list(batched(files, 2000))
    contents = in_processes(read_texts, [list(map(tree.path, group)) for group in groups])
    for batch, group in zip(contents, track(groups, "Reading YOLO")):
        texts, images = [], []
        for file, text in zip(group, batch):
            if not source.finder.has_stem(file[:-4]) and not _is_label_file(source, file):
                continue
            with draft.record(file, boxes=partial(_row_count, text)):
                image = draft.images.add_for(file, split=tree.split_of_folder(file), labelled=False)
                _place(draft, image, splits)
                if isinstance(text, Exception):
                    raise text
                texts.append(text)
                images.append(image.row)
                image.labelled = True
        add_rows(draft, config, parse(texts, images), classes.ids)
    if len(draft.images) or config.file:
        _add_background(draft, splits)
    classes.declare_unnamed()


def _row_count(text: str | Exception) -> int:
    return len(_ROW.findall(text)) if isinstance(text, str) else 0


def _is_label_file(source: Source, file: str) -> bool:
    """For a file with no image: it has rows, or it is empty and lies where labels do."""
    text = head(source.tree.path(file)).strip()
    folders = Path(source.tree.path(file)).parts[-4:-1]
    return bool(_ROW.search(text)) if text else any(part.lower() == "labels" for part in folders)


def _config(draft: Draft) -> Config:
    tree, config = draft.source.tree, Config()
    named = tree.files[0] if tree.is_file and tree.files[0].lower().endswith(SUFFIXES) else None
    if named:
        draft.move_to(draft.source.at(Path(tree.name).parent))
    with draft.record(named or next(iter(config_files(draft.source)), "")):
        if file := named or choose_config(draft.source) or _config_above(draft.source):
            config = read_config(draft.source, file)
            source = draft.source
            if file.startswith(".."):
                config.splits = {}
            elif not any(_is_label_file(source, each) for each in _candidates(source)):
                move_to_data(draft, config)
    return config


def _config_above(source: Source) -> str | None:
    """The `data.yaml` of the dataset whose `train` or `labels` folder is the source."""
    folder, prefix = Path(source.tree.root), ""
    while is_layout(folder.name) and len(prefix) < 6:
        folder, prefix = folder.parent, prefix + "../"
        if (folder / "data.yaml").is_file():
            return prefix + "data.yaml"
    return None


def _place(draft: Draft, image: ImageRecord, splits: SplitMap) -> None:
    found = splits.splits_of(image.file)
    if found:
        image.split = found[0]
    if len(found) > 1:
        draft.note(TWO_SPLITS, image.label_file, detail=image.path)


def _add_background(draft: Draft, splits: SplitMap) -> None:
    """Images without a label file are background in a split, or among labelled images."""
    tree, strays = draft.source.tree, draft.images.unclaimed()
    labelled = {os.path.dirname(image.file or "") for image in draft.images if strays}
    for file in strays:
        in_split = splits.splits_of(file.path) or tree.split_of_folder(file.relative)
        known = bool(in_split) or os.path.dirname(file.path) in labelled
        with draft.record(file.relative):
            _place(draft, draft.images.add_unclaimed(file, labelled=known), splits)
            draft.note(BACKGROUND, file.relative, count=int(known))


class _Classes:
    """Class names by index. labelImg keeps a list in each folder, and they need not agree."""

    def __init__(self, draft: Draft, config: Config, label_files: list[str]) -> None:
        self._draft, self._config, self._label_files = draft, config, label_files
        self._fixed = config.names
        if draft.options.classes is not None:
            self._fixed = class_lists.given_classes(draft.options.classes)
        self._unnamed: set[int] = set()
        self._listed = 0
        self._ids_for = cache(self._find_ids)
        self._ids_in = cache(self._read_ids)
        if self._fixed is not None:
            self._ids_for("")

    def _find_ids(self, folder: str) -> Ints:
        if self._fixed is not None:
            return self._declare(self._fixed.by_index(partial(self._indices_below, "")))
        file = None
        with self._draft.record(folder):
            file = class_lists.nearest_class_list(self._draft.source.tree, folder)
        return self._ids_in(file)

    def _read_ids(self, file: str | None) -> Ints:
        draft, names = self._draft, []
        if file:
            with draft.record(file):
                listed = class_lists.read_class_list(draft.source.tree.path(file))
                folder = "" if file.startswith("..") else file[: file.rfind("/") + 1]
                names = listed.by_index(partial(self._indices_below, folder))
        return self._declare(names)

    def _indices_below(self, folder: str) -> set[int]:
        tree = self._draft.source.tree
        texts = read_texts([tree.path(f) for f in self._label_files if f.startswith(folder)])
        rows = (row for text in texts if isinstance(text, str) for row in _ROW.finditer(text))
        return {int(row["index"]) for row in rows if class_lists.is_index(row["index"])}

    def _declare(self, names: list[str]) -> Ints:
        self._listed = max(self._listed, len(names))
        categories = [self._category(index, name) for index, name in enumerate(names)]
        return np.array(self._draft.declare_indexed(categories), dtype=np.int64)

    def _category(self, index: int, name: str) -> Category:
        return Category(
            name,
            keypoint_names=self._config.keypoint_names.get(index) or None,
            extras=flip_extras(self._config.flip_idx),
        )

    def ids(self, images: Ints, indices: Ints) -> Ints:
        draft, result = self._draft, np.full(len(images), -1)
        groups: dict[str, list[int]] = {}
        for row in dict.fromkeys(images.tolist()):
            folder = (
                "" if self._fixed is not None else draft.images[row].label_file.rpartition("/")[0]
            )
            groups.setdefault(folder, []).append(row)
        for folder, members in groups.items():
            known, here = self._ids_for(folder), np.isin(images, members, kind="table")
            listed = here & (indices < len(known))
            result[listed] = known[indices[listed]]
            for index in np.unique(indices[here & ~listed]).tolist():
                rows = here & (indices == index)
                result[rows] = draft.class_id(class_lists.unnamed_class(index))
                self._unnamed.add(index)
                if not len(known) and draft.source.reference is not None:
                    continue  # the reference names them once all are read
                file = draft.images[images[rows][0]].label_file
                note = PAST_THE_LIST if len(known) else NO_LIST
                draft.note(note, file, detail=f"class {index}", count=int(rows.sum()))
        return result

    def declare_unnamed(self) -> None:
        """Keep every index up to the highest, so that writing YOLO again gives the same numbers."""
        for index, name in class_lists.unnamed_classes(self._listed, self._unnamed).items():
            self._draft.declare(self._category(index, name))
