"""Every difference between what was written and what reads back is reported, and nothing else."""

import tempfile
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import annot
from annot import Annotation, Box, Dataset, Rle, Rotation, Sample
from annot.schema import rle, shapes
from tests.support import FORMATS, picture

SIZE = 160, 90
NAMES = [
    "fox",
    "Fox",
    "red fox",
    "red_fox",
    "猫",
    "café",
    "no",
    "01",
    "a: b",
    "=1+1",
    "<b>",
    " pad ",
    'q"t,',
    "a\nb",
]
PATHS = [
    "a.jpg",
    "A.jpg",
    "a.png",
    "b.v1.jpg",
    "x/a.jpg",
    "y/a.jpg",
    "é 猫.jpg",
    "=c&d.jpg",
    "w?.jpg",
    "images/e.jpg",
    "classes.jpg",
]
MOVED = ("boxes-clipped", "boxes-moved", "boxes-rounded", "boxes-widened")
FEATURES = {
    "score": "scores-dropped",
    "difficult": "difficult-dropped",
    "truncated": "truncated-dropped",
    "occluded": "occluded-dropped",
    "polygons": "polygons-dropped",
    "rle": "masks-dropped",
    "keypoints": "keypoints-dropped",
    "rotation": "rotation-dropped",
}


@st.composite
def annotations(draw, kinds, scores):
    x, y = draw(st.integers(-60, 500)) / 4, draw(st.integers(-60, 250)) / 4
    w, h = draw(st.integers(16, 240)) / 4, draw(st.integers(16, 160)) / 4
    kind, fields = draw(st.sampled_from(kinds)), {}
    box = Box(x, y, x + w, y + h)
    if kind in ("polygon", "pieces", "loose polygon"):
        inset = draw(st.sampled_from([0.5, 2])) if kind == "loose polygon" else 0
        fields["polygons"] = [[x + inset, y, x + w, y + 1, x + w / 2, y + h]]
        if kind == "pieces":
            fields["polygons"].append([x + 1, y + 1, x + 2, y + 1, x + 2, y + 2])
    elif kind == "mask":
        left, top = int(abs(x)) % 100, int(abs(y)) % 60
        fields["rle"] = Rle(**rle.rle_from_patch(np.tri(6, 6, dtype=bool), left, top, SIZE))
        box = Box(left, top, left + 6 + draw(st.sampled_from([0, 0, 1, 9])), top + 6)
    elif kind == "keypoints":
        fields["keypoints"] = [x + 1, y + 1, 2, 0, 0, 0, x + 2, y + 3, 1][
            : draw(st.sampled_from([9, 9, 6]))
        ]
    elif kind == "rotation":
        xyxy, turn = shapes.rotated_box(
            (x + 20, y + 20), w, h, draw(st.sampled_from([10, 45, 200.5]))
        )
        box, fields["rotation"] = Box(*xyxy), Rotation(**turn)
    for flag in draw(
        st.sets(st.sampled_from(["crowd", "difficult", "truncated", "occluded"]), max_size=2)
    ):
        fields[flag] = True
    if draw(st.integers(0, 5)) == 5:
        fields["extras"] = {"elsewhere": {"colour": "red"}}
    return Annotation(draw(st.sampled_from(NAMES)), box, score=draw(scores), **fields)


@st.composite
def datasets(draw):
    kinds = ["box", "polygon", "pieces", "loose polygon", "mask", "keypoints", "rotation"]
    kinds = draw(st.lists(st.sampled_from(kinds), min_size=1, max_size=3))
    score = st.sampled_from([0.0, 0.25, 0.123456789, 1.0])
    objects = annotations(kinds, draw(st.sampled_from([st.none(), score, st.none() | score])))
    samples = []
    for index in range(draw(st.integers(1, 4))):
        held = draw(st.lists(objects, min_size=not index, max_size=3))
        if not index:
            held[0] = replace(held[0], crowd=False)
        split = draw(st.sampled_from([None, "train", "train", "val", "test", "hold-out", "a/b"]))
        labelled = bool(held) or draw(st.booleans())
        samples.append(
            Sample(draw(st.sampled_from(PATHS)), *SIZE, held, split=split, labelled=labelled)
        )
    return samples, draw(st.permutations(NAMES))


