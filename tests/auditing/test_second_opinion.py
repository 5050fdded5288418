"""An audit with nothing but the data, and what each box's embedding adds to it."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.auditing.opinions import with_opinions
from annot.auditing.suspects import Fault
from tests.support import cli, cli_json, put

SURE, UNLIKELY = 0, -8


def shapes(count=24):
    """Red discs and blue triangles. Image 5 calls its triangle a disc, and 11 has a box on nothing."""
    rng, samples = np.random.default_rng(0), []
    for number in range(count):
        image = Image.fromarray(rng.integers(170, 230, (12, 16, 3), np.uint8)).resize((224, 168), 3)
        (x1, x2), (y1, y2) = rng.integers([0, 110], [60, 170]), rng.integers(0, 50, 2)
        disc, triangle = (x1, y1, x1 + 44, y1 + 44), (x2, y2, x2 + 50, y2 + 50)
        ImageDraw.Draw(image).ellipse(disc, (220, 30, 30))
        ImageDraw.Draw(image).polygon([x2 + 25, y2, x2, y2 + 50, x2 + 50, y2 + 50], (30, 30, 220))
        image.save(name := f"{number}.png")
        objects = [Annotation("disc", Box(*disc))]
        objects.append(Annotation("disc" if number == 5 else "triangle", Box(*triangle)))
        if number == 11:
            objects.append(Annotation("triangle", Box(80, 115, 130, 165)))
        samples.append(Sample(name, 224, 168, objects, file=name))
    return Dataset.from_samples(samples)


@pytest.mark.learning
def test_the_data_alone_is_enough_and_each_image_is_encoded_once(dinov2, monkeypatch, tmp_path):
    monkeypatch.delenv("ANNOT_MODEL", raising=False)
    monkeypatch.setenv("ANNOT_CACHE", str(tmp_path / "cache"))
    annot.write(shapes(), "data", "yolo")
    flags = [
        "--epochs",
        20,
        "--batch-size",
        6,
        "--save-predictions",
        "saved",
        "-o",
        "queue",
        "--to",
        "prodigy",
    ]
    result = cli_json("audit", "data", *flags)
    best = {each["image"]: each for each in result["suspects"][:2]}
    assert (best["5.png"]["fault"], best["5.png"]["fix"]["label"]) == ("wrong class", "triangle")
    assert best["11.png"]["fault"] == "box on nothing"
    assert (result["images"], annot.cache().entries) == (24, 24 + 1)  # the boxes share an entry
    assert result["queue"]["images"] >= 2
    assert cli_json("audit", "data", "saved")["suspects"] == result["suspects"]


def test_too_few_images_are_refused_before_any_work():
    with pytest.raises(annot.DataError, match="needs 4 labelled images"):
        annot.audit(shapes(3))


def test_the_least_typical_objects_come_first(dinov2):
    dataset = shapes()
    scores = annot.typicality(dataset)
    assert sorted(dataset.image_ids[scores < 0.5]) == [5, 11]
    annot.write(dataset, "data", "voc")
    shown = cli_json("inspect", "data", "--unusual", "--samples", 3)["shown"]
    assert (len(shown), shown[0], shown[3]) == (6, "5.png", "11.png")
    assert cli_json("inspect", "data", "--unusual", "--class", "triangle")["shown"][0] == "11.png"


def test_boxes_that_cannot_be_embedded_have_no_figure(dinov2):
    first, second, *rest = shapes(6)
    odd = [replace(first.annotations[0], crowd=True), Annotation("disc", Box(5, 5, 5, 50))]
    samples = [
        replace(first, annotations=odd),
        replace(second, file=put("broken.png", "text")),
        *rest,
    ]
    scores = annot.typicality(Dataset.from_samples(samples))
    assert np.isnan(scores).tolist() == [True] * 4 + [False] * 8
    with pytest.raises(annot.DataError, match="too few boxes"):
        annot.typicality(Dataset.from_samples(rest[:1]))


@pytest.fixture
def doubted(faulty_labels):
    """Labels, and predictions that miss image 7, whose fox looks like an owl and owl like nothing."""
    right, _, found = faulty_labels
    log_chances = np.full((len(right.annotations), 3), UNLIKELY, float)
    log_chances[np.arange(len(log_chances)), right.category_ids] = SURE
    log_chances[14:16] = [[UNLIKELY, SURE, UNLIKELY], [UNLIKELY, UNLIKELY, SURE]]
    missed = found.select_annotations(~np.isin(found.image_ids, [7, 9]))
    return right, with_opinions(missed, right, log_chances)


def test_an_embedding_raises_clears_and_names_a_suspect(doubted):
    truth, predictions = doubted
    audit = annot.audit(truth, predictions)
    faults = {each.box: each.fault for each in audit.suspects}
    assert faults == {14: Fault.WRONG_CLASS, 15: Fault.NOTHING}
    fix = audit.fixes[list(faults).index(14)]
    assert (fix["after"]["label"], fix["after"]["xyxy"]) == ("owl", fix["before"]["xyxy"])
    plain = annot.audit(truth, predictions.with_images(extras=None))
    assert {each.box for each in plain.suspects} == {14, 15, 18, 19}


def test_an_opinion_follows_its_label_and_lapses_when_that_changes(doubted):
    truth, predictions = doubted
    annot.write(truth[::-1], "data", "yolo")
    annot.write(predictions, "saved", "annot", images="none")
    assert "1 wrong class" in cli("audit", "data", "saved").stdout
    moved = truth.with_boxes(truth.boxes("xyxy") + 3, "xyxy")
    assert Fault.WRONG_CLASS not in {
        each.fault for each in annot.audit(moved, predictions).suspects
    }


def test_the_viewer_offers_the_class_that_the_embedding_names(doubted, fiftyone):
    truth, predictions = doubted
    dataset = annot.view(truth, predictions, app=False).dataset
    (sample,) = (each for each in dataset if each.filename == "7.jpg")
    fixes = {each.fault: (each.new_label, each.removes) for each in sample.fixes.detections}
    assert fixes == {"wrong class": ("owl", False), "box on nothing": ("owl", True)}
