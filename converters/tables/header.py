"""Finding a table's header, its separator, and what each column means."""

import csv
import re
from dataclasses import dataclass

_MEANINGS = {
    "file": "filename file image imagename imagepath imagefile filepath path img imgname imgpath "
    "imagefilename imageid imgid frame",
    "label": "classname class label labelname categoryname category celltype objectclass tag name "
    "type classid categoryid labelid",
    "x1": "xmin x1 left xtl minx bboxxmin bboxleft x0",
    "y1": "ymin y1 top ytl miny bboxymin bboxtop y0",
    "x2": "xmax x2 right xbr maxx bboxxmax",
    "y2": "ymax y2 bottom ybr maxy bboxymax",
    "x": "x bboxx boxx",
    "y": "y bboxy boxy",
    "cx": "cx xc xcenter centerx xcentre centrex",
    "cy": "cy yc ycenter centery ycentre centrey",
    "w": "w bboxwidth boxwidth bboxw",
    "h": "h bboxheight boxheight bboxh",
    "bbox": "bbox box",
    "width": "imagewidth imgwidth imgw width",
    "height": "imageheight imgheight imgh height",
    "score": "score confidence conf",
    "split": "split subset set",
    "crowd": "iscrowd crowd isgroupof",
    "difficult": "difficult isdifficult",
    "truncated": "truncated istruncated",
    "occluded": "occluded isoccluded",
}
_LAYOUTS = (
    ("xyxy", ("x1", "y1", "x2", "y2")),
    ("cxcywh", ("cx", "cy", "w", "h")),
    ("xywh", ("x", "y", "w", "h")),
    ("xywh", ("x1", "y1", "w", "h")),
    (None, ("bbox",)),
)
# keras-retinanet's table, the one in wide use that has no header.
_HEADLESS = ["filename", "xmin", "ymin", "xmax", "ymax", "class"]
_HEADLESS_ROW = re.compile(r"(?i).+\.(jpe?g|png|bmp|tiff?|webp)(\t-?[\d.]+){4}\t.*[^\d.].*")


@dataclass(frozen=True)
class Header:
    """`line` is the header's own, or 0. `order` is None for a box in a single cell."""

    line: int
    delimiter: str
    names: list[str]
    columns: dict[str, int]
    order: str | None
    box: tuple[int, ...]

    @property
    def is_open_images(self) -> bool:
        return {"imageid", "labelname", "xmin"} <= set(map(plain, self.names))

    def unmodelled(self) -> list[int]:
        used = {index for meaning, index in self.columns.items() if meaning not in _BOX_PARTS}
        return [
            i for i, name in enumerate(self.names) if name and i not in used and i not in self.box
        ]


_BOX_PARTS = {part for _, parts in _LAYOUTS for part in parts}


def plain(name: str) -> str:
    return re.sub(r"\(.*?\)|[\W_]", "", name.lower())


def find_header(lines: list[str]) -> Header | None:
    """The first of the top lines that names an image and a box, under any usual separator."""
    for number, line in enumerate(lines[:30], 1):
        for delimiter in ",;\t|":
            names = [
                name.strip() for name in next(csv.reader([line[:10_000]], delimiter=delimiter), [])
            ]
            if _HEADLESS_ROW.fullmatch("\t".join(names)) and len(names) == len(_HEADLESS):
                return _interpret(number - 1, delimiter, _HEADLESS)
            if header := _interpret(number, delimiter, names):
                return header
    return None


def _interpret(line: int, delimiter: str, names: list[str]) -> Header | None:
    position = {plain(name): index for index, name in reversed(list(enumerate(names)))}
    columns = {}
    for meaning, spellings in _MEANINGS.items():
        if found := [position[each] for each in spellings.split() if each in position]:
            columns[meaning] = found[0]
    if "file" not in columns and "name" in position and columns["label"] != position["name"]:
        columns["file"] = position["name"]
    if "x2" not in columns and "bbox" not in columns:
        for short, long in (("w", "width"), ("h", "height")):  # then these measure the box
            if short not in columns and long in position:
                columns[short] = position[long]
                if columns[long] == position[long]:
                    del columns[long]
    for order, parts in _LAYOUTS:
        if "file" in columns and all(part in columns for part in parts):
            return Header(line, delimiter, names, columns, order, tuple(columns[p] for p in parts))
    return None
