"""The lists of Keras YOLOv3 and PyTorch YOLOv4: an image on each line, and `x1,y1,x2,y2,class` for each box."""

import posixpath
import re

from annot.converters.parsing import values
from annot.converters.parsing.text_files import read_head, read_lines
from annot.converters.reading import class_lists
from annot.converters.reading.draft import Draft
from annot.converters.reading.source import Source
from annot.converters.spec import Feature, Format
from annot.runtime.progress import track
from annot.schema.box_formats import BoxFormat
from annot.schema.rows import Category

_IMAGE = r"(?i:.+?\.(?:jpe?g|png|bmp|tiff?|webp))"
_ROW = re.compile(rf"(?m)^{_IMAGE}[ \t]+(-?[\d.]+,){{4}}\d+(\s|$)")
_LINE = re.compile(rf"(?P<name>{_IMAGE})(?P<boxes>\s.*)?")
_CELLS = 5


def _is_list(source: Source, file: str) -> bool:
    return _ROW.search(read_head(source.tree.path(file))) is not None


def _detect(source: Source) -> str | None:
    return next((file for file in source.tree.sample(".txt") if _is_list(source, file)), None)


def _read(draft: Draft) -> None:
    for file in draft.source.tree.with_suffix(".txt"):
        if _is_list(draft.source, file):
            with draft.record(file):
                _read_list(draft, file)


def _read_list(draft: Draft, file: str) -> None:
    tree = draft.source.tree
    lines = read_lines(tree.path(file))
    used = {int(index) for _, text in lines for index in re.findall(r",(\d{1,6})(?=\s|$)", text)}
    names = _class_list(draft, file).by_index(lambda: used)
    draft.classes.declare_indexed(list(map(Category, names)))
    for name in class_lists.names_past_the_list(len(names), used).values():
        draft.classes.declare(name)
    for line, text in track(lines, "Reading the list"):
        with draft.record(file, line, boxes=text.count(",") // (_CELLS - 1)):
            if not (row := _LINE.fullmatch(text)):
                raise values.RecordError("a line must start with the name of an image file")
            image = draft.images.add(row["name"], file, line, split=tree.split_of_file(file))
            for box in (row["boxes"] or "").split():
                with draft.box_record(image, line):
                    *corners, index = box.split(",")
                    if len(corners) != _CELLS - 1 or not class_lists.is_index(index):
                        raise values.RecordError(f"a box must be x1,y1,x2,y2,class; got {box!r}")
                    if int(index) < len(names):
                        label = names[int(index)]
                    else:
                        draft.note(class_lists.NAMED_BY_INDEX, file, line)
                        label = class_lists.name_for_index(int(index))
                    draft.add_box(image, label, corners, BoxFormat.XYXY, line)


def _class_list(draft: Draft, file: str) -> class_lists.ClassList:
    if draft.options.classes is not None:
        return class_lists.read_given_class_list(draft.options.classes)
    nearest = class_lists.nearest_class_list(draft.source.tree, posixpath.dirname(file))
    return (
        class_lists.read_class_list(draft.source.tree.path(nearest))
        if nearest
        else class_lists.ClassList(())
    )


KERAS = Format(
    name="keras",
    summary="Keras YOLOv3 and PyTorch YOLOv4 lists",
    family="keras",
    box_format=BoxFormat.XYXY,
    holds=frozenset({Feature.EMPTY}),
    detect=_detect,
    read=_read,
)
