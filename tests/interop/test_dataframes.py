import pandas as pd
import pytest

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import boxes, codes, one_image, picture


def test_a_table_from_to_pandas_stands_alone(small):
    back = annot.from_pandas(small.to_pandas())
    assert list(back) == [sample for sample in small if sample.annotations]
    assert annot.write(back, "yolo", "yolo").images == 2


def test_with_its_dataset_nothing_is_lost(shared):
    dataset = annot.read(shared / "data/coco-val2017-50")
    shuffled = dataset.to_pandas().sort_values("path", kind="stable").reset_index(drop=True)
    back = annot.from_pandas(shuffled, dataset)
    assert (list(back), back.classes) == (list(dataset), dataset.classes)
    assert back.findings == dataset.findings


def test_edits_of_boxes_labels_and_splits_are_applied(small):
    table = small.to_pandas()
    table.loc[table.label == "fox", ["label", "x2"]] = ["cat", 90]
    table.loc[table.path == "c.jpg", "split"] = "test"
    added = {"path": "b.jpg", "label": "owl", "x1": 1, "y1": 2, "x2": 3, "y2": 4}
    edited = annot.from_pandas(pd.concat([table, pd.DataFrame([added])]), small)
    alone = annot.from_pandas(pd.concat([table, pd.DataFrame([added | {"path": "c.jpg"}])]))
    assert [len(sample.annotations) for sample in alone] == [2, 2]
    assert boxes(edited) == [
        ("a.jpg", "cat", 20, 30, 90, 70),
        ("a.jpg", "owl", 100, 10, 150, 90),
        ("b.jpg", "owl", 1, 2, 3, 4),
        ("c.jpg", "owl", 100, 10, 150, 90),
    ]
    assert [sample.split for sample in edited] == ["train", "train", "test"]
    assert (edited.class_names, edited.findings) == (("fox", "owl", "cat"), ())


def test_a_polygon_follows_its_box():
    dataset = one_image(Annotation("fox", Box(0, 0, 10, 10), polygons=[[0, 0, 10, 0, 10, 10]]))
    table = dataset.to_pandas()
    table[["x1", "x2"]] += 5
    assert annot.from_pandas(table, dataset)[0].annotations[0].polygons == ((5, 0, 15, 0, 15, 10),)


def test_an_image_whose_rows_are_gone_does_not_become_background(small):
    edited = annot.from_pandas(small.to_pandas().query("split == 'train'"), small)
    assert [sample.labelled for sample in edited] == [True, True, False]
    assert codes(edited) == {"boxes-removed": 1, "images-emptied": 1}


@pytest.mark.parametrize("with_dataset", [True, False])
@pytest.mark.parametrize("splits", [("train", "val"), (None, None)])
def test_two_images_of_one_name_stay_two(with_dataset, splits):
    dataset = Dataset.from_samples(
        Sample("a.jpg", 9, 9, [Annotation(label, Box(1, 1, 2, 2))], split=split)
        for label, split in zip(("fox", "owl"), splits)
    )
    back = annot.from_pandas(dataset.to_pandas(), dataset if with_dataset else None)
    assert list(back) == list(dataset)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("path", "z.jpg", "do not name exactly one image of the dataset: z.jpg"),
        ("x1", None, "Row 0 of the table has no x1"),
        ("x1", 500, "x2 - x1 must be zero or more"),
        ("split", "val", "The rows of a.jpg put it in val and in train"),
    ],
)
def test_a_wrong_edit_is_refused(small, column, value, message):
    table = small.to_pandas()
    table.loc[0, column] = value
    with pytest.raises(annot.AnnotError, match=message):
        annot.from_pandas(table, small)


@pytest.mark.parametrize(
    "columns",
    [
        {"xmin": 20, "ymin": 30, "xmax": 80, "ymax": 70},
        {"X": 20, "Y": 30, "W": 60, "H": 40},
        {"cx": 0.25, "cy": 0.5, "w": 0.3, "h": 0.4},
    ],
)
def test_a_table_of_ones_own(columns):
    file = picture("photos/a.jpg")
    table = pd.DataFrame([{"filename": "a.jpg", "class": "fox", **columns}])
    for given in (table, table.set_index("filename")):
        dataset = annot.from_pandas(given, image_dir="photos")
        assert boxes(dataset) == [("a.jpg", "fox", 20, 30, 80, 70)]
        assert dataset[0].file == file.absolute()


def test_paths_boxes_in_one_cell_and_class_numbers():
    file = picture("photos/a.jpg")
    table = pd.DataFrame([{"image": file, "label": 1.0, "bbox": [20, 30, 60, 40], "score": 0.5}])
    dataset = annot.from_pandas(table, class_names=["owl", "fox"], box_format="xywh")
    assert [box[1:] for box in boxes(dataset)] == [("fox", 20, 30, 80, 70)]
    assert (dataset.class_names, dataset.scores[0]) == (("owl", "fox"), 0.5)
    assert dataset[0].image.size == (200, 100)
    with pytest.raises(annot.DataError, match="labels 1 are not among class_names"):
        annot.from_pandas(table, class_names=["owl"], box_format="xywh")


def test_a_bad_row_is_named_by_its_index():
    picture("a.jpg")
    row = {"file": "a.jpg", "label": "fox", "x1": 1, "y1": 2, "x2": 30, "y2": 40, "note": "a\nb"}
    table = pd.DataFrame([row, row | {"x1": "left"}], index=[7, 9])
    with pytest.raises(annot.DataError, match="row 9: "):
        annot.from_pandas(table)
    report = annot.write(annot.from_pandas(table, skip_invalid=True), "coco", "coco")
    assert (report.boxes_in, report.boxes_out) == (2, 1)


def test_a_table_without_boxes_says_which_columns_it_needs():
    with pytest.raises(annot.DataError, match=r"DataFrame: .*xmin"):
        annot.from_pandas(pd.DataFrame({"a": [1]}))
