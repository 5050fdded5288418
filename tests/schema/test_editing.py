import pickle
from dataclasses import replace

import numpy as np
import pytest

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import boxes, codes, one_image, picture, put, voc_object, voc_xml


def paths(dataset):
    return [sample.path for sample in dataset]


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (slice(2), "ab"),
        (slice(None, None, -1), "cba"),
        (slice(5, 9), ""),
        ([2, 0], "ca"),
        ([-1], "c"),
        ([], ""),
        (range(1, 3), "bc"),
        (np.array([1], np.uint8), "b"),
        ([False, True, True], "bc"),
    ],
)
def test_several_images_make_a_dataset_with_the_whole_class_list(small, index, names):
    part = small[index]
    assert paths(part) == [f"{name}.jpg" for name in names]
    assert boxes(part) == [box for box in boxes(small) if box[0][0] in names]
    assert part.class_names == ("fox", "owl")


def test_one_number_gives_a_sample(small):
    assert small[np.int64(2)] == small[-1] == list(small)[2]


@pytest.mark.parametrize("index", [3, [0, 3], [True, False], [-4]])
def test_an_index_past_the_end_is_refused(small, index):
    with pytest.raises(IndexError):
        small[index]


@pytest.mark.parametrize("index", ["a.jpg", 1.0, [0.5], [[0]], None])
def test_what_is_no_index_is_refused(small, index):
    with pytest.raises(TypeError, match="Index a dataset"):
        small[index]


def test_where(small):
    val = small.where(lambda sample: sample.split == "val")
    assert (paths(val), val.class_names) == (["c.jpg"], ("fox", "owl"))
    assert paths(small.where(lambda sample: sample.annotations)) == ["a.jpg", "c.jpg"]
    annot.write(val, "yolo", "yolo")
    assert annot.read("yolo").class_names == ("fox", "owl")


def test_map_edits_labels_boxes_and_splits(small):
    def edit(sample):
        objects = [
            replace(each.with_box(Box(1, 2, 3, 4)), label="cat") if each.label == "fox" else each
            for each in sample.annotations
        ]
        return replace(sample, annotations=objects, split="Validation")

    edited = small.map(edit)
    assert boxes(edited) == [("a.jpg", "cat", 1, 2, 3, 4), *boxes(small)[1:]]
    assert (edited.class_names, edited.splits) == (("fox", "owl", "cat"), ["val"])
    with pytest.raises(annot.UsageError, match="must return a Sample; got None"):
        small.map(lambda sample: None)


def test_an_edited_dataset_keeps_its_losses_and_protects_its_source():
    picture("voc/a.jpg")
    put("voc/a.xml", voc_xml(voc_object(), voc_object(box=("x", 1, 2, 3))))
    edited = annot.read("voc", skip_invalid=True).map(lambda sample: sample)[:1]
    report = annot.write(edited, "coco", "coco")
    assert (report.boxes_in, report.boxes_out, codes(report)) == (2, 1, {"invalid-record": 1})
    with pytest.raises(annot.OutputError):
        annot.write(annot.read("coco").map(lambda sample: sample), "coco", "coco", force=True)


def test_with_box_moves_the_polygon():
    triangle = Annotation("fox", Box(0, 0, 10, 10), polygons=[[0, 0, 10, 0, 10, 10]])
    assert triangle.with_box(Box(5, 5, 25, 25)).polygons == ((5, 5, 25, 5, 25, 25),)


def test_the_image_of_a_sample_is_upright():
    picture("voc/a.jpg", (200, 100), orientation=6)
    put("voc/a.xml", voc_xml(voc_object(), size=(100, 200)))
    image = annot.read("voc")[0].image
    assert (image.size, image.mode) == ((100, 200), "RGB")


def test_an_image_that_is_missing_or_of_another_size_is_refused():
    with pytest.raises(annot.DataError, match="has no image file"):
        _ = Sample("a.jpg", 5, 5).image
    with pytest.raises(annot.DataError, match=r"is 200x100, but the labels .* are for 5x5"):
        _ = replace(one_image()[0], width=5, height=5).image


def test_rows_take_numpy_values():
    given = Annotation(
        np.str_("fox"),
        Box(*np.array([1, 2, 3, 4], np.float32)),
        score=np.array([0.5]),
        crowd=np.True_,
        difficult=np.int64(1),
        polygons=np.array([[[1, 2], [3, 2], [3, 4]]]),
        keypoints=np.array([[1, 2, 2]]),
    )
    plain = Annotation(
        "fox",
        Box(1, 2, 3, 4),
        score=0.5,
        crowd=True,
        difficult=True,
        polygons=[[1, 2, 3, 2, 3, 4]],
        keypoints=[1, 2, 2],
    )
    sample = Sample("a.jpg", np.int16(9), np.array(9), [given])
    assert Dataset.from_samples([sample])[0] == sample == Sample("a.jpg", 9, 9, [plain])
    with pytest.raises(annot.SchemaError, match=r"score must be a single value; got shape \(2,\)"):
        replace(plain, score=np.array([0.1, 0.2]))


def test_a_dataset_pickles(small):
    assert list(pickle.loads(pickle.dumps(small[1:]))) == list(small)[1:]
