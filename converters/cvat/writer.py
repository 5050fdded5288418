"""Writing CVAT's XML for images: one task for each split."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from annot.converters.parsing.values import is_integer_id, number_text, xy_pairs
from annot.converters.parsing.xml_files import as_list, attributes_xml, to_xml
from annot.converters.tasks import CVAT_TAG, has_cvat_tasks
from annot.converters.writing.job import Job
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.schema.extras import SHAPES
from annot.schema.rle import patch_of, runs_of_pixels
from annot.schema.rows import Annotation, Box, Sample

_ATTRIBUTE_FLAGS = ("crowd", "difficult", "truncated")


def write(job: Job) -> None:
    labels, keypoint_names = _labels(job, job.dataset)
    if has_cvat_tasks(job.dataset):
        labels.append({"name": CVAT_TAG, "type": "tag", "attributes": ""})
    for name, part in job.splits():
        job.place_images(part, f"{name}/images")
        task = {
            "size": len(part),
            "mode": "annotation",
            "subset": name,
            "labels": {"label": labels},
        }
        with open(job.path(f"{name}/annotations.xml"), "x", encoding="utf-8", newline="\n") as out:
            out.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n')
            out.write(to_xml("version", "1.1", 1) + to_xml("meta", {"task": task}, 1))
            for key, sample in zip(_image_ids(part), track(part, "Writing CVAT")):
                out.write(_image(job, sample, key, keypoint_names))
            out.write("</annotations>\n")


def _image_ids(dataset: Dataset) -> Sequence[object]:
    """CVAT's own frame numbers are kept, if each image has a different one."""
    ids: list[str | None] = dataset.images["source_id"].to_pylist()
    from_cvat = all(source.format == "cvat" for source in dataset.manifest.sources)
    return ids if from_cvat and len(set(ids) - {None}) == len(ids) else range(len(ids))


def _labels(job: Job, dataset: Dataset) -> tuple[list[dict[str, Any]], dict[str, list[str]]]:
    """CVAT takes only the attributes and skeleton points that the labels declare."""
    used = [name for name in ("score", *_ATTRIBUTE_FLAGS) if dataset.has(name).any()]
    with_keypoints = dataset.annotations.filter(dataset.has("keypoints"))
    counts: dict[int, int] = {}
    for index, points in zip(
        with_keypoints["category_id"].to_pylist(), with_keypoints["keypoints"].to_pylist()
    ):
        counts[index] = max(counts.get(index, 0), len(points) // 3)
    labels, keypoint_names = [], {}
    for index, category in enumerate(dataset.classes):
        label = {"name": category.name, "type": "any", **job.extras_of(category)}
        labels.append(label | {"attributes": {"attribute": _attributes(label, used)}})
        names = list(category.keypoint_names or ())
        names += [str(number + 1) for number in range(len(names), counts.get(index, 0))]
        keypoint_names[category.name] = names
        if names:
            labels[-1]["type"] = "skeleton"
            labels += [
                {"name": name, "type": "points", "attributes": "", "parent": category.name}
                for name in names
            ]
    return labels, keypoint_names


def _attributes(label: dict[str, Any], used: list[str]) -> list[dict[str, Any]]:
    """The attributes that the source declared for a label, and those that annot's fields need."""
    declared = []
    for holder in as_list(label.get("attributes")):
        if isinstance(holder, dict):
            declared += [
                each for each in as_list(holder.get("attribute")) if isinstance(each, dict)
            ]
    names = [each.get("name") for each in declared]
    return declared + [_attribute_declaration(name) for name in used if name not in names]


def _attribute_declaration(name: str) -> dict[str, str]:
    kind, default = ("text", "") if name == "score" else ("checkbox", "false")
    return {
        "name": name,
        "mutable": "False",
        "input_type": kind,
        "default_value": default,
        "values": default,
    }


def _image(job: Job, sample: Sample, key: object, keypoint_names: dict[str, list[str]]) -> str:
    rest = job.extras_of(sample)
    head = {
        "@id": key,
        "@name": sample.path,
        "@width": sample.width,
        "@height": sample.height,
        **rest,
    }
    own = [job.extras_of(each) for each in sample.annotations]
    # A skeleton is tied to its box by a group, whose number must be a new one.
    groups = [fields.get("@group_id", "") for fields in own]
    group = max(map(int, filter(is_integer_id, groups)), default=0)
    children = []
    for annotation, fields in zip(sample.annotations, own):
        tag, shape = _shape(annotation, fields)
        if annotation.keypoints:
            group += 1
            shape["@group_id"] = group
            children.append(to_xml("skeleton", _skeleton(annotation, keypoint_names, group), 2))
        children.append(to_xml(tag, shape, 2))
    children += [
        to_xml(tag, shape, 2) for each in rest.get(SHAPES, ()) for tag, shape in each.items()
    ]
    return f"\t<image{attributes_xml(head)}>\n{''.join(children)}\t</image>\n"


def _point_list(flat: Any) -> str:
    return ";".join(",".join(map(number_text, pair)) for pair in xy_pairs(flat))


def _shape(annotation: Annotation, rest: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    shape: dict[str, Any] = {"@label": annotation.label, "@occluded": int(annotation.occluded)}
    corners = annotation.box.xyxy
    if annotation.polygons:
        tag = "polygon"
        shape["@points"] = _point_list(annotation.polygons[0])
    elif annotation.rle:
        patch, left, top = patch_of(asdict(annotation.rle))
        tag = "mask"
        shape["@rle"] = ", ".join(map(str, runs_of_pixels(patch.ravel())))
        shape |= {"@left": left, "@top": top, "@width": patch.shape[1], "@height": patch.shape[0]}
    else:
        tag = "box"
        if rotation := annotation.rotation:
            centre = annotation.box.to_format("cxcywh")[:2]
            corners = Box.from_format([*centre, rotation.width, rotation.height], "cxcywh").xyxy
            shape["@rotation"] = number_text(rotation.degrees % 360)
        shape |= dict(zip(("@xtl", "@ytl", "@xbr", "@ybr"), map(number_text, corners)))
    flags = {name: "true" for name in _ATTRIBUTE_FLAGS if getattr(annotation, name)}
    attributes = rest.pop("attributes", {}) | flags
    if annotation.score is not None:
        attributes["score"] = repr(annotation.score)
    children = [{"@name": name, "#text": text} for name, text in attributes.items()]
    return tag, shape | {"@z_order": 0} | rest | {"attribute": children}


def _skeleton(annotation: Annotation, names: dict[str, list[str]], group: int) -> dict[str, Any]:
    flat = annotation.keypoints or ()
    points = [
        {
            "@label": name,
            "@outside": int(visibility <= 0),
            "@occluded": int(visibility == 1),
            "@points": _point_list([x, y]),
        }
        for name, x, y, visibility in zip(
            names[annotation.label], flat[0::3], flat[1::3], flat[2::3]
        )
    ]
    return {"@label": annotation.label, "@z_order": 0, "@group_id": group, "points": points}
