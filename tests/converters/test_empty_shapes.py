"""A mask without pixels, or keypoints of which none is visible, never gives the box 0,0,0,0."""

import base64

import pytest

import annot
from tests.support import boxes, coco_json, codes, errors_of, picture, put

FOX = [("a.jpg", "fox", 20, 30, 80, 70)]
NO_PIXELS = {"size": [100, 200], "counts": [20000]}


def cvat(shape):
    image = f'<image id="0" name="a.jpg" width="200" height="100">{shape}</image>'
    return annot.read(put("a.xml", f"<annotations>{image}</annotations>"))


@pytest.mark.parametrize("has_png", [True, False])
def test_labelme_gives_the_corner_points(has_png):
    picture("data/a.jpg")
    png = base64.b64encode(picture("mask.png", (61, 41), "black").read_bytes()).decode()
    shape = {"label": "fox", "shape_type": "mask", "points": [[20, 30], [80, 70]]}
    put("data/a.json", {"shapes": [shape | {"mask": png if has_png else None}]})
    dataset = annot.read("data")
    assert (boxes(annot.fix(dataset)), codes(dataset)["empty-mask"]) == (FOX, 1)


def test_cvat_gives_the_frame_of_the_mask():
    dataset = cvat('<mask label="fox" left="20" top="30" width="60" height="40" rle="2400"/>')
    assert (boxes(dataset), codes(dataset)["empty-mask"]) == (FOX, 1)


def test_a_cvat_skeleton_with_every_point_outside_has_no_box():
    dataset = cvat('<skeleton label="fox"><points points="1,1" outside="1"/></skeleton>')
    assert (boxes(dataset), codes(dataset)["shapes-without-area"]) == ([], 1)


@pytest.mark.parametrize("shape", [{"segmentation": NO_PIXELS}, {"keypoints": [0, 0, 0]}])
def test_coco_needs_a_bbox_then(shape):
    assert boxes(annot.read(put("a.json", coco_json(shape)))) == FOX
    ((_, _, message),) = errors_of(put("a.json", coco_json(shape | {"bbox": None})))
    assert "no pixel or visible keypoint" in message
    assert not annot.read("a.json", skip_invalid=True)[0].labelled


@pytest.mark.parametrize(
    "shape",
    [
        {"segmentation": [[20, 30, 80, 30, 50, 70]]},
        {"segmentation": NO_PIXELS, "keypoints": [20, 30, 2, 0, 0, 0, 80, 70, 1]},
    ],
)
def test_a_coco_bbox_of_zeros_gives_way_to_a_real_shape(shape):
    assert boxes(annot.read(put("a.json", coco_json(shape | {"bbox": [0, 0.0, "0", 0]})))) == FOX
