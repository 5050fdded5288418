from dataclasses import asdict

import numpy as np
import pytest

from annot import Annotation, Box, Rle, Rotation
from annot.schema import rle, shapes
from annot.schema.shape_transforms import move_annotation
from tests.support import one_image

STEPS = np.tri(4, 4, dtype=bool)
FOX = Annotation(
    "fox",
    Box(10, 20, 14, 24),
    area=10,
    polygons=[[10, 20, 14, 24, 10, 24]],
    rle=Rle(**rle.rle_from_patch(STEPS, 10, 20, (200, 100))),
    keypoints=[12, 22, 2, 0, 0, 0],
)


def through_the_dataset(annotation, box):
    dataset = one_image(annotation, annotation)
    moved, still = dataset.with_boxes([box.xyxy, annotation.box.xyxy], "xyxy")[0].annotations
    assert still == annotation
    return moved


@pytest.fixture(params=[through_the_dataset, move_annotation])
def move(request):
    return request.param


def test_shapes_move_and_scale_with_their_box(move):
    moved = move(FOX, Box(100, 50, 108, 62))
    assert moved.polygons == ((100, 50, 108, 62, 100, 62),)
    assert (moved.keypoints, moved.area) == ((104, 56, 2, 0, 0, 0), 60)
    patch, left, top = rle.patch_of(asdict(moved.rle))
    assert (patch.tolist(), left, top) == (STEPS.repeat(3, 0).repeat(2, 1).tolist(), 100, 50)


@pytest.mark.parametrize(
    ("box", "pixels"), [(Box(198, 20, 202, 24), 7), (Box(300, 0, 304, 4), 0), (Box(5, 5, 5, 9), 0)]
)
def test_a_mask_keeps_only_its_pixels_within_the_image(move, box, pixels):
    assert rle.mask_of(asdict(move(FOX, box).rle)).sum() == pixels


@pytest.mark.parametrize("degrees", [10, 45, 100, 300])
@pytest.mark.parametrize("scale", [(2, 2), (3, 1), (0.5, 2)])
def test_a_rotated_rectangle_fills_its_new_box(move, degrees, scale):
    xyxy, turn = shapes.rotated_box((50, 50), 30, 10, degrees)
    box = Box(*(np.array(xyxy) * np.tile(scale, 2)).tolist())
    moved = move(Annotation("owl", Box(*xyxy), rotation=Rotation(**turn)), box)
    corners = shapes.corners_of(box.xyxy, asdict(moved.rotation))
    assert shapes.extent(corners) == pytest.approx(box.xyxy, abs=1e-4)
    if scale == (2, 2):
        assert moved.rotation == Rotation(60, 20, degrees)
