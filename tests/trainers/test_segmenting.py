from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from pycocotools.coco import COCO

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.schema.rle import mask_of, polygon_mask
from annot.schema.shapes import extent
from annot.trainers.segmenting import api
from annot.trainers.segmenting.doubts import doubt_about
from annot.trainers.segmenting.outlines import polygons_of
from annot.trainers.segmenting.sam import BoxMask, Sam
from tests import tiny
from tests.conftest import fetched
from tests.support import boxes, cli, cli_json, codes, put

DISC, LOOSE = (20, 30, 100, 90), (110.25, 10.5, 190.75, 95)


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def discs(name="a.png", size=(200, 100), places=(DISC, (125, 30, 170, 75)), labels=(DISC, LOOSE)):
    image = Image.new("RGB", size, (200, 200, 200))
    for left, top, right, bottom in places:
        ImageDraw.Draw(image).ellipse((left, top, right - 1, bottom - 1), (230, 30, 30))
    image.save(name)
    return Sample(name, *size, [Annotation("disc", Box(*each)) for each in labels], file=name)


def red_in(sample, box):
    inside = np.zeros((sample.height, sample.width), bool)
    left, top, right, bottom = map(round, box.xyxy)
    inside[top:bottom, left:right] = True
    return inside & (np.asarray(sample.image)[..., 1] < 100)


@pytest.fixture
def looked_at(monkeypatch, tmp_path):
    """Stands in for the model with one that finds what is red. It lists the size of each input."""
    sizes = []

    class RedFinder:
        identity, side = "red", 256

        def __init__(self, name, device):
            pass

        def masks(self, image, xyxy):
            sizes.append(image.size)
            red = np.asarray(image)[..., 1] < 100
            corners = xyxy.round().astype(int).tolist()
            return [BoxMask(red[y1:y2, x1:x2], x1, y1, 0.95, 0) for x1, y1, x2, y2 in corners]

    monkeypatch.setattr(api, "Sam", RedFinder)
    monkeypatch.setenv("ANNOT_CACHE", str(tmp_path / "cache"))
    return sizes


def test_the_published_model_outlines_what_is_in_each_box():
    sample = discs(labels=[DISC, (123, 28, 172, 77)])
    annot.write(Dataset.from_samples([sample]), "data", "voc")
    cli("segment", "data", "-o", "out", "--to", "coco", "--model", fetched("facebook/sam-vit-base"))
    coco = COCO(next(Path("out/annotations").glob("*.json")))
    for record, label in zip(coco.anns.values(), sample.annotations, strict=True):
        disc = red_in(sample, label.box)
        assert iou(coco.annToMask(record) > 0, disc) > 0.9
        assert record["area"] == pytest.approx(disc.sum(), rel=0.1)
        assert record["bbox"] == pytest.approx(label.box.to_format("xywh"))


@pytest.mark.parametrize(
    "format", ["coco", "yolo", "voc", "cvat", "labelme", "labelstudio", "prodigy", "hf"]
)
def test_the_boxes_stay_as_they_are_in_each_format(looked_at, format):
    dataset = Dataset.from_samples([sample := discs()])
    annot.write(dataset, "data", "annot")
    report = cli_json("segment", "data", "-o", "out", "--to", format, "--strict")
    result = annot.read("out")
    assert boxes(result) == boxes(dataset)
    for each in result[0].annotations:
        assert iou(polygon_mask(each.polygons, (200, 100)), red_in(sample, each.box)) > 0.93
    assert report["outlined"] == 2
    reason = "it spans only a part of its box"
    assert report["doubtful"] == [
        {"image": "a.png", "label": "disc", "xyxy": list(LOOSE), "reason": reason}
    ]
    assert "polygon-off-box" not in codes(annot.check(result))


def test_masks_are_exact_and_only_for_formats_that_keep_their_boxes(looked_at):
    annot.write(Dataset.from_samples([sample := discs()]), "data", "coco")
    printed = cli("segment", "data", "-o", "out", "--masks").stdout
    assert "With a mask: 2 of 2 boxes" in printed
    assert "1 outline in doubt" in printed
    result = annot.read("out")
    for rle, each in zip(result.annotations["rle"].to_pylist(), sample.annotations, strict=True):
        assert (mask_of(rle) == red_in(sample, each.box)).all()
    for flags in (["--to", "kitti"], ["--to", "labelme", "--masks"]):
        assert "Pass --to annot, coco" in cli("segment", "data", "-o", "b", *flags, status=2).stderr
    assert len(looked_at) == 1


