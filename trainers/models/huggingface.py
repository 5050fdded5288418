"""Any transformers detection checkpoint."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from annot.errors import UsageError
from annot.schema.rows import Category
from annot.trainers.models.base import Card, Detector, Found, Target, normalized
from annot.trainers.models.class_head import with_classes
from annot.trainers.models.precision import in_float32
from annot.trainers.models.rtdetr_loss import rtdetr_loss
from annot.trainers.models.set_loss import SetLoss, class_weights

FAMILY = "transformers"
_HEADS = frozenset(
    {"bbox_predictor", "bbox_embed", "pre_bbox_head", "enc_bbox_head", "enc_out_bbox_embed"}
    | {"class_labels_classifier", "class_embed", "enc_score_head", "enc_out_class_embed"}
)
_SOFTMAX = ("detr", "table-transformer")
_REALTIME = ("rt_detr", "rt_detr_v2", "d_fine")
_SINGLE_SCALE = (*_SOFTMAX, "conditional_detr", "dab-detr")


class TransformersDetector(Detector):
    def __init__(self, model: Any, processor: Any, card: Card, head: Sequence[str] = ()) -> None:
        super().__init__()
        self.model, self.processor, self.card, self._head = model, processor, card, set(head)
        for path, module in model.named_modules():
            if not _HEADS.isdisjoint(path.split(".")[-2:]) and (
                hasattr(module, "layers") or isinstance(module, nn.Linear)
            ):
                module.forward = in_float32(module.forward)
        if model.config.model_type in _REALTIME:
            _with_exact_anchors(model)
        size = {key: value for key, value in dict(processor.size).items() if value}
        self._shorter_side = size.get("shortest_edge")
        self._fixed = (size["width"], size["height"]) if "height" in size else None
        self._longest = max(size.values())
        self.native_size = self._shorter_side or self._longest
        if model.config.model_type in _SOFTMAX:
            self.learning_rate = 2.5e-4
        self.most_boxes = getattr(model.config, "num_queries", self.most_boxes)
        self.antialias = not type(processor).__name__.startswith(
            "RfDetr"
        )  # as its processor resizes
        vision = getattr(model.config, "backbone_config", None) or model.config
        patch = getattr(vision, "patch_size", None)
        self._square = isinstance(patch, int) and hasattr(vision, "num_windows")
        if isinstance(patch, int) and self._square:  # windowed attention takes whole windows
            self.size_step = math.lcm(patch * vision.num_windows, 2)

    @classmethod
    def for_training(cls, name: str, classes: Sequence[Category]) -> Self:
        original = AutoModelForObjectDetection.from_pretrained(name, dtype=torch.float32)
        settings: dict[str, Any] = {}
        if original.config.model_type in _SINGLE_SCALE:
            # A loss on every decoder layer and no dropout: both speed up a short schedule.
            settings = {"auxiliary_loss": True, "dropout": 0.0}
        model, head = with_classes(original, [c.name for c in classes], **settings)
        own_loss = original.config.model_type in _REALTIME and model.config.auxiliary_loss
        model.loss_function = in_float32(rtdetr_loss if own_loss else model.loss_function)
        detector = cls(
            model, AutoImageProcessor.from_pretrained(name), Card.of(FAMILY, classes), head
        )
        backbone = detector.backbone()
        if backbone and not any(each.requires_grad for each in backbone.parameters()):
            backbone.requires_grad_(
                True
            )  # DETR freezes a transformers ResNet whole, by a slip in names
        return detector

    @classmethod
    def load(cls, name: str, card: Card | None) -> Self:
        model = AutoModelForObjectDetection.from_pretrained(name, dtype=torch.float32)
        names = [model.config.id2label[index] for index in range(model.config.num_labels)]
        card = card or Card(FAMILY, names, [None] * len(names))
        return cls(model, AutoImageProcessor.from_pretrained(name), card)

    def input_size(
        self, image_wh: tuple[int, int], longer_side: int | None = None
    ) -> tuple[int, int]:
        if longer_side is None and self.card.size_wh is None:  # as the checkpoint's processor would
            scale = self._longest / max(image_wh)
            scale = min(scale, self._shorter_side / min(image_wh)) if self._shorter_side else scale
            return self._fixed or (
                max(32, int(image_wh[0] * scale)),
                max(32, int(image_wh[1] * scale)),
            )
        return super().input_size((1, 1) if self._square else image_wh, longer_side)

    def native_longer_side(self, aspect: float) -> int:
        if self._square:
            return self.native_size
        if self._shorter_side:
            return int(min(self._shorter_side * max(aspect, 1 / aspect), self._longest))
        return super().native_longer_side(aspect)

    def expect_classes(self, counts: Tensor) -> None:
        if self.model.config.model_type in _SOFTMAX:
            self.model.loss_function = in_float32(SetLoss(class_weights(counts)))

    def _inputs(self, pixels: Tensor) -> Tensor:
        processor = self.processor
        if not processor.do_normalize:
            return normalized(pixels, (0, 0, 0), (1, 1, 1))
        return normalized(pixels, processor.image_mean, processor.image_std)

    def forward(self, pixels: Tensor, targets: Sequence[Target]) -> Tensor:
        labels = [
            {"class_labels": t.labels, "boxes": box_convert(t.boxes, "xyxy", "cxcywh")}
            for t in targets
        ]
        try:
            loss: Tensor = self.model(pixel_values=self._inputs(pixels), labels=labels).loss
        except RuntimeError as error:
            if "index k out of range" not in str(error):
                raise
            raise UsageError(
                "The input has too few pixels for the model's queries. Raise --image-size."
            ) from None
        except ValueError as error:
            # NaN boxes surface in the matcher, as a complaint about their format or costs.
            if not any(sign in str(error) for sign in ("nan", "invalid numeric", "infeasible")):
                raise
            return math.nan * self.head_parameters()[0].sum()
        return loss

    def detect(self, pixels: Tensor) -> list[Found]:
        outputs = self.model(pixel_values=self._inputs(pixels))
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        units = [(1, 1)] * len(pixels)
        results = self.processor.post_process_object_detection(
            outputs, threshold=0.0, target_sizes=units
        )
        return [Found(each["boxes"], each["labels"], each["scores"]) for each in results]

    def backbone(self) -> nn.Module | None:
        found = [module for path, module in self.model.named_modules() if path.endswith("backbone")]
        if not found:
            return None
        inner = getattr(found[0], "conv_encoder", found[0])
        return getattr(inner, "model", None) or getattr(inner, "backbone", None)

    @property
    def features_used(self) -> int | None:
        return 1 if self.model.config.model_type in _SINGLE_SCALE else None

    def head_parameters(self) -> list[nn.Parameter]:
        named = self.model.named_parameters(remove_duplicate=False)
        return list(dict.fromkeys(parameter for name, parameter in named if name in self._head))

    def save_weights(self, folder: Path) -> None:
        """The processor is set to stretch as training did, so plain transformers gives the same boxes."""
        width, height = self.card.size_wh or (self.native_size, self.native_size)
        settings = {
            **self.processor.to_dict(),
            "size": {"height": height, "width": width},
            "do_pad": False,
        }
        type(self.processor).from_dict({**settings, "pad_size": None}).save_pretrained(folder)
        self.model.save_pretrained(folder)


def _with_exact_anchors(model: Any) -> None:
    """Anchors for each input size and in fp32. Half precision would put them pixels astray."""
    model.config.anchor_image_size = None
    generate = model.model.generate_anchors
    model.model.generate_anchors = lambda shapes, device, dtype: generate(shapes, device=device)
