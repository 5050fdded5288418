"""Masks and keypoints against pycocotools, and rotated boxes against torchvision."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as mask_tools
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.ops import box_iou

import annot
from annot import Annotation, Box, Dataset, Rotation, Sample
from annot.schema.shapes import rotated_box
from tests.support import cli, cli_json, coco_json, one_image, put

IMAGES = [{"id": i, "file_name": f"{i}.jpg", "width": 200, "height": 160} for i in range(3)]
CLASSES = [{"id": 1, "name": "fox"}, {"id": 2, "name": "owl"}]


def by_pycocotools(kind, sigmas=None):
    truth = COCO("truth.json")
    evaluator = COCOeval(truth, truth.loadRes("predictions.json"), kind)
    if sigmas:
        evaluator.params.kpt_oks_sigmas = np.array(sigmas)
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return pytest.approx(dict(zip(("AP", "AP50", "AP75"), evaluator.stats)), abs=1e-6)


def random_shape_metrics(rng, points, shape):
    """Eight true objects, and two predictions near each. `shape` makes fields of some points."""
    true, predictions = [], []
    for _ in range(8):
        corner, side = rng.uniform(10, 80, 2), rng.uniform(30, 70)
        vertices = corner + side * rng.random((points, 2))
        common = {"image_id": int(rng.integers(3)), "category_id": int(rng.integers(1, 3))}
        common["bbox"] = [*corner, side, side]
        true.append(common | shape(vertices, True) | {"area": side**2 / 2, "iscrowd": 0})
        for noise in rng.uniform(0, 4, 2):
            moved = vertices + rng.normal(0, noise, vertices.shape)
            predictions.append(common | shape(moved, False) | {"score": rng.random()})
    put("truth.json", coco_json(*true, images=IMAGES, categories=CLASSES))
    put("predictions.json", predictions)
    return annot.evaluate("truth.json", "predictions.json").shapes.metrics


@given(st.integers(0, 10**6))
def test_masks_score_as_in_pycocotools(seed):
    def shape(vertices, is_true):
        rings = [vertices.ravel().tolist()]
        (rle,) = mask_tools.frPyObjects(rings, 160, 200)
        return {"segmentation": rings if is_true else rle | {"counts": rle["counts"].decode()}}

    metrics = random_shape_metrics(np.random.default_rng(seed), 3, shape)
    assert metrics == {"masks": by_pycocotools("segm")}


@given(st.integers(0, 10**6), st.sampled_from([17, 5]))
def test_keypoints_score_as_in_pycocotools(seed, count):
    rng = np.random.default_rng(seed)

    def shape(vertices, is_true):
        visible = rng.integers(3, size=(count, 1)) if is_true else np.ones((count, 1))
        points = np.hstack([vertices * (visible > 0), visible]).ravel().tolist()
        return {"keypoints": points, "num_keypoints": int((visible > 0).sum())}

    metrics = random_shape_metrics(rng, count, shape)
    assert metrics == {"keypoints": by_pycocotools("keypoints", None if count == 17 else [0.2] * 5)}


@given(st.floats(1, 89), st.floats(-25, 25), st.floats(-9, 9))
def test_rotated_boxes_match_at_the_iou_that_torchvision_gives(degrees, offset, shift):
    def dataset(x, angle):
        xyxy, rotation = rotated_box((x, 100), 90, 30, angle)
        pen = Annotation("pen", Box(*xyxy), rotation=rotation and Rotation(**rotation))
        extra = Annotation("cap", Box(0, 0, 20, 20), rotation=Rotation(20, 8, 45))
        return Dataset.from_samples([Sample("a.jpg", 200, 200, [pen, extra])])

    # torchvision turns the other way.
    rows = torch.tensor(
        [[100, 100, 90, 30, -degrees], [100 + shift, 100, 90, 30, -degrees - offset]]
    )
    iou = float(box_iou(rows[:1], rows[1:], fmt="cxcywhr"))
    result = annot.evaluate(dataset(100, degrees), dataset(100 + shift, degrees + offset))
    passed = [(iou + tolerance >= np.linspace(0.5, 0.95, 10)).mean() for tolerance in (-1e-3, 1e-3)]
    pen_ap = 2 * result.shapes.metrics["rotated boxes"]["AP"] - 1  # the cap scores 1
    assert passed[0] - 1e-9 <= pen_ap <= passed[1] + 1e-9


def test_right_boxes_with_wrong_masks_and_with_none():
    put("truth.json", coco_json({"segmentation": [[20, 30, 80, 30, 20, 70]]}))
    box = {"image_id": 1, "category_id": 1, "bbox": [20, 30, 60, 40], "score": 0.9}
    put("wrong.json", [box | {"segmentation": [[80, 30, 80, 70, 20, 70]]}])
    result = cli_json("eval", "truth.json", "wrong.json")
    assert (result["metrics"]["AP"], result["shape_metrics"]["masks"]["AP"]) == (
        pytest.approx(1),
        0,
    )
    assert "masks" in cli("eval", "truth.json", "wrong.json").stdout
    printed = cli("eval", "truth.json", put("bare.json", [box])).stdout
    assert "Only the ground truth has masks, so upright boxes were scored" in printed


def test_rotated_predictions_are_scored_against_skewed_truth_as_masks():
    skewed = Annotation(
        "pen", Box(20, 20, 180, 180), polygons=[[20, 40, 42, 20, 180, 160, 158, 180]]
    )
    truth, scores = one_image(skewed, size=(200, 200)), []
    for degrees in (45, 135):
        turned = Annotation("pen", Box(20, 20, 180, 180), rotation=Rotation(198, 28, degrees))
        scores.append(
            annot.evaluate(truth, one_image(turned, size=(200, 200))).shapes.metrics["masks"][
                "AP50"
            ]
        )
    assert scores == pytest.approx([1, 0])


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("coco-val2017-50", "masks"),
        ("yolo-coco8-seg", "masks"),
        ("yolo-coco8-pose", "keypoints"),
        ("roboflow-obb-pens", "masks"),
    ],
)
def test_public_labels_are_perfect_predictions_of_themselves(shared, name, kind):
    truth = annot.read(shared / "data" / name)
    predictions = truth.select_annotations(~truth.has("crowd"))
    assert annot.evaluate(truth, predictions).shapes.metrics[kind]["AP"] == pytest.approx(1)
