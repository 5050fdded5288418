"""How a box table is spelled: its separator, what its columns mean, and text in its cells."""

import csv
import re
from dataclasses import dataclass

# The spellings of each kind of column, the preferred one first, as `_normalize` leaves them.
_MEANINGS = {
    "file": "filename file image imagename imagepath imagefile filepath path img imgname imgpath "
    "imagefilename imageid imgid frame fname filenames imagefiles imgfile",
    "label": "classname class label labelname categoryname category celltype objectclass tag name "
    "type classid categoryid labelid",
    "x1": "xmin x1 left xtl minx bboxxmin bboxleft xleft topleftx upperleftx upperleftcornerx roix1 startx",
    "y1": "ymin y1 top ytl miny bboxymin bboxtop ytop toplefty upperlefty upperleftcornery roiy1 starty",
    "x2": "xmax x2 right xbr maxx bboxxmax xright bottomrightx lowerrightx lowerrightcornerx roix2 endx",
    "y2": "ymax y2 bottom ybr maxy bboxymax ybottom bottomrighty lowerrighty lowerrightcornery roiy2 endy",
    "x0": "x0",
    "y0": "y0",
    "x": "x bboxx boxx",
    "y": "y bboxy boxy",
    "cx": "cx xc xcenter centerx xcentre centrex",
    "cy": "cy yc ycenter centery ycentre centrey",
    "w": "w bboxwidth boxwidth bboxw",
    "h": "h bboxheight boxheight bboxh",
    "bbox": "bbox box bboxes boxes boundingbox",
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
    ("xyxy", ("x0", "y0", "x1", "y1")),
    ("xyxy", ("x0", "y0", "x2", "y2")),
    ("cxcywh", ("cx", "cy", "w", "h")),
    ("xywh", ("x", "y", "w", "h")),
    ("xywh", ("x1", "y1", "w", "h")),
    ("xywh", ("x0", "y0", "w", "h")),
    (None, ("bbox",)),
)
_BOX_PARTS = {part for _, parts in _LAYOUTS for part in parts}
# How far a header is looked for: lines from the top, and characters of a line.
MAX_HEADER_LINE = 30
_MAX_HEADER_LENGTH = 10_000
# The tables in wide use that have no header: keras-retinanet's, and SKU-110K's with the size too.
_HEADERLESS = ["filename", "xmin", "ymin", "xmax", "ymax", "class", "width", "height"]
_HEADERLESS_ROW = re.compile(
    r"(?i).+\.(jpe?g|png|bmp|tiff?|webp)(\t-?[\d.]+){4}\t[^\t]*[^\t\d.][^\t]*(\t\d+\t\d+)?"
)


@dataclass(frozen=True)
class Header:
    line: int
    """The header's own line, or the one above the first row if there is no header."""
    delimiter: str
    names: list[str]
    columns: dict[str, int]
    """The column of each key of `_MEANINGS` that the table has."""
    order: str | None
    """Such as "xyxy". None for a box in a single cell."""
    box: tuple[int, ...]
    """The columns of the box, in that order."""

    @property
    def is_open_images(self) -> bool:
        return {"imageid", "labelname", "xmin"} <= set(map(_normalize, self.names))

    @property
    def is_guess(self) -> bool:
        """Whether the names leave open that x and y are the box's centre."""
        return self.order == "xywh" and self.box[0] == self.columns.get("x")

    def extra_columns(self) -> list[int]:
        used = {index for meaning, index in self.columns.items() if meaning not in _BOX_PARTS}
        used.update(self.box)
        return [index for index, name in enumerate(self.names) if name and index not in used]


def _normalize(name: str) -> str:
    return re.sub(r"\(.*?\)|[\W_]", "", name.lower())


def find_header(lines: list[str]) -> Header | None:
    """The first of the top lines that names an image and a box, under any common separator."""
    for number, line in enumerate(lines[:MAX_HEADER_LINE], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:_MAX_HEADER_LENGTH]], delimiter=delimiter), [])
            names = [cell.strip() for cell in cells]
            if _HEADERLESS_ROW.fullmatch("\t".join(names)):
                return _interpret(number - 1, delimiter, _HEADERLESS[: len(names)])
            if header := _interpret(number, delimiter, names):
                return header
    return None


def _interpret(line: int, delimiter: str, names: list[str]) -> Header | None:
    position: dict[str, int] = {}
    for index, name in enumerate(names):
        position.setdefault(_normalize(name), index)
    columns = {}
    for meaning, spellings in _MEANINGS.items():
        if present := [position[each] for each in spellings.split() if each in position]:
            columns[meaning] = present[0]
    if "file" not in columns and "name" in position and columns["label"] != position["name"]:
        columns["file"] = position["name"]
    if "x2" not in columns and "bbox" not in columns and not {"x0", "x1"} <= columns.keys():
        for short, long in (("w", "width"), ("h", "height")):  # then these measure the box
            if short not in columns and long in position:
                columns[short] = position[long]
                if columns[long] == position[long]:
                    del columns[long]
    for order, parts in _LAYOUTS:
        if "file" in columns and all(part in columns for part in parts):
            return Header(line, delimiter, names, columns, order, tuple(columns[p] for p in parts))
    return None


_FORMULA_START = re.compile(r"'*[=+\-@\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?")


def escape_formula(text: str) -> str:
    """A leading apostrophe makes a spreadsheet show the rest as text."""
    return f"'{text}" if _FORMULA_START.match(text) and not _NUMBER.fullmatch(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text[:1] == "'" and _FORMULA_START.match(text) else text
