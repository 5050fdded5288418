"""Exporting to ONNX, and what ONNX Runtime then makes of the file."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import annot
from annot.trainers.export import api, checking
from annot.trainers.export.checking import Measurement
from annot.trainers.prediction.found import Found
from tests import tiny
from tests.support import REPOSITORY, cli, cli_json, picture, put


def assert_same_best_boxes(first, second):
    """Predictions with nearly equal scores may change places."""
    assert len(first[:5])
    same = abs(first.xyxy[:5, None] - second.xyxy).max(axis=2) < 0.01 * max(first.size_wh)
    same &= abs(first.scores[:5, None] - second.scores) < 0.01
    same &= first.class_ids[:5, None] == second.class_ids
    assert same.any(axis=1).all()


@pytest.fixture
def graph_at_hand(exported, monkeypatch):
    """Spares the tracing, for a test of what comes after it."""
    graph = onnx.load(exported.file)
    monkeypatch.setattr(api, "build_graph", lambda detector: graph)
    return graph


@pytest.mark.parametrize("family", sorted(set(tiny.FAMILIES) - {"detr", "fasterrcnn"}))
def test_each_family_finds_the_same_in_images_of_any_shape(family, blocks, monkeypatch):
    run = annot.train(blocks, epochs=2, precision="fp32", **tiny.untrained(family, monkeypatch))
    result = annot.export(run, "out", int8=family == "rfdetr")
    if result.weights == "int8":
        result = annot.export(run, "out", force=True)
    onnx.checker.check_model(result.file)
    original, copy = annot.load(run, threshold=0), annot.load(result, threshold=0)
    for size in [(160, 96), (77, 301), (128, 128), (1000, 30)]:
        image = blocks[0].image.resize(size)
        assert_same_best_boxes(original(image), copy(image))


def test_it_reports_the_ap_before_and_after(exported, run):
    assert exported.run_AP == run.split_metrics["val"]["AP"] > 0.5
    assert pytest.approx([exported.run_AP] * 2, abs=0.005) == (exported.torch.AP, exported.onnx.AP)
    assert (exported.images, exported.onnx.same_boxes, exported.weights) == (4, 1, "fp32")


def test_the_file_alone_says_all_that_another_program_needs(exported, run, blocks):
    session = onnxruntime.InferenceSession(exported.file, providers=["CPUExecutionProvider"])
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert (about["classes"], about["threshold"]) == (["red", "blue"], run.threshold)
    assert (tuple(about["size_wh"]), about["mean"]) == (run.image_size_wh, [0.485, 0.456, 0.406])
    assert [each.name for each in session.get_outputs()] == ["boxes", "scores", "class_ids"]
    xyxy, scores, class_ids = session.run(None, {"image": np.asarray(blocks[2].image)})
    assert (xyxy[0], class_ids[0]) == (pytest.approx([20, 20, 80, 90], abs=8), 1)
    assert (np.diff(scores) <= 0).all()
    content = exported.file.read_bytes()
    assert not any(os.fsencode(each) in content for each in (REPOSITORY, sys.prefix, run.path))


def test_predict_and_eval_take_the_folder_or_the_file_alone(exported, run, blocks):
    annot.write(blocks, "data", "coco")
    shutil.copy(exported.file, "detr.ONNX")
    for number, model in enumerate((Path(exported), "detr.ONNX")):
        written = cli_json("predict", model, "data", "--split", "val", "-o", f"out{number}")
        assert written["threshold"] == run.threshold
        assert cli_json("eval", "data", f"out{number}")["metrics"]["AP"] == exported.onnx.AP
    assert [each.source_id for each in annot.predict(exported, blocks[0].file).classes] == [
        "10",
        "20",
    ]


def test_the_command_prints_its_check_and_keeps_the_run(graph_at_hand, run):
    printed = cli("export", run.path, "-o", "out").stdout
    assert all(each in printed for each in ("On 4 images", "torch, fp32", "ONNX, fp32", "100.0%"))
    cli("export", run.path, "-o", "out", status=1)
    assert cli_json("export", run.path, "-o", "out", "--force")["onnx"]["AP"] > 0.5
    for inside in (run.path, run.path / "model"):
        cli("export", run.path, "-o", inside, "--force", status=1)
    assert "is an export already" in cli("export", "out", "-o", "again", status=2).stderr


@pytest.mark.parametrize(("labelled", "sign"), [(True, "its AP is"), (False, "of the best boxes")])
def test_an_export_that_disagrees_is_not_written(graph_at_hand, run, blocks, labelled, sign):
    corners = next(n for n in graph_at_hand.graph.node if list(n.output) == ["resize_xyxy"])
    corners.attribute[0].t.CopyFrom(onnx.numpy_helper.from_array(np.array([0, 1, 0, 1])))
    data = [] if labelled else ["--data", blocks[0].file]
    assert sign in cli("export", run.path, "-o", "out", *data, status=1).stderr
    assert not Path("out").exists()


def test_the_share_of_the_same_boxes():
    boxes = np.float32([[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1], [0, 0.5, 0.5, 1], [0.2, 0.2, 0.2, 0.2]])
    found = Found(boxes, np.arange(4), np.float32([0.9, 0.8, 0.7, 0.6]))

    def share(other, threshold=0.5):
        return checking.share_found_again([found], [other], threshold)

    assert share(found.select(np.arange(4)[::-1])) == 1
    assert share(found._replace(labels=np.array([0, 1, 2, 0]))) == 0.75
    assert share(found._replace(scores=np.float32([0.9, 0.8, 0.5, 0.6]))) == 0.75
    assert share(found._replace(boxes=boxes * 0.8)) == 0
    assert share(found.select(np.arange(0)), threshold=1) == 0


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"milliseconds": 5}, None),
        ({"milliseconds": 9.8}, "hardly faster"),
        ({"milliseconds": 5, "AP": 0.45}, "loses 0.050 AP"),
    ],
)
def test_int8_is_kept_only_if_it_pays(graph_at_hand, run, blocks, monkeypatch, change, refusal):
    def scripted(backend, images, original=None):
        measurement = Measurement(0.5, 10, 1)
        if backend.precision == "int8":
            measurement = replace(measurement, **change)
        return checking.measure(backend, images, original)._replace(measurement=measurement)

    monkeypatch.setattr(api, "measure", scripted)
    printed = cli("export", run.path, "-o", "out", "--int8").stdout
    assert "ONNX, int8" in printed
    assert (refusal or "model.onnx: int8") in printed
    operators = {node.op_type for node in onnx.load("out/model.onnx").graph.node}
    assert ("MatMulInteger" in operators) == (refusal is None)
    assert annot.load("out")(blocks[2].file, threshold=0.5).labels.tolist() == ["blue"]


def test_a_checkpoint_needs_images_and_gets_the_size_that_is_asked_for(tiny_detr, blocks):
    assert "give --data" in cli("export", tiny_detr, "-o", "out", status=2).stderr
    other_classes = annot.remap(blocks[:1], rename={"blue": "green"})
    result = annot.export(tiny_detr, "out", data=other_classes, image_size=128)
    assert (result.run_AP, result.onnx.AP) == (None, None)
    image = blocks[0].image
    original = annot.load(tiny_detr, image_size=128, precision="fp32", threshold=0)
    assert_same_best_boxes(original(image), annot.load(result, threshold=0)(image))


def test_faster_rcnn_is_refused(blocks, monkeypatch):
    run = annot.train(blocks[:2], epochs=1, **tiny.untrained("fasterrcnn", monkeypatch))
    with pytest.raises(annot.UsageError, match="fasterrcnn has no export"):
        annot.export(run, "out")


def test_a_model_that_torch_cannot_trace_is_named(run, monkeypatch):
    def branching(self, outputs, size_wh):
        return [] if outputs.logits.sum() > 0 else None

    monkeypatch.setattr(
        "annot.trainers.models.huggingface.TransformersDetector.postprocess", branching
    )
    assert (
        "cannot turn this model into ONNX" in cli("export", run.path, "-o", "out", status=1).stderr
    )


def test_files_that_annot_cannot_use_are_named(exported):
    graph = onnx.load(exported.file)
    about = {each.key: each.value for each in graph.metadata_props}
    for message, metadata in {
        "not written by `annot export`": {},
        "version 2; upgrade": about | {"annot_export": "2"},
        "no valid classes": about | {"classes": "red, blue"},
    }.items():
        onnx.helper.set_model_props(graph, metadata)
        onnx.save(graph, "a.onnx")
        with pytest.raises(annot.SetupError, match=message):
            annot.load("a.onnx")
    put("cut/model.onnx", exported.file.read_bytes()[:5000])
    assert (
        "could not be loaded"
        in cli("predict", "cut", picture("a.jpg"), "-o", "out", status=1).stderr
    )
    with pytest.raises(annot.SetupError, match="does not exist"):
        annot.load("b.onnx")


def test_settings_that_are_built_in_are_refused(exported):
    for setting in ({"image_size": 64}, {"precision": "bf16"}, {"prompt": "a"}, {"device": "mps"}):
        with pytest.raises(annot.UsageError, match="export"):
            annot.load(exported, **setting)


def test_onnx_runtime_keeps_no_usage_data(exported, tmp_path):
    """It would queue that, with an id of the machine, below the home folder."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_", "CI"))}
    (home := tmp_path / "home").mkdir()
    script = (
        "import os, sys, annot; annot.load(sys.argv[1]); "
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1' and 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", script, exported.file]
    subprocess.run(command, env=environment | {"HOME": str(home)}, check=True)
    assert not list(home.rglob("*"))


def test_the_bicubic_resizing_is_torchs():
    from annot.trainers.export.translations import OPSET, TRANSLATIONS

    class Resizing(torch.nn.Module):
        def forward(self, maps):
            resize = torch.nn.functional.interpolate
            return (
                resize(maps, (9, 4), mode="bicubic"),
                resize(maps, (3, 11), mode="bicubic", align_corners=True),
                resize(maps, scale_factor=(2.0, 3.0), mode="bicubic"),
            )

    maps = torch.randn(1, 2, 5, 6, generator=torch.manual_seed(0))
    options = {"opset_version": OPSET, "custom_translation_table": TRANSLATIONS, "verbose": False}
    program = torch.onnx.export(Resizing().eval(), (maps,), dynamo=True, **options)
    torch.testing.assert_close(list(program(maps)), list(Resizing()(maps)))
