"""The settings of training and prediction, defined here once for flags, files and Python."""

import os
from dataclasses import dataclass
from typing import Annotated, Literal

from annot.errors import UsageError
from annot.settings import Names, Settings

Augment = Literal["none", "light", "strong", "overhead"]
Precision = Literal["fp32", "bf16", "fp16"]
Device = Annotated[str | None, "cpu, cuda, cuda:NUMBER or mps. Default: a GPU if there is one."]

CPU_MODEL = "dinov2"
DINOV2_CHECKPOINT = "facebook/dinov2-small"
FAST_MODEL = "fast"
GPU_MODEL = "rtdetr"
PRESETS = {
    "rtdetr": "PekingU/rtdetr_v2_r50vd",
    "rtdetr-small": "PekingU/rtdetr_v2_r18vd",
    "dfine": "ustc-community/dfine-medium-coco",
    "dfine-small": "ustc-community/dfine-small-coco",
    "rfdetr": "Roboflow/rf-detr-base",
    "detr": "facebook/detr-resnet-50",
}


def _check_positive(settings: Settings, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not value > 0:
            raise UsageError(f"{name} must be above 0; got {value}")


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    """None means that annot chooses, by the device and the model. The run records the choice."""

    model: Annotated[
        str | os.PathLike[str] | None,
        f"dinov2; fast; a preset ({', '.join(PRESETS)}); a transformers detection checkpoint by name or "
        "folder; a run; fasterrcnn; largest-object, -class or -box; or a family that a plugin adds. "
        f"Default: $ANNOT_MODEL, else {CPU_MODEL} on a CPU and {GPU_MODEL} on a GPU.",
    ] = None
    backbone: Annotated[
        str | None,
        "A DINOv2 checkpoint for dinov2, or a timm model for fasterrcnn or largest-object.",
    ] = None
    epochs: Annotated[
        int | None,
        "Passes over the training images. Default: by the model and the number of images.",
    ] = None
    max_minutes: Annotated[
        float | None, "Fit the schedule to this time, caching and validation included."
    ] = None
    image_size: Annotated[
        int | None,
        "The longer side of the model's input. Default: the model's; on a CPU, by the objects.",
    ] = None
    batch_size: Annotated[
        int | None, "Images in a step on each device; for dinov2 and fast, crops. Default: 4 to 16."
    ] = None
    learning_rate: Annotated[
        float | None, "The rate of the model's body. A new head gets 10x, most backbones 0.1x."
    ] = None
    weight_decay: Annotated[float | None, "AdamW's weight decay. Default: the model's."] = None
    warmup: Annotated[float, "The share of the schedule over which the rates rise."] = 0.03
    clip: Annotated[float, "Gradients are clipped to this norm."] = 0.1
    freeze: Annotated[
        Literal["none", "backbone", "body"] | None,
        "What keeps its weights; body is all but the head. Default: backbone for dinov2, and on a "
        "CPU for all but fast; else none.",
    ] = None
    augment: Annotated[
        Augment | None,
        "How much images are varied. overhead also flips them upside down. "
        "Default: strong where a GPU trains all of the model, else light.",
    ] = None
    flip: Annotated[bool, "Mirror images left to right. Turn it off for text and digits."] = True
    average: Annotated[bool, "Validate and keep a moving average of the weights."] = True
    patience: Annotated[int, "Stop after this many validations without gain; 0 never stops."] = 15
    precision: Annotated[
        Precision | None, "Default: bf16 where the hardware has it; fp16 on older GPUs."
    ] = None
    device: Device = None
    compile: Annotated[bool, "Run the backbone through torch.compile."] = False
    seed: Annotated[int, "Seeds the split, the order of images and their augmentation."] = 0
    trust_boxes: Annotated[bool, "Train although the boxes seem to be in another format."] = False
    tensorboard: Annotated[bool, "Also log to RUN/tensorboard."] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_positive(
            self, "epochs", "max_minutes", "image_size", "batch_size", "learning_rate", "clip"
        )
        if self.model is not None:
            object.__setattr__(self, "model", os.fspath(self.model))

    @property
    def model_name(self) -> str | None:
        """The model that the user has named, here or in the environment."""
        return os.fspath(self.model) if self.model else os.environ.get("ANNOT_MODEL")


@dataclass(frozen=True, kw_only=True)
class PredictSettings(Settings):
    threshold: Annotated[
        float | None, "Keep boxes from this score up. Default: a run's best on val, else 0.3."
    ] = None
    nms: Annotated[float | None, "Suppress same-class boxes that overlap by this IoU."] = None
    tile: Annotated[int | None, "Also look at overlapping tiles of this many pixels."] = None
    prompt: Annotated[Names | None, "What a zero-shot checkpoint looks for: 'bin, hand'."] = None
    image_size: Annotated[int | None, "The longer side of the input. Default: the model's."] = None
    batch_size: Annotated[int | None, "Images in one pass. Default: by their size."] = None
    precision: Annotated[
        Precision | None, "Default: the hardware's half precision, unless trained in fp32."
    ] = None
    device: Device = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_positive(self, "nms", "tile", "image_size", "batch_size")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise UsageError(f"threshold must be from 0 to 1; got {self.threshold}")


@dataclass(frozen=True, kw_only=True)
class SegmentSettings(Settings):
    model: Annotated[
        str | os.PathLike[str], "A Segment Anything checkpoint, by name or folder."
    ] = "facebook/sam-vit-base"
    masks: Annotated[bool, "Make pixel masks, which can have holes, in place of polygons."] = False
    device: Device = None
