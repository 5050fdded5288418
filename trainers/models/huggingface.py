"""Any transformers detection checkpoint."""

import math
from collections import namedtuple
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from torch import Tensor, nn
from torchvision.ops import box_convert
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from annot.errors import UsageError
from annot.schema.rows import Category
from annot.trainers.devices import in_float32
from annot.trainers.models.backbone_rates import backbone_rate
from annot.trainers.models.base import Detections, Detector, Target
from annot.trainers.models.class_head import with_classes
from annot.trainers.models.detr_loss import DetrLoss, class_weights
from annot.trainers.models.info import ModelInfo
from annot.trainers.models.pretrained import from_pretrained
from annot.trainers.models.registry import CHECKPOINT_FAMILY
from annot.trainers.models.rtdetr_loss import rtdetr_loss

# What transformers' models call their box and class heads.
_HEAD_NAMES = frozenset(
    {"bbox_predictor", "bbox_embed", "pre_bbox_head", "enc_bbox_head", "enc_out_bbox_embed"}
    | {"class_labels_classifier", "class_embed", "enc_score_head", "enc_out_class_embed"}
)
# Values of `config.model_type`.
_SOFTMAX_TYPES = ("detr", "table-transformer")
_SINGLE_SCALE_TYPES = (*_SOFTMAX_TYPES, "conditional_detr", "dab-detr")
_REALTIME_TYPES = ("rt_detr", "rt_detr_v2", "d_fine")
# The processors of these types read more of the outputs than logits and boxes.
_EXTRA_OUTPUTS = {
    "pp_doclayout_v2": ("order_logits",),
    "pp_doclayout_v3": ("order_logits", "out_masks"),
    "pp_doclayout_v4": ("relative_order_logits", "successor_order_logits", "warp_params"),
}
_SOFTMAX_LEARNING_RATE = 2.5e-4
# The stride of a backbone's last feature map.
_MIN_SIDE = 32


class QueryOutputs(NamedTuple):
    """`logits` has shape (B, queries, classes). `pred_boxes` is cxcywh from 0 to 1."""

    logits: Tensor
    pred_boxes: Tensor


