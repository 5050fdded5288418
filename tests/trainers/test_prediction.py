import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import batched_nms

import annot
from annot.trainers.data.batches import BatchLoader
from annot.trainers.models import loading
from annot.trainers.models.base import Detections, Predictor
from annot.trainers.models.info import ModelInfo
from annot.trainers.prediction.api import predict_to_folder
from annot.trainers.prediction.found import Found
from annot.trainers.prediction.runner import ModelRunner
from annot.trainers.prediction.torch_backend import TorchBackend
from annot.trainers.settings import PredictSettings
from tests.support import cli, cli_json, load, picture, put
from tests.tiny import OVERFIT, zero_shot_checkpoint


def test_a_bare_folder_gives_coco_with_the_ids_that_were_trained_on(run, blocks):
    Path("photos").mkdir()
    shutil.copy(blocks[2].file, "photos/one.png")
    put("photos/broken.jpg", "not an image")
    shutil.copy(blocks[6].file, "photos/empty.png")
    put("photos/cut.jpg", picture("whole.jpg", (640, 480)).read_bytes()[:2000])
    result = cli("predict", run.path, "photos", "-o", "out", "--draw")
    assert "2 images without a readable file left out" in result.stdout
    assert f"from score {run.threshold:.3g} up. 1 of 2 images got none" in result.stdout
    (box,) = load("out/annotations/instances_default.json")["annotations"]
    assert (box["category_id"], box["bbox"]) == (20, pytest.approx([20, 20, 60, 70], abs=8))
    assert Image.open("out/drawn/one.jpg").size == (96, 160)
    assert (
        cli_json("predict", run.path, "photos/one.png", "-o", "out", "--force", "--to", "prodigy")[
            "boxes_out"
        ]
        == 1
    )


def test_a_dataset_gives_its_own_format_and_evaluates(run, blocks):
    annot.write(blocks, "data", "yolo")
    assert (
        cli_json("predict", run.path, "data", "-o", "out", "--split", "val", "--threshold", 0.001)[
            "format"
        ]
        == "yolo"
    )
    assert cli_json("eval", "data", "out")["metrics"]["AP50"] == pytest.approx(run.metrics["AP50"])


@pytest.fixture(scope="module")
def half_trained(blocks, tiny_detr, tmp_path_factory):
    """A half-trained run, whose threshold cuts off predictions that AP counts."""
    settings = OVERFIT | {"epochs": 45}
    run = annot.train(blocks, tmp_path_factory.mktemp("runs") / "run", model=tiny_detr, **settings)
    cut_off = annot.predict(run, blocks, split="val", threshold=run.threshold)
    assert annot.evaluate(blocks, cut_off).metrics["AP"] < run.metrics["AP"]
    return run


@pytest.mark.parametrize("format", ["coco", "coco-results", "yolo", "voc", "csv", "prodigy", "hf"])
def test_predict_and_then_eval_gives_the_ap_of_the_run(half_trained, blocks, format):
    annot.write(blocks, "data", "coco")
    written = cli_json(
        "predict", half_trained.path, "data", "--split", "val", "-o", "out", "--to", format
    )
    result = cli_json("eval", "data", "out")
    assert result["metrics"] == pytest.approx(half_trained.metrics)
    assert result["threshold"] == written["threshold"] == half_trained.threshold
    assert annot.read("out", reference="data").scores.min() >= half_trained.threshold - 1e-6


def test_in_python_too_but_not_once_the_predictions_are_edited(half_trained, blocks):
    predictions = annot.predict(half_trained, blocks).select_split("val")
    assert annot.evaluate(blocks, predictions).metrics == pytest.approx(half_trained.metrics)
    fewer = predictions.select_annotations(np.arange(len(predictions.annotations)) > 0)
    assert len(annot.evaluate(blocks, fewer).aligned.predictions.annotations) == len(
        fewer.annotations
    )
    annot.write(predictions, "out", "yolo")
    for file in Path("out/labels/val").glob("*.txt"):
        put(file, "0 0.5 0.5 0.01 0.01 0.9")
    assert annot.evaluate(blocks, "out").metrics["AP"] == 0


def test_a_run_that_learned_nothing_says_so(run, blocks, tiny_detr):
    annot.write(blocks, "data", "coco")
    printed = cli(
        "train", "data", "--model", tiny_detr, "--epochs", 1, "--learning-rate", 1e-9
    ).stdout
    assert ("learned nothing" in printed, "Trained" in printed, run.learned) == (True, False, True)


def test_a_turned_photo_is_predicted_upright(run, blocks):
    exif = Image.Exif()
    exif[274] = 6
    Image.open(blocks[2].file).rotate(90, expand=True).save("turned.png", exif=exif)
    assert (
        annot.predict(run, "turned.png")[0].annotations
        == annot.predict(run, blocks[2].file)[0].annotations
    )


class WhiteFinder(Predictor):
    """Finds the white patch, twice, if it covers 32 pixels of the input."""

    def __init__(self):
        super().__init__(ModelInfo("test", ["patch"], [None], (64, 64)))
        self.network = torch.nn.PReLU(init=1)  # changes nothing, and has a device

    def postprocess(self, outputs, size_wh):
        results = []
        for image in outputs:
            white = (image[0] > 0).nonzero().flip(1)
            count = 2 if len(white) >= 32 else 0
            box = torch.cat([white.amin(0), white.amax(0) + 1]) / 64 if count else torch.zeros(4)
            labels = torch.zeros(count).long()
            results.append(Detections(box.repeat(count, 1), labels, torch.ones(count)))
        return results


