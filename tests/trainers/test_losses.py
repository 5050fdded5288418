"""The batched losses against transformers' own, which go layer by layer."""

import pytest
import torch
from transformers.loss.loss_d_fine import DFineLoss
from transformers.loss.loss_rt_detr import RTDetrLoss

from annot import Category
from annot.trainers.models.base import Target
from annot.trainers.models.detr_loss import DetrLoss
from annot.trainers.models.huggingface import TransformersDetector
from annot.trainers.models.rtdetr_loss import rtdetr_loss
from tests import tiny


def random_batch(counts):
    torch.manual_seed(0)
    pixels = torch.randint(256, (len(counts), 3, 96, 96), dtype=torch.uint8)
    corners = (torch.rand(count, 2, 2).sort(dim=1).values.flatten(1) for count in counts)
    return pixels, [Target(each, torch.randint(2, (len(each),))) for each in corners]


def detector_of(family):
    start = tiny.checkpoint(family, "start")
    return TransformersDetector.for_fine_tuning(start, [Category("a"), Category("b")])


def test_with_equal_weights_the_detr_loss_is_that_of_transformers():
    detector, batch = detector_of("detr").eval(), random_batch([2, 0, 1])
    expected = detector(*batch).item()
    detector.model.loss_function = DetrLoss(torch.ones(2))
    assert detector(*batch).item() == pytest.approx(expected, rel=1e-4)


def layer_by_layer(labels, config, logits, boxes, extras):
    """transformers' criterion, given each layer's own edge distributions."""
    meta, corners = extras["denoising_meta_values"], extras["predicted_corners"]
    noised = meta["dn_num_split"][0] if meta else 0

    def layers(queries):
        outputs_by_layer = [
            {"logits": a[:, queries], "pred_boxes": b[:, queries].clamp(0, 1)}
            for a, b in zip(logits.unbind(1), boxes.unbind(1))
        ]
        for back in range(1, 1 + corners.shape[1]) if corners is not None else ():
            outputs_by_layer[-back] |= {
                "pred_corners": corners[:, -back, queries],
                "ref_points": extras["initial_reference_points"][:, -back, queries],
                "teacher_corners": corners[:, -1, queries],
                "teacher_logits": logits[:, -1, queries].detach(),
            }
        return outputs_by_layer

    *earlier, outputs = layers(slice(noised, None))
    encoder = {"logits": extras["enc_topk_logits"], "pred_boxes": extras["enc_topk_bboxes"]}
    outputs["auxiliary_outputs"] = [*earlier, encoder]
    if meta:
        outputs |= {"dn_auxiliary_outputs": layers(slice(noised)), "denoising_meta_values": meta}
    criterion = RTDetrLoss if corners is None else DFineLoss
    return sum(criterion(config)(outputs, labels).values())


@pytest.mark.parametrize("family", ["rtdetr", "dfine"])
@pytest.mark.parametrize("counts", [[3, 0, 1], [0, 0], [45, 2]], ids=str)  # there are 30 queries
def test_the_realtime_loss_and_its_gradient_are_those_of_transformers(family, counts):
    detector, results = detector_of(family).train(), []
    with torch.no_grad():  # fresh box heads are zero, which would make all layers agree
        for parameter in detector.model.model.decoder.bbox_embed.parameters():
            parameter.normal_(std=0.2)

    def both(logits, labels, device, boxes, config, layer_logits, layer_boxes, **extras):
        batched = rtdetr_loss(
            logits, labels, device, boxes, config, layer_logits, layer_boxes, **extras
        )
        for loss in (batched[0], layer_by_layer(labels, config, layer_logits, layer_boxes, extras)):
            weight = detector.model.model.enc_output[0].weight
            stem = next(detector.backbone().parameters())
            results.append(
                (loss.item(), torch.autograd.grad(loss, (weight, stem), retain_graph=True))
            )
        return batched

    detector.model.loss_function = both
    detector(*random_batch(counts))
    (loss, gradients), (expected_loss, expected_gradients) = results
    assert loss == pytest.approx(expected_loss, rel=1e-4)
    for gradient, expected in zip(gradients, expected_gradients):
        assert (gradient - expected).norm() <= 1e-3 * expected.norm()
