"""Faults planted in real data are found and located, and clean data stays quiet."""

import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.checks.api import CHECKS, FROM_READING
from tests.support import (
    REPOSITORY,
    cli,
    cli_json,
    codes,
    picture,
    put,
    text,
    voc_object,
    voc_xml,
)


def findings_of(data, **options):
    return [
        (f.code, Path(f.file).name, f.line)
        for f in annot.check(data, **options).findings
        if f.severity != "info"
    ]


@pytest.fixture
def raccoons(shared):
    for folder in ("annotations", "images"):
        shutil.copytree(
            shared / "data/raccoon-csv" / folder, f"data/{folder}", copy_function=shutil.copyfile
        )
        os.chmod(f"data/{folder}", 0o755)
    return Path("data/annotations/raccoon-41.xml"), Path("data/images/raccoon-41.jpg")


@pytest.mark.parametrize("name", ["raccoon-csv", "coco-val2017-50"])
def test_clean_data_stays_quiet(shared, name):
    assert cli("check", shared / "data" / name).stdout.endswith("0 errors, 0 warnings\n")


def test_bccd_has_two_boxes_without_area_and_no_duplicates(shared):
    findings = cli_json("check", shared / "data/bccd", "--ignore", "extreme-size", status=1)[
        "findings"
    ]
    assert [(f["code"], Path(f["file"]).name, f["line"]) for f in findings] == [
        ("zero-area", "BloodImage_00338.xml", 158),
        ("zero-area", "BloodImage_00343.xml", 50),
    ]


@pytest.mark.parametrize(
    ("code", "objects"),
    [
        ("zero-area", [("raccoon", (9, 9, 9, 90))]),
        ("out-of-bounds", [("raccoon", (-20, 20, 150, 170))]),
        ("outside-image", [("raccoon", (2000, 20, 2150, 170))]),
        ("swapped-corners", [("raccoon", (150, 20, 10, 170))]),
        ("duplicate-box", [("raccoon", (10, 20, 150, 170)), ("raccoon", (10, 20, 151, 170))]),
        ("two-classes", [("raccoon", (10, 20, 150, 170)), ("badger", (10, 20, 150, 170))]),
        ("extreme-size", [("raccoon", (10, 20, 13, 23))]),
        ("extreme-shape", [("raccoon", (10, 20, 250, 44))]),
        ("similar-classes", [("Raccoon", (10, 20, 150, 170))]),
        ("similar-classes", [("racoon", (10, 20, 150, 170))]),
        ("invalid-record", [("raccoon", (10, 20, "?", 170))]),
    ],
)
def test_a_planted_box(raccoons, code, objects):
    xml, _ = raccoons
    before = text(xml).replace("</annotation>", "").rstrip()
    put(xml, "\n".join([before, *(voc_object(*each) for each in objects), "</annotation>"]))
    also = "extreme-size" if code == "extreme-shape" else None  # a sliver is small too
    assert findings_of("data", quick=True, ignore=also) == [
        (code, xml.name, before.count("\n") + 1 + len(objects))
    ]


@pytest.mark.parametrize(
    ("code", "damage"),
    [
        ("missing-image", lambda xml, image: image.unlink()),
        ("unlabelled-image", lambda xml, image: xml.unlink()),
        ("unreadable-image", lambda xml, image: put(image, "<html>")),
        ("unreadable-image", lambda xml, image: put(image, image.read_bytes()[:-3000])),
        (
            "size-changed",
            lambda xml, image: put(xml, re.sub(r"<width>\d+", "<width>5000", text(xml))),
        ),
        ("exif-size", lambda xml, image: picture(image, Image.open(image).size, orientation=6)),
    ],
)
def test_a_planted_file(raccoons, code, damage):
    damage(*raccoons)
    (finding,) = annot.check("data", select=code).findings
    assert Path(finding.file).stem == "raccoon-41"


@pytest.mark.parametrize("name", ["bccd", "coco-val2017-50"])
@pytest.mark.parametrize(
    "really", ["xywh", "xyxy", "cxcywh", "xywh_normalized", "xywh with x and y swapped"]
)
def test_a_wrong_convention_names_the_right_one(shared, name, really):
    dataset = annot.read(shared / "data" / name).with_annotations(polygons=None, area=None)
    numbers = dataset.boxes(really.split()[0])[
        :, [1, 0, 3, 2] if "swapped" in really else slice(None)
    ]
    annot.write(dataset.with_boxes(numbers, "xywh"), "coco", "coco", images="none")
    messages = [
        f.message.rpartition("likely ")[2]
        for f in annot.check("coco", select="box-convention").findings
    ]
    assert messages == ([] if really == "xywh" else [really])


