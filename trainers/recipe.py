"""The choices that annot makes where the user made none."""

from dataclasses import replace

from annot.trainers.devices import has_bf16, processes
from annot.trainers.models.base import Detector
from annot.trainers.settings import TrainSettings

DEFAULT_EPOCHS = 30
CPU_IMAGE_SIZE = 512


def completed(settings: TrainSettings, detector: Detector, longer_side: float) -> TrainSettings:
    """Every setting decided. `longer_side` is that of the data's typical image."""
    device = processes().device
    on_cpu = device.type == "cpu"
    size = detector.native_size
    if on_cpu:  # where time is short, pixels that the image does not have are not worth making up
        size = min(size, CPU_IMAGE_SIZE, max(int(longer_side), CPU_IMAGE_SIZE // 2))
    return replace(
        settings,
        epochs=settings.epochs or (None if settings.max_minutes else DEFAULT_EPOCHS),
        image_size=settings.image_size or size,
        batch_size=settings.batch_size or (4 if on_cpu else 8),
        learning_rate=settings.learning_rate or detector.learning_rate,
        freeze=settings.freeze or ("backbone" if on_cpu and detector.backbone() else "none"),
        precision=settings.precision or ("bf16" if has_bf16(device) else "fp32"),
    )
