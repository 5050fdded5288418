import dataclasses
import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from annot import Annotation, Box, Category, Dataset, Rle, Rotation, Sample, SchemaError
from annot.schema import rle, shapes

BOX = Box(1, 2, 3, 4)


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: Box(math.nan, 0, 1, 1), "x1 .* got nan"),
        (lambda: Box(0, 0, "1", 1), "x2 .* got '1'"),
        (lambda: Box(5, 0, 1, 1), "x2 - x1 .* got -4"),
        (lambda: Annotation("fox", BOX, score=7), "score .* got 7"),
        (lambda: Annotation(" ", BOX), "label .* got ' '"),
        (lambda: Annotation("fox", (1, 2, 3)), r"box .* got \(1, 2, 3\)"),
        (lambda: Annotation("fox", BOX, polygons=[[1, 2, 3, 4]]), "polygons .* got 4"),
        (lambda: Annotation("fox", BOX, keypoints=[1, 2]), "keypoints .* got 2"),
        (lambda: Rle(4, 5, "52"), "counts must add up to 5x4; got '52'"),
        (lambda: Sample("a.jpg", 0, 10), "width .* got 0"),
        (lambda: Sample("../a.jpg"), "path .* got '../a.jpg'"),
        (
            lambda: Dataset.from_samples([Sample("a", 9, 9, [Annotation("elk", BOX)])], ["fox"]),
            "label .* got 'elk'",
        ),
        (lambda: Dataset.from_samples([], ["fox", "fox"]), "unique; got 'fox'"),
    ],
)
def test_a_wrong_row_names_field_and_value(build, named):
    with pytest.raises(SchemaError, match=named):
        build()


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"x1": [0, math.nan, 0]}, "x1 .* got nan"),
        ({"score": [0.5, 7, None]}, "score .* got 7"),
        ({"category_id": [0, 1, 2]}, "category_id .* got 2"),
        ({"y2": [0, 0, 0]}, "y2 - y1 .* got -30"),
        ({"polygons": [[[1, 2]], None, None]}, "polygons .* got 2"),
    ],
)
def test_a_wrong_column_breaks_the_same_rules(small, columns, named):
    with pytest.raises(SchemaError, match=named):
        small.with_annotations(**columns)


def test_rows_come_back_as_they_went_in():
    rich = Annotation(
        "fox",
        BOX,
        score=0.5,
        crowd=True,
        occluded=True,
        area=3,
        polygons=[[1, 2, 3, 2, 3, 4]],
        rle=Rle(4, 5, "5220003"),
        keypoints=[1, 2, 2],
        rotation=Rotation(1, 1, 45),
        source_id="7",
        extras={"voc": {"pose": "Left"}},
    )
    samples = [
        Sample("d/a.jpg", 5, 4, [rich, Annotation("owl", BOX)], split="val"),
        Sample("b", labelled=False),
    ]
    classes = [Category("owl", source_id="3"), Category("fox", keypoint_names=["nose"])]
    dataset = Dataset.from_samples(samples, classes)
    assert (list(dataset), dataset[-1], dataset.classes) == (samples, samples[1], classes)


def test_nothing_can_be_changed_in_place(small):
    with pytest.raises(dataclasses.FrozenInstanceError):
        small.images = None
    with pytest.raises(dataclasses.FrozenInstanceError):
        small[0].annotations[0].box.x1 = 0
    small.boxes("xyxy")[:] = 0
    assert small.boxes("xywh")[0].tolist() == [20, 30, 60, 40]


def test_selecting_keeps_each_box_with_its_image(small):
    assert list(small.select_images([2, 0])) == [small[2], small[0]]
    assert [s.path for s in small.select_split("Validation")] == ["c.jpg"]
    assert small.select_classes(np.array([False, True])).labels.to_pylist() == ["owl", "owl"]


def test_pandas_and_notebooks():
    dataset = Dataset.from_samples([Sample("a.jpg", 9, 9, [Annotation("<b>", BOX)])])
    assert dataset.to_pandas()[["path", "label", "y2"]].values.tolist() == [["a.jpg", "<b>", 4]]
    assert "&lt;b&gt;" in dataset._repr_html_()
    assert "<b>" not in dataset._repr_html_()


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_masks_are_coded_as_pycocotools_codes_them(seed, share):
    patch = np.random.default_rng(seed).random((3, 4)).repeat(9, 0).repeat(7, 1) < share
    whole = np.zeros((40, 50), np.uint8, order="F")
    whole[13:, 5:33] = patch
    coded = rle.rle_from_patch(patch, 5, 13, (50, 40))
    assert coded["counts"] == coco_mask.encode(whole)["counts"].decode()
    assert np.array_equal(rle.pixels_of(rle.runs_of(**coded)), whole.ravel(order="F"))


def test_joined_rings_keep_their_area():
    square, other = [0, 0, 4, 0, 4, 4, 0, 4], [10, 0, 12, 0, 12, 2, 10, 2]
    column = pa.array(
        [[shapes.join_rings([square, other])], None, [square, other]],
        pa.list_(pa.list_(pa.float64())),
    )
    assert shapes.polygon_areas(column).tolist() == [20, 0, 20]