def outline(annotation):
    """Its points in a fixed order, whatever the form that a format gave it."""
    if annotation.polygons:
        points = np.reshape([v for ring in annotation.polygons for v in ring], (-1, 2))
    else:
        points = shapes.corners_of(
            annotation.box.xyxy, annotation.rotation and asdict(annotation.rotation)
        )
    return points


def same_points(first, second):
    gaps = np.abs(first[:, None] - second[None]).max(axis=2)
    return max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < 0.011


def box_differences(old, new, clipped_format):
    counts = Counter()
    if new.keypoints and not any(new.keypoints):  # pose rows pad a box that has none
        new = replace(new, keypoints=None)
    moved = not np.allclose(old.box.xyxy, new.box.xyxy, rtol=0, atol=0.011)
    bent = clipped_format and old.rotation and not new.rotation and moved
    for field, code in FEATURES.items():
        before, after = getattr(old, field), getattr(new, field)
        had, has = (value is not None and value is not False for value in (before, after))
        if had and not has and not (bent and field == "rotation"):
            counts[code] += 1
        elif has and not had and not (bent and field == "polygons"):
            assert field == "score", f"{field} was made up"
            counts["scores-invented"] += 1
        elif had and has and field in ("polygons", "rotation"):
            moved |= not same_points(outline(old), outline(new))
            counts["polygons-joined"] += field == "polygons" and len(after) < len(before)
        elif had and has and field == "keypoints":
            moved |= not np.allclose(before, after, rtol=0, atol=0.011)
        elif had and has:
            assert before == after
    counts["moved"] += moved
    counts["attributes-dropped"] += "elsewhere" in old.extras and "elsewhere" not in new.extras
    return counts


def differences(old, new, format):
    counts, splits = Counter(), set()
    assert len(new.class_names) == len(old.class_names)
    renamed = dict(zip(old.class_names, new.class_names))
    counts["class-renamed"] = sum(before != after for before, after in renamed.items())
    by_content = {sample.file.read_bytes(): sample for sample in new}
    for before in old:
        after = by_content.pop(before.file.read_bytes(), None)
        kept = list(before.annotations)
        if after is None or len(after.annotations) < len(kept):
            kept = [each for each in kept if not each.crowd]
            counts["crowd-dropped"] += len(before.annotations) - len(kept)
        if after is None:
            assert not kept
            counts["empty-left-out" if before.labelled else "unlabelled-left-out"] += 1
            continue
        assert (after.width, after.height, after.labelled) == (*SIZE, before.labelled)
        counts["image-renamed"] += before.path != after.path
        splits |= {before.split} if before.split != after.split else set()
        for a, b in zip(kept, after.annotations, strict=True):
            assert (renamed[a.label], a.crowd) == (b.label, b.crowd)
            counts += box_differences(a, b, format == "yolo")
    assert not by_content
    counts["split-renamed"] = len(splits)
    return +counts


@pytest.mark.parametrize("format", FORMATS)
@given(drawn=datasets())
def test_the_report_is_true(format, drawn):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        samples = [
            replace(sample, file=picture(folder / f"{i}{sample.path[-4:]}", SIZE, (50 * i, 0, 0)))
            for i, sample in enumerate(drawn[0])
        ]
        dataset = Dataset.from_samples(samples, drawn[1])
        report = annot.write(dataset, folder / "out", format)
        again = annot.read(folder / "out")
        actual = differences(dataset, again, format)

    reported = Counter()
    for finding in report.findings:
        reported[finding.code] += finding.count * finding.loss
    # One box can be moved for two reasons, and is then counted under both.
    moves = [reported.pop(code, 0) for code in MOVED]
    assert max(moves) <= actual.pop("moved", 0) <= sum(moves)
    assert +reported == actual
    assert (report.images, report.boxes_in, report.boxes_out) == (
        len(again),
        len(dataset.annotations),
        len(again.annotations),
    )
    assert report.boxes_in - report.boxes_out == sum(each.boxes_dropped for each in report.findings)
