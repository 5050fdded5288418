from pathlib import Path

import pytest

import annot
from annot import Annotation, Box
from tests.support import boxes, coco_json, codes, errors_of, one_image, picture, put, text

FOX = [("a.jpg", "fox", 20, 30, 80, 70)]


def dataset_with(rows, config="names: [fox]", **options):
    picture("data/images/train/a.jpg")
    put("data/labels/train/a.txt", rows)
    put("data/data.yaml", f"train: images/train\n{config}\n")
    return annot.read("data", **options)


@pytest.mark.parametrize(
    "row",
    [
        "0.0 .25 5e-1 0.3 0.4",
        "  0\t0.25\t0.5 \t0.3  0.4 ",
        "0,0.25,0.5,0.3,0.4",
        "0, 0.25, 0.5, 0.3, 0.4",
        "0 0,25 0,5 0,3 0,4",
        "0;0,25;0,5;0,3;0,4",
        "# class cx cy w h\n0 0.25 0.5 0.3 0.4",
    ],
)
def test_rows_as_people_write_them(row):
    assert boxes(dataset_with(row)) == FOX


def test_names_stay_text():
    dataset = dataset_with("", "names:\n  2: 'a: b'\n  0: no\n  1: 01")
    assert dataset.class_names == ("no", "01", "a: b")


def test_rounding_noise_past_the_edge_is_no_fault():
    dataset = dataset_with("0 0.119291 0.5 0.238583 0.4")
    assert (dataset[0].annotations[0].box.x1, dataset.findings) == (0, ())


def test_an_index_past_the_list_keeps_its_number():
    dataset = dataset_with("3 0.25 0.5 0.3 0.4")
    assert (dataset[0].annotations[0].label, codes(dataset)) == ("class_3", {"class-unnamed": 1})
    annot.write(dataset, "out", "yolo")
    assert text("out/labels/train/a.txt") == "3 0.25 0.5 0.3 0.4\n"


def test_bad_rows_are_listed_and_pixels_name_their_flag():
    with pytest.raises(annot.DataError):
        dataset_with(
            "0 0.25 0.5 0.3 0.4\n\n0 0.1 0.2\nfox 1 1 1 1\n-1 .1 .1 .1 .1\n0 50 50 60 40\n0 .1 .1 .1 nan"
        )
    errors = errors_of("data")
    assert [line for _, line, _ in errors] == [3, 4, 5, 6, 7]
    assert "--box-format" in errors[3][2]
    assert boxes(dataset_with("0 50 50 60 40", box_format="cxcywh")) == FOX


def test_an_image_whose_rows_are_all_skipped_is_not_background():
    assert not dataset_with("0 x x x x", skip_invalid=True)[0].labelled


def test_labels_without_their_image_are_an_error():
    dataset_with("")
    put("data/labels/train/lost.txt", "0 0.25 0.5 0.3 0.4")
    ((file, line, message),) = errors_of("data")
    assert (file, line, "--image-dir" in message) == ("lost.txt", 1, True)


def test_nine_columns_are_a_polygon_unless_told():
    row = "0 0.25 0.1 0.35 0.3 0.25 0.5 0.15 0.3"
    assert dataset_with(row)[0].annotations[0].polygons == ((50, 10, 70, 30, 50, 50, 30, 30),)
    (turned,) = dataset_with(row, yolo_task="obb")[0].annotations
    assert (turned.box.xyxy, turned.rotation.degrees) == ((30, 10, 70, 50), 45)


def test_scores_track_ids_and_keypoints():
    (tracked,) = dataset_with("0 0.25 0.5 0.3 0.4 0.9 12")[0].annotations
    assert (tracked.score, tracked.extras, tracked.polygons) == (
        0.9,
        {"yolo": {"track_id": "12"}},
        None,
    )
    row = "0 0.25 0.5 0.3 0.4 0.2 0.4 2 0 0 0"
    for config in ("names: [fox]", "names: [fox]\nkpt_shape: [2, 3]"):
        assert dataset_with(row, config)[0].annotations[0].keypoints == (40, 40, 2, 0, 0, 0)


def test_each_labelimg_folder_has_its_own_class_list():
    for folder, names in (("train", "fox\nowl"), ("val", "owl\nfox")):
        picture(f"data/{folder}/a.jpg")
        put(f"data/{folder}/a.txt", "0 0.25 0.5 0.3 0.4")
        put(f"data/{folder}/classes.txt", names)
    assert {s.split: s.annotations[0].label for s in annot.read("data")} == {
        "train": "fox",
        "val": "owl",
    }


def test_a_config_can_point_elsewhere_and_is_never_run():
    dataset_with("0 0.25 0.5 0.3 0.4")
    Path("data/data.yaml").unlink()
    put(
        "configs/foxes.yaml",
        "path: ../data\ntrain: images\\train\nnames: [fox]\ndownload: open('ran', 'w')",
    )
    annot.convert("configs/foxes.yaml", "out", "yolo")
    assert (boxes(annot.read("out")), annot.read("out").splits) == (FOX, ["train"])
    assert "download" not in text("out/data.yaml")
    put("configs/foxes.yaml", "names: !!python/object/apply:os.mkdir [ran]")
    assert errors_of("configs/foxes.yaml")[0][:2] == ("foxes.yaml", 1)
    assert not Path("ran").exists()


def test_a_split_folder_finds_the_classes_above_it():
    dataset_with("0 0.25 0.5 0.3 0.4")
    assert boxes(annot.read("data/labels/train")) == FOX


def test_only_what_ultralytics_refuses_is_clipped():
    dataset = one_image(
        Annotation("fox", Box(-10, 0, 50, 50)), Annotation("fox", Box(-50, 0, 210, 50))
    )
    assert codes(annot.write(dataset, "out", "yolo"))["boxes-clipped"] == 1
    assert [box[2:] for box in boxes(annot.read("out"))] == [(-10, 0, 50, 50), (0, 0, 200, 50)]


def test_val_never_points_at_the_training_images():
    report = annot.write(one_image(split="train"), "out", "yolo")
    assert "val" not in text("out/data.yaml")
    assert any("annot split" in finding.message for finding in report.findings)


def test_a_config_with_old_mac_line_ends_and_a_blank_name():
    dataset_with("0 0.25 0.5 0.3 0.4")
    put("data/data.yaml", "train: images/train\rnames:\r  0: fox\r  1:\r")
    dataset = annot.read("data")
    assert (dataset.class_names, codes(dataset)) == (("fox", "class_1"), {"class-unnamed": 1})


def test_polygons_that_only_repeat_their_boxes_make_boxes_and_are_no_loss():
    picture("VOCdevkit/VOC2007/JPEGImages/a.jpg")
    put("pascal.json", coco_json({"segmentation": [[20, 30, 20, 70, 80, 70, 80, 30]]}))
    annot.convert("pascal.json", "yolo", "yolo", strict=True)
    assert text("yolo/labels/default/a.txt") == "0 0.25 0.5 0.3 0.4\n"
    assert annot.read("yolo")[0].file
    put("diamond.json", coco_json({"segmentation": [[50, 30, 20, 50, 50, 70, 80, 50]]}))
    with pytest.raises(annot.LossError):
        annot.convert("diamond.json", "csv", "csv", strict=True)
