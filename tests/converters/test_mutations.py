"""Damaged files give a dataset or a located error, and never a traceback."""

import copy
import json
import os
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import yaml
from lxml import etree

import annot
from annot import Annotation, Box, Dataset, Rle, Rotation, Sample
from annot.converters.reading.image_records import ImageRecords
from annot.schema import rle, shapes
from tests.support import FORMATS, picture, put

ROUNDS = 2 * int(os.environ.get("ANNOT_EXAMPLES", "30"))
JUNK = [
    b"",
    b"null",
    b"[]",
    b"{}",
    b'""',
    b"-1",
    b"1e400",
    b"NaN",
    b"true",
    b"99999999999999999999",
    b'"x"',
    b"[[]]",
    b"0.5",
    b"\xff",
    b"\x00",
    b"../x",
    b"1e9",
]
TOKEN = re.compile(
    rb'"[^"\n]*"|-?[\d.]+|\[[^\[\]]*\]|\{[^{}]*\}|(?<=>)[^<\n]+|<(\w+)>[^<]*</\1>|[A-Za-z_]+'
)


def mutated(content, dice):
    tokens, lines = list(TOKEN.finditer(content)), content.split(b"\n")
    at, line = dice.randrange(len(content) + 1), dice.randrange(len(lines))
    match dice.choice(
        ["token"] * 6 + ["cut", "byte", "drop line", "repeat line"] if tokens else ["byte"]
    ):
        case "token":
            token = dice.choice(tokens)
            return content[: token.start()] + dice.choice(JUNK) + content[token.end() :]
        case "cut":
            return content[:at]
        case "byte":
            return content[:at] + bytes([dice.randrange(256)]) + content[at + 1 :]
        case "drop line":
            return b"\n".join(lines[:line] + lines[line + 1 :])
    return b"\n".join(lines[: line + 1] + lines[line:])


def rich_dataset():
    xyxy, turn = shapes.rotated_box((50, 50), 30, 20, 30)
    mask = Rle(**rle.rle_from_patch(np.tri(6, 6, dtype=bool), 4, 4, (200, 100)))
    objects = [
        Annotation("fox", Box(20, 30, 80, 70), score=0.5, difficult=True, keypoints=[25, 35, 2]),
        Annotation("owl", Box(10, 10, 30, 40), polygons=[[10, 10, 30, 12, 20, 40]]),
        Annotation("owl", Box(*xyxy), rotation=Rotation(**turn)),
        Annotation("fox", Box(4, 4, 10, 10), rle=mask),
    ]
    return Dataset.from_samples(
        Sample(f"{name}.jpg", 200, 100, objects, split=name, file=picture(f"{name}.jpg"))
        for name in ("train", "val")
    )


@pytest.mark.parametrize("format", FORMATS)
def test_a_damaged_file_gives_a_dataset_or_a_located_error(format):
    annot.write(rich_dataset(), "data", format)
    files = sorted(f for f in Path("data").rglob("[!.]*") if f.is_file() and f.suffix != ".jpg")
    dice, refusals = random.Random(format), 0
    for round in range(ROUNDS):
        file = dice.choices(files, [f.stat().st_size for f in files])[0]
        original = file.read_bytes()
        file.write_bytes(mutated(original, dice))
        try:
            dataset = annot.read("data", format, skip_invalid=round % 2 == 1)
        except annot.DataError as error:
            refusals += 1
            assert all(each.file for each in error.findings)
            assert error.findings or "data" in error.message, error
        else:
            assert len(list(dataset)) == len(dataset)
            if round % 3 == 0 and any(sample.annotations for sample in dataset):
                annot.write(dataset, f"out{round}", format, images="none", skip_invalid=True)
        file.write_bytes(original)
    assert refusals


