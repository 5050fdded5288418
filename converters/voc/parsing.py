"""From VOC files to plain columns. This runs in worker processes, so it imports little.

VOC has three ways to count pixels, which are told apart by the program that wrote a file.
"""

import math
import re
from array import array
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from annot.converters.parsing import values
from annot.converters.parsing.text_files import ENCODING
from annot.converters.parsing.xml_files import BARE_TAGS, Element, add_plain, parse_xml
from annot.errors import AnnotError
from annot.schema import extras, rules

OFFSETS = {"plain": (0, 0, 0, 0), "devkit": (1, 1, 0, 0), "shifted": (1, 1, 1, 1)}
"""What each convention adds to edge coordinates x1, y1, x2, y2."""

# The root attribute in which annot states a convention that the header would not imply.
_CONVENTION_ATTRIBUTE = "@pixels"

_ORIGINAL_DATABASE = re.compile(r"The VOC20\d\d Database")
_TEXT_TAGS = frozenset({"name", "difficult", "truncated", "occluded", "score", "confidence"})
_MIN_RING_LENGTH = 6  # the x and y of three points


def settle_convention(header: dict[str, Any], chosen: str | None) -> str:
    """The chosen one, else the stated, else the implied. The header then states it if it must."""
    stated = header.pop(_CONVENTION_ATTRIBUTE, None)
    implied = _implied_convention(header)
    convention = chosen or implied
    if not chosen and stated in OFFSETS:
        convention = stated
    if convention != implied:
        header[_CONVENTION_ATTRIBUTE] = convention
    return convention


def _implied_convention(header: Mapping[str, Any]) -> str:
    source = header.get("source")
    database = str(source.get("database", "")) if isinstance(source, dict) else ""
    if _ORIGINAL_DATABASE.fullmatch(database):
        return "devkit"
    if database.startswith("roboflow."):
        by_supervision = header.get("folder") == "VOC" and "path" not in header
        return "devkit" if by_supervision else "shifted"
    return "plain"


Document = tuple[str | None, tuple[int, int] | None, dict[str, Any], str, int]
"""The image's name and size, the other fields, the pixel convention and the number of objects."""


class SharedFields(NamedTuple):
    """The fields that many objects have in common, which are sent back from a worker once."""

    name: str
    difficult: bool
    truncated: bool
    occluded: bool
    extras: str | None


