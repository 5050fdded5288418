import math
from dataclasses import replace
from pathlib import Path

import pytest

import annot
from annot import Annotation, Box, Category, Dataset, Sample
from tests.support import cli, cli_json, codes, load, picture, put

ORDER = ["zebra", "ant", "mole"]


def animals(stems=range(1, 13), split="val", names=ORDER, ids=(None,) * 3, size=(200, 100)):
    """One object an image, in a place of its own. Image ids run against the stems."""
    samples = []
    for index, stem in enumerate(stems):
        x, y = 40 * (index % 4) + 5, 30 * (index // 4 % 3) + 5
        if split == "train":
            y += 12
        objects = [Annotation(names[index % len(names)], Box(x, y, x + 30, y + 20))]
        file = picture(f"pictures/{split}/{stem}.jpg", size, (index * 9, 20 * len(split), 0))
        key = str(len(stems) - index)
        samples.append(Sample(f"{stem}.jpg", *size, objects, split=split, file=file, source_id=key))
    categories = [Category(n, source_id=key and str(key)) for n, key in zip(names, ids)]
    return Dataset.from_samples(samples, categories)


def together(*datasets):
    return Dataset.from_samples([each for data in datasets for each in data], datasets[0].classes)


def written(dataset, format, folder="truth"):
    """As people have it: VOC comes without a class list."""
    annot.write(dataset, folder, format)
    if format == "voc":
        Path(folder, "classes.txt").unlink()
    return folder


def ultralytics(dataset, number=lambda index: index + 1, more=lambda sample, each: {}):
    records = [
        {
            "image_id": int(stem) if (stem := Path(sample.path).stem).isdecimal() else stem,
            "category_id": number(dataset.class_names.index(each.label)),
            "bbox": each.box.to_format("xywh"),
            "score": 0.9,
        }
        | more(sample, each)
        for sample in dataset
        for each in sample.annotations
    ]
    return put("model/predictions.json", records)


def scored(dataset):
    return dataset.with_annotations(score=[0.9] * len(dataset.annotations))


def nameless_yolo(dataset, folder="predictions"):
    for sample in dataset:
        rows = (
            (dataset.class_names.index(each.label), *each.box.to_format("cxcywh"))
            for each in sample.annotations
        )
        lines = (f"{c} {x / 200} {y / 100} {w / 200} {h / 100} 0.9\n" for c, x, y, w, h in rows)
        put(f"{folder}/{Path(sample.path).stem}.txt", "".join(lines))
    return folder


def ap(*arguments, **options):
    return round(annot.evaluate(*arguments, **options).metrics["AP"], 6)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("format", ["yolo", "voc", "coco"])
def test_ultralytics_predictions_need_no_flag(format, first):
    data = animals(ids=(2, 5, 9))
    result = cli_json("eval", written(data, format), ultralytics(data, lambda index: index + first))
    assert result["metrics"]["AP"] == pytest.approx(1)
    assert any(f"{first} zebra" in each["message"] for each in result["findings"])


def test_zero_padded_stems_and_the_ids_of_coco_itself():
    names = ["person", *(f"thing {n}" for n in range(79))]
    data = animals([f"{n:012}" for n in range(80)], names=names, ids=[None] * 80)
    ids = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
    assert ap(written(data, "yolo"), ultralytics(data, ids.__getitem__)) == 1


def test_rotated_results_have_no_bbox():
    picture("truth/images/val/a.jpg")
    put("truth/data.yaml", "val: images/val\ntask: obb\nnames: [ship]")
    put("truth/labels/val/a.txt", "0 0.25 0.1 0.45 0.4 0.375 0.6 0.175 0.3")
    record = {"image_id": "a", "category_id": 1, "score": 0.9}
    for shape in (
        {"poly": [50, 10, 90, 40, 75, 60, 35, 30]},
        {"rbox": [62.5, 35, 50, 25, math.atan2(3, 4)]},
    ):
        result = annot.evaluate("truth", put("p.json", [record | shape]))
        rotation = result.aligned.predictions[0].annotations[0].rotation
        assert (result.metrics["AP"], rotation.degrees) == pytest.approx((1, 36.8699), abs=1e-3)


def test_a_wrong_model_is_not_flattered():
    data = animals()
    shifted = ultralytics(data, lambda index: (index + 1) % 3)
    result = annot.evaluate(written(data, "yolo"), shifted)
    assert result.metrics["AP"] == 0
    assert "Either the model is wrong" in str(result.aligned.findings)
    with pytest.raises(annot.AmbiguityError, match="--class-ids from-0"):
        annot.evaluate(written(data, "coco", "coco"), shifted)
    assert ap("coco", shifted, class_ids="from-0") == 0
    assert ap("coco", shifted, classes=put("names", "mole\nzebra\nant")) == 1


def test_a_model_that_knows_one_class_does_not_choose_its_numbering():
    data = animals()
    constant = ultralytics(data, lambda index: 1)
    with pytest.raises(annot.AmbiguityError, match="--class-ids from-0 or --class-ids from-1"):
        annot.evaluate(written(data, "yolo"), constant)
    with pytest.raises(annot.AmbiguityError, match="--classes"):
        annot.evaluate(written(data, "voc", "voc"), constant)


def test_valid_ids_that_look_shifted_are_refused_and_not_rescored():
    data = animals(ids=(1, 2, 3))
    data = data.select_annotations(data.category_ids > 0)
    predictions = ultralytics(data, int, lambda sample, each: {"image_id": int(sample.source_id)})
    with pytest.raises(annot.AmbiguityError, match="look shifted"):
        annot.evaluate(data, predictions)
    assert [ap(data, predictions, class_ids=each) for each in ("truth", "from-0")] == [0, 1]


def test_names_beat_ids_and_a_file_name_must_not_contradict_its_id():
    data = animals(list("abcdef"), ids=(1, 2, 3))
    named = ultralytics(data, lambda index: 3 - index, lambda s, a: {"category_name": a.label})
    result = annot.evaluate(data, named)
    assert result.metrics["AP"] == pytest.approx(1)
    assert "category_id contradicts" in str(result.aligned.findings)
    clashing = ultralytics(data, more=lambda s, a: {"image_id": 1, "file_name": s.path})
    with pytest.raises(annot.AmbiguityError, match="--image-ids names"):
        annot.evaluate(data, clashing)
    assert ap(data, clashing, image_ids="names") == 1


def test_ids_that_annot_made_up_count_only_where_the_boxes_confirm_them():
    data = animals(list("abcdef"))
    truth = written(data, "yolo")
    in_order = ultralytics(data, more=lambda s, a: {"image_id": 7 - int(s.source_id)})
    assert ap(truth, in_order) == 1
    backwards = ultralytics(data, more=lambda s, a: {"image_id": int(s.source_id)})
    with pytest.raises(annot.DataError, match="match none of the ground truth's names"):
        annot.evaluate(truth, backwards)


def test_a_results_list_of_annot_is_read_by_its_own_image_info():
    data = animals(list("abcdef"))
    part = scored(data.select_images([5, 4, 3, 2, 1, 0]).with_images(source_id=None))
    annot.write(part, "out", "coco-results")
    assert ap(written(data, "yolo"), "out/results_val.json") == 1


@pytest.mark.parametrize("format", ["coco", "voc", "labelme", "annot"])
@pytest.mark.parametrize("size", [(100, 50), (400, 400)])
def test_predictions_on_resized_copies_are_rescaled(format, size):
    data = animals(list("abc"))
    scale = [size[0] / 200, size[1] / 100] * 2
    copies = data.with_images(width=[size[0]] * 3, height=[size[1]] * 3, file=None)
    predictions = scored(copies.with_corners(data.boxes("xyxy") * scale))
    annot.write(predictions, "predictions", format, images="none")
    for options in [{}] if format == "annot" else [{}, {"image_dir": "pictures"}]:
        result = annot.evaluate(data, "predictions", **options)
        assert (result.metrics["AP"], codes(result.aligned)) == (
            pytest.approx(1),
            {"boxes-rescaled": 1},
        )
    assert (ap(data, predictions), annot.diff(data, predictions).agreement) == (1, 1)
    assert not annot.audit(data, predictions).suspects


def test_a_wrong_declared_size_does_not_move_boxes_that_fit():
    data = animals(list("abc"))
    result = annot.evaluate(data, scored(data.with_images(width=[640] * 3, height=[480] * 3)))
    assert result.metrics["AP"] == pytest.approx(1)
    assert "fit as given" in str(result.aligned.findings)


@pytest.mark.parametrize("order", ["xywh", "xyxy", "cxcywh"])
def test_fractions_given_as_pixels_are_recognised(order):
    data = animals(list("abcdef"))

    def fractions(sample, each):
        return {"bbox": each.box.to_format(f"{order}_normalized", size_wh=(200, 100))}

    assert ap(written(data, "yolo"), ultralytics(data, more=fractions)) == 1


def test_nameless_indices_are_not_put_in_alphabetical_order():
    data = animals()
    truth, predictions = written(data, "voc"), nameless_yolo(data)
    assert ap(truth, predictions) == 1
    assert ap(truth, annot.read(predictions, image_dir="pictures")) == 1
    assert cli_json("diff", truth, predictions)["agreement"] == 1


def test_too_few_boxes_to_tell_the_order_need_the_list():
    data = animals(list("abc"))
    truth, predictions = written(data, "voc"), nameless_yolo(data)
    assert "--classes" in cli("eval", truth, predictions, status=1).stderr
    assert ap(truth, predictions, classes=put("names", "\n".join(ORDER))) == 1


@pytest.mark.parametrize("form", [nameless_yolo, ultralytics, lambda d: d.with_images(split=None)])
def test_names_that_splits_share(form):
    val = animals(list("abcdef"))
    truth = written(together(animals(list("abcdef"), "train"), val), "yolo")
    result = annot.evaluate(truth, form(val))
    assert (result.splits, result.metrics["AP"]) == (["val"], pytest.approx(1))
    with pytest.raises(annot.DataError, match="No image of train was predicted"):
        annot.evaluate(truth, form(val), split="train")
    duplicates = written(together(val.with_images(split=["test"] * 6), val), "yolo", "duplicates")
    with pytest.raises(annot.AmbiguityError, match="--split"):
        annot.evaluate(duplicates, form(val))
    assert ap(duplicates, form(val), split="validation") == 1


def test_the_folder_that_ultralytics_calls_val_may_hold_another_split():
    test = animals(list("abcdef"), "test")
    val = animals(list("abcdef"), "train").with_images(split=["val"] * 6)
    truth, predictions = (
        written(together(val, test), "yolo"),
        nameless_yolo(test, "runs/detect/val/labels"),
    )
    assert (ap(truth, predictions), ap(truth, predictions, split="test")) == (1, 1)


@pytest.mark.parametrize("form", [nameless_yolo, ultralytics])
def test_a_name_that_several_folders_share_is_refused(form):
    data = animals(["day/a", "night/a", "day/b"])
    with pytest.raises(annot.AmbiguityError, match=r"day/a\.jpg, night/a\.jpg"):
        annot.evaluate(data, form(data))


@pytest.mark.parametrize("form", [nameless_yolo, ultralytics, scored])
def test_a_stray_training_image_does_not_pull_in_its_split(form):
    data = together(animals(list("uvwxyz"), "train"), animals(list("abc")))
    result = annot.evaluate(written(data, "yolo"), form(data.select_images([0, 6, 7, 8])))
    assert (result.splits, result.metrics["AP"]) == (["val"], pytest.approx(1))
    assert codes(result.aligned)["image-of-other-split"] == 1


def test_a_folder_of_all_images_does_not_make_them_predicted():
    data = together(animals(list("uvwxyz"), "train"), animals(list("abcdef")))
    predictions = nameless_yolo(data.select_split("val"))
    result = annot.evaluate(written(data, "voc"), predictions, image_dir="truth/JPEGImages")
    assert (result.splits, result.metrics["AP"]) == (["val"], pytest.approx(1))


@pytest.mark.parametrize(
    ("form", "count"), [(nameless_yolo, None), (ultralytics, None), (scored, 2)]
)
def test_the_number_of_predicted_images_is_reported(form, count):
    data = together(animals(list("uvw"), "train"), animals(list("abcdef")))
    truth, predictions = written(data, "yolo"), form(data.select_images([3, 5]))
    aligned = annot.evaluate(truth, predictions).aligned
    warnings = [each.message for each in aligned.findings if each.severity == "warning"]
    assert "2 of 6 images" in warnings[0]
    assert (aligned.predicted_images, len(aligned.truth)) == (count, 6)
    with pytest.raises(annot.DataError, match=r"No image of train was predicted.*for val"):
        annot.evaluate(truth, predictions, split="train")


def test_against_needs_the_same_images():
    data = together(animals(list("uvw"), "train"), animals(list("abcdef")))
    truth = written(data, "coco")
    for name, rows in (("all", range(3, 9)), ("some", [3, 4, 5, 6]), ("others", [0, 1, 2])):
        written(scored(data.select_images(list(rows))), "coco", name)
    assert "different images" in cli("eval", truth, "all", "--against", "some", status=1).stderr
    assert "No image of val" in cli("eval", truth, "all", "--against", "others", status=1).stderr
    parts = ((nameless_yolo, [3, 4, 5]), (ultralytics, [6, 7, 8]))
    halves = [annot.evaluate(truth, form(data.select_images(rows))) for form, rows in parts]
    with pytest.raises(annot.DataError, match="different images"):
        annot.compare(*halves)


def test_older_coco_names_match_the_newer():
    data = animals(list("abc"), names=["couch", "tv", "potted plant"], ids=(1, 2, 3))
    older = animals(list("abc"), names=["sofa", "tvmonitor", "pottedplant"])
    assert (ap(data, scored(older)), ap(older, scored(data))) == (1, 1)
    assert annot.diff(data, older).counts == {"relabelled": 3}


def test_a_class_that_the_truth_lacks_takes_no_id_in_use():
    data = animals(list("abc"), ids=(1, 2, 3))
    first = data[0]
    objects = [*first.annotations, Annotation("yak", Box(0, 0, 9, 9))]
    written(
        scored(Dataset.from_samples([replace(first, annotations=objects)])), "voc", "predictions"
    )
    annot.convert("predictions", "out", "coco-results", reference=written(data, "coco"))
    assert [each["category_id"] for each in load("out/results_val.json")] == [1, 4]


def test_diff_takes_a_results_list_first_or_second():
    data = animals()
    truth, predictions = written(data, "yolo"), ultralytics(data)
    assert [
        cli_json("diff", *two)["unchanged"] for two in ((truth, predictions), (predictions, truth))
    ] == [
        12,
        12,
    ]


def test_flags_reach_predictions_in_memory():
    data = animals(list("abc"))
    truth, predictions = written(data, "voc"), annot.read(nameless_yolo(data), image_dir="pictures")
    assert ap(truth, predictions, classes=put("names", "\n".join(ORDER))) == 1


def test_a_guessed_numbering_is_reported_once():
    data = animals()
    assert (
        cli("eval", written(data, "voc"), nameless_yolo(data)).stderr.count("does not number") == 1
    )