VALUES = [None, True, -1, 0.5, 10**30, "", "x", "http://[", [], [None], ["x"], [[]], {}, {"x": {}}]
TEXTS = ["", "x", "-1", "0", "0.5", "1e30", "nan", "1,2,3", "\N{SUPERSCRIPT TWO}", "http://["]
SIZED = {"original_width": 200, "original_height": 100}
REGION = {"x": 10, "y": 30, "width": 30, "height": 40}
SPAN = {"label": "fox", "points": [[20, 30], [80, 70]]}
RESULTS = [
    {"id": "r", "type": "rectangle", **SIZED, "value": REGION},
    {"id": "r", "type": "labels", "value": {"labels": ["fox"]}},
    {
        "type": "ellipselabels",
        "value": {"x": 9, "y": 9, "radiusX": 2, "radiusY": 3, "labels": ["o"]},
    },
    {"type": "choices", "from_name": "time", "value": {"choices": ["day"]}},
]
# What other tools write, and annot does not.
FOREIGN = {
    "coco": {
        "a.json": {
            "info": {"year": 2020},
            "images": [{"id": 1, "file_name": "a.jpg", "coco_url": "http://localhost/a.jpg"}],
            "categories": [
                {"id": 0, "name": "all", "supercategory": "none"},
                {"id": 1, "name": "fox", "supercategory": "all", "keypoints": ["l", "r"]}
                | {"skeleton": [[1, 2]], "flip_idx": [1, 0]},
            ],
            "annotations": [
                {"image_id": 1, "category_id": 1, "keypoints": [1, 1, 2, 9, 9, 2]},
                {"image_id": 1, "category_id": 1, "attributes": {"occluded": True}}
                | {"segmentation": {"size": [100, 200], "counts": [5, 5, 19990]}},
            ],
        }
    },
    "labelstudio": {
        "a.json": [
            {
                "id": 1,
                "data": {"image": "/data/local-files/?d=a.jpg", "shop": 4},
                "annotations": [
                    {"completed_by": {"id": 1}, "updated_at": "1", "result": RESULTS[:1]},
                    {"completed_by": 2, "updated_at": "2", "result": RESULTS},
                ],
                "predictions": [{"score": 0.5, "result": RESULTS[:1]}],
                "drafts": [{"result": []}],
            }
        ]
    },
    "prodigy": {
        "a.json": [
            {"image": "a.jpg", "spans": [SPAN], "answer": "reject", "_timestamp": 1},
            {"image": "a.jpg", "spans": [SPAN], "answer": "accept", "_timestamp": 2},
            {"image": "a.jpg", "spans": [SPAN, {"points": [[1, 1]]}], "answer": "accept"}
            | {"_timestamp": 3, "_annotator_id": "set-one", "meta": {"file": "a.jpg"}},
        ]
    },
    "labelme": {
        "a.json": {
            "imagePath": "b.jpg",
            "imageData": None,
            "shapes": [SPAN | {"shape_type": kind} for kind in ("circle", "line", "mask")],
        }
    },
    "imagefolder": {
        "metadata.jsonl": {
            "image": {"path": "a.jpg", "bytes": None},
            "file_name": "a.jpg",
            "objects": [
                {"bbox": [0, 0, 9, 9], "category": 1}
                | {"segmentation": {"size": [100, 200], "counts": [20000]}}
            ],
        }
    },
    "yolo": {
        "a.txt": "0 0.5 0.5 0.2 0.2 0.5 0.5 2 0.4 0.4 2",
        "data.yaml": {"path": ".", "train": ["."], "names": ["fox"], "kpt_shape": [2, 3]}
        | {"flip_idx": [1, 0], "kpt_names": {"fox": ["l", "r"]}, "roboflow": {"version": 1}},
    },
    "cvat": {
        "a.xml": """<annotations><meta><task><labels><label><name>fox</name><attributes><attribute>
        <name>age</name></attribute></attributes></label></labels><original_size><width>200</width>
        <height>100</height></original_size></task></meta><image id="0" name="a.jpg" subset="val">
        <ellipse label="fox" cx="9" cy="9" rx="2" ry="3" group_id="1"/><tag label="day"/>
        <skeleton label="fox"><points label="nose" points="1,1" outside="0"/></skeleton></image>
        <track id="0" label="fox"><box frame="0" outside="0" xtl="1" ytl="1" xbr="9" ybr="9"/></track>
        </annotations>"""
    },
}


