from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.render.colors import MISTAKE_COLOR, class_colors, text_color_on
from annot.render.text import typeset
from tests.support import cli, cli_json, one_image, picture, put, voc_object, voc_xml


def where(grid, color):
    return np.argwhere((np.abs(np.asarray(grid.image).astype(int) - color) < 12).all(axis=2))


def test_a_box_lies_on_its_object_in_a_turned_image():
    upright = Image.new("RGB", (100, 200), "black")
    upright.paste((0, 0, 255), (10, 120, 50, 180))
    exif = Image.Exif()
    exif[274] = 6
    upright.rotate(90, expand=True).save("a.png", exif=exif)
    sample = Sample("a.png", 100, 200, [Annotation("fox", Box(10, 120, 50, 180))], file="a.png")
    grid = annot.grid(Dataset.from_samples([sample]), palette="fox=red")
    inside, drawn = where(grid, (0, 0, 255)), where(grid, (255, 0, 0))
    assert np.abs(drawn.max(axis=0) - inside.max(axis=0)).max() <= 5
    assert np.ptp(inside, axis=0).tolist() == pytest.approx([60 * 2.2, 40 * 2.2], abs=8)


def test_samples_cover_the_classes_and_follow_the_seed():
    labels = ["common"] * 60 + ["rare", "rarer"]
    dataset = Dataset.from_samples(
        Sample(f"{i}.jpg", 9, 9, [Annotation(n, Box(1, 1, 5, 5))]) for i, n in enumerate(labels)
    )
    first, again, other = (annot.grid(dataset, samples=4, seed=seed).paths for seed in (0, 0, 1))
    assert first == again != other
    assert {"60.jpg", "61.jpg"} <= set(first) & set(other)
    assert annot.grid(dataset, classes="RARE").paths == ("60.jpg",)


def test_colours_do_not_depend_on_the_order_of_classes():
    assert class_colors(["a", "b", "c"]) == class_colors(["c", "a", "b"])
    assert len(set(class_colors(list(map(str, range(80)))).values())) == 80
    assert (text_color_on((255, 225, 77)), text_color_on((42, 63, 184))) == (
        (0, 0, 0),
        (255, 255, 255),
    )


def test_a_letter_is_drawn_in_a_font_that_has_it_or_by_its_code():
    from matplotlib.ft2font import FT2Font

    for name in ("café", "猫", "\U00016a40"):
        text = typeset(name, 14)
        assert all(FT2Font(text.font.path).get_char_index(ord(letter)) for letter in text.content)
    assert typeset("x" * 200, 14, 100).width <= 100


def test_crops_and_predictions(small):
    assert sorted(annot.grid(small, crops=True).paths) == ["a.jpg", "a.jpg", "c.jpg"]
    truth = one_image(Annotation("fox", Box(20, 30, 80, 70)))
    predictions = one_image(
        Annotation("fox", Box(20, 30, 80, 70), score=0.9),
        Annotation("owl", Box(120, 30, 180, 70), score=0.95),
    )
    grid = annot.grid(truth, predictions, palette="fox=lime", captions=False)
    # Below the legend, the fox is in both halves, and only the owl is marked, in the right one.
    fox, marked = (
        each[each[:, 0] > 50, 1] for each in (where(grid, (0, 255, 0)), where(grid, MISTAKE_COLOR))
    )
    assert fox.min() < grid.image.width / 2 < fox.max() < marked.min()
    missed = where(annot.grid(predictions.with_annotations(score=None), truth), MISTAKE_COLOR)
    assert missed[missed[:, 0] > 50, 1].max() < grid.image.width / 2
    assert grid._repr_png_().startswith(b"\x89PNG")


def test_only_a_picture_that_annot_drew_is_replaced(small):
    annot.write(small, "coco", "coco")
    for _ in range(2):
        assert cli_json("inspect", "coco", "-o", "grid.png", "--split", "val")["shown"] == ["c.jpg"]
    picture("own.png")
    cli("inspect", "coco", "-o", "own.png", status=1)
    cli("inspect", "coco", "-o", "coco/images/val/c.jpg", status=1)
    assert Image.open("own.png").size == Image.open("coco/images/val/c.jpg").size == (200, 100)


@pytest.mark.parametrize("name", ["data/drawn.png", "data/../data/drawn.png", "link.png"])
def test_a_grid_that_has_become_an_image_of_the_dataset_is_not_replaced(small, name):
    annot.write(small, "data", "voc")
    annot.grid(small).save("data/drawn.png")
    Path("link.png").symlink_to("data/drawn.png")
    before = Path(name).read_bytes()
    drawn = Sample("drawn.png", *Image.open(name).size, split="test", file="data/drawn.png")
    dataset = Dataset.from_samples([*small, drawn])
    with pytest.raises(annot.OutputError, match="one of the dataset's images"):
        annot.grid(dataset, split="val").save(name)
    annot.write(dataset, "native", "annot", images="none")
    assert "one of the dataset's" in cli("inspect", "native", "-o", name, status=1).stderr
    assert Path(name).read_bytes() == before


def test_predictions_that_cannot_be_read_are_told(small):
    annot.write(small, "truth", "voc")
    put("predicted/a.xml", voc_xml(voc_object(), voc_object(box=(1, 2, 3, "x"))))
    assert "predicted/a.xml:4" in cli("inspect", "truth", "--predictions", "predicted").stderr


def test_captions_bury_no_small_object_and_can_be_hidden():
    from annot.render.drawing import draw_objects

    objects = [
        Annotation("fox", Box(x, y, x + 12, y + 12))
        for x in range(20, 180, 16)
        for y in range(20, 80, 16)
    ]
    blank, colors = Image.new("RGB", (200, 100)), {"fox": (0, 0, 255)}
    drawn, bare = (
        np.asarray(draw_objects(blank, (200, 100), objects, colors, captions=captions))
        for captions in (True, False)
    )
    covered = (drawn != bare).any(axis=2)
    assert covered.any()
    for each in objects:
        x1, y1, x2, y2 = map(int, each.box.xyxy)
        assert covered[y1:y2, x1:x2].mean() < 0.3


def test_many_crops_of_a_class_wrap_into_rows():
    grid = annot.grid(
        one_image(*[Annotation("fox", Box(20, 30, 80, 70))] * 130), crops=True, samples=130
    )
    assert (len(grid.paths), max(grid.image.size) < 2300) == (130, True)
