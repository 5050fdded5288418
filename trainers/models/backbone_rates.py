"""A backbone's learning rate as a share of the model's, as each checkpoint's authors trained it."""

from typing import Any

from annot.trainers.models.base import Detector

# RT-DETRv2 with ResNet-18, -34, -50 and -101, by the kind and number of blocks.
_RESNET_RATES = {
    ("basic", 8): 1.0,
    ("basic", 16): 0.5,
    ("bottleneck", 16): 0.1,
    ("bottleneck", 33): 0.01,
}
# D-FINE with HGNetV2 B0, B2, B4 and B5, by the width of the last stage and the number of blocks.
_HGNET_RATES = {(1024, 5): 0.5, (1536, 6): 0.1, (2048, 6): 0.05, (2048, 10): 0.01}
# RF-DETR gives 1.5 to its last block and 0.8 times as much to each before it. This is their mean.
_RF_DETR_RATE = 0.5


def backbone_rate(config: Any) -> float:
    """`config` is that of a transformers detection checkpoint."""
    backbone: Any = getattr(config, "backbone_config", None)
    kind = getattr(backbone, "model_type", None)
    if kind == "rt_detr_resnet":
        blocks = backbone.layer_type, sum(backbone.depths)
        return _RESNET_RATES.get(blocks, Detector.backbone_rate)
    if kind == "hgnet_v2":
        stages = backbone.stage_out_channels[-1], sum(backbone.stage_num_blocks)
        return _HGNET_RATES.get(stages, Detector.backbone_rate)
    return _RF_DETR_RATE if config.model_type == "rf_detr" else Detector.backbone_rate
