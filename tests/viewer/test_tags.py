"""Every tag and edit of a review is applied, or else listed with its image and its box."""

import pytest

import annot
from tests.support import boxes, cli


@pytest.fixture
def review(fiftyone, faulty_labels, request):
    _, faulty, predictions = faulty_labels
    return annot.view(faulty, predictions, name=request.node.name[:90], app=False).dataset


def edit(dataset, image, change):
    sample = dataset.match({"image": image}).first()
    change(sample)
    sample.save()


def tag(dataset, image, field, name, index=0):
    edit(dataset, image, lambda sample: sample[field].detections[index].tags.append(name))


def move(dataset, image, index=1):
    def change(sample):
        sample.ground_truth.detections[index].bounding_box = [0.5, 0.2, 0.2, 0.5]

    edit(dataset, image, change)


def outcome(dataset):
    pulled = annot.pull(dataset.name)
    return (
        sorted((each["image"], each["action"]) for each in pulled.changes),
        sorted((each["image"], each["reason"]) for each in pulled.unapplied),
    )


def test_a_mistake_that_is_accepted_changes_only_what_it_doubts(review, faulty_labels):
    for image in ("0.jpg", "1.jpg", "2.jpg"):
        tag(review, image, "errors", "accept")
    tag(review, "3.jpg", "errors", "remove")
    assert boxes(annot.pull(review.name).dataset) == boxes(faulty_labels[0])


def test_a_caption_that_the_image_would_cut_off_is_repeated_and_takes_the_tag(
    fiftyone, faulty_labels
):
    right, faulty, found = (
        each.with_corners(each.boxes("xyxy") - [0, 10, 0, 10]) for each in faulty_labels
    )
    dataset = annot.view(faulty, found, app=False).dataset
    suspects = dataset.load_saved_view("suspects")
    assert sorted(suspects.values("captions.detections.label", unwind=True)) == [
        "add owl",
        "move owl from here",
        "move owl to here",
        "relabel fox as owl",
    ]
    suspects.tag_labels("accept", label_fields="captions")
    tag(dataset, "3.jpg", "fixes", "accept")
    pulled = annot.pull(dataset.name)
    assert (boxes(pulled.dataset), pulled.unapplied) == (boxes(right), [])


def test_no_tag_undoes_an_edit_by_hand(review):
    for image, index in (("1.jpg", 1), ("2.jpg", 1), ("3.jpg", 2)):
        move(review, image, index)
        tag(review, image, "fixes", "accept")
    tag(review, "4.jpg", "ground_truth", "remove")
    tag(review, "4.jpg", "predictions", "accept")
    assert outcome(review) == (
        [
            ("1.jpg", "relabelled and moved"),
            ("2.jpg", "moved"),
            ("3.jpg", "moved"),
            ("4.jpg", "removed"),
        ],
        [
            ("2.jpg", "tagged accept, but the box was also moved to another place, which it keeps"),
            ("3.jpg", "tagged accept, but the box that it would remove was edited"),
            ("4.jpg", "tagged accept, but the box that it would change was removed"),
        ],
    )
    assert ("1.jpg", "owl", 100, 20, 140, 70) in boxes(annot.pull(review.name).dataset)


def test_what_has_no_one_meaning_is_listed_and_blocks_nothing(fiftyone, review):
    def draw(field, **values):
        return lambda sample: sample[field].detections.append(fiftyone.Detection(**values))

    review.add_sample_field(
        "mine", fiftyone.EmbeddedDocumentField, embedded_doc_type=fiftyone.Detections
    )
    review.add_sample_field("remark", fiftyone.StringField)
    place = [0, 0, 0.1, 0.1]
    tag(review, "1.jpg", "ground_truth", "accept", 1)
    tag(review, "10.jpg", "predictions", "remove")
    tag(review, "11.jpg", "ground_truth", "acept")
    tag(review, "12.jpg", "ground_truth", "accept")
    tag(review, "12.jpg", "ground_truth", "remove")
    edit(review, "13.jpg", lambda sample: sample.tags.append("accept"))
    edit(review, "14.jpg", lambda sample: sample.tags.append("blurred"))
    edit(review, "15.jpg", draw("ground_truth", bounding_box=place))
    edit(review, "16.jpg", draw("predictions", label="fox", bounding_box=place))
    edit(
        review, "17.jpg", lambda sample: sample.predictions.detections[0].set_field("label", "owl")
    )
    edit(review, "18.jpg", lambda sample: sample.ground_truth.detections[0].set_field("age", 3))
    mine = fiftyone.Detections(detections=[fiftyone.Detection(label="elk", bounding_box=place)])
    edit(review, "19.jpg", lambda sample: sample.set_field("mine", mine))
    tag(review, "2.jpg", "doubted", "accept")
    changes, listed = outcome(review)
    assert changes == [("2.jpg", "moved")]
    assert [image for image, _ in listed] == [f"{number}.jpg" for number in (1, *range(10, 20))]
    printed = cli("pull", review.name, "-o", "out").stdout
    assert "1.jpg   fox 100,10,150,90  tagged accept, but it is a label already" in printed
    assert "1 field added in FiftyOne not read (remark)" in printed


