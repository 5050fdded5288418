"""A prediction is not a label until a person has accepted it."""

import pytest

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.converters.test_labelstudio import region, task
from tests.converters.test_prodigy import RECT, export
from tests.support import FORMATS, boxes, cli_json, codes, picture, put, text


def owl(score):
    return Annotation("owl", Box(100, 10, 150, 90), score=score)


@pytest.fixture
def predictions(small):
    """Predictions for one of the labelled images and for three new ones."""
    boxes_by_name = {"sure": [owl(0.9)], "unsure": [owl(0.2)], "nothing": []}
    new = (
        Sample(
            f"{name}.jpg", 200, 100, objects, file=picture(f"new/{name}.jpg", color=(0, 80 * n, 0))
        )
        for n, (name, objects) in enumerate(boxes_by_name.items())
    )
    return Dataset.from_samples([Sample("b.jpg", 200, 100, [owl(0.3)], file=small[1].file), *new])


def labelled(dataset):
    return sorted(sample.path for sample in dataset if sample.labelled)


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_predictions_in_any_format_do_not_become_labels(small, predictions, format, update):
    annot.write(predictions, "predicted", format)
    merged = annot.merge(small, annot.read("predicted"), update=update)
    assert (boxes(merged), labelled(merged)) == (boxes(small), labelled(small))
    report = annot.write(merged, "out", "annot")
    assert (report.boxes_in, report.boxes_out) == (6, 3)
    with pytest.raises(annot.LossError, match="--accept-from"):
        annot.write(merged, "strict", "annot", strict=True)


@pytest.mark.parametrize("command", ["merge", "split --replace", "filter", "remap", "tile"])
def test_no_command_with_several_inputs_takes_them(small, predictions, command):
    annot.write(small, "truth", "coco")
    annot.write(predictions, "predicted", "yolo")
    report = cli_json(*command.split(), "predicted", "truth", "-o", "out")
    assert (report["images"], report["boxes_in"], report["boxes_out"]) == (3, 6, 3)


def test_accepting_from_a_score_makes_labels_but_no_background(small, predictions):
    annot.write(small, "truth", "coco")
    annot.write(predictions, "predicted", "coco")
    cli_json(
        "merge",
        "truth",
        "predicted",
        "--accept-from",
        0.5,
        "-o",
        "out",
        "--to",
        "annot",
        "--strict",
    )
    merged = annot.read("out")
    assert labelled(merged) == ["a.jpg", "b.jpg", "c.jpg", "sure.jpg"]
    assert (len(merged), len(merged.annotations), merged.has("score").any()) == (6, 4, False)
    assert cli_json("merge", "predicted", "--accept-from", 0.25, "-o", "alone")["images"] == 2
    cli_json("merge", "predicted", "--accept-from", 50, "-o", "wrong", status=2)


def test_predictions_merged_with_predictions_stay_predictions(small, predictions):
    merged = annot.merge(predictions.select_images([0, 1]), predictions.select_images([2, 3]))
    assert list(merged) == list(predictions)
    newer = predictions.with_annotations(score=[0.4, 0.5, 0.6])
    assert annot.merge(predictions, newer, update=True).scores.tolist() == [0.4, 0.5, 0.6]
    assert labelled(annot.merge(small, merged)) == labelled(small)


def test_ground_truth_with_scores_of_one_is_labels(small, predictions):
    merged = annot.merge(small, predictions.with_annotations(score=[1, 1, 1]))
    assert (len(labelled(merged)), len(merged.annotations)) == (6, 6)


def prodigy():
    spans = [RECT | {"score": 0.8}]
    return export(
        {"image": "yes.jpg", "spans": spans, "answer": "accept"},
        {"image": "empty.jpg", "spans": [], "answer": "accept"},
        {"image": "open.jpg", "spans": spans},
        {"image": "open_empty.jpg", "spans": []},
    )


def labelstudio():
    answer = {"result": [region() | {"score": 0.8}]}
    unanswered = task(image="open.jpg", predictions=[answer])
    return put("a.json", [task(answer, image="yes.jpg"), task({}, image="empty.jpg"), unanswered])


@pytest.mark.parametrize("source", [prodigy, labelstudio])
def test_answered_tasks_are_labels_although_they_have_scores(small, source):
    annot.convert(source(), "native", "annot")
    for tasks in (annot.read(source()), annot.read("native")):
        merged = annot.merge(small, tasks)
        assert labelled(merged) == ["a.jpg", "b.jpg", "c.jpg", "empty.jpg", "yes.jpg"]
        assert (len(merged.annotations), merged.has("score").any()) == (4, False)


def test_answered_tasks_are_not_written_as_predictions():
    annot.convert(labelstudio(), "yolo", "yolo")
    assert text("yolo/labels/default/yes.txt") == "0 0.25 0.5 0.3 0.4\n"
    annot.convert(labelstudio(), "again", "labelstudio")
    assert '"annotations":[{' in text("again/default.json")


def test_predictions_without_scores_are_known_by_their_source(small, predictions):
    picture("gemini/new.jpg")
    put("gemini/new.json", [{"box_2d": [1, 1, 900, 900], "label": "owl"}])
    put("tasks.json", [task(predictions=[{"result": [region()]}])])
    nothing = predictions.select_images([3]).with_manifest(predictions.manifest.after("predict"))
    for source in (annot.read("gemini"), annot.read("tasks.json"), nothing):
        merged = annot.merge(small, source)
        assert (labelled(merged), codes(merged)["predictions-unlabelled"]) == (labelled(small), 1)
