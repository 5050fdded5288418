"""Each family's network can be taken out of annot, and gives the same boxes there."""

import numpy as np
import pytest
import torch
from PIL import Image

import annot
from annot.trainers.models import loading
from annot.trainers.prediction.scoring import as_dataset
from tests import tiny


def network_input(preprocessing, file):
    """From the description alone, as a program without annot would make it."""
    pixels = torch.tensor(np.array(Image.open(file))).permute(2, 0, 1)[None]
    resized = torch.nn.functional.interpolate(
        pixels,
        preprocessing.size_wh[::-1],
        mode="bilinear",
        antialias=preprocessing.resampling == "bilinear-antialiased",
    )
    mean, std = (
        torch.tensor(each)[:, None, None] for each in (preprocessing.mean, preprocessing.std)
    )
    return (resized / 255 - mean) / std


def exported(network, example):
    return torch.export.export(network, (example,)).module()


def traced(network, example):
    """Tracing keeps the outputs in order, but not their names."""
    module, output_type = torch.jit.trace(network, example), type(network(example))
    return lambda images: output_type(*module(images))


def assert_same_as_predict(predictor, export, predictions, blocks):
    """The network is exported on one image, and then run on that of `predictions`."""
    preprocessing = predictor.preprocessing((predictions[0].width, predictions[0].height))
    example, images = (network_input(preprocessing, s.file) for s in (blocks[2], predictions[0]))
    with torch.no_grad():
        outputs = export(predictor.network, example)(images)
        assert outputs._fields
        assert all(isinstance(each, torch.Tensor) for each in outputs)
        detections = predictor.postprocess(outputs, preprocessing.size_wh)
    actual = as_dataset(predictions, detections, predictor.info, threshold=0)
    assert len(actual.annotations) == len(predictions.annotations) > 0
    # Predictions with nearly equal scores may change places.
    same = np.abs(actual.boxes("xyxy")[:, None] - predictions.boxes("xyxy")).max(axis=2) < 0.1
    same &= np.abs(actual.scores[:, None] - predictions.scores) < 1e-3
    same &= actual.category_ids[:, None] == predictions.category_ids
    assert same.any(axis=0).all()
    assert same.any(axis=1).all()


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_trained_network(family, blocks, monkeypatch):
    settings = tiny.untrained(family, monkeypatch)
    run = annot.train(blocks, epochs=1, precision="fp32", **settings)
    predictions = annot.predict(run, blocks[0].file, threshold=0, device="cpu")
    # torchvision's region proposals branch on their number, which torch.export cannot follow.
    export = traced if family == "fasterrcnn" else exported
    assert_same_as_predict(loading.load(run), export, predictions, blocks)


@pytest.mark.parametrize("kind", ["owlv2", "grounding-dino"])
def test_a_prompted_network(kind, blocks):
    tiny.zero_shot_checkpoint(kind)
    predictor = loading.load_prompted(kind, ["bin", "hand"])
    predictor.info.size_wh = predictor.input_size((1, 1), 64 if kind == "owlv2" else 128)
    square = blocks[4].file
    predictions = annot.predict(
        kind,
        square,
        prompt="bin, hand",
        image_size=predictor.info.size_wh[0],
        threshold=0,
        nms=1,
        device="cpu",
    )
    assert_same_as_predict(predictor, exported, predictions, blocks)
