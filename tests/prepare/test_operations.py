"""`filter`, `remap`, `tile` and `diff`, and the laws that operations obey."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import annot
from annot import Annotation, Box, Dataset, Rle, Rotation, Sample
from annot.schema import rle, shapes
from tests.support import cli, cli_json, load, one_image

FOX = Annotation("fox", Box(20, 30, 80, 70))
objects = st.builds(
    lambda label, x, y, w, h: Annotation(label, Box(x, y, x + w, y + h)),
    st.sampled_from("abc"),
    *[st.integers(0, 50)] * 4,
)
datasets = st.lists(st.lists(objects, max_size=4), min_size=1, max_size=20).map(
    lambda images: Dataset.from_samples(
        [Sample(f"{i}.jpg", 100, 100, each) for i, each in enumerate(images)], list("abc")
    )
)


@given(datasets, st.integers(0, 99))
def test_a_split_partitions_and_merging_restores_the_whole(dataset, seed):
    split = annot.split(dataset, seed=seed)
    parts = [split.select_split(name) for name in split.splits]
    assert sorted(s.path for part in parts for s in part) == sorted(s.path for s in dataset)
    whole = annot.merge(*parts)
    assert sorted((replace(s, split=None) for s in whole), key=lambda s: int(s.path[:-4])) == list(
        dataset
    )


@given(datasets)
def test_a_dataset_does_not_differ_from_itself(dataset):
    difference = annot.diff(dataset, dataset.select_images(np.arange(len(dataset))[::-1]))
    assert (bool(difference), difference.unchanged, difference.agreement) == (
        False,
        len(dataset.annotations),
        1,
    )


def test_diff_across_formats(small):
    a, b, _ = small
    moved, relabelled = (
        replace(FOX, box=Box(22, 30, 80, 70)),
        replace(a.annotations[1], label="elk"),
    )
    annot.write(small, "first", "voc")
    annot.write(
        Dataset.from_samples(
            [replace(a, annotations=[moved, relabelled]), replace(b, annotations=[FOX])]
        ),
        "second",
        "yolo",
    )
    result = cli_json("diff", "first", "second")
    assert (result["counts"], result["images_removed"]) == (
        {"moved": 1, "relabelled": 1, "added": 1, "removed": 1},
        ["c.jpg"],
    )
    assert (result["agreement"], result["mean_iou"]) == pytest.approx((2 / 5, 58 / 60))
    assert "fox 20,30,80,70" in cli("diff", "first", "second").stdout


@pytest.mark.parametrize(
    ("flags", "kept", "images"),
    [
        ("--class FOX", ["fox"], 3),
        ("--class fox --min-boxes 1", ["fox"], 1),
        ("--split val", ["owl"], 1),
        ("--min-size 45", ["owl", "owl"], 3),
        ("--max-size 70", ["fox"], 3),
        ("--min-score 0.6", ["fox", "owl"], 3),
        ("--largest", ["owl", "owl"], 3),
        ("--max-boxes 1", ["owl"], 2),
    ],
)
def test_filter(small, flags, kept, images):
    annot.write(small.with_annotations(score=[0.9, 0.5, 0.6]), "data", "coco")
    report = cli_json("filter", "data", "-o", "out", *flags.split())
    assert (annot.read("out").labels.to_pylist(), report["images"], report["boxes_in"]) == (
        kept,
        images,
        3,
    )


def test_a_sample_is_seeded_and_recorded(small):
    sampled = annot.filter(small, sample=2, seed=3)
    assert (len(sampled), list(sampled)) == (2, list(annot.filter(small, sample=2, seed=3)))
    assert sampled.manifest.operations[-1].settings == {"sample": 2, "seed": 3}


def test_remap():
    labels = ["car", "bus", "sofa", "dog"]
    annot.write(one_image(*(replace(FOX, label=name) for name in labels)), "data", "coco")
    flags = "--rename car=vehicle --rename Bus=vehicle --drop sofa --order vehicle,new --id dog=18"
    assert cli_json("remap", "data", "-o", "out", *flags.split())["boxes_out"] == 3
    document = load("out/annotations/instances_default.json")
    assert [(c["id"], c["name"]) for c in document["categories"]] == [
        (1, "vehicle"),
        (2, "new"),
        (18, "dog"),
    ]
    assert [a["category_id"] for a in document["annotations"]] == [1, 1, 18]
    swapped = annot.remap(annot.read("data"), rename={"car": "bus", "bus": "car"}, first_id=0)
    assert (swapped.labels.to_pylist(), swapped.classes[0].source_id) == (
        ["bus", "car", "sofa", "dog"],
        "0",
    )
    assert "one id" in cli("remap", "data", "-o", "no", "--id", "dog=1", status=2).stderr


@pytest.mark.parametrize("flags", ["--order elk,owl", "--order elk --order owl"])
def test_a_repeated_order_adds_up(small, flags):
    annot.write(small, "data", "coco")
    cli("remap", "data", "-o", "out", *flags.split())
    assert annot.read("out").class_names == ("elk", "owl", "fox")


def test_a_string_of_names_is_not_read_letter_by_letter(small):
    result = annot.remap(small, drop="fox", order="elk, owl")
    assert result.class_names == ("elk", "owl")
    assert result.manifest.last("remap") == {"drop": ["fox"], "order": ["elk", "owl"]}
    assert annot.remap(small, order=["elk, red"]).class_names == ("elk, red", "fox", "owl")
    assert annot.filter(small, classes="fox").manifest.last("filter")["classes"] == ["fox"]


@pytest.mark.parametrize("options", [{"size": 80}, {"resize": 100}, {"resize": 400, "size": 150}])
def test_labels_follow_the_pixels_into_tiles(options):
    image = Image.new("L", (200, 100))
    image.paste(255, (50, 20, 110, 60))
    image.save("a.png")
    mask = Rle(**rle.rle_from_patch(np.ones((40, 60), bool), 50, 20, (200, 100)))
    white = Annotation(
        "white",
        Box(50, 20, 110, 60),
        polygons=[[50, 20, 110, 20, 110, 60, 50, 60]],
        rle=mask,
        keypoints=[52, 22, 2, 108, 58, 2],
    )
    tiles = annot.tile(
        Dataset.from_samples([Sample("a.png", 200, 100, [white], split="val", file="a.png")]),
        min_visible=0.01,
        **options,
    )
    for sample in tiles:
        pixels = np.asarray(Image.open(sample.file).convert("L")) > 127
        assert (pixels.shape, sample.split, len(sample.annotations)) == (
            (sample.height, sample.width),
            "val",
            int(pixels.sum() > 96),
        )
        for each in sample.annotations:
            ys, xs = np.nonzero(pixels)
            drawn = pytest.approx((xs.min(), ys.min(), xs.max() + 1, ys.max() + 1), abs=1)
            assert (
                each.box.xyxy,
                shapes.extent(each.polygons[0]),
                rle.mask_extent(asdict(each.rle)),
            ) == (drawn,) * 3
            assert all(
                pixels[int(y), int(x)] for x, y, v in np.reshape(each.keypoints, (-1, 3)) if v
            )


def test_a_box_that_no_tile_shows_enough_of_is_a_loss():
    xyxy, turn = shapes.rotated_box((64, 50), 30, 20, 30)
    annot.write(
        one_image(
            Annotation("wide", Box(0, 0, 200, 100)),
            Annotation("turned", Box(*xyxy), rotation=Rotation(**turn)),
        ),
        "data",
        "cvat",
    )
    report = cli_json("tile", "data", "--size", 64, "--overlap", 0, "-o", "out")
    assert {f["code"] for f in report["findings"] if f["loss"]} == {
        "boxes-in-no-tile",
        "rotation-dropped",
    }
    assert (report["images"], report["boxes_in"]) == (8, 2)
    cli("tile", "data", "--size", 64, "-o", "none", "--strict", status=1)
