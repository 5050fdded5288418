import pytest
import yaml

import annot
from tests.support import coco_json, codes, load, picture, put, text

NAMES = ["nose", "left_eye", "right_eye"]
POINTS = {"keypoints": [30, 40, 2, 40, 40, 2, 50, 40, 1]}


def config_from(*categories):
    listed = [{"id": key, "name": f"c{key}", **each} for key, each in enumerate(categories, 1)]
    objects = (POINTS | {"category_id": each["id"]} for each in listed)
    report = annot.convert(put("a.json", coco_json(*objects, categories=listed)), "out", "yolo")
    return yaml.safe_load(text("out/data.yaml")), codes(report)


@pytest.mark.parametrize("names", [{0: list("abc")}, {"fox": list("abc")}, list("abc"), None])
@pytest.mark.parametrize("through", ["coco", "annot", "yolo"])
def test_flip_idx_and_names_come_back_from_another_format(names, through):
    picture("data/images/train/a.jpg")
    put("data/labels/train/a.txt", "0 0.5 0.5 0.5 0.5 0.4 0.4 2 0.5 0.5 2 0.6 0.6 1")
    config = {"train": "images/train", "names": ["fox"], "kpt_shape": [3, 3], "flip_idx": [2, 1, 0]}
    put("data/data.yaml", yaml.safe_dump(config | {"kpt_names": names}))
    annot.convert("data", "between", through, strict=True)
    if through == "coco":
        (category,) = load("between/annotations/instances_train.json")["categories"]
        assert (category.get("keypoints"), category["flip_idx"]) == (
            names and list("abc"),
            [2, 1, 0],
        )
    report = annot.convert("between", "back", "yolo", strict=True)
    back = yaml.safe_load(text("back/data.yaml"))
    assert (back["flip_idx"], back.get("kpt_names")) == ([2, 1, 0], names and {0: list("abc")})
    assert "flip_idx" not in repr(report)


@pytest.mark.parametrize(
    ("names", "flips"),
    [
        (NAMES, [0, 2, 1]),
        (["LKnee", "Tail", "RKnee"], [2, 1, 0]),
        (["ear L 1", "ear R 1", "leftover"], [1, 0, 2]),
        (["nose", "left_eye", "tail"], None),
        (["a", "b", "c"], None),
    ],
)
def test_left_and_right_in_the_names_give_flip_idx(names, flips):
    config, _ = config_from({"keypoints": names})
    assert (config.get("flip_idx"), config["kpt_names"]) == (flips, {0: names})


@pytest.mark.parametrize("stated", [([0, 2, 1], [2, 1, 0]), ([1, 0],), ([0, 1, 3],)])
def test_a_flip_idx_that_ultralytics_cannot_use_is_a_loss(stated):
    config, counts = config_from(*({"flip_idx": each} for each in stated))
    assert ("flip_idx" in config, counts["flip-idx-dropped"]) == (False, 1)


def test_names_and_skeletons_that_a_format_lacks_are_reported():
    category = {"id": 1, "name": "fox", "keypoints": NAMES, "skeleton": [[1, 2]]}
    put("a.json", coco_json(POINTS, categories=[category]))
    assert "keypoint names, skeletons" in repr(annot.convert("a.json", "hf", "hf"))


def test_merging_keeps_the_names_that_only_a_later_dataset_has():
    category = {"id": 1, "name": "fox", "keypoints": list("abc"), "flip_idx": [2, 1, 0]}
    plain = annot.read(put("plain.json", coco_json({})))
    with_keypoints = annot.read(
        put("with_keypoints.json", coco_json(POINTS, categories=[category]))
    )
    annot.write(annot.merge(plain, with_keypoints), "out", "yolo")
    config = yaml.safe_load(text("out/data.yaml"))
    assert (config["flip_idx"], config["kpt_names"]) == ([2, 1, 0], {0: list("abc")})
