"""Reading CVAT's XML for images, and its tracks for video."""

import re
from functools import partial
from typing import Any

from annot.converters.parsing import values
from annot.converters.parsing.xml_files import Element, parse_xml, root_tag, to_plain
from annot.converters.reading.box_batches import BoxFields
from annot.converters.reading.draft import EMPTY_MASK, ROUND_AS_BOX, Draft
from annot.converters.reading.image_records import ImageRecord
from annot.converters.reading.source import Source
from annot.converters.tasks import CVAT_TAG, settle_task
from annot.errors import DataError
from annot.notes import Note
from annot.runtime.progress import track
from annot.schema import shapes
from annot.schema.box_formats import BoxFormat
from annot.schema.rle import mask_extent, pixels_of, rle_from_patch, runs_of
from annot.schema.rows import Category
from annot.schema.splits import split_name

OUTSIDE = Note("track-outside", "track shape", "marked outside passed over", "info")
_FRAME_FILE = re.compile(r"(?:^|/)frame_(\d{6})\.\w+$")
_WITH_AREA = ("box", "polygon", "mask", "ellipse")
_GEOMETRY = frozenset(
    {"label", "occluded", "xtl", "ytl", "xbr", "ybr", "rotation", "points", "rle", "left", "top"}
    | {"width", "height", "cx", "cy", "rx", "ry", "frame", "outside"}
)


def detect(source: Source) -> str | None:
    tree = source.tree
    return next((f for f in tree.sample(".xml") if root_tag(tree.path(f)) == "annotations"), None)


def read(draft: Draft) -> None:
    tree = draft.source.tree
    for file in tree.with_suffix(".xml"):
        with draft.record(file):
            root = parse_xml(tree.path(file))
            if root.tag == "annotations":
                _read_file(draft, file, root)


def _read_file(draft: Draft, file: str, root: Element) -> None:
    has_tasks = _declare_classes(draft, root)
    split = split_name(root.findtext("meta/*/subset")) or draft.source.tree.split_of_file(file)
    elements = root.findall("image")
    draft.images.read_ahead(each.get("name", "") for each in elements)
    for element in track(elements, "Reading CVAT"):
        with draft.record(file, element.sourceline, partial(_box_count, element)):
            _read_image(draft, file, element, split, has_tasks)
    if root.find("track") is not None:
        _read_tracks(draft, file, root, split)


def _box_count(image: Element) -> int:
    return sum(shape.tag in _WITH_AREA for shape in image)


def _declare_classes(draft: Draft, root: Element) -> bool:
    """Whether the tag of annot's tasks is among the labels. It is no class."""
    labels = root.findall("meta/*/labels/label")
    has_tasks = False
    for label in labels:
        name = label.findtext("name")
        if name == CVAT_TAG and label.findtext("type") == "tag":
            has_tasks = True
        elif label.find("parent") is None and name and name.strip():
            points = [
                each.findtext("name", "") for each in labels if each.findtext("parent") == name
            ]
            rest = values.without_keys(to_plain(label), "name")
            rest = {key: value for key, value in rest.items() if value not in ("", "any")}
            draft.classes.declare(
                Category(name.strip(), keypoint_names=points or None, extras={"cvat": rest})
            )
    return has_tasks


def _read_image(
    draft: Draft, file: str, element: Element, split: str | None, is_task: bool
) -> None:
    given = dict(element.items())
    image = draft.images.add(
        values.parse_label(given.pop("name", None), "name"),
        file,
        element.sourceline,
        declared_size=values.declared_size(given.pop("width", None), given.pop("height", None)),
        expects_size=True,
        split=split_name(given.pop("subset")) if "subset" in given else split,
        source_id=given.pop("id", None),
        extras={f"@{key}": value for key, value in given.items()},
    )
    if is_task:
        _settle_task(image, element)
    # A skeleton has no box of its own. Grouped with another shape, it is that object's keypoints.
    objects = [each for each in element if each.tag in ("box", "polygon", "mask")]
    owners = {
        (each.get("group_id"), each.get("label")): each for each in objects if each.get("group_id")
    }
    skeletons: dict[Element, Element] = {}
    for skeleton in element.iterfind("skeleton"):
        if (owner := owners.get((skeleton.get("group_id"), skeleton.get("label")))) is not None:
            skeletons.setdefault(owner, skeleton)
    attached = set(skeletons.values())
    for shape in element:
        if shape not in attached:
            with draft.box_record(image, shape.sourceline):
                _add_shape(draft, image, shape, shape.get("label"), skeletons.get(shape), {})


def _settle_task(image: ImageRecord, element: Element) -> None:
    """A person has checked it if they took the tag away, or drew or changed a shape."""
    tags = element.findall(f"tag[@label='{CVAT_TAG}']")
    for tag in tags:
        element.remove(tag)
    edited = any(shape.get("source") in ("manual", "semi-auto") for shape in element)
    settle_task(image, edited or not tags, len(element) > 0)


