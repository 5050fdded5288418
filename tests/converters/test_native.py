"""Native data remembers what it lacks, and notices what has happened to its images."""

import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import annot
from annot import Annotation, Box, Rle, Rotation
from annot.schema.rle import mask_extent, rle_from_patch
from tests.support import boxes, cli, cli_json, codes, one_image, picture, put, voc_object, voc_xml


@pytest.fixture
def stored():
    """Labels in `native` for three different images in `voc`."""
    for index, name in enumerate("abc"):
        picture(f"voc/{name}.jpg", color=(80 * index, 0, 0))
        box = voc_object(box=(20 + 10 * index, 30, 180, 70))
        put(f"voc/{name}.xml", voc_xml(box, name=f"{name}.jpg"))
    annot.convert("voc", "native", "annot", images="none")
    return annot.read("voc")


def pixels_by_name(dataset):
    return {sample.path: sample.file.read_bytes() for sample in dataset}


def test_skipped_records_are_reported_by_every_later_write(stored):
    put("voc/b.xml", voc_xml(voc_object(), voc_object(box=("x", 1, 2, 3)), name="b.jpg"))
    put("voc/c.xml", "<annotation><object>")
    cli("convert", "voc", "annot", "-o", "first", "--skip-invalid")
    cli("remap", "first", "--rename", "fox=dog", "-o", "second")
    report = cli_json("convert", "auto", "coco", "second")
    (loss,) = (each for each in report["findings"] if each["code"] == "records-skipped")
    assert (loss["count"], loss["loss"], loss["file"]) == (2, True, "voc/b.xml")
    assert (report["boxes_in"], report["boxes_out"]) == (3, 2)
    refusal = cli("convert", "auto", "annot", "second", "--strict", status=1).stderr
    assert "Earlier: 2 records that could not be read" in refusal


def test_a_label_file_that_was_skipped_whole_is_a_loss(stored):
    put("voc/c.xml", "<annotation><object>")
    assert "nothing lost" not in cli("convert", "voc", "annot", "--skip-invalid").stdout
    cli("convert", "voc", "annot", "-o", "strict", "--skip-invalid", "--strict", status=1)


def test_what_the_user_filtered_is_counted_again_but_passes_strict(stored):
    cli("filter", "native", "--min-size", 0, "--max-size", 155, "-o", "narrow")
    report = cli_json("convert", "auto", "coco", "narrow", "--strict")
    assert (report["boxes_in"], report["boxes_out"]) == (3, 2)


def test_images_that_were_moved_are_a_loss_until_they_are_found(stored):
    expected = pixels_by_name(stored)
    shutil.move("voc", "elsewhere")
    printed = cli("convert", "auto", "coco", "native", "-o", "bare").stdout
    assert ("nothing lost" in printed, printed.count("--image-dir")) == (False, 1)
    cli("convert", "auto", "coco", "native", "--strict", status=1)
    cli("convert", "auto", "coco", "native", "-o", "labels", "--strict", "--images", "none")
    cli("convert", "auto", "coco", "native", "--strict", "--image-dir", "elsewhere")
    assert pixels_by_name(annot.read("coco")) == expected


def test_renamed_and_renumbered_images_are_known_by_their_content(stored):
    expected = pixels_by_name(stored)
    for old, new in (("c", "holiday"), ("b", "c"), ("a", "b")):
        Path(f"voc/{old}.jpg").rename(f"voc/{new}.jpg")
    dataset = annot.read("native")
    assert (pixels_by_name(dataset), codes(dataset)) == (expected, {"image-found-again": 3})
    shutil.move("voc", "elsewhere")
    assert pixels_by_name(annot.read("native", image_dir="elsewhere")) == expected


def test_a_deleted_image_is_not_replaced_by_the_one_that_took_its_name(stored):
    Path("voc/b.jpg").replace("voc/a.jpg")
    assert [sample.file and sample.file.name for sample in annot.read("native")] == [
        None,
        "a.jpg",
        "c.jpg",
    ]


@pytest.mark.parametrize("images", ["copy", "none"])
def test_labels_follow_an_image_that_was_scaled(images):
    mask = Rle(**rle_from_patch(np.ones((40, 60), bool), 20, 30, (200, 100)))
    shapes = {"polygons": [[20, 30, 80, 30, 50, 70]], "keypoints": [40, 50, 2, 0, 0, 0]}
    turned = Annotation("bar", Box(100, 20, 140, 60), rotation=Rotation(40, 16.5685, 45))
    source = one_image(
        Annotation("fox", Box(20, 30, 80, 70), rle=mask, area=2400, **shapes), turned
    )
    annot.write(source, "native", "annot", images=images)
    picture(annot.read("native")[0].file, (100, 50))
    dataset = annot.read("native")
    fox, bar = dataset[0].annotations
    assert (dataset[0].width, dataset[0].height, codes(dataset)) == (100, 50, {"image-resized": 1})
    assert (fox.box.xyxy, mask_extent(asdict(fox.rle))) == ((10, 15, 40, 35),) * 2
    assert (fox.polygons, fox.keypoints) == (((10, 15, 40, 15, 25, 35),), (20, 25, 2, 0, 0, 0))
    assert (fox.area, fox.rle.width, bar.rotation.width) == (600, 100, pytest.approx(20))


def test_an_image_that_changed_its_shape_is_refused_until_the_original_is_found(stored):
    shutil.copytree("voc", "originals")
    picture("voc/b.jpg", (100, 100))
    refusal = cli("convert", "auto", "yolo", "native", status=1).stderr
    assert "b.jpg was 200x100 when its labels were stored and is 100x100 now" in refusal
    without = annot.read("native", skip_invalid=True)
    assert (boxes(without), without[1].file) == (boxes(stored), None)
    assert annot.read("native", image_dir="originals")[1].file == Path("originals/b.jpg").absolute()


def test_smaller_copies_in_another_format_take_the_labels_along(stored):
    Path("small").mkdir()
    for sample in stored:
        Image.open(sample.file).reduce(2).save(f"small/{sample.file.stem}.png")
    shutil.rmtree("voc")
    assert boxes(annot.read("native", image_dir="small"))[0] == ("a.png", "fox", 10, 15, 90, 35)


def test_an_image_that_was_painted_over_is_named(stored):
    picture("voc/a.jpg", color="white")
    assert codes(annot.read("native")) == {"image-changed": 1}


def test_a_copy_of_the_folder_and_a_link_to_it_have_nothing_to_report(stored):
    annot.write(stored, "whole", "annot")
    shutil.copytree("whole", "copy", copy_function=shutil.copyfile)
    Path("far/away").mkdir(parents=True)
    Path("far/away/link").symlink_to(Path("native").absolute())
    for folder in ("copy", "far/away/link"):
        dataset = annot.read(folder)
        assert (dataset.has_pixels.all(), dataset.findings) == (True, ())
