"""Labels that declare the stored size of a photograph which EXIF turns."""

from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image, ImageOps

import annot
from annot import Annotation, Box, Rotation
from annot.schema import shapes
from annot.schema.image_transforms import turn_labels_upright
from annot.schema.rle import mask_of, rle_from_patch
from tests.support import (
    boxes,
    coco_json,
    codes,
    errors_of,
    one_image,
    picture,
    put,
    voc_object,
    voc_xml,
)


def marked(orientation, box):
    """A 200x100 image with a white box on its stored pixels, and where Pillow shows that box."""
    image, exif = Image.new("L", (200, 100)), Image.Exif()
    image.paste(255, box)
    exif[274] = orientation
    image.save("a.png", exif=exif)
    return ImageOps.exif_transpose(Image.open("a.png"))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_that_fit_only_the_stored_pixels_are_turned_with_them(orientation):
    upright = marked(orientation, (120, 10, 180, 40))
    mask = rle_from_patch(np.ones((30, 60), bool), 120, 10, (200, 100))
    place = {"bbox": [120, 10, 60, 30]}
    put(
        "a.json",
        coco_json(
            place
            | {
                "segmentation": [[120, 10, 180, 10, 180, 40]],
                "keypoints": [120.5, 10.5, 2, 0, 0, 0],
            },
            place | {"segmentation": {"size": [100, 200], "counts": mask["counts"]}},
        ),
    )
    dataset = annot.read("a.json")
    outlined, masked = dataset[0].annotations
    assert outlined.box.xyxy == shapes.extent(outlined.polygons[0]) == upright.getbbox()
    assert upright.getpixel(tuple(map(int, outlined.keypoints[:2]))) == 255
    assert outlined.keypoints[2:] == (2, 0, 0, 0)
    assert (mask_of(asdict(masked.rle)) == np.asarray(upright).astype(bool)).all()
    assert codes(dataset) == {"exif-size": 1}


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_rotated_box_keeps_its_corners(orientation):
    xyxy, rotation = shapes.rotated_box((50, 40), 40, 10, 20)
    ring = shapes.corners_of(xyxy, rotation).ravel().tolist()
    before = one_image(
        Annotation("fox", Box(*xyxy), rotation=Rotation(**rotation), polygons=[ring])
    )
    (after,) = turn_labels_upright(before, np.array([orientation]))[0].annotations
    corners = shapes.corners_of(after.box.xyxy, asdict(after.rotation))
    assert np.allclose(
        sorted(corners.tolist()), sorted(np.reshape(after.polygons[0], (-1, 2)).tolist())
    )


def test_labels_that_fit_only_the_upright_image_stay():
    picture("a.jpg", orientation=6)
    put("a.xml", voc_xml(voc_object(box=(10, 120, 40, 180))))
    assert boxes(annot.read(".")) == [("a.jpg", "fox", 10, 120, 40, 180)]


def test_labels_that_fit_either_way_need_the_flag():
    picture("a.jpg", orientation=6)
    put("a.xml", voc_xml(voc_object(box=(20, 10, 80, 40))))
    ((file, _, message),) = errors_of(".")
    assert (file, "--drawn-on" in message) == ("a.xml", True)
    assert boxes(annot.read(".", drawn_on="upright")) == [("a.jpg", "fox", 20, 10, 80, 40)]
    assert boxes(annot.read(".", drawn_on="stored")) == [("a.jpg", "fox", 60, 20, 90, 80)]
    assert not annot.read(".", skip_invalid=True)[0].labelled
