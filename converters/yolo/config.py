"""A YOLO dataset's own description: Ultralytics' YAML or Darknet's `.data` file."""

import os
import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

from annot.converters.parsing import values
from annot.converters.parsing.text_files import read_head, read_lines
from annot.converters.parsing.yaml_files import load_yaml
from annot.converters.reading.class_lists import (
    MAX_CLASSES,
    ClassList,
    is_index,
    name_for_index,
    parse_class_names,
    read_class_list,
)
from annot.converters.reading.source import Source
from annot.errors import AmbiguityError
from annot.schema.splits import NO_SPLIT, known_split, split_name

SUFFIXES = (".yaml", ".yml", ".data")
TASKS = ("detect", "segment", "pose", "obb")
# `download` is code that Ultralytics runs, so it is neither used nor passed on.
RESERVED_KEYS = ("path", "names", "nc", "kpt_shape", "kpt_names", "flip_idx", "task", "download")
_HEAD_BYTES = 1_000_000  # of a file, searched for the keys of a config


@dataclass
class Config:
    """`splits` has the folders and list files of each split, as they are written."""

    file: str = ""
    root: str = ""
    names: ClassList | None = None
    names_file: str = ""
    is_source: bool = False
    """Whether the user named this file, and not its folder."""
    splits: dict[str | None, list[str]] = field(default_factory=dict)
    task: str | None = None
    keypoint_shape: tuple[int, int] | None = None
    keypoint_names: dict[int, list[str]] = field(default_factory=dict)
    flip_idx: list[int] | None = None
    extras: dict[str, Any] = field(default_factory=dict)


def config_files(source: Source) -> list[str]:
    def describes_data(file: str) -> bool:
        text = read_head(source.tree.path(file), _HEAD_BYTES)
        keys = set(re.findall(r"(?m)^\W{0,8}(\w+)\W?\s*[:=]", text.lower()))
        return "names" in keys or ("train" in keys and not keys.isdisjoint({"nc", "classes"}))

    return [file for file in source.tree.with_suffix(*SUFFIXES) if describes_data(file)]


def choose_config(source: Source) -> str | None:
    """The shallowest config; among equals, `data.yaml`, or any if all name the same classes."""
    files = config_files(source)
    min_depth = min((file.count("/") for file in files), default=0)
    top = [file for file in files if file.count("/") == min_depth]
    top = [file for file in top if posixpath.basename(file).lower() == "data.yaml"] or top
    if len(top) > 1 and len({read_config(source, file).names for file in top}) > 1:
        raise AmbiguityError(
            f"{' and '.join(map(source.tree.display_path, top))} list different classes. "
            "Give the one that you want as the source."
        )
    return top[0] if top else None


def read_config(source: Source, file: str) -> Config:
    if file.lower().endswith(".data"):
        return _read_darknet(source, file)
    return _read_ultralytics(source.tree.path(file), file)


def _read_ultralytics(path: str, file: str) -> Config:
    # YAML reads the class `no` as False and `01` as 1, so names are taken from a reading as text.
    typed = {str(key).lower(): value for key, value in load_yaml(path).items()}
    text = {key.lower(): value for key, value in load_yaml(path, as_text=True).items()}
    text = typed | text  # a key that YAML merges in from an anchor is among the typed ones alone
    config = Config(file, values.expect(text["path"], str, "path") if typed.get("path") else "")
    if "names" in typed and not typed["names"]:  # its entries may lack their indent
        numbered = {key: text[key] for key in text if is_index(key)}
        typed = values.without_keys(typed, *numbered) | {"names": numbered}
        text["names"] = numbered
    if typed.get("names"):
        config.names = ClassList(tuple(parse_class_names(text["names"])))
    elif typed.get("nc"):
        count = min(int(values.parse_number(text["nc"], "nc")), MAX_CLASSES)
        config.names = ClassList(tuple(map(name_for_index, range(count))))
    _read_splits_and_extras(config, typed, text)
    config.task = typed.get("task") if typed.get("task") in TASKS else None
    if shape := typed.get("kpt_shape"):
        config.keypoint_shape = parse_keypoint_shape(shape)
        if typed.get("kpt_names"):
            config.keypoint_names = _keypoint_names(text["kpt_names"], config.names)
    if typed.get("flip_idx"):
        config.flip_idx = values.parse_whole_numbers(typed["flip_idx"], "flip_idx")
    return config


