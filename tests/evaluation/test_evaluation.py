import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import annot
from annot import Annotation, Box, Dataset, Sample
from annot.evaluation.verdicts import Verdict
from tests.support import cli_json, coco_json, put

TWELVE = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]


def by_pycocotools(truth_file, results_file):
    truth = COCO(str(truth_file))
    evaluator = COCOeval(truth, truth.loadRes(str(results_file)), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator


def dataset(*objects, path="a.jpg", **fields):
    return Dataset.from_samples([Sample(path, 2000, 2000, objects, **fields)])


def box(label, x, score=None, width=100, **fields):
    return Annotation(label, Box(x, 0, x + width, 100), score=score, **fields)


def test_real_results_score_as_in_pycocotools(shared):
    root = shared / "data/coco-val2014-results"
    files = root / "gts/sampled_gts_bbox_area.json", root / "cocoapi_results.json"
    result, reference = cli_json("eval", *files), by_pycocotools(*files)
    assert result["metrics"] == pytest.approx(dict(zip(TWELVE, reference.stats)), abs=1e-6)
    assert result["classes"][0]["AP"] == pytest.approx(
        reference.eval["precision"][:, :, 0, 0, -1].mean(), abs=1e-6
    )


@given(st.integers(0, 10**6))
def test_generated_results_score_as_in_pycocotools(seed):
    rng = np.random.default_rng(seed)

    def random_boxes(count):
        return [
            {
                "image_id": int(rng.integers(3)),
                "category_id": int(rng.integers(2)),
                "bbox": (rng.integers(1, 7, 4) * [5, 5, 20, 20]).tolist(),
            }
            for _ in range(count)
        ]

    true = [
        each | {"area": each["bbox"][2] * each["bbox"][3] * 0.8, "iscrowd": int(rng.random() < 0.2)}
        for each in random_boxes(12)
    ]
    images = [{"id": i, "file_name": f"{i}.jpg", "width": 200, "height": 200} for i in range(4)]
    put(
        "truth.json",
        coco_json(*true, images=images, categories=[{"id": i, "name": f"c{i}"} for i in range(3)]),
    )
    put(
        "predictions.json",
        [each | {"score": int(rng.integers(1, 5)) / 5} for each in random_boxes(40)],
    )
    result, reference = (
        annot.evaluate("truth.json", "predictions.json"),
        by_pycocotools("truth.json", "predictions.json"),
    )
    assert result.metrics == pytest.approx(dict(zip(TWELVE, reference.stats)), abs=1e-6)
    everything = (each for each in reference.evalImgs if each and each["aRng"] == [0, 1e10])
    matches = sum(((each["dtMatches"][0] > 0) & ~each["dtIgnore"][0]).sum() for each in everything)
    assert (result.predicted.verdicts == Verdict.CORRECT).sum() == matches


def test_differently_numbered_files_join_by_name(shared):
    root = shared / "data/voc100-multiformat"
    scores = [
        annot.evaluate(root / "gts" / copy, root / "dets").metrics["AP50"]
        for copy in ("coco_format_v1", "coco_format_v2", "cvat_format")
    ]
    assert scores == pytest.approx([scores[0]] * 3, abs=1e-3)
    assert scores[0] > 0.5


def test_the_truth_as_predictions_is_perfect_and_none_is_zero(small):
    perfect = annot.evaluate(small, small)
    assert (perfect.metrics["AP"], sum(perfect.errors.values())) == (pytest.approx(1), 0)
    annot.write(small.select_split("train"), "truth", "coco")
    nothing = annot.evaluate("truth", put("none.json", []))
    assert (nothing.metrics["AP"], nothing.errors["missed"]) == (0, 2)


def test_a_thousand_objects_are_scored_with_and_without_the_cap():
    crowded = dataset(
        *(
            Annotation("fox", Box(x * 50, y * 50, x * 50 + 40, y * 50 + 40))
            for x in range(40)
            for y in range(25)
        )
    )
    result = annot.evaluate(crowded, crowded)
    assert result.metrics["AR100"] == pytest.approx(0.1)
    assert (result.metrics["AP_uncapped"], result.errors["missed"]) == (pytest.approx(1), 0)


def test_predictions_that_join_nothing_are_an_error_that_shows_what_each_has():
    truth = dataset(box("fox", 0))
    with pytest.raises(annot.DataError, match=r"z\.jpg.*a\.jpg"):
        annot.evaluate(truth, dataset(box("fox", 0, 0.9), path="z.jpg"))
    with pytest.raises(annot.DataError, match=r"renard.*fox"):
        annot.evaluate(truth, dataset(box("renard", 0, 0.9)))


def test_boxes_are_not_rounded():
    truth = dataset(box("fox", 0))
    assert [
        annot.evaluate(truth, dataset(box("fox", 0, 0.9, width))).metrics["AP50"]
        for width in (49.99, 50.01)
    ] == pytest.approx([0, 1])


def test_every_image_of_a_touched_split_is_scored(small):
    only_a = small.select_images([0])
    assert (
        annot.evaluate(small, only_a).splits,
        len(annot.evaluate(small, only_a).aligned.truth),
    ) == (["train"], 2)
    with pytest.raises(annot.DataError, match="No image of val was predicted"):
        annot.evaluate(small, only_a, split="val")


def test_each_kind_of_mistake():
    truth = dataset(
        *(box("fox", x) for x in (0, 200, 400, 600, 800)),
        box("fox", 1500, width=400, crowd=True),
        box("owl", 1300),
    )
    predictions = [
        ("fox", 0),
        ("fox", 5),
        ("owl", 200),
        ("fox", 460),
        ("owl", 660),
        ("fox", 1100),
        ("fox", 1600),
    ]
    result = annot.evaluate(
        truth,
        dataset(*(box(n, x, 0.9 - i / 100) for i, (n, x) in enumerate(predictions))),
        threshold=0,
    )
    assert [Verdict(v).label for v in result.predicted.verdicts] == [
        "correct",
        "duplicate",
        "wrong class",
        "badly placed",
        "both",
        "background",
        "ignored",
    ]
    assert [Verdict(v).label for v in result.true.verdicts] == [
        "correct",
        "wrong class",
        "badly placed",
        "missed",
        "missed",
        "ignored",
        "missed",
    ]


def test_the_threshold_is_the_one_with_the_best_f1():
    predictions = dataset(
        box("fox", 0, 0.9), box("fox", 900, 0.7), box("fox", 200, 0.6), box("fox", 700, 0.2)
    )
    result = annot.evaluate(dataset(box("fox", 0), box("fox", 200)), predictions)
    assert (result.threshold, result.errors["background"]) == (pytest.approx(0.4), 1)
