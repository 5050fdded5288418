from pathlib import Path

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import cli_json, codes, one_image, picture

FOX = Annotation("fox", Box(20, 30, 80, 70))


def test_a_photo_that_loses_its_last_box_is_not_made_background():
    click, far = Annotation("fox", Box(5, 5, 5, 5)), Annotation("fox", Box(300, 0, 320, 20))
    boxes_by_name = {"click": [click], "far": [far], "both": [FOX, click], "empty": []}
    samples = (
        Sample(f"{name}.jpg", 200, 100, objects, file=picture(f"{name}.jpg"))
        for name, objects in boxes_by_name.items()
    )
    annot.write(Dataset.from_samples(samples), "data", "coco")
    fixed = annot.fix(annot.read("data"))
    assert [sample.labelled for sample in fixed] == [False, False, True, True]
    assert codes(fixed)["fixed-last-box"] == 2
    cli_json("check", "data", "--quick", "--fix", "-o", "out", "--to", "yolo")
    assert sorted(file.stem for file in Path("out/images").rglob("*.jpg")) == ["both", "empty"]


def test_clipping_cuts_a_polygon_and_leaves_keypoints_in_place():
    wedge = Annotation(
        "fox", Box(160, 0, 240, 80), polygons=[[160, 0, 240, 0, 240, 80]], keypoints=[190, 10, 2]
    )
    (fixed,) = annot.fix(one_image(wedge))[0].annotations
    assert (fixed.box, fixed.keypoints) == (Box(160, 0, 200, 40), (190, 10, 2))
    assert fixed.polygons == ((160, 0, 200, 0, 200, 40),)
