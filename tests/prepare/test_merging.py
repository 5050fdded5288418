from dataclasses import replace

import annot
from annot import Annotation, Box, Category, Dataset, Sample
from tests.support import boxes, codes, picture

FOX = Annotation("fox", Box(20, 30, 80, 70))


def test_frames_with_repeated_names_are_all_kept():
    videos = [
        Dataset.from_samples(
            Sample(
                f"{i}.png",
                4,
                4,
                [FOX],
                file=picture(f"{v}/{i}.png", (4, 4), (v, i % 256, i // 256)),
            )
            for i in range(count)
        )
        for v, count in enumerate((125, 300))
    ]
    report = annot.write(annot.merge(*videos), "out", "yolo")
    assert (report.images, len(annot.read("out")), codes(report)["image-renamed"]) == (
        425,
        425,
        125,
    )


def test_one_image_under_two_names_gets_the_union_of_its_boxes():
    other = [
        FOX,
        replace(FOX, label="owl", box=Box(100, 0, 150, 50)),
        replace(FOX, label="cat", box=Box(0, 0, 9, 9)),
    ]
    first = Sample(
        "a.jpg",
        200,
        100,
        [FOX, replace(FOX, box=Box(101, 0, 150, 50))],
        file=picture("a.jpg"),
        split="val",
    )
    second = Sample("copy.jpg", 200, 100, other, file=picture("copy.jpg"), split="train")
    merged = annot.merge(
        Dataset.from_samples([first], [Category("fox", source_id="1")]),
        Dataset.from_samples([second], [Category("owl", source_id="1"), "cat", "fox"]),
    )
    assert ([s.split for s in merged], merged.labels.to_pylist()) == (
        ["train"],
        ["fox", "fox", "owl", "cat"],
    )
    assert codes(merged) == dict.fromkeys(
        ("images-joined", "box-repeated", "labels-conflict", "image-in-two-splits"), 1
    )
    assert [each.source_id for each in merged.classes] == ["1", None, None]


def test_merging_the_parts_restores_the_whole(small):
    assert list(annot.merge(small.select_split("train"), small.select_split("val"))) == list(small)


def test_an_update_replaces_labels_but_not_crowds_or_with_nothing(small):
    old = small.with_annotations(crowd=[False, True, False])
    a, _, c = small
    answers = [
        replace(a, annotations=[replace(FOX, label="cat")], split=None),
        replace(c, annotations=(), labelled=False),
    ]
    merged = annot.merge(old, Dataset.from_samples(answers), update=True)
    assert [(box[0], box[1]) for box in boxes(merged)] == [
        ("a.jpg", "cat"),
        ("a.jpg", "owl"),
        ("c.jpg", "owl"),
    ]
    report = annot.write(merged, "out", "coco")
    assert (report.boxes_in, report.boxes_out, report.splits) == (4, 3, {"train": 2, "val": 1})


def video(folder, names, last_color=None):
    """Blank frames, and perhaps one with something in it."""
    files = [picture(f"{folder}/{name}.png", (4, 4), "black") for name in names]
    if last_color:
        files.append(picture(f"{folder}/last.png", (4, 4), last_color))
    return Dataset.from_samples(Sample(file.name, 4, 4, file=file) for file in files)


def test_the_blank_frames_of_two_videos_stay_apart():
    assert len(annot.merge(video("a", range(30)), video("b", range(30, 60)))) == 60
    assert len(annot.merge(video("c", range(30), "red"), video("d", range(30), "blue"))) == 62
    assert len(annot.merge(video("e", range(1)), video("f", range(1, 30)))) == 30


def test_a_copy_of_a_video_is_joined_frame_by_frame_and_counted():
    first, copy = video("a", range(30), "red"), video("b", range(30), "red")
    answers = [replace(each, annotations=[replace(FOX, label=each.path)]) for each in copy]
    for update in (False, True):
        merged = annot.merge(first, Dataset.from_samples(answers[::-1]), update=update)
        assert (len(merged), codes(merged)["images-joined"]) == (31, 31)
        assert merged.labels.to_pylist() == [each.path for each in first]


def test_a_box_that_two_datasets_have_keeps_the_polygon_of_either():
    file, outlined = picture("a.jpg"), replace(FOX, polygons=[[20, 30, 80, 30, 50, 70]])
    samples = (Sample("a.jpg", 200, 100, [each], file=file) for each in (FOX, outlined))
    assert annot.merge(*(Dataset.from_samples([each]) for each in samples))[0].annotations == (
        outlined,
    )
