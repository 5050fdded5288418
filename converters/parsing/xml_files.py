"""XML, read without entities or network, and its unmodelled elements as plain values."""

import re
from typing import Any

from lxml import etree

from annot.converters.parsing.text_files import (
    NOT_UTF8,
    as_utf8,
    declared_encoding,
    read_bytes,
    read_head,
)
from annot.converters.parsing.values import RecordError

type Element = Any

_SETTINGS = {
    "resolve_entities": False,
    "no_network": True,
    "remove_comments": True,
    "remove_pis": True,
}
_PARSER = etree.XMLParser(**_SETTINGS, remove_blank_text=False)
# Past line 65,535 libxml2 knows an element's line only from the text around it. So blank text is
# dropped only from a file that has too few bytes for that many lines.
_SMALL_FILE_BYTES = 65_535
_SMALL_FILE_PARSER = etree.XMLParser(**_SETTINGS, remove_blank_text=True)

_STATED_ENCODING = re.compile(rb"""\A(\s*<\?xml[^>]*?)\s+encoding\s*=\s*["'][^"']*["']""")

_TEXT_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"}
)
_ATTRIBUTE_ESCAPES = _TEXT_ESCAPES | str.maketrans({"\t": "&#9;", "\n": "&#10;"})
_NEEDS_ESCAPE = re.compile(f"[{''.join(map(chr, _ATTRIBUTE_ESCAPES))}]")


def parse_xml(path: str) -> Element:
    content = read_bytes(path)
    if declared_encoding(content):  # which overrules the one that the XML itself declares
        content = _STATED_ENCODING.sub(rb"\1", as_utf8(content), count=1)
    text = content.lstrip()  # a blank line above the declaration is not well-formed, but is clear
    parser = _SMALL_FILE_PARSER if len(text) < _SMALL_FILE_BYTES else _PARSER
    try:
        root = etree.fromstring(text, parser)
    except etree.XMLSyntaxError as error:
        reason = re.sub(r", line \d+, column \d+.*", "", error.msg or "", flags=re.DOTALL).strip()
        blank_lines = content.count(b"\n", 0, len(content) - len(text))
        line = (error.lineno or 1) + blank_lines
        is_encoding = error.code == etree.ErrorTypes.ERR_INVALID_ENCODING
        message = NOT_UTF8 if is_encoding else f"the XML is malformed: {reason}"
        raise RecordError(message, line) from None
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and (dtd.entities() or any(True for _ in root.iter(etree.Entity))):
        raise RecordError("the XML declares entities, which annot does not resolve", 1)
    return root


def root_tag(path: str) -> str | None:
    """The name of the first element, from the head of a file that may be broken further on."""
    without_comments = re.sub(r"(?s)<!--.*?-->", "", read_head(path))
    match = re.search(r"<(?:\w+:)?([A-Za-z]\w*)", without_comments)
    return match[1].lower() if match else None


class _TagNames(dict[str, str]):
    def __missing__(self, tag: str) -> str:
        self[tag] = tag.rpartition("}")[2].lower()
        return self[tag]


BARE_TAGS = _TagNames()
"""A tag without its namespace, in lower case."""


def to_plain(element: Element) -> Any:
    """Text for a bare leaf, else a dict: "@name" for attributes and a list for a repeated child."""
    text = (element.text or "").strip()
    if not len(element) and not element.keys():
        return text
    plain: dict[str, Any] = {f"@{key}": value for key, value in element.items() if "{" not in key}
    if text:
        plain["#text"] = text
    for child in element:
        add_plain(plain, child)
    return plain


def add_plain(plain: dict[str, Any], element: Element) -> None:
    tag = element.tag.rpartition("}")[2]
    value = to_plain(element)
    plain[tag] = [*as_list(plain[tag]), value] if tag in plain else value


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def escape(text: str, escapes: dict[int, str] = _TEXT_ESCAPES) -> str:
    return text.translate(escapes) if _NEEDS_ESCAPE.search(text) else text


def attributes_xml(plain: dict[str, Any]) -> str:
    text = ""
    for key, value in plain.items():
        if key[0] == "@":
            text += f' {key[1:]}="{escape(str(value), _ATTRIBUTE_ESCAPES)}"'
    return text


def children_xml(plain: dict[str, Any], depth: int) -> str:
    return "".join(
        [to_xml(tag, value, depth) for tag, value in plain.items() if tag[0] not in "@#"]
    )


def to_xml(tag: str, value: Any, depth: int) -> str:
    """The inverse of `to_plain`, indented by tabs."""
    indent = "\t" * depth
    if isinstance(value, list):
        return "".join(to_xml(tag, item, depth) for item in value)
    if not isinstance(value, dict):
        return f"{indent}<{tag}>{escape(str(value))}</{tag}>\n"
    children = children_xml(value, depth + 1)
    inner = escape(value.get("#text", ""))
    if children:
        inner += f"\n{children}{indent}"
    return f"{indent}<{tag}{attributes_xml(value)}>{inner}</{tag}>\n"