@pytest.mark.parametrize("name", ["data/bccd", "data/coco-val2017-50", "training/aerial"])
def test_boxes_that_were_drawn_on_smaller_images_crowd_into_a_corner(shared, name):
    dataset = annot.read(shared / name).with_annotations(polygons=None, rle=None)

    def places(shares):
        moved = dataset.with_boxes(shares, "xyxy_normalized")
        return [each.message for each in annot.check(moved, select="boxes-in-a-corner").findings]

    shares = dataset.boxes("xyxy_normalized")
    assert not places(shares)
    assert not places(0.3 + 0.4 * shares)  # in the middle
    assert not places(shares * ([1, 0.4] * 2))  # a band
    (found,) = places(shares * ([0.65, 0.85] * 2))
    assert re.search(r"in all images, they lie within the left 6\d% and the top 8\d%", found)
    assert "the bottom " in places(shares / 2 + [0, 0.5] * 2)[0]


def test_a_corner_is_also_seen_in_one_split_or_at_one_size():
    def sample(number, side, split, reach):
        corners = [(reach * side - 30) * (number * step % 10) / 9 for step in (1, 3, 7)]
        objects = [Annotation("fox", Box(at, at, at + 30, at + 30)) for at in corners]
        return Sample(f"{split}{side}-{number}.jpg", side, side, objects, split=split)

    def places(*kinds):
        dataset = Dataset.from_samples(sample(n, *kind) for kind in kinds for n in range(10))
        return [each.message for each in annot.check(dataset, select="boxes-in-a-corner").findings]

    assert not places((640, "train", 1), (1280, "val", 1))
    (by_split,), (by_size,) = (
        places((640, "train", 1), (1280, split, 0.5)) for split in ("val", "train")
    )
    assert "in the split val" in by_split
    assert "in the images of 1280 x 1280" in by_size


def test_xywh_in_corner_columns(shared):
    dataset = annot.read(shared / "data/bccd")
    rows = (
        f"{s.path},640,480,{a.label},{','.join(map(str, a.box.to_format('xywh')))}"
        for s in dataset
        for a in s.annotations
    )
    put("a.csv", "\n".join(["filename,width,height,class,xmin,ymin,xmax,ymax", *rows]))
    assert annot.check("a.csv", select="box-convention").findings[0].message.endswith("likely xywh")


def test_a_polygon_that_left_its_box_and_odd_classes(small):
    odd = Dataset.from_samples(
        small.with_annotations(polygons=[[[20, 30, 50, 30, 50, 70]], None, None]),
        ["fox", "owl", "elk"],
    )
    assert codes(annot.check(odd)) == {
        "polygon-off-box": 1,
        "class-absent": 1,
        "rare-class": 2,
        "unused-class": 1,
    }
    assert (
        "no check 'typo'"
        in cli("check", annot.write(small, "d", "voc").path, "--select", "typo", status=2).stderr
    )


def test_fix_lists_its_repairs_and_checks_the_copy():
    objects = [
        ("fox", (20, 30, 80, 70)),
        ("Fox", (20, 30, 80, 70)),
        ("fox", (150, 10, 230, 90)),
        ("fox", (5, 5, 5, 5)),
        ("fox", (90, 9, 10, 20)),
    ]
    before = put("data/a.xml", voc_xml(*(voc_object(*each) for each in objects))).read_bytes()
    picture("data/a.jpg")
    result = cli_json("check", "data", "--fix", "-o", "fixed")
    assert {f["code"] for f in result["fixed"]["findings"]} == {
        "swapped-corners",
        "fixed-class",
        "fixed-bounds",
        "fixed-zero-area",
        "fixed-duplicate",
    }
    assert (
        result["fixed"]["boxes_in"],
        result["fixed"]["boxes_out"],
        Path("data/a.xml").read_bytes(),
    ) == (5, 3, before)
    assert [a.box.xyxy for a in annot.read("fixed")[0].annotations] == [
        (20, 30, 80, 70),
        (150, 10, 200, 90),
        (10, 9, 90, 20),
    ]


coordinates = st.sampled_from([-30, 0, 1, 2, 50, 100, 101, 102, 130])
corners = st.tuples(coordinates, coordinates, coordinates, coordinates).map(
    lambda c: Box(min(c[::2]), min(c[1::2]), max(c[::2]), max(c[1::2]))
)


@given(
    st.lists(
        st.builds(Annotation, st.sampled_from(["fox", "Fox", "fox ", "owl"]), corners), max_size=25
    )
)
def test_fixing_twice_is_fixing_once(objects):
    once = annot.fix(Dataset.from_samples([Sample("a.jpg", 101, 101, objects)]))
    assert (list(annot.fix(once)), annot.fix(once).classes) == (list(once), once.classes)
    assert not annot.check(
        once, select="zero-area,out-of-bounds,outside-image,duplicate-box"
    ).findings


def test_the_manual_lists_every_check():
    listed = re.findall(r"(?m)^\| `([a-z-]+)` \| (\w+) \|", text(REPOSITORY / "docs/checks.md"))
    assert dict(listed) == {each.code: each.severity for each in CHECKS} | {
        k: v[0] for k, v in FROM_READING.items()
    }
