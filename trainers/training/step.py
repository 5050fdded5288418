"""One step of training, and the model, optimizer and EMA that it changes."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from annot.errors import AnnotError
from annot.trainers.data.batches import Batch
from annot.trainers.devices import autocast, chosen_device, dtype_of, processes
from annot.trainers.models.base import Detector
from annot.trainers.models.folding import fold_frozen_norms
from annot.trainers.models.frozen_backbone import FrozenBackbone
from annot.trainers.settings import TrainSettings
from annot.trainers.training.ema import WeightEma
from annot.trainers.training.optimizer import build_optimizer, restore_optimizer

_MAX_SKIPPED_IN_A_ROW = 5
# fp16 gradients are multiplied by this, and by half as much after each overflow.
_FIRST_LOSS_SCALE = 2.0**10
# Crops around a large object take several passes, which bounds the memory.
_MAX_PATCHES_IN_A_PASS = 10_000


class DivergedError(AnnotError):
    """The loss is no longer a number."""

    code = "diverged"


class Engine:
    """A detector in training on its device.

    A batch goes through the model `pass_size` images at a time, and their gradients add up.
    """

    def __init__(self, detector: Detector, settings: TrainSettings) -> None:
        self.settings = settings
        self.ranks = processes()
        self.device = chosen_device(settings.device)
        if self.ranks.num_processes > 1 and self.device.type == "cuda":
            _synchronize_batch_norms(detector)
        self.detector = detector.to(self.device)
        if self.device.type == "cuda":
            detector.to(memory_format=torch.channels_last)
        self.optimizer = build_optimizer(detector, settings)
        self._trainable = [
            each for group in self.optimizer.param_groups for each in group["params"]
        ]
        self._scaler = torch.GradScaler(
            self.device.type, _FIRST_LOSS_SCALE, enabled=settings.precision == "fp16"
        )
        self._model: nn.Module = detector
        if self.ranks.num_processes > 1:
            # Some layers get no gradient in some steps, such as denoising queries on empty images.
            self._model = DistributedDataParallel(
                detector, find_unused_parameters=True, broadcast_buffers=False
            )
        self._ema = WeightEma(self._trainable) if settings.average else None
        self.pass_size = settings.batch_size or 1
        self.steps = 0
        self._skipped_in_a_row = 0
        self._norm_statistics: list[Tensor] = []
        self.feature_cache: FrozenBackbone | None = None
        if (backbone := detector.backbone()) is not None:
            self._speed_up(backbone)

    def _speed_up(self, backbone: nn.Module) -> None:
        if self.settings.freeze == "none":
            fold_frozen_norms(backbone)
            if self.settings.compile:
                backbone.compile()
            return
        dtype = dtype_of(self.settings.precision)
        frozen = self.detector.freeze_backbone(dtype, keep_features=True)
        if self.device.type == "cpu":
            self.feature_cache = frozen

    def set_training(self) -> None:
        self._model.train()
        frozen = [
            norm
            for norm in _batch_norms(self.detector)
            if norm.weight is not None and not norm.weight.requires_grad
        ]
        for norm in (*frozen, *_batch_norms(self.detector.backbone())):
            norm.eval()  # a few images make poor statistics
        self._norm_statistics = [
            statistic
            for norm in _batch_norms(self.detector)
            if norm.training
            for statistic in norm.buffers()
            if statistic.is_floating_point()
        ]

    def step(self, batch: Batch, rate_factor: float) -> float:
        """The loss. A step whose gradient is not finite changes nothing in the model."""
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * rate_factor
        saved_statistics = torch.cat(self._norm_statistics) if self._norm_statistics else None
        loss = self._compute_gradients(batch)
        self._scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self._trainable, self.settings.clip)
        self.steps += 1
        if math.isfinite(norm):
            self._skipped_in_a_row = 0
            self.optimizer.step()
            if self._ema:
                self._ema.update(self.steps)
        else:
            self._skip_step(saved_statistics)
        self._scaler.update()
        self.optimizer.zero_grad()
        return float(loss)

    def _skip_step(self, saved_statistics: Tensor | None) -> None:
        """A NaN has also reached the batch norms' running statistics, so they are put back."""
        if saved_statistics is not None:
            lengths = [len(each) for each in self._norm_statistics]
            torch._foreach_copy_(self._norm_statistics, saved_statistics.split(lengths))
        if self._scaler.get_scale() <= 1:  # above that, overflow is how fp16 finds its scale
            self._skipped_in_a_row += 1
        if self._skipped_in_a_row >= _MAX_SKIPPED_IN_A_ROW:
            raise DivergedError(
                f"The loss or its gradient became NaN in {_MAX_SKIPPED_IN_A_ROW} steps in a row, up "
                f"to step {self.steps}. Try a lower --learning-rate, or --precision fp32."
            )

    def _compute_gradients(self, batch: Batch) -> Tensor:
        """When memory runs out, start again with half as many images in a pass."""
        while True:
            try:
                return self._accumulate(batch)
            except torch.OutOfMemoryError:
                # Other ranks are in the middle of this step, and cannot be called back.
                if self.pass_size == 1 or self.ranks.num_processes > 1:
                    raise
            self.optimizer.zero_grad()
            self.pass_size = math.ceil(self.pass_size / 2)

    def _accumulate(self, batch: Batch) -> Tensor:
        size = self.pass_size
        if batch.features is not None:
            size = min(size, max(_MAX_PATCHES_IN_A_PASS // batch.features.shape[1:3].numel(), 1))
        *earlier, last = batch.split(size)
        with self.no_sync():
            losses = [self.backward(part, len(part.keys) / len(batch.keys)) for part in earlier]
        return sum(losses, self.backward(last, len(last.keys) / len(batch.keys)))

    def rehearse(self, batch: Batch) -> None:
        """One pass that changes nothing and waits for no other rank, to see what a step costs."""
        self._model.train()
        for norm in _batch_norms(self.detector):
            norm.eval()
        try:
            with self.no_sync():
                float(self.backward(batch, 1))  # waits for the device
        finally:
            self.optimizer.zero_grad()

    def backward(self, batch: Batch, weight: float) -> Tensor:
        """One pass: add the gradient of `weight` times the loss."""
        if self.feature_cache:
            self.feature_cache.keys = [("train", key) for key in batch.keys]
        cached = () if batch.features is None else (batch.features,)
        with autocast(self.device, self.settings.precision):
            loss: Tensor = weight * self._model(batch.pixels, batch.targets, *cached)
        if loss.requires_grad:
            self._scaler.scale(loss).backward()
        return loss.detach()

    def no_sync(self) -> AbstractContextManager[None]:
        """For passes whose gradients stay on this rank."""
        if isinstance(self._model, DistributedDataParallel):
            return self._model.no_sync()
        return nullcontext()

    def with_ema_weights(self) -> AbstractContextManager[None]:
        return self._ema.applied() if self._ema else nullcontext()

    def copy_weights(self) -> dict[str, Tensor]:
        """A copy in the main memory."""
        weights = self.detector.network.state_dict()
        return {key: value.to("cpu", copy=True) for key, value in weights.items()}

    @contextmanager
    def with_weights(self, weights: dict[str, Tensor]) -> Iterator[None]:
        live = self.copy_weights()
        self.detector.network.load_state_dict(weights)
        try:
            yield
        finally:
            self.detector.network.load_state_dict(live)

    def state(self) -> dict[str, Any]:
        return {
            "model": self.detector.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "average": self._ema.values if self._ema else [],
            "scaler": self._scaler.state_dict(),
            "steps": self.steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.detector.network.load_state_dict(state["model"])
        restore_optimizer(self.optimizer, state["optimizer"])
        if state.get("scaler"):
            self._scaler.load_state_dict(state["scaler"])
        if self._ema:
            for value, saved in zip(self._ema.values, state["average"]):
                value.copy_(saved)
        self.steps = state["steps"]


def _batch_norms(module: nn.Module | None) -> list[nn.BatchNorm2d | nn.SyncBatchNorm]:
    if module is None:
        return []
    return [
        each for each in module.modules() if isinstance(each, nn.BatchNorm2d | nn.SyncBatchNorm)
    ]


def _synchronize_batch_norms(detector: Detector) -> None:
    """Those that learn take their statistics from the images of all ranks."""
    fixed = set(_batch_norms(detector.backbone()))
    for parent in list(detector.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.BatchNorm2d and child not in fixed:
                setattr(parent, name, nn.SyncBatchNorm.convert_sync_batchnorm(child))
