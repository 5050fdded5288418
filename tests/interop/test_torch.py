import shutil
from dataclasses import replace

import numpy as np
import pytest
import supervision as sv
import torch
import transformers
from torch.utils.data import DataLoader
from torchvision import datasets, tv_tensors
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.transforms import v2

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import boxes, codes, one_image, picture


def test_items_equal_torchvisions_own_reading_of_coco(shared):
    annot.convert(shared / "data/coco-val2017-50", "coco", "coco")
    data = annot.to_torch("coco", masks=True)
    coco = datasets.CocoDetection("coco/images/val", "coco/annotations/instances_val.json")
    reference = datasets.wrap_dataset_for_transforms_v2(coco, target_keys="all")
    rows = {coco.coco.imgs[key]["file_name"]: row for row, key in enumerate(coco.ids)}
    for sample, (image, target) in zip(data.dataset[:12], data):
        expected_image, expected = reference[rows[sample.path]]
        assert image.equal(v2.functional.pil_to_tensor(expected_image))
        if sample.annotations:
            keep = torch.tensor(expected["iscrowd"]) == 0
            assert torch.allclose(target["boxes"], expected["boxes"][keep].float(), atol=0.02)
            assert target["masks"].equal(expected["masks"][keep])
            names = [coco.coco.cats[key]["name"] for key in expected["labels"][keep].tolist()]
            assert [data.class_names[label] for label in target["labels"]] == names


def test_transforms_move_the_boxes_and_take_an_empty_image(small):
    transforms = v2.Compose(
        [v2.RandomHorizontalFlip(1), v2.Resize((50, 100)), v2.SanitizeBoundingBoxes()]
    )
    data = annot.to_torch(small, transforms=transforms, background=False)
    image, target = data[0]
    assert image.shape == (3, 50, 100)
    assert target["boxes"].tolist() == [[60, 15, 90, 35], [25, 5, 50, 45]]
    assert (target["labels"].tolist(), data.class_names) == ([0, 1], ("fox", "owl"))
    assert data[1][1]["boxes"].shape == (0, 4)


def test_a_target_that_is_edited_in_place_leaves_the_dataset_alone(small):
    data = annot.to_torch(small)
    target = data[0][1]
    target["labels"] += 5
    target["boxes"] += 5
    assert (data[0][1]["labels"].tolist(), data[0][1]["boxes"][0, 0]) == ([1, 2], 20)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_workers_load_a_zipped_dataset_for_several_epochs(small, start_method):
    annot.write(small, "voc", "voc")
    data = annot.to_torch(shutil.make_archive("voc", "zip", "voc"))
    loader = DataLoader(
        data, 2, num_workers=1, collate_fn=data.collate, multiprocessing_context=start_method
    )
    for _ in range(2):
        targets = [target for _, batch in loader for target in batch]
        assert [target["labels"].tolist() for target in targets] == [[1, 2], [], [2]]
        assert isinstance(targets[0]["boxes"], tv_tensors.BoundingBoxes)


def test_what_a_model_cannot_train_on_is_left_out_and_counted(caplog):
    objects = [
        Annotation("fox", Box(150, 10, 250, 20)),
        Annotation("fox", Box(5, 5, 5, 9)),
        Annotation("fox", Box(300, 5, 400, 9)),
        Annotation("fox", Box(1, 1, 9, 9), crowd=True),
    ]
    sample = one_image(*objects)[0]
    unlabelled = replace(sample, path="b.jpg", annotations=(), labelled=False)
    dataset = Dataset.from_samples([unlabelled, sample])
    data = annot.to_torch(dataset)
    assert [target["boxes"].tolist() for _, target in data] == [[[150, 10, 200, 20]]]
    assert codes(data) == {
        "unlabelled-left-out": 1,
        "crowd-dropped": 1,
        "zero-area": 2,
        "out-of-bounds": 1,
    }
    assert "1 crowd region left out" in caplog.text
    assert len(data.dataset.annotations) == 4  # evaluation needs them all
    assert len(annot.to_torch(dataset, unlabelled=True)) == 2


