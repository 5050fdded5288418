"""A detector on its devices: one step of training, and one pass over images."""

import math
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import gather_object
from torch import nn

from annot.schema.errors import AnnotError
from annot.trainers.data import Batch, View, Views
from annot.trainers.devices import autocast, distributed_on_cpu, dtype_of, loader_workers
from annot.trainers.frozen import FrozenBackbone
from annot.trainers.models.base import Detector, Found, Target
from annot.trainers.optimising import Average, build_optimizer
from annot.trainers.settings import TrainSettings


class DivergedError(AnnotError):
    """The loss is no longer a number."""

    code = "diverged"


class Engine:
    def __init__(self, detector: Detector, settings: TrainSettings) -> None:
        # Some layers get no gradient in some steps, such as denoising queries on empty images.
        unused = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
        # The fp16 of an `accelerate config` would scale gradients that nothing here unscales.
        self.accelerator = Accelerator(
            cpu=distributed_on_cpu(), mixed_precision="no", kwargs_handlers=[unused]
        )
        self.device: torch.device = self.accelerator.device
        self.detector, self.settings = detector.to(self.device), settings
        if self.device.type == "cuda":
            torch.backends.cudnn.benchmark = True
            detector.to(memory_format=torch.channels_last)
        self.optimizer = build_optimizer(detector, settings)
        self._learning = [each for group in self.optimizer.param_groups for each in group["params"]]
        self._model = self.accelerator.prepare_model(detector)
        self.average = Average(self._learning) if settings.average else None
        self.steps = 0
        backbone, self.frozen = detector.backbone(), None
        if backbone is not None and settings.freeze != "none":
            self.frozen = FrozenBackbone(
                backbone, dtype_of(settings.precision), detector.features_used
            )
        elif backbone is not None and settings.compile:
            backbone.compile()

    def _pixels(self, batch: Batch, purpose: str) -> torch.Tensor:
        if self.frozen is not None and self.device.type == "cpu":
            self.frozen.keys = [(purpose, view) for view in batch.views]
        return batch.pixels.to(self.device, non_blocking=True)

    def set_training(self) -> None:
        self._model.train()
        backbone = self.detector.backbone()
        kept = self.detector if self.settings.freeze == "body" else backbone
        for module in kept.modules() if kept else ():
            if isinstance(module, nn.BatchNorm2d):  # a few images make poor statistics
                module.eval()

    def backward(self, batch: Batch) -> float:
        targets = [
            Target(*(t.to(self.device, non_blocking=True) for t in each)) for each in batch.targets
        ]
        with autocast(self.device, self.settings.precision):
            loss = self._model(self._pixels(batch, "train"), targets)
        if loss.requires_grad:
            self.accelerator.backward(loss)
        return float(loss.detach())

    def step(self, batch: Batch, rate_factor: float) -> float:
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * rate_factor
        loss = self.backward(batch)
        norm = nn.utils.clip_grad_norm_(self._learning, self.settings.clip, foreach=True)
        if not math.isfinite(loss + float(norm)):
            raise DivergedError(
                f"The loss or its gradient became NaN at step {self.steps + 1}. "
                "Try a lower --learning-rate, or --precision fp32."
            )
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.steps += 1
        if self.average:
            self.average.update(self.steps)
        return loss

    def unsynced(self) -> AbstractContextManager[None]:
        """Passes that stay on this rank."""
        context: AbstractContextManager[None] = self.accelerator.no_sync(self._model)
        return context

    def averaged(self) -> AbstractContextManager[None]:
        return self.average.applied() if self.average else nullcontext()

    def batches(self, views: Views, plan: Iterable[list[View]]) -> Iterator[Batch]:
        """On a CPU, loading in other processes would only take cores from the model."""
        workers = loader_workers(self.device)
        loader = torch.utils.data.DataLoader(
            views,
            batch_size=None,
            sampler=list(plan),
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
            pin_memory=workers > 0,
            collate_fn=_unchanged,
            generator=torch.Generator(),
        )
        return iter(loader)

    @torch.no_grad()
    def detect(self, views: Views, batch_size: int) -> list[Found]:
        """Each image is seen by exactly one rank, and every rank gets all the results."""
        self._model.eval()
        mine = range(self.accelerator.process_index, len(views), self.accelerator.num_processes)
        plan = (
            [View(image, 0) for image in mine[at : at + batch_size]]
            for at in range(0, len(mine), batch_size)
        )
        found = []
        for batch in self.batches(views, plan):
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
            "steps": self.steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.detector.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        for value, saved in zip(self.average.values if self.average else (), state["average"]):
            value.copy_(saved)
        self.steps = state["steps"]


def _unchanged(batch: Any) -> Any:
    return batch
