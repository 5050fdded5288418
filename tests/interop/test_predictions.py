import numpy as np
import pytest

import annot
from annot import Annotation, Box, Rle
from annot.schema.rle import rle_from_patch
from tests.support import boxes, one_image


def perfect(dataset, first=0):
    """An array for each image, whose class numbers count from `first`."""
    return [
        np.array(
            [
                [*each.box.xyxy, 0.9, first + dataset.class_names.index(each.label)]
                for each in objects
            ]
        ).reshape(-1, 6)
        for objects in (sample.annotations for sample in dataset)
    ]


def as_dict(rows):
    return {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5].astype(int)}


@pytest.mark.parametrize("form", [np.asarray, as_dict, np.ndarray.tolist])
def test_perfect_outputs_score_one(small, form):
    predictions = annot.from_predictions(
        small, map(form, perfect(small)), class_names=["fox", "owl"]
    )
    assert boxes(predictions) == boxes(small)
    assert annot.evaluate(small, predictions).metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize("first", [0, 1])
def test_numbers_without_names_are_matched_by_their_boxes(shared, first):
    truth = annot.read(shared / "data/roboflow-coco-pens")
    assert boxes(annot.from_predictions(truth, perfect(truth, first))) == boxes(truth)


def test_the_models_classes_are_joined_by_name():
    truth = one_image(Annotation("couch", Box(1, 1, 9, 9)), Annotation("tv", Box(20, 1, 29, 9)))
    rows = [[1, 1, 9, 9, 0.9, 63], [50, 1, 59, 9, 0.8, 1]]
    predictions = annot.from_predictions(truth, [rows], class_names={1: "person", 63: "sofa"})
    assert predictions.class_names == ("couch", "tv", "person")
    assert predictions.labels.to_pylist() == ["couch", "person"]


@pytest.mark.parametrize(
    ("box", "options"),
    [
        ([20, 30, 60, 40], {"box_format": "xywh"}),
        ([0.25, 0.5, 0.3, 0.4], {"box_format": "cxcywh_normalized"}),
        ([0.25, 0.5, 0.3, 0.4], {"box_format": "cxcywh_normalized", "size_wh": (50, 50)}),
        ([5, 15, 20, 35], {"size_wh": (50, 50)}),
        ([40, 60, 160, 140], {"size_wh": [(400, 200)]}),
    ],
)
def test_boxes_come_onto_the_original_image(box, options):
    output = {"boxes": [box], "scores": [0.5], "labels": ["fox"]}
    predictions = annot.from_predictions(one_image(), [output], **options)
    assert boxes(predictions) == [("a.jpg", "fox", 20, 30, 80, 70)]


def test_masks_and_keypoints_are_scaled_with_their_boxes():
    rle = Rle(**rle_from_patch(np.ones((40, 60), bool), 20, 30, (200, 100)))
    truth = one_image(Annotation("fox", Box(20, 30, 80, 70), rle=rle, keypoints=[30, 40, 2]))
    mask = np.full((1, 1, 50, 100), 0.2)
    mask[..., 15:35, 10:40] = 0.8
    output = {"boxes": [[10, 15, 40, 35]], "scores": [0.5], "labels": ["fox"], "masks": mask}
    output["keypoints"] = [[[15, 20, 2]]]
    predictions = annot.from_predictions(truth, [output], size_wh=(100, 50))
    assert predictions[0].annotations[0].keypoints == (30, 40, 2)
    scores = annot.evaluate(truth, predictions).to_dict()["shape_metrics"]
    assert [scores[kind]["AP"] for kind in ("masks", "keypoints")] == pytest.approx([1, 1])


def test_a_model_that_finds_nothing_scores_zero(small):
    predictions = annot.from_predictions(small, [[], [], []])
    assert annot.evaluate(small, predictions).metrics["AP"] == 0


def test_predictions_are_written_and_read_back(small):
    annot.write(small, "truth", "coco")
    predictions = annot.from_predictions("truth", perfect(small), class_names=small.class_names)
    for format in ("coco-results", "yolo", "annot"):
        annot.write(predictions, format, format)
        assert annot.evaluate("truth", f"./{format}").metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ([], "has 1 image, but the outputs are for 0"),
        ([[], []], "more outputs than the dataset's 1 image"),
        ({"boxes": []}, "not a single dict"),
        ([{"logits": [], "pred_boxes": []}], "post_process_object_detection"),
        ([[[1, 2, 3, 4]]], r"a.jpg: an array must .* got shape \(1, 4\)"),
        ([[[9, 2, 3, 4, 0.5, 0]]], "width and height of a box in xyxy must be zero or more"),
        ([[[1, 2, 3, np.nan, 0.5, 0]]], "a box must be a finite number"),
        ([[[1, 2, 3, 4, 7, 0]]], "a score must be a number from 0 to 1; got 7"),
        ([[[1, 2, 3, 4, 0, 0.5]]], "labels must be names, or whole numbers"),
        ([[[1, 2, 3, 4, 0.5, -1]]], "labels must be names, or whole numbers"),
        ([[[1, 2, 3, 4, 0.5, 1]]], "class numbers reach 1, but class_names has fox"),
        ([{"boxes": [[1, 2, 3, 4]], "scores": [], "labels": [0]}], "1 box, but 0 scores"),
        ([object()], "must be an array of numbers; got object"),
    ],
)
def test_what_cannot_be_right_is_refused(outputs, message):
    with pytest.raises(annot.AnnotError, match=message):
        annot.from_predictions(one_image(), outputs, class_names=["fox"])
