"""CVAT, LabelMe, Create ML, KITTI and Gemini, against boxes worked out by hand."""

import pytest

import annot
from annot.schema.rle import patch_of
from tests.support import boxes, codes, load, picture, put, text

FOX = [("a.jpg", "fox", 20, 30, 80, 70)]


def labelme(*shapes):
    return {
        "imagePath": "..\\photos\\a.jpg",
        "imageData": None,
        "shapes": [{"label": "fox", **s} for s in shapes],
    }


def cvat(shapes):
    return f'<annotations><image id="0" name="a.jpg" width="200" height="100">{shapes}</image></annotations>'


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("x.xml", cvat('<box label="fox" xtl="20.00" ytl="30.00" xbr="80.00" ybr="70.00"/>')),
        ("x.xml", cvat('<box label="fox" xtl="30" ytl="20" xbr="70" ybr="80" rotation="90"/>')),
        ("x.xml", cvat('<ellipse label="fox" cx="50" cy="50" rx="30" ry="20"/><tag label="day"/>')),
        ("a.json", labelme({"shape_type": "rectangle", "points": [[80, 30], [20, 70]]})),
        (
            "a.json",
            labelme(
                {"shape_type": "rectangle", "points": [[20, 30], [80, 30], [80, 70], [20, 70]]}
            ),
        ),
        (
            "a.json",
            labelme(
                {"points": [[20, 30], [80, 40], [50, 70]]},
                {"shape_type": "point", "points": [[1, 1]]},
            ),
        ),
        (
            "x.json",
            [
                {
                    "imagefilename": "a.jpg",
                    "annotation": [
                        {
                            "label": "fox",
                            "coordinates": {"x": 50, "y": 50, "width": 60, "height": 40},
                        }
                    ],
                }
            ],
        ),
        (
            "label_2/a.txt",
            "fox 0.00 0 -1.5 20.00 30.00 80.00 70.00 1.6 1.7 3.6 -0.6 1.7 46.7 -1.5\n",
        ),
        (
            "a.json",
            'Here you are:\n```json\n[{"box_2d": [700, 100, 300, 400], "label": "fox"}]\n```\n',
        ),
        ("a.jpg.json", [{"box_2d": [300, 100, 700, 400], "label": "fox"}]),
    ],
)
def test_reading(file, content):
    picture("data/photos/a.jpg")
    put(f"data/{file}", content)
    assert boxes(annot.read("data")) == FOX


def test_writing(small):
    for format in ("gemini", "createml", "kitti", "labelme", "cvat"):
        annot.write(small, format, format)
    assert load("gemini/train/a.json")[0] == {"box_2d": [300, 100, 700, 400], "label": "fox"}
    assert load("createml/train/annotations.json")[0]["annotations"][0]["coordinates"] == {
        "x": 50,
        "y": 50,
        "width": 60,
        "height": 40,
    }
    assert text("kitti/train/label_2/a.txt").startswith(
        "fox 0 0 -10 20 30 80 70 -1 -1 -1 -1000 -1000 -1000 -10\n"
    )
    assert load("labelme/train/a.json").keys() >= {"imageData", "imagePath", "shapes"}
    assert '<box label="fox" occluded="0" xtl="20" ytl="30" xbr="80" ybr="70"' in text(
        "cvat/train/annotations.xml"
    )


def test_a_cvat_mask_runs_along_rows():
    put("a.xml", cvat('<mask label="fox" rle="1, 3, 2" left="5" top="7" width="3" height="2"/>'))
    patch, left, top = patch_of(annot.read("a.xml").annotations["rle"][0].as_py())
    assert (patch.tolist(), left, top) == ([[False, True, True], [True, False, False]], 5, 7)


def test_a_track_box_marked_outside_is_no_object():
    box = '<box frame="{}" outside="{}" xtl="20" ytl="30" xbr="80" ybr="70"/>'
    put(
        "a.xml",
        f'<annotations><track id="3" label="fox">{box.format(0, 0)}{box.format(1, 1)}</track></annotations>',
    )
    assert boxes(annot.read("a.xml")) == [("frame_000000.png", "fox", 20, 30, 80, 70)]


def test_kitti_keeps_its_3d_fields_and_dont_care_is_a_crowd():
    rows = "Car 0.25 2 -1.5 20 30 80 70 1.6 1.7 3.6 -0.6 1.7 46.7 -1.5\n"
    rows += "DontCare -1 -1 -10 1 2 3 4 -1 -1 -1 -1000 -1000 -1000 -10\n"
    put("data/label_2/a.txt", rows)
    picture("data/image_2/a.png")
    assert [(a.truncated, a.occluded, a.crowd) for a in annot.read("data")[0].annotations] == [
        (True, True, False),
        (False, False, True),
    ]
    annot.convert("data", "out", "kitti", strict=True)
    assert text("out/default/label_2/a.txt") == rows
    assert codes(annot.convert("data", "coco", "coco"))["attributes-dropped"]