class QueryNetwork(nn.Module):
    """A transformers model, with only those of its outputs that say what it found."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self._output_type: Any = QueryOutputs
        if extra := _EXTRA_OUTPUTS.get(model.config.model_type):
            self._output_type = namedtuple("LayoutOutputs", (*QueryOutputs._fields, *extra))  # type: ignore[misc]

    def forward(self, images: Tensor) -> Any:
        outputs = self.model(pixel_values=images)
        outputs.logits = outputs.logits.float()
        outputs.pred_boxes = outputs.pred_boxes.float()
        return self._output_type(*(getattr(outputs, name) for name in self._output_type._fields))


class TransformersDetector(Detector):
    network: QueryNetwork

    def __init__(
        self, info: ModelInfo, model: Any, processor: Any, head_names: Sequence[str] = ()
    ) -> None:
        """`head_names` are the names in `model` of the parameters that depend on the classes."""
        super().__init__(info)
        self.network = QueryNetwork(model)
        self.processor = processor
        self._head_names = set(head_names)
        self._model_type = model.config.model_type
        self.max_boxes = getattr(model.config, "num_queries", self.max_boxes)
        self.backbone_rate = backbone_rate(model.config)
        if self._model_type in _SOFTMAX_TYPES:
            self.learning_rate = _SOFTMAX_LEARNING_RATE
        if self._model_type in _REALTIME_TYPES:
            _use_exact_anchors(model)
        _keep_heads_in_float32(model)
        self._copy_preprocessing(processor)
        window = _attention_window(model.config)
        self._square_input = window is not None
        if window is not None:  # windowed attention takes whole windows
            self.size_step = math.lcm(window, 2)

    def _copy_preprocessing(self, processor: Any) -> None:
        size = {key: value for key, value in dict(processor.size).items() if value}
        self._fixed_size = (size["width"], size["height"]) if "height" in size else None
        self._shorter_side = size.get("shortest_edge")
        self._longer_side = max(size.values())
        self.native_size = self._shorter_side or self._longer_side
        if processor.do_normalize:
            self.mean, self.std = processor.image_mean, processor.image_std
        else:
            self.mean, self.std = (0, 0, 0), (1, 1, 1)
        if type(processor).__name__.startswith("RfDetr"):
            self.resampling = "bilinear"

    @property
    def model(self) -> Any:
        return self.network.model

    @classmethod
    def load(cls, source: str, info: ModelInfo | None) -> Self:
        model = from_pretrained(AutoModelForObjectDetection, source)
        if info is None:
            names = [model.config.id2label[index] for index in range(model.config.num_labels)]
            info = ModelInfo(CHECKPOINT_FAMILY, names, [None] * len(names))
        return cls(info, model, AutoImageProcessor.from_pretrained(source))

    @classmethod
    def for_fine_tuning(cls, source: str, classes: Sequence[Category]) -> Self:
        original = from_pretrained(AutoModelForObjectDetection, source)
        model_type = original.config.model_type
        overrides: dict[str, Any] = {}
        if model_type in _SINGLE_SCALE_TYPES:
            # A loss on every decoder layer and no dropout: both speed up a short schedule.
            overrides = {"auxiliary_loss": True, "dropout": 0.0}
        info = ModelInfo.for_classes(CHECKPOINT_FAMILY, classes)
        model, head_names = with_classes(original, info.classes, overrides)
        if model_type in _REALTIME_TYPES and model.config.auxiliary_loss:
            model.loss_function = rtdetr_loss
        model.loss_function = in_float32(model.loss_function)
        detector = cls(info, model, AutoImageProcessor.from_pretrained(source), head_names)
        backbone = detector.backbone()
        # DETR means to freeze the first layers. Those of a transformers ResNet have other names
        # than it expects, and it freezes them all.
        if backbone and not any(each.requires_grad for each in backbone.parameters()):
            backbone.requires_grad_(True)
        return detector

    def save_weights(self, folder: Path) -> None:
        """The processor is set to stretch as training did, so plain transformers gives the same boxes."""
        width, height = self.info.size_wh or (self.native_size, self.native_size)
        stretching = {"size": {"height": height, "width": width}, "do_pad": False, "pad_size": None}
        processor = type(self.processor).from_dict(self.processor.to_dict() | stretching)
        processor.save_pretrained(folder)
        self.model.save_pretrained(folder)

    def input_size(
        self, image_wh: tuple[int, int], longer_side: int | None = None
    ) -> tuple[int, int]:
        if longer_side is None and self.info.size_wh is None:
            return self._processor_size(image_wh)
        return super().input_size((1, 1) if self._square_input else image_wh, longer_side)

    def _processor_size(self, image_wh: tuple[int, int]) -> tuple[int, int]:
        """The size that the checkpoint's processor would give this image."""
        if self._fixed_size:
            return self._fixed_size
        scale = self._longer_side / max(image_wh)
        if self._shorter_side:
            scale = min(scale, self._shorter_side / min(image_wh))
        width, height = (max(_MIN_SIDE, int(side * scale)) for side in image_wh)
        return width, height

    def native_longer_side(self, aspect: float) -> int:
        if self._square_input:
            return self.native_size
        if self._shorter_side:
            return int(min(self._shorter_side * max(aspect, 1 / aspect), self._longer_side))
        return super().native_longer_side(aspect)

    def postprocess(self, outputs: QueryOutputs, size_wh: tuple[int, int]) -> list[Detections]:
        results = self.processor.post_process_object_detection(
            outputs, threshold=0.0, target_sizes=[(1, 1)] * len(outputs.logits)
        )
        return [Detections(each["boxes"], each["labels"], each["scores"]) for each in results]

    def set_class_counts(self, counts: Tensor) -> None:
        if self._model_type in _SOFTMAX_TYPES:
            self.model.loss_function = in_float32(DetrLoss(class_weights(counts)))

    def loss(self, images: Tensor, targets: Sequence[Target]) -> Tensor:
        labels = [
            {"class_labels": each.labels, "boxes": box_convert(each.boxes, "xyxy", "cxcywh")}
            for each in targets
        ]
        try:
            loss: Tensor = self.model(pixel_values=images, labels=labels).loss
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

    def backbone(self) -> nn.Module | None:
        for path, module in self.model.named_modules():
            if path.endswith("backbone"):
                wrapper = getattr(module, "conv_encoder", module)
                return getattr(wrapper, "model", None) or getattr(wrapper, "backbone", None)
        return None

    @property
    def features_used(self) -> int | None:
        return 1 if self._model_type in _SINGLE_SCALE_TYPES else None

    def head_parameters(self) -> list[nn.Parameter]:
        named = self.model.named_parameters(remove_duplicate=False)
        return list(dict.fromkeys(each for name, each in named if name in self._head_names))


def _keep_heads_in_float32(model: Any) -> None:
    """A head is a linear layer or an MLP, by itself or in a list with one for each decoder layer."""
    for path, module in model.named_modules():
        named_as_head = not _HEAD_NAMES.isdisjoint(path.split(".")[-2:])
        if named_as_head and (isinstance(module, nn.Linear) or hasattr(module, "layers")):
            module.forward = in_float32(module.forward)


def _use_exact_anchors(model: Any) -> None:
    """Anchors for each input size and in fp32. Half precision would put them pixels astray."""
    model.config.anchor_image_size = None
    generate = model.model.generate_anchors
    model.model.generate_anchors = lambda shapes, device, dtype: generate(shapes, device=device)


def _attention_window(config: Any) -> int | None:
    """The number of pixels that the input's side must be a multiple of, if it has windows."""
    vision = getattr(config, "backbone_config", None) or config
    patch_size = getattr(vision, "patch_size", None)
    if isinstance(patch_size, int) and hasattr(vision, "num_windows"):
        return patch_size * int(vision.num_windows)
    return None