def test_what_is_left_as_it_was(looked_at):
    sample, disc = discs(), Annotation("disc", Box(*DISC))
    own = replace(disc, polygons=[[20, 30, 100, 30, 60, 90]], area=5)
    rectangle = replace(disc, polygons=[[20, 30, 100, 30, 100, 90, 20, 90]])
    others = [Box(0, 0, 10, 10), Box(5, 5, 5.5, 50), Box(300, 0, 400, 50)]
    left = [own, replace(disc, crowd=True), *(Annotation("disc", box) for box in others)]
    broken = Sample("b.png", 200, 100, [disc], file=put("b.png", "text"))
    dataset = Dataset.from_samples([replace(sample, annotations=[rectangle, *left]), broken])
    result = annot.segment(dataset)
    assert len(result[0].annotations[0].polygons[0]) > 16
    assert result.annotations[1:].equals(dataset.annotations[1:])
    assert codes(result) == {
        "outline-kept": 1,
        "not-segmented": 1,
        "box-too-small": 2,
        "mask-empty": 1,
        "image-not-segmented": 1,
    }
    with pytest.raises(annot.DataError, match="None of the images can be read"):
        annot.segment(dataset[1:])
    with pytest.raises(annot.DataError, match="no boxes"):
        annot.segment(Dataset.from_samples([replace(sample, annotations=[])]))


def test_an_interrupted_job_resumes_and_a_change_is_noticed(looked_at, monkeypatch):
    samples = [discs(f"{n}.png", (200 + n, 100)) for n in range(4)]
    dataset, load = Dataset.from_samples(samples), api.load_upright

    def interrupted(file):
        if len(looked_at) == 2:
            raise KeyboardInterrupt
        return load(file)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(api, "load_upright", interrupted)
        annot.segment(dataset)
    resumed = annot.segment(dataset)
    assert [width for width, _ in looked_at] == [200, 201, 202, 203]
    assert resumed[0].annotations == resumed[3].annotations

    looked_at.clear()
    discs("1.png", (201, 100), places=[DISC])
    samples[2] = replace(samples[2], annotations=samples[2].annotations[:1])
    annot.segment(Dataset.from_samples(samples))
    assert [width for width, _ in looked_at] == [201, 202]


def test_small_objects_in_a_large_image_are_looked_at_in_tiles(looked_at):
    places = [(700, 500, 730, 520), (740, 500, 760, 530), (50, 50, 450, 400)]
    sample = discs(size=(1000, 600), places=places, labels=places)
    result = annot.segment(Dataset.from_samples([sample]), masks=True)
    assert looked_at == [(256, 256), (1000, 600)]
    for rle, each in zip(result.annotations["rle"].to_pylist(), sample.annotations, strict=True):
        assert (mask_of(rle) == red_in(sample, each.box)).all()


def test_the_reasons_for_doubt():
    mask = BoxMask(np.ones((10, 10), bool), 0, 0, quality=0.9, spill=0.05)
    assert doubt_about(mask) is None
    assert "unsure" in doubt_about(mask._replace(quality=0.5))
    assert "past its box" in doubt_about(mask._replace(spill=0.5))


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(1, 12))
def test_any_polygon_spans_its_box_exactly(seed, width, height):
    rng = np.random.default_rng(seed)
    pixels = rng.random((height, width)) < rng.random()
    pixels[rng.integers(height), rng.integers(width)] = True
    box = np.array([7, 9, 7 + width, 9 + height]) + rng.uniform(-0.49, 0.49, 4)
    rings = polygons_of(pixels, 7, 9, box)
    assert all(len(ring) >= 6 for ring in rings)
    assert extent(np.concatenate(rings)) == tuple(box)


def test_the_models_masks_are_those_of_its_processor():
    import torch
    from transformers import SamModel, SamProcessor

    image, xyxy = discs(size=(120, 200), places=[DISC]).image, [[8.0, 16, 112, 184]]
    (mask,) = Sam(tiny.sam("sam"), "cpu").masks(image, np.array(xyxy))
    processor = SamProcessor.from_pretrained("sam")
    inputs = processor(image, input_boxes=[xyxy], return_tensors="pt")
    with torch.no_grad():
        outputs = SamModel.from_pretrained("sam")(**inputs, multimask_output=False)
    sizes = inputs["original_sizes"], inputs["reshaped_input_sizes"]
    expected = processor.post_process_masks(outputs.pred_masks, *sizes)[0][0, 0, 16:184, 8:112]
    assert 0.1 < mask.pixels.mean() < 0.9
    assert (mask.pixels == expected.numpy()).mean() > 0.9


def test_another_kind_of_model_is_refused(tiny_detr):
    with pytest.raises(annot.UsageError, match="is a detr model"):
        annot.segment(Dataset.from_samples([discs()]), model=tiny_detr)
