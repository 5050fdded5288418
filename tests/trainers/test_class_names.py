import torch
import transformers

import annot
from annot import Annotation, Box, Category, Dataset
from annot.trainers.models.faster_rcnn import FasterRcnnDetector
from annot.trainers.models.huggingface import TransformersDetector
from annot.trainers.models.info import ModelInfo
from tests import tiny
from tests.support import one_image


def test_a_head_keeps_the_rows_that_it_has_under_older_names():
    start = tiny.checkpoint("detr", "start", classes=("sofa", "dog", "tvmonitor"))
    old = transformers.AutoModelForObjectDetection.from_pretrained(start).class_labels_classifier
    new = TransformersDetector.for_fine_tuning(start, [Category("tv"), Category("couch")]).model
    assert torch.equal(new.class_labels_classifier.weight[:2], old.weight[[2, 0]])


def test_faster_rcnn_knows_the_voc_names_of_coco_classes():
    classes = list(map(Category, ["aeroplane", "airplane", "dining_table", "dining table", "yak"]))
    detector = FasterRcnnDetector(ModelInfo.for_classes("fasterrcnn", classes))
    _, *rows = detector.network.model.roi_heads.box_predictor.cls_score.weight
    assert torch.equal(rows[0], rows[1])
    assert torch.equal(rows[2], rows[3])
    assert not torch.equal(rows[0], rows[4])


def test_predict_gives_the_names_of_the_data_and_no_id_that_is_in_use():
    start = tiny.checkpoint("detr", "start", classes=("sofa", "yak"))
    classes = [Category("couch", source_id="4"), Category("dog", source_id="5")]
    data = Dataset.from_samples(one_image(Annotation("dog", Box(0, 0, 50, 50))), classes)
    predictions = annot.predict(start, data, threshold=0.001)
    assert [(each.name, each.source_id) for each in predictions.classes] == [
        ("couch", "4"),
        ("yak", "6"),
    ]
