"""Writing CVAT's XML for images: one task for each split."""

from dataclasses import asdict
from typing import Any

from annot.converters.cvat.reader import ATTRIBUTE_FLAGS
from annot.converters.parsing.values import is_integer, number_text, pairs
from annot.converters.parsing.xml_files import as_list, attributes_xml, to_xml
from annot.converters.writing.job import Job
from annot.runtime.progress import track
from annot.schema.dataset import Dataset
from annot.schema.extras import SHAPES
from annot.schema.rle import patch_of, runs_of_pixels
from annot.schema.rows import Annotation, Box, Sample


def write(job: Job) -> None:
    labels, keypoint_names = _labels(job, job.dataset)
    for name, part in job.splits():
        job.place_images(part, f"{name}/images")
        meta = {
            "task": {
                "size": len(part),
                "mode": "annotation",
                "subset": name,
                "labels": {"label": labels},
            }
        }
        with open(job.path(f"{name}/annotations.xml"), "x", encoding="utf-8", newline="\n") as out:
            out.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n')
            out.write(to_xml("version", "1.1", 1) + to_xml("meta", meta, 1))
            given = part.images["source_id"].to_pylist()
            from_cvat = all(source.format == "cvat" for source in part.manifest.sources)
            keys = (
                given if from_cvat and len(set(given) - {None}) == len(given) else range(len(part))
            )
            for key, sample in zip(keys, track(part, "Writing CVAT")):
                out.write(_image(job, sample, key, keypoint_names))
            out.write("</annotations>\n")


def _labels(job: Job, dataset: Dataset) -> tuple[list[dict[str, Any]], dict[str, list[str]]]:
    """CVAT takes only the attributes and skeleton points that the labels declare."""
    used = [name for name in ("score", *ATTRIBUTE_FLAGS) if dataset.has(name).any()]
    posed = dataset.annotations.filter(dataset.has("keypoints"))
    counts: dict[int, int] = {}
    for index, points in zip(posed["category_id"].to_pylist(), posed["keypoints"].to_pylist()):
        counts[index] = max(counts.get(index, 0), len(points) // 3)
    labels, keypoint_names = [], {}
    for index, category in enumerate(dataset.classes):
        label = {"name": category.name, "type": "any", **job.own(category)}
        holders = (each for each in as_list(label.get("attributes")) if isinstance(each, dict))
        given = (each for holder in holders for each in as_list(holder.get("attribute")))
        declared = [each for each in given if isinstance(each, dict)]
        declared = declared + [
            _attribute(n) for n in used if all(d.get("name") != n for d in declared)
        ]
        labels.append(label | {"attributes": {"attribute": declared}})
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


def _attribute(name: str) -> dict[str, str]:
    kind, default = ("text", "") if name == "score" else ("checkbox", "false")
    return {
        "name": name,
        "mutable": "False",
        "input_type": kind,
        "default_value": default,
        "values": default,
    }


def _image(job: Job, sample: Sample, key: object, keypoint_names: dict[str, list[str]]) -> str:
    rest = job.own(sample)
    head = {
        "@id": key,
        "@name": sample.path,
        "@width": sample.width,
        "@height": sample.height,
        **rest,
    }
    own = [job.own(each) for each in sample.annotations]
    group = max((int(g) for each in own if is_integer(g := each.get("@group_id", ""))), default=0)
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
    return ";".join(",".join(map(number_text, pair)) for pair in pairs(flat))


def _shape(annotation: Annotation, rest: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    shape: dict[str, Any] = {"@label": annotation.label, "@occluded": int(annotation.occluded)}
    corners = annotation.box.xyxy
    if annotation.polygons:
        tag, shape["@points"] = "polygon", _point_list(annotation.polygons[0])
    elif annotation.rle:
        patch, left, top = patch_of(asdict(annotation.rle))
        tag, shape["@rle"] = "mask", ", ".join(map(str, runs_of_pixels(patch.ravel())))
        shape |= {"@left": left, "@top": top, "@width": patch.shape[1], "@height": patch.shape[0]}
    else:
        tag = "box"
        if turn := annotation.rotation:
            centre = annotation.box.to_format("cxcywh")[:2]
            corners = Box.from_format([*centre, turn.width, turn.height], "cxcywh").xyxy
            shape["@rotation"] = number_text(turn.degrees % 360)
        shape |= dict(zip(("@xtl", "@ytl", "@xbr", "@ybr"), map(number_text, corners)))
    attributes = rest.pop("attributes", {}) | {
        n: "true" for n in ATTRIBUTE_FLAGS if getattr(annotation, n)
    }
    if annotation.score is not None:
        attributes["score"] = repr(annotation.score)
    children = [{"@name": name, "#text": text} for name, text in attributes.items()]
    return tag, shape | {"@z_order": 0} | rest | {"attribute": children}


def _skeleton(annotation: Annotation, names: dict[str, list[str]], group: int) -> dict[str, Any]:
    flat = annotation.keypoints or ()
    points = [
        {
            "@label": name,
            "@outside": int(v <= 0),
            "@occluded": int(v == 1),
            "@points": _point_list([x, y]),
        }
        for name, x, y, v in zip(names[annotation.label], flat[0::3], flat[1::3], flat[2::3])
    ]
    return {"@label": annotation.label, "@z_order": 0, "@group_id": group, "points": points}
