"""A detector on its devices: one step of training, and one pass over images."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from accelerate.utils import gather_object
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from annot.errors import AnnotError
from annot.runtime.parallel import batched
from annot.trainers.data.batches import Batch, View, Views
from annot.trainers.devices import autocast, chosen_device, dtype_of, processes
from annot.trainers.models.base import Detector, Found
from annot.trainers.models.folding import fold_frozen_norms
from annot.trainers.models.frozen import FrozenBackbone
from annot.trainers.settings import TrainSettings
from annot.trainers.training.optimizer import Average, build_optimizer, restore_optimizer

MOST_SKIPPED_IN_A_ROW = 5
# fp16 gradients are multiplied by this, and by half as much after each overflow.
_FIRST_LOSS_SCALE = 2.0**10


class DivergedError(AnnotError):
    """The loss is no longer a number."""

    code = "diverged"


class Engine:
    """A batch goes through the model `pass_size` images at a time, and their gradients add up."""

    def __init__(self, detector: Detector, settings: TrainSettings) -> None:
        self.ranks, self.device = processes(), chosen_device(settings.device)
        self.detector, self.settings = detector.to(self.device), settings
        if self.device.type == "cuda":
            detector.to(memory_format=torch.channels_last)
        self.optimizer = build_optimizer(detector, settings)
        self._learning = [each for group in self.optimizer.param_groups for each in group["params"]]
        self._scaler = torch.GradScaler(
            self.device.type, _FIRST_LOSS_SCALE, enabled=settings.precision == "fp16"
        )
        self._model: nn.Module = detector
        if self.ranks.num_processes > 1:
            # Some layers get no gradient in some steps, such as denoising queries on empty images.
            self._model = DistributedDataParallel(
                detector, find_unused_parameters=True, broadcast_buffers=False
            )
        self.average = Average(self._learning) if settings.average else None
        self.pass_size = settings.batch_size or 1
        self.steps = self._skipped_in_a_row = 0
        self._statistics: list[Tensor] = []
        backbone, self.frozen = detector.backbone(), None
        if backbone is not None and settings.freeze != "none":
            self.frozen = FrozenBackbone(
                backbone, dtype_of(settings.precision), detector.features_used
            )
        elif backbone is not None:
            fold_frozen_norms(backbone)
            if settings.compile:
                backbone.compile()

    @property
    def description(self) -> str:
        return f"{self.ranks.num_processes} x {self.device.type}"

    def _pixels(self, batch: Batch, purpose: str) -> Tensor:
        if self.frozen is not None and self.device.type == "cpu":
            self.frozen.keys = [(purpose, view) for view in batch.views]
        return batch.pixels

    def set_training(self) -> None:
        self._model.train()
        backbone = self.detector.backbone()
        kept = self.detector if self.settings.freeze == "body" else backbone
        for module in kept.modules() if kept else ():
            if isinstance(module, nn.BatchNorm2d):  # a few images make poor statistics
                module.eval()
        self._statistics = [
            statistic
            for module in self.detector.modules()
            if isinstance(module, nn.BatchNorm2d) and module.training
            for statistic in module.buffers()
            if statistic.is_floating_point()
        ]

    def step(self, batch: Batch, rate_factor: float) -> float:
        """The loss. A step whose gradient is not finite changes nothing in the model."""
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * rate_factor
        statistics = torch.cat(self._statistics) if self._statistics else None
        loss = self._gradients(batch)
        self._scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self._learning, self.settings.clip)
        self.steps += 1
        if math.isfinite(norm):
            self._skipped_in_a_row = 0
            self.optimizer.step()
            if self.average:
                self.average.update(self.steps)
        else:
            self._skip(statistics)
        self._scaler.update()
        self.optimizer.zero_grad()
        return float(loss)

    def _skip(self, statistics: Tensor | None) -> None:
        """A NaN has also reached the batch norms' running statistics, so they are put back."""
        if statistics is not None:
            torch._foreach_copy_(self._statistics, statistics.split([*map(len, self._statistics)]))
        if self._scaler.get_scale() <= 1:  # above that, overflow is how fp16 finds its scale
            self._skipped_in_a_row += 1
        if self._skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW:
            raise DivergedError(
                f"The loss or its gradient became NaN in {MOST_SKIPPED_IN_A_ROW} steps in a row, up "
                f"to step {self.steps}. Try a lower --learning-rate, or --precision fp32."
            )

    def _gradients(self, batch: Batch) -> Tensor:
        """When memory runs out, start again with half as many images in a pass."""
        while True:
            try:
                return self._accumulate(batch)
            except torch.OutOfMemoryError:
                # Other ranks are in the middle of this step, and cannot be called back.
                if self.pass_size == 1 or self.ranks.num_processes > 1:
                    raise
            self.optimizer.zero_grad()
            self.pass_size = -(-self.pass_size // 2)

    def _accumulate(self, batch: Batch) -> Tensor:
        *first, last = batch.split(self.pass_size)
        with self.unsynced():
            losses = [self.backward(part, len(part.views) / len(batch.views)) for part in first]
        return sum(losses, self.backward(last, len(last.views) / len(batch.views)))

    def backward(self, batch: Batch, weight: float) -> Tensor:
        with autocast(self.device, self.settings.precision):
            loss: Tensor = weight * self._model(self._pixels(batch, "train"), batch.targets)
        if loss.requires_grad:
            self._scaler.scale(loss).backward()
        return loss.detach()

    def unsynced(self) -> AbstractContextManager[None]:
        """Passes whose gradients stay on this rank."""
        if isinstance(self._model, DistributedDataParallel):
            return self._model.no_sync()
        return nullcontext()

    def averaged(self) -> AbstractContextManager[None]:
        return self.average.applied() if self.average else nullcontext()

    def weights(self) -> dict[str, Tensor]:
        """A copy, in the main memory."""
        return {
            key: value.to("cpu", copy=True) for key, value in self.detector.state_dict().items()
        }

    @contextmanager
    def with_weights(self, weights: dict[str, Tensor]) -> Iterator[None]:
        live = self.weights()
        self.detector.load_state_dict(weights)
        try:
            yield
        finally:
            self.detector.load_state_dict(live)

    @torch.no_grad()
    def detect(self, views: Views) -> list[Found]:
        """Each image is seen by exactly one rank, and every rank gets all the results."""
        self._model.eval()
        mine = range(self.ranks.process_index, len(views), self.ranks.num_processes)
        plan = batched((View(image, 0) for image in mine), self.pass_size)
        found = []
        for batch in views.batches(plan, self.device):
            with autocast(self.device, self.settings.precision):
                results = self.detector.detect(self._pixels(batch, "val"))
            found += [
                (view.image, Found(*(t.cpu() for t in each)))
                for view, each in zip(batch.views, results)
            ]
        return [each for _, each in sorted(gather_object(found), key=lambda item: item[0])]

    def state(self) -> dict[str, Any]:
        return {
            "model": self.detector.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "average": self.average.values if self.average else [],
            "scaler": self._scaler.state_dict(),
            "steps": self.steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.detector.load_state_dict(state["model"])
        restore_optimizer(self.optimizer, state["optimizer"])
        if state.get("scaler"):
            self._scaler.load_state_dict(state["scaler"])
        for value, saved in zip(self.average.values if self.average else (), state["average"]):
            value.copy_(saved)
        self.steps = state["steps"]