def _read_splits_and_extras(config: Config, typed: dict[str, Any], text: dict[str, Any]) -> None:
    for key, value in typed.items():
        # annot writes a split of any name like this.
        by_annot = isinstance(value, str) and value.casefold() == f"images/{key}".casefold()
        if known_split(key) or key == NO_SPLIT or by_annot:
            split = split_name(value.partition("/")[2] if by_annot else key)
            entries = config.splits.setdefault(split, [])
            if value:
                paths = text[key] if isinstance(value, list) else [text[key]]
                entries += [values.expect(path, str, key) for path in paths]
        elif key not in RESERVED_KEYS:
            config.extras[key] = values.as_json(value)
    # Images without a split are listed under train as well, for Ultralytics.
    if unsplit := config.splits.get(None):
        train = config.splits.get("train", [])
        config.splits["train"] = [path for path in train if path not in unsplit]


def parse_keypoint_shape(given: Any) -> tuple[int, int]:
    shape = values.parse_whole_numbers(given, "kpt_shape")
    if len(shape) != 2 or shape[0] < 1 or shape[1] not in (2, 3):
        raise values.RecordError(f"kpt_shape must be a count and 2 or 3; got {given}")
    return shape[0], shape[1]


def _keypoint_names(given: Any, classes: ClassList | None) -> dict[int, list[str]]:
    """By class index. The file has one list for all classes, or one for each index or name."""
    names = classes.lines if classes else ()
    if isinstance(given, list):
        if not isinstance(given[0], list):
            given = [given] * max(len(names), 1)
        given = dict(enumerate(given))
    by_index = {}
    for key, points in values.expect(given, dict, "kpt_names").items():
        if not is_index(str(key)) and key not in names:
            raise values.RecordError(f"kpt_names has {key!r}, which is no class or class index")
        index = int(key) if is_index(str(key)) else names.index(key)
        by_index[index] = list(map(str, values.expect(points or [], list, "kpt_names of a class")))
    return by_index


def _read_darknet(source: Source, file: str) -> Config:
    lines = (line.partition("=") for _, line in read_lines(source.tree.path(file)))
    settings = {key.strip().lower(): value.strip() for key, _, value in lines if key[:1] != "#"}
    config = Config(file)
    names = locate(source, config, settings.get("names", ""))
    if names and os.path.isfile(names):
        config.names = read_class_list(names)
        config.names_file = os.path.relpath(names, source.tree.root).replace(os.sep, "/")
    for key, value in settings.items():
        name = posixpath.splitext(posixpath.basename(value))[0]
        if known_split(key) or key == name.lower() or name in source.tree.known_split_folders:
            config.splits[split_name(key if known_split(key) else name)] = [value]
    return config


def locate(source: Source, config: Config, entry: str, near: str | None = None) -> str | None:
    """Where a path in a config or list leads.

    Such paths start from some working directory of the past, so leading parts are dropped until
    one exists. Roboflow's `../train/images` means `train/images`, which is why that comes first.
    """
    entry = entry.replace("\\", "/")
    base = near or source.tree.path(posixpath.dirname(config.file))
    root = os.path.join(base, config.root.replace("\\", "/"))
    parts = [part for part in entry.split("/") if part not in ("", ".", "..")]
    tails = [os.path.join(base, *parts[start:]) for start in range(len(parts))]
    for path in (*tails[:1], os.path.join(root, entry), os.path.join(base, entry), *tails[1:]):
        path = os.path.normpath(path)
        inside = (path + os.sep).startswith(source.tree.root + os.sep)
        if entry and (inside or not source.confined) and os.path.exists(path):
            return path
    return None