def test_tags_on_an_image_remove_it_or_change_its_split(fiftyone, small):
    dataset = annot.view(small, name="image tags", app=False).dataset
    edit(dataset, "a.jpg", lambda sample: sample.tags.append("Remove"))
    edit(dataset, "b.jpg", lambda sample: sample.set_field("tags", ["test"]))
    edit(dataset, "c.jpg", lambda sample: sample.tags.append("train"))
    assert outcome(dataset) == (
        [("a.jpg", "image removed"), ("b.jpg", "moved to test")],
        [("c.jpg", "the image keeps its split, as its tags name none or several")],
    )
    pulled = annot.pull(dataset.name).dataset
    assert [(each.path, each.split) for each in pulled] == [("b.jpg", "test"), ("c.jpg", "val")]


def test_a_models_boxes_become_labels_when_all_of_an_image_are_accepted(fiftyone, small):
    from annot.schema.authors import predicted_images

    dataset = annot.view(small.with_annotations(score=[0.9, 0.8, 0.7]), app=False).dataset
    tag(dataset, "a.jpg", "ground_truth", "accept")
    edit(dataset, "b.jpg", lambda sample: sample.tags.append("accept"))
    tag(dataset, "c.jpg", "ground_truth", "accept")
    pulled = annot.pull(dataset.name)
    assert predicted_images(pulled.dataset).tolist() == [True, False, False]
    assert [each["image"] for each in pulled.unapplied] == ["a.jpg"]


def test_remove_on_a_shape_removes_its_object_and_a_stray_click_is_listed(fiftyone, small):
    shaped = small.with_annotations(
        polygons=[[[20, 30, 80, 30, 50, 70]], None, None], keypoints=[None, None, [110, 20, 2]]
    )
    dataset = annot.view(shaped, app=False).dataset
    dataset.tag_labels("remove", label_fields=["outlines", "keypoints"])
    stray = fiftyone.Polyline(label="fox", points=[[(0.5, 0.5)]])
    edit(dataset, "a.jpg", lambda sample: sample.outlines.polylines.append(stray))
    pulled = annot.pull(dataset.name)
    assert boxes(pulled.dataset) == [("a.jpg", "owl", 100, 10, 150, 90)]
    assert [each["box"] for each in pulled.unapplied] == [
        {"label": "fox", "xyxy": [100, 50, 100, 50]}
    ]


def test_tags_on_patches_reach_their_boxes_and_can_be_taken_back(review, faulty_labels):
    fixes = review.load_saved_view("proposed fixes")
    fixes.tag_samples("accept")
    assert boxes(annot.pull(review.name).dataset) == boxes(faulty_labels[0])
    fixes.match({"fixes.fault": "bad box"}).untag_samples("accept")
    review.match({"image": "0.jpg"}).untag_labels("accept")
    assert outcome(review) == ([("1.jpg", "relabelled"), ("3.jpg", "removed")], [])
    assert fixes.count_sample_tags() == {"accept": 2}


def test_patches_follow_their_boxes_and_pass_on_no_tag_of_an_image(fiftyone, review):
    from annot.viewer.patches import PatchSync

    edit(review, "5.jpg", lambda sample: sample.tags.append("remove"))
    patches = review.load_saved_view("true objects")
    edit(review, "5.jpg", lambda sample: sample.tags.remove("remove"))
    move(review, "6.jpg")
    edit(review, "7.jpg", lambda sample: sample.ground_truth.detections.pop())
    new = fiftyone.Detection(label="elk", bounding_box=[0, 0, 0.1, 0.1])
    edit(review, "8.jpg", lambda sample: sample.ground_truth.detections.append(new))
    review.delete_samples(review.match({"image": "9.jpg"}))
    PatchSync(review).run()
    own = {box.id: box.bounding_box for sample in review for box in sample.ground_truth.detections}
    assert dict(zip(*patches.values(["id", "ground_truth.bounding_box"]))) == own
    assert outcome(review) == (
        [("6.jpg", "moved"), ("7.jpg", "removed"), ("8.jpg", "added"), ("9.jpg", "image removed")],
        [],
    )
