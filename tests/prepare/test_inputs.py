"""The image folder and the class list of each dataset, where several are read."""

from pathlib import Path

import pytest

import annot
from tests.support import boxes, cli, cli_json, coco_json, picture, put


def widths():
    return [sample.width for sample in annot.read("out") if sample.file]


@pytest.fixture(autouse=True)
def two_cameras():
    """Both call their image a.jpg."""
    for camera, width in (("day", 300), ("night", 400)):
        put(f"{camera}/labels.json", coco_json({}))
        picture(f"{camera}_photos/a.jpg", (width, 100))


def test_each_dataset_gets_its_own_folder():
    cli(
        "merge",
        "day",
        "night",
        "--image-dir",
        "day_photos",
        "--image-dir",
        "night_photos",
        "-o",
        "out",
    )
    assert widths() == [300, 400]


@pytest.mark.parametrize("folders", [["night_photos"], ["-", "night_photos"]])
def test_one_folder_is_for_the_datasets_without_images(folders):
    picture("day/a.jpg", (500, 100))
    cli("merge", "day", "night", *(f"--image-dir={each}" for each in folders), "-o", "out")
    assert widths() == [500, 400]


def test_a_folder_that_no_dataset_needs_is_refused():
    picture("day/a.jpg")
    picture("night/a.jpg")
    for folders in (["day_photos"], ["day_photos"] * 3):
        flags = (f"--image-dir={each}" for each in folders)
        refusal = cli_json("merge", "day", "night", *flags, "-o", "out", status=2)
        assert "once for each dataset" in refusal["error"]


def test_one_class_list_does_not_rename_the_classes_of_another_dataset():
    for name, color in (("named", "red"), ("bare", "blue")):
        picture(f"{name}/{name}.jpg", color=color)
        put(f"{name}/{name}.txt", "0 0.5 0.5 0.2 0.2")
    put("named/classes.txt", "fox\n")
    cli("merge", "named", "bare", "--classes", put("list.txt", "owl\n"), "-o", "out")
    assert [box[:2] for box in boxes(annot.read("out"))] == [
        ("bare.jpg", "owl"),
        ("named.jpg", "fox"),
    ]


@pytest.mark.parametrize(
    "flag", ["--classes=out/classes.txt", "--reference=out", "--image-dir=out/JPEGImages"]
)
def test_the_output_does_not_replace_what_a_flag_names(small, flag):
    annot.write(small.select_split("val"), "out", "voc")
    cli("filter", "day", flag, "-o", "out", "--force", status=1)
    assert boxes(annot.read("out")) == boxes(small.select_split("val"))


@pytest.mark.parametrize(
    ("image_dir", "expected"),
    [
        (["day_photos", Path("night_photos")], [300, 400]),
        ([None, "night_photos"], [500, 400]),
        ("night_photos", [500, 400]),
        (Path("night_photos"), [500, 400]),
    ],
)
def test_merge_takes_the_same_folders_in_python(image_dir, expected):
    if 500 in expected:
        picture("day/a.jpg", (500, 100))
    merged = annot.merge("day", "night", image_dir=image_dir)
    assert [sample.width for sample in merged] == expected


def test_one_class_list_is_for_the_paths_that_lack_one_and_findings_are_logged_once(small, caplog):
    picture("bare/bare.jpg")
    put("bare/bare.txt", "0 0.5 0.5 0.2 0.2\n0 0.5 0.5 x 0.2")
    merged = annot.merge(small, "bare", classes=put("list.txt", "elk\n"), skip_invalid=True)
    assert merged.class_names == ("fox", "owl", "elk")
    assert caplog.text.count("bare.txt:2") == 1


def test_filter_and_grid_take_a_class_list_beside_the_classes_to_keep():
    picture("bare/a.jpg")
    put("bare/a.txt", "0 0.5 0.5 0.2 0.2\n1 0.2 0.2 0.1 0.1")
    names = put("list.txt", "fox\nowl\n")
    assert annot.filter("bare", classes="owl", class_list=names).labels.to_pylist() == ["owl"]
    assert annot.grid("bare", classes="owl", class_list=names).paths == ("a.jpg",)
    assert cli_json("inspect", "bare", "--class", "owl", "--classes", names)["shown"] == ["a.jpg"]