def test_missing_files_and_missing_masks_are_refused_before_training(small):
    dataset = Dataset.from_samples([*small, Sample("gone.jpg", 9, 9)])
    with pytest.raises(annot.DataError, match=r"no readable file for 1 image: gone\.jpg"):
        annot.to_torch(dataset)
    assert len(annot.to_torch(dataset, skip_invalid=True)) == 3
    with pytest.raises(annot.DataError, match="no polygon or mask for 3 boxes"):
        annot.to_torch(small, masks=True)


def test_a_folder_of_photographs_is_for_predicting():
    picture("photos/a.jpg", orientation=6)
    with pytest.raises(annot.DataError):
        annot.to_torch("photos")
    assert annot.to_torch("photos", unlabelled=True)[0][0].shape == (3, 200, 100)


def test_rows_and_indices_take_tensors(small):
    corners = torch.tensor([1, 2, 3, 4.0], requires_grad=True).bfloat16()
    assert Box(*corners) == Box.from_format(corners, "xyxy") == Box(1, 2, 3, 4)
    given = Annotation("fox", Box(*corners), score=corners[0] / 2, keypoints=corners[:3])
    assert one_image(given)[0].annotations[0] == given
    assert (given.score, given.keypoints) == (0.5, (1, 2, 3))
    assert list(small[torch.tensor([2])]) == [small[torch.tensor(2)]] == [small[2]]


def test_a_torchvision_detector_trains_and_is_evaluated(blocks):
    torch.manual_seed(0)
    data = annot.to_torch(blocks, v2.ToDtype(torch.float32, scale=True))
    layers = [torch.nn.Conv2d(3, 16, 5, 4, 2), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 5, 2, 2)]
    backbone = torch.nn.Sequential(*layers)
    backbone.out_channels = 16
    model = FasterRCNN(
        backbone,
        len(data.class_names),
        min_size=96,
        max_size=96,
        rpn_anchor_generator=AnchorGenerator(((16, 32),), ((0.5, 1, 2),)),
        box_batch_size_per_image=32,
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    images, targets = data.collate(list(data))
    for _ in range(60):
        optimizer.zero_grad()
        sum(model(images, targets).values()).backward()
        optimizer.step()
    model.eval()
    predictions = annot.from_predictions(data, (model([image])[0] for image, _ in data))
    classes = annot.evaluate(blocks, predictions).to_dict()["classes"]
    assert min(each["AP50"] for each in classes) > 0.8


def test_a_published_transformers_model_is_evaluated(shared, detr):
    truth = annot.read(shared / "data/coco-val2017-50")[:3]
    model = transformers.AutoModelForObjectDetection.from_pretrained(detr)
    processor = transformers.AutoImageProcessor.from_pretrained(detr)

    def detect(sample):
        with torch.no_grad():
            raw = model(**processor(sample.image, return_tensors="pt"))
        return processor.post_process_object_detection(raw, 0.05, [(sample.height, sample.width)])[
            0
        ]

    outputs, names = list(map(detect, truth)), model.config.id2label
    predictions = annot.from_predictions(truth, outputs, class_names=names)
    assert annot.evaluate(truth, predictions).metrics["AP50"] > 0.5
    detections = [sv.Detections.from_transformers(each, names) for each in outputs]
    assert boxes(annot.from_predictions(truth, detections)) == boxes(predictions)


def test_supervisions_detections_with_numbers_and_empty(small):
    owl = sv.Detections(
        np.array([[1.0, 2, 3, 4]]), confidence=np.array([0.5]), class_id=np.array([1])
    )
    outputs = [sv.Detections.empty(), sv.Detections.empty(), owl]
    predictions = annot.from_predictions(small, outputs, class_names=small.class_names)
    assert boxes(predictions) == [("c.jpg", "owl", 1, 2, 3, 4)]


def test_boxes_on_resized_inputs_are_not_taken_for_the_originals(small):
    data = annot.to_torch(small, v2.Resize((50, 50)))
    outputs = [target | {"scores": torch.ones(len(target["labels"]))} for _, target in data]
    plain = [each | {"boxes": each["boxes"].as_subclass(torch.Tensor)} for each in outputs]
    with pytest.raises(annot.UsageError, match=r"size_wh=\(50, 50\)"):
        annot.from_predictions(data, plain)
    assert boxes(annot.from_predictions(data, plain, size_wh=(50, 50))) == boxes(small)
    stated = annot.from_predictions(small, outputs, class_names=data.class_names)
    assert boxes(stated) == boxes(small)
