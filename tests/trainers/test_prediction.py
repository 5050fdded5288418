import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as tf
from PIL import Image

import annot
from annot.trainers.models.base import Card, Found, Predictor
from annot.trainers.prediction.inference import detect_images
from annot.trainers.settings import PredictSettings
from tests.support import cli, cli_json, load, picture, put
from tests.tiny import OVERFIT


def test_a_bare_folder_gives_coco_with_the_ids_that_were_trained_on(run, blocks):
    Path("photos").mkdir()
    shutil.copy(blocks[2].file, "photos/one.png")
    put("photos/broken.jpg", "not an image")
    shutil.copy(blocks[6].file, "photos/empty.png")
    put("photos/cut.jpg", picture("whole.jpg", (640, 480)).read_bytes()[:2000])
    result = cli("predict", run.path, "photos", "-o", "out", "--draw")
    assert "2 images without a readable file left out" in result.stdout
    assert f"from score {run.threshold:.3g} up. 1 of 2 images got none" in result.stdout
    (found,) = load("out/annotations/instances_default.json")["annotations"]
    assert (found["category_id"], found["bbox"]) == (20, pytest.approx([20, 20, 60, 70], abs=8))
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
def unsure(blocks, tiny_detr, tmp_path_factory):
    """A half-trained run, whose threshold cuts off predictions that AP counts."""
    settings = OVERFIT | {"epochs": 45}
    run = annot.train(blocks, tmp_path_factory.mktemp("runs") / "run", model=tiny_detr, **settings)
    cut_off = annot.predict(run, blocks, split="val", threshold=run.threshold)
    assert annot.evaluate(blocks, cut_off).metrics["AP"] < run.metrics["AP"]
    return run


@pytest.mark.parametrize("format", ["coco", "coco-results", "yolo", "voc", "csv", "prodigy", "hf"])
def test_predict_and_then_eval_gives_the_ap_of_the_run(unsure, blocks, format):
    annot.write(blocks, "data", "coco")
    written = cli_json(
        "predict", unsure.path, "data", "--split", "val", "-o", "out", "--to", format
    )
    result = cli_json("eval", "data", "out")
    assert result["metrics"] == pytest.approx(unsure.metrics)
    assert result["threshold"] == written["threshold"] == unsure.threshold
    assert annot.read("out", reference="data").scores.min() >= unsure.threshold - 1e-6


def test_in_python_too_but_not_once_the_predictions_are_edited(unsure, blocks):
    found = annot.predict(unsure, blocks).select_split("val")
    assert annot.evaluate(blocks, found).metrics == pytest.approx(unsure.metrics)
    fewer = found.select_annotations(np.arange(len(found.annotations)) > 0)
    assert len(annot.evaluate(blocks, fewer).paired.predictions.annotations) == len(
        fewer.annotations
    )
    annot.write(found, "out", "yolo")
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
    """Finds the white patch, twice, if it is eight of its pixels across."""

    card = Card("test", ["patch"], [None], (64, 64))

    def __init__(self):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(1))

    def detect(self, pixels):
        results = []
        for image in pixels:
            white = (image[0] > 127).nonzero().flip(1)
            seen = 2 * (len(white) >= 32)
            box = torch.cat([white.amin(0), white.amax(0) + 1]) / 64 if seen else torch.zeros(4)
            results.append(Found(box.repeat(seen, 1), torch.zeros(seen).long(), torch.ones(seen)))
        return results


def test_tiles_find_what_is_too_small_in_the_whole_image_once():
    image = Image.new("RGB", (1000, 700))
    image.paste("white", (105, 300, 135, 330))
    assert not len(detect_images(WhiteFinder(), iter([(0, image)]), PredictSettings())[0].boxes)
    tiled = detect_images(WhiteFinder(), iter([(0, image)]), PredictSettings(tile=128))[0]
    assert (tiled.boxes * torch.tensor([1000, 700] * 2)).tolist() == [
        pytest.approx([105, 300, 135, 330], abs=2)
    ]


def test_nms():
    image = Image.new("RGB", (64, 64))
    image.paste("white", (10, 10, 40, 40))
    counts = [
        len(detect_images(WhiteFinder(), iter([(0, image)]), PredictSettings(nms=n))[0].boxes)
        for n in (None, 0.5)
    ]
    assert counts == [2, 1]


def tiny_zero_shot(kind):
    small = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    torch.manual_seed(0)
    if kind == "owlv2":
        letters = [
            *"abdhin",
            *(f"{each}</w>" for each in "abdhin"),
            "<|startoftext|>",
            "<|endoftext|>",
        ]
        tokenizer = tf.CLIPTokenizer(
            vocab={token: i for i, token in enumerate(["!", *letters])},
            merges=[],
            pad_token="!",
            model_max_length=16,
        )
        config = tf.Owlv2Config(
            text_config=small | {"vocab_size": 15},
            vision_config=small | {"image_size": 64, "patch_size": 16},
            projection_dim=32,
            initializer_factor=0.05,
        )
        processor = tf.Owlv2Processor(
            tf.Owlv2ImageProcessor(size={"height": 64, "width": 64}), tokenizer
        )
    else:
        words = {
            "[PAD]": 0,
            "[UNK]": 100,
            "[CLS]": 101,
            "[SEP]": 102,
            ".": 1012,
            "bin": 5,
            "hand": 6,
        }
        tokenizer = tf.BertTokenizer(vocab=words)
        backbone = tf.SwinConfig(
            embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4]
        )
        config = tf.GroundingDinoConfig(
            backbone_config=backbone,
            text_config=tf.BertConfig(vocab_size=1100, **small),
            d_model=32,
            encoder_layers=1,
            decoder_layers=2,
            encoder_ffn_dim=32,
            decoder_ffn_dim=32,
            num_queries=8,
        )
        processor = tf.GroundingDinoProcessor(
            tf.GroundingDinoImageProcessor(size={"height": 128, "width": 128}), tokenizer
        )
    model = tf.AutoModelForZeroShotObjectDetection.from_config(config).eval()
    model.save_pretrained(kind)
    processor.save_pretrained(kind)
    return model, processor


@pytest.mark.parametrize("kind", ["owlv2", "grounding-dino"])
def test_a_prompt_labels_a_folder_as_the_checkpoints_own_processor_would(kind):
    (model, processor), side = tiny_zero_shot(kind), 64 if kind == "owlv2" else 128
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
    found = annot.read("out")
    assert report["boxes_out"] == len(scores)
    assert sorted(found.annotations["score"].to_pylist()) == pytest.approx(
        sorted(scores.tolist()), abs=1e-3
    )
    assert sorted(found.category_ids) == sorted(labels.tolist())
    theirs = annot.convert_boxes(
        outputs.pred_boxes[0].numpy(), "cxcywh_normalized", "xyxy", (side, side)
    ).clip(0, side)
    assert np.abs(found.boxes("xyxy")[:, None] - theirs[None]).max(axis=2).min(axis=1).max() < 0.5


def test_bf16_finds_the_same_boxes_and_a_run_keeps_its_own_precision(run, blocks):
    usual, exact, quick = (annot.predict(run, blocks, precision=p) for p in (None, "fp32", "bf16"))
    assert (usual.boxes("xyxy") == exact.boxes("xyxy")).all()
    assert 0 < abs(quick.boxes("xyxy") - exact.boxes("xyxy")).max() < 2
