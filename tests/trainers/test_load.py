"""A loaded model, from a run and from its export alike."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import annot
from annot.trainers.models import loading
from tests.support import boxes, picture, put
from tests.videos import video


@pytest.fixture(scope="module", params=["run", "exported"])
def model(request):
    return annot.load(request.getfixturevalue(request.param))


def assert_same(first, second):
    assert first.labels.tolist() == second.labels.tolist()
    assert first.xyxy == pytest.approx(second.xyxy, abs=0.01)
    assert first.scores == pytest.approx(second.scores, abs=1e-4)


def test_a_file_gives_boxes_in_its_pixels_from_the_runs_threshold(model, run, blocks):
    found = model(blocks[0].file)
    assert (model.classes, model.threshold) == (["red", "blue"], run.threshold)
    by_class = found[np.argsort(found.class_ids)]
    assert (by_class.labels.tolist(), by_class.class_ids.tolist()) == (["red", "blue"], [0, 1])
    assert by_class.xyxy == pytest.approx(np.array([[10, 10, 70, 60], [90, 40, 150, 90]]), abs=8)
    assert found.scores[0] >= found.scores[1] >= run.threshold - 1e-3
    assert (len(found), found.size_wh) == (2, (160, 96))
    assert len(model(blocks[0].file, threshold=0)) > 2
    assert len(found[found.labels == "red"]) == len(found[0]) == 1


def test_every_form_of_an_image_gives_the_same(model, blocks):
    import cv2

    file = blocks[0].file
    image, expected = Image.open(file), model(file)
    pixels = np.asarray(image)
    exif = Image.Exif()
    exif[274] = 6
    image.rotate(90, expand=True).save("turned.png", exif=exif)
    turned = Image.open("turned.png")
    channels_first = torch.tensor(pixels).permute(2, 0, 1)
    forms = [str(file), image, image.convert("RGBA"), pixels, np.asfortranarray(pixels)]
    forms += [channels_first, "turned.png", turned, turned.convert("RGB"), model(turned).image]
    for form, in_a_list in zip(forms, model(forms), strict=True):
        assert_same(model(form), expected)
        assert_same(in_a_list, expected)
    for from_opencv in (cv2.imread(str(file)), cv2.cvtColor(pixels, cv2.COLOR_RGB2BGRA)):
        assert_same(model(from_opencv, bgr=True), expected)
    assert model(cv2.imread(str(file)), threshold=0).xyxy != pytest.approx(
        model(file, threshold=0).xyxy
    )
    assert_same(model(pixels[:, :, 0], threshold=0), model(image.getchannel(0), threshold=0))
    assert [len(each) for each in model(np.stack([pixels] * 3))] == [2, 2, 2]
    assert model([]) == []


def test_a_list_of_many_shapes_keeps_its_order(model, blocks):
    files = [sample.file for sample in blocks] * 3
    for file, found in zip(files, model(iter(files)), strict=True):
        assert_same(found, model(file))


def test_frames_that_come_in_one_buffer_stay_apart(model, blocks):
    def camera():
        buffer = np.array(blocks[0].image)
        for frame in [blocks[0].image, Image.new("RGB", (160, 96), (200,) * 3)] * 10:
            buffer[:] = frame
            yield buffer

    assert [len(each) for each in model(camera(), threshold=0.5)] == [2, 0] * 10


def test_a_family_is_not_a_model_yet():
    with pytest.raises(annot.UsageError, match="annot train --model fast"):
        annot.load("fast")


@pytest.mark.parametrize("size", [(1, 1), (3000, 2)])
def test_odd_sizes(model, size):
    found = model(Image.new("RGB", size), threshold=0)
    assert len(found)
    assert ((found.xyxy >= 0) & (found.xyxy <= size * 2)).all()


def test_what_is_not_an_image_is_named(model):
    wrong = {
        "cv2.imread gives that": None,
        "must be of uint8": np.zeros((9, 9, 3)),
        r"shape \(height, width, 3\); got \(9, 9, 2\)": np.zeros((9, 9, 2), np.uint8),
        r"got \(0, 9, 3\)": np.zeros((0, 9, 3), np.uint8),
        "got bytes": b"\xff\xd8",
        "is a folder": ".",
        "model.stream": video("a.mp4", 1),
        "does not exist": "b.jpg",
        "c.jpg is not a readable image": [picture("a.jpg"), put("c.jpg", "text")],
    }
    for message, value in wrong.items():
        with pytest.raises(annot.AnnotError, match=message):
            model(value)
    with pytest.raises(annot.UsageError, match="from 0 to 1"):
        model("a.jpg", threshold=50)


def test_drawing_leaves_the_image_as_it_was(model, blocks):
    pixels = np.array(blocks[0].image)
    found = model(pixels)
    pixels[:] = 0  # a camera reuses its buffer
    changed = (np.asarray(found.draw()) != np.asarray(blocks[0].image)).any(axis=2)
    left, top, right, bottom = found.xyxy[0].astype(int)
    assert changed[(top + bottom) // 2, [left, right]].all()
    assert 0 < changed.mean() < 0.5
    assert found.image == blocks[0].image.copy()
    assert model(blocks[0].file).draw() == found.draw()


def test_supervision_takes_them(model, blocks):
    import supervision

    found, empty = model([blocks[0].file, blocks[6].file])
    converted = found.to_supervision()
    assert (converted.xyxy == found.xyxy).all()
    assert converted["class_name"].tolist() == found.labels.tolist()
    scene = np.zeros((96, 160, 3), np.uint8)
    assert supervision.LabelAnnotator().annotate(scene, converted).any()
    assert not len(empty.to_supervision())


def test_collected_they_are_what_predict_gives_with_the_low_scores(model, blocks):
    val = blocks.select_split("val")
    collected = annot.from_predictions(val, model([sample.image for sample in val]))
    predicted = annot.predict(model, val)
    assert boxes(collected, 1) == boxes(predicted, 1)
    evaluation = annot.evaluate(val, collected)
    assert evaluation.threshold == model.threshold
    assert len(evaluation.aligned.predictions.annotations) > len(collected.annotations)
    assert evaluation.metrics == pytest.approx(annot.evaluate(val, predicted).metrics)
    reds = [each[each.labels == "red"] for each in model([sample.file for sample in val])]
    assert annot.evaluate(val, annot.from_predictions(val, reds)).metrics["AP50"] == 0.5


def test_predict_takes_a_loaded_model_and_images_in_memory(model, blocks, monkeypatch):
    monkeypatch.setattr(loading, "load", None)
    image, expected = blocks[0].image, model(blocks[0].file)
    for data in (image, np.asarray(image)):
        assert annot.predict(model, data).scores == pytest.approx(
            np.sort(expected.scores)[::-1], abs=0.05
        )
    both = annot.predict(model, [image, blocks[2].file])
    assert annot.write(both, "out", "voc").boxes_out == 3
    assert len(list(Path("out").rglob("*.png"))) == 2
    assert not annot.predict(model, image, threshold=1).annotations
    assert len(model(image)) == 2
    with pytest.raises(annot.UsageError, match=r"Give image_size to annot\.load"):
        annot.predict(model, image, image_size=64)


def test_settings_are_given_when_loading(run, blocks):
    model = annot.load(run, threshold=0, nms=0.01, tile=100)
    predicted = annot.predict(run, blocks[0].file, threshold=0, nms=0.01, tile=100)
    assert model(blocks[0].file).xyxy == pytest.approx(predicted.boxes("xyxy"))
