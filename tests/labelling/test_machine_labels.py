"""A model's boxes stay marked until a person accepts them, and are never scored as truth."""

import json
from pathlib import Path

import numpy as np
import pytest

import annot
from annot.runs import load_run_data
from annot.schema.authors import predicted_images, without_labels
from tests.labelling.tools import ACCEPT
from tests.scenes import scenes
from tests.support import codes, load, put, text


def accepted(data, **options):
    dataset = annot.read(data, **options)
    return [each.path for each in dataset[dataset.labelled & ~predicted_images(dataset)]]


@pytest.mark.parametrize("tool", ACCEPT)
@pytest.mark.parametrize("with_model", [False, True])
def test_only_what_a_person_accepts_is_a_label(tool, with_model, trained, embedder):
    scenes("photos", sea=2, sand=2)
    model = trained if with_model else None
    picks = annot.pick("photos", "tasks", to=tool, model=model, classes="buoy", embedder=embedder)
    assert not any(each.loss for each in picks.report.findings)
    tasks = annot.read("tasks")
    assert (len(tasks), accepted("tasks")) == (4, [])
    assert set(codes(tasks)) <= {"unlabelled-image"}
    assert set(tasks.class_names) <= {"buoy", "ball", "stone"}
    assert len(tasks.annotations) == len(picks.images.annotations) >= 4 * with_model

    export = ACCEPT[tool]("tasks", ["sand1.png"], "export")
    assert accepted(export, image_dir="photos") == ["sand1.png"]
    for format in ("coco", "cvat", "labelme", "annot"):
        annot.convert(export, f"as-{format}", format, image_dir="photos")
        assert accepted(f"as-{format}") == ["sand1.png"]


@pytest.mark.parametrize(("tool", "field"), [("prodigy", "meta"), ("labelstudio", "data")])
def test_a_task_says_why_it_was_picked(tool, field, embedder):
    scenes("photos", sea=3)
    annot.pick("photos", "tasks", to=tool, count=1, embedder=embedder)
    task = json.loads(text(next(Path("tasks").glob("default.json*"))).strip().strip("[]"))
    assert task[field]["why"] == "stands for 3 images"


def test_saving_in_labelme_or_editing_in_cvat_accepts(trained, embedder):
    scenes("photos", sea=2)
    annot.pick("photos", "labelme", model=trained, embedder=embedder)
    put("labelme/default/sea1.json", load("labelme/default/sea1.json") | {"version": "5.8.1"})
    assert accepted("labelme") == ["sea1.png"]

    picks = annot.pick("photos", "cvat", to="cvat", model=trained, embedder=embedder)
    xml = text(file := "cvat/default/annotations.xml")
    put(file, xml.replace('source="auto"', 'source="file"'))
    assert accepted("cvat") == []
    put(file, xml.replace('source="auto"', 'source="semi-auto"', 1))
    assert accepted("cvat") == picks.paths[:1]


def half_predicted(truth):
    return truth.with_annotations(score=[None, 0.8] * (len(truth) // 2))


def test_predictions_on_unlabelled_images_are_not_scored():
    truth = scenes("photos", sea=4)
    half = without_labels(truth, np.array([True, False, True, False]))
    evaluation = annot.evaluate(half, truth.with_annotations(score=[0.9] * 4))
    assert (len(evaluation.aligned.truth), evaluation.metrics["AP"]) == (2, pytest.approx(1))


def test_eval_leaves_out_truth_that_a_model_made():
    truth = scenes("photos", sea=4)
    found = truth.with_annotations(score=[0.9] * 4)
    evaluation = annot.evaluate(half_predicted(truth), found)
    assert [each.path for each in evaluation.aligned.truth] == ["sea0.png", "sea2.png"]
    assert codes(evaluation) == {"predictions-not-scored": 2}
    with pytest.raises(annot.DataError, match="--accept-from"):
        annot.evaluate(found, truth)
    assert annot.evaluate(annot.merge(found, accept_from=0), found).metrics["AP"] == pytest.approx(
        1
    )


@pytest.mark.parametrize("splits", [None, ["train"] * 8 + ["val"] * 4 + ["test"] * 4])
def test_a_run_is_never_scored_on_a_models_boxes(splits, embedder, caplog):
    data = half_predicted(scenes("photos", sea=16)).with_images(split=splits)
    run = annot.train(data, model="dinov2", backbone=embedder, epochs=1)
    used = load_run_data(run).used_part()
    assert used.in_split("train")[used.image_ids[used.has("score")]].all()
    assert used.has("score").sum() == (4 if splits else 8)
    assert "nobody has accepted" in caplog.text


def test_predictions_alone_are_not_trained_on_but_can_be_audited(embedder):
    found = scenes("photos", sea=8).with_annotations(score=np.full(8, 0.9))
    settings = {"model": "dinov2", "backbone": embedder, "epochs": 1}
    with pytest.raises(annot.DataError, match="--accept-from"):
        annot.train(found, **settings)
    assert len(annot.audit(found, folds=2, **settings).aligned.truth) == 8


def test_the_viewer_shows_the_images_that_are_scored(fiftyone):
    truth = scenes("photos", sea=4)
    viewer = annot.view(half_predicted(truth), truth.with_annotations(score=[0.9] * 4), app=False)
    assert sorted(zip(*viewer.dataset.values(["image", "image_row"]))) == [
        ("sea0.png", 0),
        ("sea2.png", 2),
    ]
