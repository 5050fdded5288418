import json
import math
from dataclasses import asdict, replace

import numpy as np
import pytest

import annot
from annot import Annotation, Box, Dataset
from annot.schema import tables
from annot.schema.rle import mask_extent
from tests.support import boxes, cli, cli_json


def reviewed(dataset, path):
    return next(sample for sample in dataset if sample.image == path)


def test_with_no_edit_everything_comes_back(fiftyone, small):
    rich = small.with_annotations(
        polygons=[[[20, 30, 80, 30, 50, 70]], None, None],
        x2=[80, 150.123456789, 150],
        extras=['{"voc":{"pose":"Left"}}', None, None],
        difficult=[True, False, False],
    )
    review = annot.pull(annot.view(rich, split="val", app=False).dataset.name)
    assert (list(review.dataset), review.changes) == (list(rich), [])


def test_exactly_the_edits_and_tags_come_back(fiftyone, small):
    a, b, _ = small
    predictions = [
        replace(a, annotations=[replace(a.annotations[0], label="owl", score=0.9)]),
        replace(
            b, annotations=[Annotation("fox", Box(x, 10, x + 40, 50), score=0.9) for x in (10, 100)]
        ),
    ]
    annot.write(small, "truth", "voc")
    dataset = annot.view(
        "truth", Dataset.from_samples(predictions), name="tagged", app=False
    ).dataset
    first, second = reviewed(dataset, "a.jpg"), reviewed(dataset, "b.jpg")
    first.predictions.detections[0].tags.append("accept")
    first.ground_truth.detections[1].tags.append("remove")
    second.predictions.detections[1].tags.append("Accept")
    second.ground_truth.detections.append(
        fiftyone.Detection(label="elk", bounding_box=[0, 0, 0.1, 0.1])
    )
    first.save()
    second.save()
    result = cli_json("pull", "tagged", "-o", "fixed")
    assert sorted((c["image"], c["action"]) for c in result["changes"]) == [
        ("a.jpg", "relabelled"),
        ("a.jpg", "removed"),
        ("b.jpg", "added"),
        ("b.jpg", "added"),
    ]
    assert result["format"] == "voc"
    assert boxes(annot.read("fixed")) == [
        ("a.jpg", "owl", 20, 30, 80, 70),
        ("b.jpg", "elk", 0, 0, 20, 10),
        ("b.jpg", "fox", 100, 10, 140, 50),
        ("c.jpg", "owl", 100, 10, 150, 90),
    ]
    assert "tagged" in cli("pull", "absent", "-o", "none", status=1).stderr


def test_moving_copying_and_deleting_in_the_app(fiftyone, small):
    dataset = annot.view(
        small.with_annotations(polygons=[[[20, 30, 80, 30, 50, 70]], None, None]),
        name="edited",
        app=False,
    ).dataset
    sample = reviewed(dataset, "a.jpg")
    fox, owl = sample.ground_truth.detections
    fox.bounding_box = [0.2, 0.3, 0.3, 0.4]
    duplicate = owl.copy()
    duplicate.bounding_box = [0, 0, 0.5, 0.5]
    sample.ground_truth.detections.append(duplicate)
    sample.save()
    dataset.delete_labels(ids=[reviewed(dataset, "c.jpg").ground_truth.detections[0].id])
    review = annot.pull("edited")
    assert [each["action"] for each in review.changes] == [
        "moved, without its outline",
        "added",
        "removed",
    ]
    assert [each.box.xyxy for each in review.dataset[0].annotations] == [
        (40, 30, 100, 70),
        (100, 10, 150, 90),
        (0, 0, 100, 50),
    ]


def test_accepting_every_proposed_fix_restores_the_labels(fiftyone, faulty_labels):
    right, faulty, predictions = faulty_labels
    dataset = annot.view(faulty, predictions, app=False).dataset
    assert sorted(dataset.load_saved_view("suspects").values("image")) == [
        "0.jpg",
        "1.jpg",
        "2.jpg",
        "3.jpg",
    ]
    assert dataset.load_saved_view("confusion 1: fox taken for owl").values("image") == ["1.jpg"]
    assert len(dataset.load_saved_view("true objects")) == len(faulty.annotations)
    dataset.tag_labels("accept", label_fields="fixes")
    assert boxes(annot.pull(dataset.name).dataset) == boxes(right)


def test_a_class_name_is_text_in_a_database_query(fiftyone, small):
    named = replace(
        small, categories=tables.with_columns(small.categories, name=["$verdict", "$$bad"])
    )
    dataset = annot.view(named, named.with_annotations(category_id=[1, 1, 1]), app=False).dataset
    assert dataset.load_saved_view("confusion 1: $verdict taken for $$bad").values("image") == [
        "a.jpg"
    ]