def white_boxes(image, **settings):
    runner = ModelRunner(
        TorchBackend(WhiteFinder(), PredictSettings()), PredictSettings(**settings)
    )
    return dict(runner.detect([(0, image)]))[0].boxes


def test_tiles_find_what_is_too_small_in_the_whole_image_once():
    image = Image.new("RGB", (1000, 700))
    image.paste("white", (105, 300, 135, 330))
    assert not len(white_boxes(image))
    assert (white_boxes(image, tile=128) * ([1000, 700] * 2)).tolist() == [
        pytest.approx([105, 300, 135, 330], abs=2)
    ]


def test_nms():
    image = Image.new("RGB", (64, 64))
    image.paste("white", (10, 10, 40, 40))
    assert [len(white_boxes(image, nms=iou)) for iou in (None, 0.5)] == [2, 1]


def test_suppression_is_torchvisions():
    rng = np.random.default_rng(0)
    corners = rng.random((300, 2), dtype=np.float32)
    boxes = np.hstack([corners, corners + rng.random((300, 2), dtype=np.float32)])
    found = Found(boxes, rng.integers(3, size=300), rng.random(300, dtype=np.float32))
    kept = batched_nms(*map(torch.from_numpy, (found.boxes, found.scores, found.labels)), 0.3)
    assert found.suppressed(0.3).scores.tolist() == found.scores[kept].tolist()


def test_validation_and_prediction_give_the_same_detections(run, blocks):
    detector = loading.load(run)
    backend = TorchBackend.for_prediction(detector, PredictSettings())
    validated = backend.detect_validation(BatchLoader(blocks, detector.preprocessing()), 3)
    predicted = ModelRunner(backend).detect_dataset(blocks)
    assert list(predicted) == list(range(len(blocks)))
    torch.testing.assert_close(validated, list(predicted.values()), atol=1e-3, rtol=0)


def test_python_writes_and_draws_as_the_command_does(run, blocks):
    saved = predict_to_folder(run, blocks.select_split("val"), "out", to="voc", draw=True)
    assert (saved.report.format, saved.report.boxes_out) == ("voc", 4)
    assert (saved.threshold, saved.images_without_boxes) == (run.threshold, 1)
    assert len(list(Path("out/drawn").rglob("*.jpg"))) == 4
    with pytest.raises(annot.OutputError):
        predict_to_folder("no-such-model", blocks, "out")


@pytest.mark.parametrize("kind", ["owlv2", "grounding-dino"])
def test_a_prompt_labels_a_folder_as_the_checkpoints_own_processor_would(kind):
    model, processor = zero_shot_checkpoint(kind)
    side = 64 if kind == "owlv2" else 128
    image = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    )
    image.save(picture("photos/a.png"))
    report = cli_json(
        "predict",
        kind,
        "photos",
        "-o",
        "out",
        "--prompt",
        "bin, hand",
        "--threshold",
        0,
        "--nms",
        1,
        "--image-size",
        side,
    )
    with torch.no_grad():
        outputs = model(**processor(images=image, text=[["bin", "hand"]], return_tensors="pt"))
    # In "[CLS] bin . hand . [SEP]", the two names are tokens 1 and 3.
    scores, labels = (
        outputs.logits[0].sigmoid()[:, [0, 1] if kind == "owlv2" else [1, 3]].max(dim=1)
    )
    predictions = annot.read("out")
    assert report["boxes_out"] == len(scores)
    assert sorted(predictions.annotations["score"].to_pylist()) == pytest.approx(
        sorted(scores.tolist()), abs=1e-3
    )
    assert sorted(predictions.category_ids) == sorted(labels.tolist())
    expected = annot.convert_boxes(
        outputs.pred_boxes[0].numpy(), "cxcywh_normalized", "xyxy", (side, side)
    ).clip(0, side)
    assert (
        np.abs(predictions.boxes("xyxy")[:, None] - expected[None]).max(axis=2).min(axis=1).max()
        < 0.5
    )


@pytest.mark.parametrize("size", [(64, 32), (32, 64)])
def test_owlv2_gets_an_oblong_image_padded_as_by_its_processor(size):
    model, processor = zero_shot_checkpoint("owlv2")
    pixels = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    Image.fromarray(pixels).save("a.png")
    inputs = processor(images=Image.fromarray(pixels), text=[["bin", "hand"]], return_tensors="pt")
    with torch.no_grad():
        (expected,) = processor.post_process_grounded_object_detection(
            model(**inputs), threshold=0, target_sizes=[size[::-1]]
        )
    in_image = (expected["boxes"][:, :2] < torch.tensor(size)).all(dim=1)
    assert 0 < in_image.sum() < len(in_image)
    actual = annot.predict("owlv2", "a.png", prompt="bin, hand", threshold=0, nms=1)
    order = expected["scores"][in_image].argsort(descending=True)
    assert actual.scores == pytest.approx(expected["scores"][in_image][order].numpy(), abs=1e-3)
    boxes = expected["boxes"][in_image][order].numpy().clip(0, size * 2)
    assert actual.boxes("xyxy") == pytest.approx(boxes, abs=0.1)


def test_bf16_finds_the_same_boxes_and_a_run_keeps_its_own_precision(run, blocks):
    default, exact, half = (annot.predict(run, blocks, precision=p) for p in (None, "fp32", "bf16"))
    assert (default.boxes("xyxy") == exact.boxes("xyxy")).all()
    assert 0 < abs(half.boxes("xyxy") - exact.boxes("xyxy")).max() < 2