def _read_tracks(draft: Draft, file: str, root: Element, split: str | None) -> None:
    """A project has several videos, whose frames are told apart by the task and subset of a track."""
    tasks: dict[str | None, Element] = {
        each.findtext("id"): each for each in root.iterfind("meta//task")
    }
    tree, pictures = draft.source.tree, draft.source.finder.files
    frames: dict[tuple[str | None, int], ImageRecord] = {}
    task_of: dict[tuple[str | None, int], str | None] = {}

    def frame(number: int, split: str | None, task: str | None = None) -> ImageRecord:
        key = split, number
        if task and task_of.setdefault(key, task) != task:
            raise values.RecordError(
                f"frame {number} is in two tasks of one subset; export each task by itself"
            )
        if key not in frames:
            described: Element = tasks.get(task, root)
            size = described.find(".//original_size")
            frames[key] = draft.images.add(
                f"frame_{number:06d}.png",
                file,
                declared_size=None
                if size is None
                else values.declared_size(size.findtext("width"), size.findtext("height")),
                expects_size=True,
                split=split,
                source_id=str(number),
            )
        return frames[key]

    numbered = [(each, found) for each in pictures if (found := _FRAME_FILE.search(each.relative))]
    if pictures and not numbered and root.find("image") is None:
        raise DataError(
            "a CVAT export for video names no files, and these images are not called frame_000000. "
            'Export the task as "CVAT for images" instead'
        )
    by_subset = root.find("track[@subset]") is not None
    for picture, found in numbered:  # frames that no track enters are images too
        folder = picture.relative.rpartition("/")[0].rpartition("/")[2]
        own = tree.split_of_folder(picture.relative) or (
            None if folder in ("", "images") else split_name(folder)
        )
        frame(int(found[1]), own if by_subset and own else split)
    for element in root.iterfind("track"):
        for shape in element:
            with draft.record(file, shape.sourceline, boxes=1) as record:
                if values.parse_flag(shape.get("outside")):
                    draft.note(OUTSIDE, file, shape.sourceline)
                    continue
                number = int(values.parse_number(shape.get("frame"), "frame"))
                own = split_name(element.get("subset")) if by_subset else split
                record.image = image = frame(number, own, element.get("task_id"))
                extras = {"@track_id": element.get("id")}
                _add_shape(draft, image, shape, element.get("label"), None, extras)


def _add_shape(
    draft: Draft,
    image: ImageRecord,
    shape: Element,
    label: str | None,
    skeleton: Element | None,
    extras: dict[str, Any],
) -> None:
    line = shape.sourceline
    if shape.tag == "skeleton":
        skeleton = shape
    keypoints = [] if skeleton is None else _keypoints(skeleton)
    if shape.tag not in _WITH_AREA and not any(keypoints[2::3]):
        draft.add_shape_without_area(image, {shape.tag: to_plain(shape)}, line)
        return
    fields = _box_fields(shape, extras)
    if skeleton is not None:
        fields["keypoints"] = keypoints or None
        extras.pop("@group_id", None)
    if label:
        label = label.strip()
    degrees = values.parse_number(shape.get("rotation", 0), "rotation")
    box: Any
    if shape.tag == "polygon":
        draft.add_polygon(image, label, _points(shape), line, **fields)
        return
    if shape.tag == "mask":
        box, fields["rle"] = _read_mask(draft, image, shape)
    elif shape.tag == "skeleton":
        box = shapes.visible_extent(keypoints)
    elif shape.tag == "ellipse":
        cx, cy, rx, ry = _numbers(shape, "cx", "cy", "rx", "ry")
        box = shapes.ellipse_extent((cx, cy), (rx, ry), degrees)
        draft.note(ROUND_AS_BOX, image.label_file, line)
    else:
        box = _numbers(shape, "xtl", "ytl", "xbr", "ybr")
        if degrees:
            box, fields["rotation"] = shapes.turned_box(box, degrees)
    draft.add_box(image, label, box, BoxFormat.XYXY, line, **fields)


def _box_fields(shape: Element, extras: dict[str, Any]) -> BoxFields:
    """What has no field is added to `extras`."""
    extras |= {f"@{key}": value for key, value in shape.items() if key not in _GEOMETRY}
    attributes = {
        each.get("name", ""): each.text or "" for each in shape if each.tag == "attribute"
    }
    fields: BoxFields = {
        "crowd": values.parse_flag(attributes.pop("crowd", None)),
        "difficult": values.parse_flag(attributes.pop("difficult", None)),
        "truncated": values.parse_flag(attributes.pop("truncated", None)),
        "occluded": values.parse_flag(shape.get("occluded")),
        "extras": extras,
    }
    # A label may have an attribute of this name that means something else.
    if 0 <= values.float_or_nan(attributes.get("score")) <= 1:
        fields["score"] = attributes.pop("score")
    if attributes:
        extras["attributes"] = attributes
    return fields


def _read_mask(
    draft: Draft, image: ImageRecord, shape: Element
) -> tuple[Any, dict[str, Any] | None]:
    """The box and the mask. CVAT's runs go along the rows of the mask's frame."""
    left, top, width, height = map(int, _numbers(shape, "left", "top", "width", "height"))
    counts = values.required(shape.attrib, "rle").strip()
    runs = values.parse_whole_numbers(counts.split(",") if counts else [], "rle")
    if not any(runs[1::2]):
        draft.note(EMPTY_MASK, image.label_file, shape.sourceline)
        return (left, top, left + width, top + height), None
    patch = pixels_of(runs_of(runs, height, width)).reshape(height, width)
    rle = rle_from_patch(patch, left, top, image.known_size())
    return mask_extent(rle), rle


def _numbers(shape: Element, *names: str) -> list[float]:
    return [values.parse_number(shape.get(name), name) for name in names]


def _points(shape: Element) -> list[float]:
    return values.parse_points(
        re.split("[,;]", values.required(shape.attrib, "points").strip("; ")), "points"
    )


def _keypoints(skeleton: Element) -> list[float]:
    flat: list[float] = []
    for point in skeleton.iterfind("points"):
        x, y, *more = _points(point)
        if more:
            raise values.RecordError("a keypoint must be one point", point.sourceline)
        flat += [x, y, _visibility(point)]
    return flat


def _visibility(point: Element) -> int:
    """As COCO counts it."""
    if values.parse_flag(point.get("outside")):
        return 0
    return 1 if values.parse_flag(point.get("occluded")) else 2