def test_a_deleted_sample_is_left_out_and_one_never_shown_is_not(fiftyone, small):
    files = small.images["file"].to_pylist()
    dataset = annot.view(small.with_images(file=[files[0], None, files[2]]), app=False).dataset
    dataset.delete_samples(reviewed(dataset, "c.jpg").id)
    review = annot.pull(dataset.name)
    assert [sample.path for sample in review.dataset] == ["a.jpg", "b.jpg"]
    assert [(each["image"], each["action"]) for each in review.changes] == [
        ("c.jpg", "image removed")
    ]


def test_a_change_that_the_app_does_not_show_still_makes_other_data(fiftyone, small):
    for pose in ("Left", "Right"):
        posed = small.with_annotations(extras=[f'{{"voc":{{"pose":"{pose}"}}}}', None, None])
        pulled = annot.pull(annot.view(posed, app=False).dataset.name).dataset
        assert pulled[0].annotations[0].extras == {"voc": {"pose": pose}}


def test_edits_to_outlines_and_keypoints_come_back(fiftyone, small):
    triangle = [[100, 10, 150, 10, 120, 90]]
    shaped = small.with_annotations(
        polygons=[[[20, 30, 80, 30, 50, 70]], None, triangle],
        keypoints=[None, [0, 0, 0, 110, 20, 1], None],
    )
    dataset = annot.view(shaped, app=False).dataset
    first, last = reviewed(dataset, "a.jpg"), reviewed(dataset, "c.jpg")
    first.outlines.polylines[0].points = [[(0.1, 0.3), (0.5, 0.3), (0.25, 0.7)]]
    first.outlines.polylines.append(
        fiftyone.Polyline(label="elk", points=[[(0, 0), (0.1, 0), (0, 0.1)]])
    )
    first.keypoints.keypoints[0].points = [(math.nan, math.nan), (0.6, 0.5)]
    last.outlines.polylines = []
    first.save()
    last.save()
    review = annot.pull(dataset.name)
    (fox, owl, elk), (other,) = (review.dataset[row].annotations for row in (0, 2))
    assert (fox.box.xyxy, fox.polygons) == ((20, 30, 100, 70), ((20, 30, 100, 30, 50, 70),))
    assert (owl.keypoints, elk.box.xyxy, other.polygons) == (
        (0, 0, 0, 120, 50, 1),
        (0, 0, 20, 10),
        None,
    )
    assert [each["action"] for each in review.changes] == [
        "moved and reshaped",
        "reshaped",
        "added",
        "reshaped",
    ]
    first.keypoints.keypoints[0].points = [(0.6, 0.5), (0.1, 0.1), (0.2, 0.2)]
    first.save()
    (unapplied,) = annot.pull(dataset.name).unapplied
    assert (unapplied["image"], "number of keypoints" in unapplied["reason"]) == ("a.jpg", True)


def test_the_command_and_the_function_give_the_same_document(fiftyone, small):
    dataset = annot.view(small, name="pulled twice", app=False).dataset
    dataset.match_tags("val").tag_labels("remove", label_fields="ground_truth")
    printed = cli_json("pull", dataset.name, "-o", "out", "--to", "voc")
    review = annot.pull(dataset.name, out="out", to="voc", force=True)
    assert json.loads(json.dumps(review.to_dict())) == printed
    assert (review.report.boxes_in, review.report.boxes_out) == (3, 2)
    assert review.changes == annot.diff(small, review.dataset).changes != []


@pytest.mark.parametrize("format", ["coco", "hf"])
def test_a_new_object_leaves_the_other_ids_alone(fiftyone, small, format):
    annot.write(small.with_annotations(source_id=["70", "8", "9"]), "data", format)
    dataset = annot.view("data", app=False).dataset
    sample = reviewed(dataset, "a.jpg")
    sample.ground_truth.detections.append(
        fiftyone.Detection(label="fox", bounding_box=[0, 0, 0.1, 0.1])
    )
    sample.save()
    annot.pull(dataset.name, out="out")
    assert annot.read("out").annotations["source_id"].to_pylist() == ["70", "8", "71", "9"]


def test_a_painted_mask_comes_back(fiftyone, small):
    dataset = annot.view(small, name="painted", app=False).dataset
    sample = reviewed(dataset, "a.jpg")
    sample.ground_truth.detections[0].mask = np.array([[1, 0], [1, 0]], bool)
    sample.save()
    review = annot.pull("painted")
    assert mask_extent(asdict(review.dataset[0].annotations[0].rle)) == (20, 30, 50, 70)
    assert [each["action"] for each in review.changes] == ["reshaped"]
