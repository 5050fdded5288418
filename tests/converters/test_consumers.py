"""The tools that people feed our output to load it, and see the same boxes."""

from dataclasses import replace

import datasets
import numpy as np
import pytest
import supervision
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchvision.datasets import CocoDetection, VOCDetection

import annot
from annot import Annotation, Box, Dataset, Rle
from annot.schema.rle import rle_from_patch
from tests.support import one_image

TRAIN_XYXY = [[20, 30, 80, 70], [100, 10, 150, 90]]


def test_pycocotools_scores_our_results_against_our_truth(small):
    annot.write(small, "truth", "coco")
    annot.write(small.with_annotations(score=[0.9, 0.8, 0.7]), "predictions", "coco-results")
    truth = COCO("truth/annotations/instances_train.json")
    evaluator = COCOeval(truth, truth.loadRes("predictions/results_train.json"), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    assert evaluator.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("crowd", [False, True])
def test_pycocotools_decodes_our_masks(crowd):
    patch = np.tri(6, 6, dtype=bool)
    mask = Rle(**rle_from_patch(patch, 4, 9, (200, 100)))
    annot.write(
        one_image(Annotation("fox", Box(4, 9, 10, 15), rle=mask, crowd=crowd)), "out", "coco"
    )
    truth = COCO("out/annotations/instances_default.json")
    assert np.array_equal(truth.annToMask(truth.anns[1])[9:15, 4:10], patch)
    assert truth.anns[1]["area"] == 21


def test_torchvision(small):
    annot.write(small, "coco", "coco")
    image, objects = CocoDetection("coco/images/train", "coco/annotations/instances_train.json")[0]
    assert (image.size, objects[0]["bbox"]) == ((200, 100), [20, 30, 60, 40])
    annot.write(small, "VOCdevkit/VOC2012", "voc")
    assert len(VOCDetection(".", image_set="trainval")) == 3
    image, target = VOCDetection(".", image_set="train")[0]
    assert [
        list(map(int, each["bndbox"].values())) for each in target["annotation"]["object"]
    ] == TRAIN_XYXY


@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
def test_supervision(small, format):
    annot.write(small, "out", format, voc_pixels="devkit")
    kind = supervision.DetectionDataset
    loaded = {
        "coco": lambda: kind.from_coco("out/images/train", "out/annotations/instances_train.json"),
        "yolo": lambda: kind.from_yolo("out/images/train", "out/labels/train", "out/data.yaml"),
        "voc": lambda: kind.from_pascal_voc("out/JPEGImages", "out/Annotations"),
    }[format]()
    detections = next(detections for path, _, detections in loaded if path.endswith("a.jpg"))
    assert np.allclose(detections.xyxy, TRAIN_XYXY, atol=1e-3)
    assert [loaded.classes[index] for index in detections.class_id] == ["fox", "owl"]


@pytest.mark.parametrize("format", ["hf", "imagefolder", "hf-disk"])
@pytest.mark.parametrize("empty_split", [False, True])
def test_datasets(small, format, empty_split, tmp_path):
    extra = [replace(small[1], path="d.jpg", split="test")] * empty_split
    annot.write(Dataset.from_samples([*small, *extra]), "out", format)
    cache = {"cache_dir": str(tmp_path / "cache")}
    loaded = {
        "hf": lambda: datasets.load_dataset("./out", **cache),
        "imagefolder": lambda: datasets.load_dataset("imagefolder", data_dir="out", **cache),
        "hf-disk": lambda: datasets.load_from_disk("out"),
    }[format]()
    assert {name: len(rows) for name, rows in loaded.items()} == {"train": 2, "validation": 1} | (
        {"test": 1} if empty_split else {}
    )
    row = loaded["train"][0]
    assert (row["image"].size, row["objects"]["bbox"][0], row["objects"]["category"]) == (
        (200, 100),
        [20, 30, 60, 40],
        [0, 1],
    )


@pytest.mark.parametrize(
    ("splits", "sizes"),
    [
        ((None, None, None), {"default": 3}),
        (("train", None, "night"), {"train": 1, "default": 1, "night": 1}),
    ],
)
def test_datasets_is_told_the_splits_that_it_would_guess_wrongly(small, splits, sizes, tmp_path):
    names = ("train_1.jpg", "a test.jpg", "c.jpg")
    samples = (
        replace(small[0], path=name, split=split) for name, split in zip(names, splits, strict=True)
    )
    report = annot.write(Dataset.from_samples(samples), "out", "imagefolder")
    assert "split-not-guessed" in [finding.code for finding in report.findings]
    loaded = datasets.load_dataset("./out", cache_dir=str(tmp_path / "cache"))
    assert {name: len(rows) for name, rows in loaded.items()} == sizes
    assert [len(row["objects"]["bbox"]) for rows in loaded.values() for row in rows] == [2, 2, 2]
    assert {each.path: each.split for each in annot.read("out")} == dict(zip(names, splits))


@pytest.mark.parametrize(
    ("format", "kind", "where"),
    [
        (
            "coco",
            "COCODetectionDataset",
            {
                "data_path": "out/images/train",
                "labels_path": "out/annotations/instances_train.json",
            },
        ),
        (
            "voc",
            "VOCDetectionDataset",
            {"data_path": "out/JPEGImages", "labels_path": "out/Annotations"},
        ),
        ("yolo", "YOLOv5Dataset", {"yaml_path": "out/data.yaml", "split": "train"}),
        (
            "darknet",
            "YOLOv4Dataset",
            {"dataset_dir": "out", "data_path": "images/train", "images_path": "train.txt"},
        ),
        (
            "cvat",
            "CVATImageDataset",
            {"data_path": "out/train/images", "labels_path": "out/train/annotations.xml"},
        ),
        (
            "kitti",
            "KITTIDetectionDataset",
            {"data_path": "out/train/image_2", "labels_path": "out/train/label_2"},
        ),
    ],
)
def test_fiftyone(fiftyone, small, format, kind, where):
    annot.write(small.with_annotations(difficult=[True, False, False]), "out", format)
    loaded = fiftyone.Dataset.from_dir(dataset_type=getattr(fiftyone.types, kind), **where)
    sample = next(each for each in loaded if each.filepath.endswith("a.jpg"))
    detections = next(
        value for _, value in sample.iter_fields() if isinstance(value, fiftyone.Detections)
    ).detections
    assert [each.label for each in detections] == ["fox", "owl"]
    assert detections[0].bounding_box == pytest.approx([0.1, 0.3, 0.3, 0.4])