def places(node, above=()):
    """Of a list of plain values, only the first."""
    if isinstance(node, dict):
        keys = list(node)
    elif isinstance(node, list):
        keys = range(
            len(node) if any(isinstance(each, dict) for each in node) else min(len(node), 1)
        )
    else:
        keys = []
    for key in keys:
        yield (*above, key)
        yield from places(node[key], (*above, key))


def retyped(document):
    """The document with each of its values in turn left out, or replaced by one of each type."""
    for *above, key in places(document):
        for value in [..., *VALUES]:
            holder = changed = copy.deepcopy(document)
            for step in above:
                holder = holder[step]
            if value is ...:
                del holder[key]
            else:
                holder[key] = value
            yield changed


def retyped_xml(content):
    for index, original in enumerate(etree.fromstring(content).iter()):
        changes = [(name, text) for name in (None, *original.keys()) for text in (None, *TEXTS)]
        for name, text in changes:
            root = etree.fromstring(content)
            element = list(root.iter())[index]
            if name and text is None:
                del element.attrib[name]
            elif name:
                element.set(name, text)
            elif text is not None:
                element[:], element.text = [], text
            elif index:
                element.getparent().remove(element)
            yield etree.tostring(root)


def versions_of(file):
    content = file.read_bytes()
    if file.suffix == ".xml":
        return retyped_xml(content)
    if file.suffix == ".yaml":
        return (yaml.safe_dump(each).encode() for each in retyped(yaml.safe_load(content)))
    if file.suffix in (".json", ".jsonl"):
        return (json.dumps(each).encode() for each in retyped(json.loads(content)))
    cells = list(re.finditer(rb"[^\s,=]+", content))
    return (
        content[: c.start()] + text.encode() + content[c.end() :] for c in cells for text in TEXTS
    )


@pytest.mark.parametrize(
    ("format", "foreign"),
    [(each, False) for each in FORMATS if each not in ("hf", "hf-disk")]
    + [(each, True) for each in FOREIGN],
)
def test_a_value_of_any_type_gives_a_dataset_or_a_located_error(format, foreign):
    """`ANNOT_EXAMPLES=3000` tries every value in every place."""
    if foreign:
        picture("data/a.jpg")
        for name, content in FOREIGN[format].items():
            put(f"data/{name}", content if isinstance(content, str) else json.dumps(content))
    else:
        annot.write(rich_dataset().select_split("train"), "data", format)
    assert len(annot.read("data", format).annotations)
    files = sorted(Path("data").rglob("[!.]*.*"))
    cases = [(f, v) for f in files if f.suffix not in (".jpg", ".parquet") for v in versions_of(f)]
    for file, content in random.Random(format).sample(cases, min(ROUNDS, len(cases))):
        original = file.read_bytes()
        file.write_bytes(content)
        try:
            dataset = annot.read("data", format, skip_invalid=True)
        except annot.DataError as error:
            assert all(each.file for each in error.findings), content
            assert error.findings or "data" in error.message, content
        else:
            assert len(list(dataset)) == len(dataset), content
            for target in (format, "yolo") if len(dataset.annotations) else ():
                with suppress(annot.DataError):
                    annot.write(dataset, "out", target, images="none", skip_invalid=True)
                    shutil.rmtree("out")
        file.write_bytes(original)


@pytest.mark.parametrize("fault", [AttributeError, TypeError, KeyError, IndexError, ValueError])
@pytest.mark.parametrize("format", [each for each in FORMATS if each != "annot"])
def test_a_bug_in_a_reader_is_not_a_skipped_record(small, monkeypatch, format, fault):
    def broken(*arguments, **options):
        raise fault("a bug")

    annot.write(small, "data", format)
    monkeypatch.setattr(ImageRecords, "_append", broken)
    with pytest.raises(fault, match="a bug"):
        annot.read("data", format, skip_invalid=True)
