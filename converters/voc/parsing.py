"""From VOC files to plain columns. This runs in worker processes, so it imports little."""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from annot.converters.parsing import values
from annot.converters.parsing.xml_files import TAGS, Element, add_plain, parse_xml
from annot.converters.voc.pixels import OFFSETS, settle_convention
from annot.errors import AnnotError
from annot.schema import extras, rules

_PLAIN = frozenset({"name", "difficult", "truncated", "occluded", "score", "confidence"})

Document = tuple[str | None, tuple[int, int] | None, dict[str, Any], str, int]
"""The image's name and size, the other fields, the pixel convention and the number of objects."""


class Kind(NamedTuple):
    """What many objects have in common."""

    name: str
    difficult: bool
    truncated: bool
    occluded: bool
    extras: str | None


class Batch:
    """A file gives a document, an error, or None if it is other XML.

    `faults` has the line and error of each object left out, by the position of its file. The other
    objects follow each other in the columns.
    """

    def __init__(self, task: tuple[list[str], str | None]) -> None:
        paths, self._convention = task
        self.documents: list[Document | Exception | None] = []
        self.faults: dict[int, list[tuple[int, Exception]]] = {}
        self.kinds: list[Kind] = []
        self.kind_ids, self.lines = array("q"), array("q")
        self.scores: dict[int, str] = {}
        self.polygons: dict[int, list[list[float]]] = {}
        self._known: dict[tuple[str | None, ...], int] = {}
        self._header: dict[str, Any] = {}
        self._texts: list[Any] = []
        for path in paths:
            try:
                root = parse_xml(path)
            except (AnnotError, OSError) as error:
                self.documents.append(error)
            else:
                self.documents.append(self._read(root) if TAGS[root.tag] == "annotation" else None)
        self.corners: Sequence[Any] = self._texts
        with suppress(TypeError, ValueError):
            self.corners = array("d", map(float, self.corners))
        del self._known, self._texts

    def _read(self, root: Element) -> Document:
        header: dict[str, Any] = {f"@{key}": value for key, value in root.items() if "{" not in key}
        elements, size, named = [], {}, None
        for child in root:
            tag = TAGS[child.tag]
            if tag == "object":
                elements.append(child)
            elif tag == "objects":
                elements += child
            elif tag == "size":
                size = {TAGS[side.tag]: side.text for side in child}
            elif tag == "filename":
                named = (child.text or "").strip()
            else:
                add_plain(header, child)
        if (depth := (size.get("depth") or "").strip()) not in ("", "3"):
            header["#depth"] = depth
        convention = settle_convention(header, self._convention)
        header = self._header = self._header if header == self._header else header  # kept once
        before = len(self.lines)
        for element in elements:
            try:
                self._add(element, convention)
            except AnnotError as error:
                self.faults.setdefault(len(self.documents), []).append((element.sourceline, error))
        declared = values.declared_size(size.get("width"), size.get("height"))
        return named, declared, header, convention, len(self.lines) - before

    def _add(self, element: Element, convention: str) -> None:
        """Only direct children count: a `<part>` has a name and a box too, and is no object."""
        fields: dict[str, Any] = {}
        rest: dict[str, Any] = {}
        box = polygons = None
        for child in element:
            tag = TAGS[child.tag]
            if tag in _PLAIN:
                fields[tag] = child.text
            elif tag == "bndbox":
                if box is not None:
                    raise values.RecordError("the object has several <bndbox> elements")
                sides = {}
                for side in child:
                    sides[TAGS[side.tag]] = side.text
                try:
                    box = sides["xmin"], sides["ymin"], sides["xmax"], sides["ymax"]
                except KeyError as error:
                    raise values.RecordError(f"the field {error} is missing") from None
            elif tag == "polygon" and len(child) >= 6 and TAGS[child[0].tag] == "x1":
                polygons = [*(polygons or []), _ring(child, OFFSETS[convention][0])]
            elif tag != "pose" or child.text != "Unspecified":
                add_plain(rest, child)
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
        if (kind := self._known.get(key)) is None:
            self.kinds.append(_kind(fields, rest))
            kind = self._known[key] = len(self._known)
        if score := get("score") or get("confidence"):
            self.scores[len(self.lines)] = score
        if polygons:
            self.polygons[len(self.lines)] = polygons
        self.kind_ids.append(kind)
        self.lines.append(element.sourceline)
        self._texts += box


def _kind(fields: dict[str, Any], rest: dict[str, Any]) -> Kind:
    difficult, truncated, occluded = (values.flag(fields.get(name)) for name in Kind._fields[1:4])
    if fields.get("occluded") and not occluded:
        rest["occluded"] = False  # so that it is written again
    name = values.label((fields.get("name") or "").strip(), "<name>")
    return Kind(name, difficult, truncated, occluded, extras.pack({"voc": rest}))


def _ring(polygon: Element, offset: int) -> list[float]:
    ring = values.coordinates([corner.text for corner in polygon], "<polygon>")
    rules.RING_LENGTH.check("the number of a polygon's coordinates", len(ring))
    return [round(value - offset, rules.DECIMALS) for value in ring] if offset else ring