class ParsedFiles:
    """A file gives a document, an error, or None if it is other XML.

    `errors` has the line and error of each object left out, by the position of its file. The other
    objects follow each other in the columns.
    """

    def __init__(self, task: tuple[list[str], str | None, str | None]) -> None:
        paths, self._convention, encoding = task
        self.documents: list[Document | Exception | None] = []
        self.errors: dict[int, list[tuple[int, Exception]]] = {}
        self.shared: list[SharedFields] = []
        self.shared_ids = array("q")
        self.lines = array("q")
        self.scores: dict[int, str] = {}
        self.polygons: dict[int, list[list[float]]] = {}
        self.degrees: dict[int, float] = {}
        """By how much a box is turned clockwise about its centre. Its corners are those before that."""
        self._shared_ids_by_key: dict[tuple[str | None, ...], int] = {}
        self._last_header: dict[str, Any] = {}
        self._corner_texts: list[Any] = []
        for path in paths:
            try:
                with ENCODING.set(encoding):
                    root = parse_xml(path)
            except (AnnotError, OSError) as error:
                self.documents.append(error)
            else:
                self.documents.append(
                    self._read_document(root) if BARE_TAGS[root.tag] == "annotation" else None
                )
        self.corners: Sequence[Any] = self._corner_texts
        with suppress(TypeError, ValueError):  # else the reader reports the bad ones
            self.corners = array("d", map(float, self.corners))
        del self._shared_ids_by_key, self._corner_texts

    def _read_document(self, root: Element) -> Document:
        header: dict[str, Any] = {f"@{key}": value for key, value in root.items() if "{" not in key}
        elements = []
        size = {}
        named = None
        for child in root:
            tag = BARE_TAGS[child.tag]
            if tag == "object":
                elements.append(child)
            elif tag == "objects":
                elements += child
            elif tag == "size":
                size = {BARE_TAGS[each.tag]: each.text for each in child}
            elif tag == "filename":
                named = (child.text or "").strip()
            else:
                add_plain(header, child)
        if (depth := (size.get("depth") or "").strip()) not in ("", "3"):
            header["#depth"] = depth
        convention = settle_convention(header, self._convention)
        if header == self._last_header:
            header = self._last_header  # one object is pickled once
        self._last_header = header
        before = len(self.lines)
        for element in elements:
            try:
                self._add_object(element, convention)
            except AnnotError as error:
                self.errors.setdefault(len(self.documents), []).append((element.sourceline, error))
        declared = values.declared_size(size.get("width"), size.get("height"))
        return named, declared, header, convention, len(self.lines) - before

    def _add_object(self, element: Element, convention: str) -> None:
        """Only direct children count: a `<part>` has a name and a box too, and is no object."""
        fields: dict[str, Any] = {}
        rest: dict[str, Any] = {}
        box: Any = None
        polygons, turned, degrees = None, None, 0.0
        for child in element:
            tag = BARE_TAGS[child.tag]
            if tag in _TEXT_TAGS:
                fields[tag] = child.text
            elif tag == "bndbox":
                if box is not None:
                    raise values.RecordError("the object has several <bndbox> elements")
                corners = {}
                for corner in child:
                    corners[BARE_TAGS[corner.tag]] = corner.text
                try:
                    box = corners["xmin"], corners["ymin"], corners["xmax"], corners["ymax"]
                except KeyError as error:
                    raise values.RecordError(f"the field {error} is missing") from None
            elif tag == "robndbox":
                turned = _turned_box(child)
            elif (
                tag == "polygon"
                and len(child) >= _MIN_RING_LENGTH
                and BARE_TAGS[child[0].tag] == "x1"
            ):
                polygons = [*(polygons or []), _ring(child, OFFSETS[convention][0])]
            elif tag != "pose" or child.text != "Unspecified":
                if tag == "attributes":
                    degrees = _take_rotation(child)
                add_plain(rest, child)
        if turned:
            box, degrees = turned
            rest.pop("type", None)
        if box is None and element.find("polygon/pt") is not None:
            raise values.RecordError(
                "this is the XML of the LabelMe website, which annot does not read"
            )
        if box is None:
            raise values.RecordError("the object has no <bndbox>")
        get = fields.get
        key = (
            get("name"),
            get("difficult"),
            get("truncated"),
            get("occluded"),
            repr(rest) if rest else None,
        )
        if (shared_id := self._shared_ids_by_key.get(key)) is None:
            self.shared.append(_shared_fields(fields, rest))
            shared_id = self._shared_ids_by_key[key] = len(self._shared_ids_by_key)
        if score := get("score") or get("confidence"):
            self.scores[len(self.lines)] = score
        if degrees:
            box = [values.parse_number(each, "a corner") for each in box]
            self.degrees[len(self.lines)] = degrees
        if polygons:
            self.polygons[len(self.lines)] = polygons
        self.shared_ids.append(shared_id)
        self.lines.append(element.sourceline)
        self._corner_texts += box


def _turned_box(robndbox: Element) -> tuple[tuple[float, ...], float]:
    """roLabelImg's centre, size and clockwise angle in radians."""
    given = {BARE_TAGS[each.tag]: each.text for each in robndbox}
    x, y, width, height, angle = (
        values.parse_number(given.get(name), name) for name in ("cx", "cy", "w", "h", "angle")
    )
    return (x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle)


def _take_rotation(attributes: Element) -> float:
    """CVAT's degrees. They are zeroed, lest they turn the enclosing box once more."""
    for value in attributes.iterfind("attribute[name='rotation']/value"):
        if math.isfinite(degrees := values.float_or_nan(value.text)) and degrees:
            value.text = "0.0"
            return degrees
    return 0.0


def _shared_fields(fields: dict[str, Any], rest: dict[str, Any]) -> SharedFields:
    difficult, truncated, occluded = (
        values.parse_flag(fields.get(name)) for name in ("difficult", "truncated", "occluded")
    )
    if fields.get("occluded") and not occluded:
        rest["occluded"] = False  # so that it is written again
    name = values.parse_label((fields.get("name") or "").strip(), "<name>")
    return SharedFields(name, difficult, truncated, occluded, extras.pack({"voc": rest}))


def _ring(polygon: Element, offset: int) -> list[float]:
    ring = values.parse_coordinates([corner.text for corner in polygon], "<polygon>")
    rules.RING_LENGTH.check("the number of a polygon's coordinates", len(ring))
    return [round(value - offset, rules.DECIMALS) for value in ring] if offset else ring
