"""An image's stem may itself end in an image suffix."""

import pytest

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import FORMATS, boxes, picture, put, voc_object, voc_xml


def named(names):
    samples = []
    for n, name in enumerate(names, 1):
        size, objects = (100 * n, 100), [Annotation(name, Box(10 * n, 10, 60, 60))]
        samples.append(Sample(name, *size, objects, file=picture(f"in/{name}", size)))
    return Dataset.from_samples(samples)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "names", [["a.jpg.jpg", "b.png.jpg"], ["a.jpg", "a.jpg.jpg", "a.jpg.jpg.jpg", "a.png.JPG"]]
)
def test_own_output_is_read_back(format, names):
    dataset = named(names)
    annot.write(dataset, "out", format)
    again = annot.read("out")
    assert boxes(again, 0) == boxes(dataset, 0)
    assert (len(again), again.has_pixels.all()) == (len(names), True)
    assert [each.code for each in again.findings if each.severity != "info"] == []


@pytest.mark.parametrize("suffix", ["", ".jpg"])
@pytest.mark.parametrize("format", ["yolo", "voc"])
def test_label_files_are_named_after_the_stem_or_the_whole_name(format, suffix):
    put("data/classes.txt", "0\n1\n")
    for index, stem in enumerate(["a", "a.jpg"]):
        picture(f"data/{stem}.jpg")
        if format == "yolo":
            put(f"data/{stem}{suffix}.txt", f"{index} 0.25 0.5 0.3 0.4")
        else:
            put(f"data/{stem}{suffix}.xml", voc_xml(voc_object(index), name=f"{stem}.jpg"))
    assert [box[:2] for box in boxes(annot.read("data"))] == [("a.jpg", "0"), ("a.jpg.jpg", "1")]


def test_a_suffix_that_was_doubled_after_labelling():
    picture("data/a.jpg.jpg")
    put("data/boxes.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,fox,1,1,9,9\n")
    assert [(s.path, s.width) for s in annot.read("data")] == [("a.jpg.jpg", 200)]


def test_predictions_find_their_images_in_the_reference():
    put("predictions/a.txt", "0 0.5 0.5 0.2 0.2 0.9")
    put("predictions/a.jpg.txt", "1 0.5 0.5 0.2 0.2 0.9")
    predictions = annot.read("predictions", reference=named(["a.jpg", "a.jpg.jpg"]))
    assert [box[:2] for box in boxes(predictions)] == [
        ("a.jpg", "a.jpg"),
        ("a.jpg.jpg", "a.jpg.jpg"),
    ]
