"""The device, the precision and the processes that a job runs with."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import PartialState
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from annot.errors import SetupError, UsageError
from annot.trainers.settings import Precision

# NVIDIA's major compute capabilities: bf16 came with Ampere, and fast fp16 with Volta.
_AMPERE, _VOLTA = 8, 7


def _distributed_on_cpu() -> bool:
    """Under `torchrun` without a GPU, accelerate joins the ranks only if told to use the CPU."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and not torch.cuda.is_available()


def processes() -> PartialState:
    return PartialState(cpu=_distributed_on_cpu())


def chosen_device(name: str | None) -> torch.device:
    """The device that `--device` names, else this process's best."""
    default: torch.device = processes().device
    if name is None or name == default.type:
        return default
    try:
        device = torch.device(name.lower())
    except RuntimeError:
        raise UsageError(f"device must be cpu, cuda, cuda:NUMBER or mps; got {name!r}") from None
    if processes().num_processes > 1:
        raise UsageError("Each of several processes has its own device. Leave out --device.")
    present = device.type == default.type and (device.index or 0) < torch.accelerator.device_count()
    if device.type != "cpu" and not present:
        raise SetupError(f"torch finds no device {name} on this machine. It would use {default}.")
    return device


def usable_gpus(name: str | None) -> int:
    """How many GPUs `--device` leaves to annot, unless a launcher has shared them out already."""
    if processes().num_processes > 1 or (name or "cuda").lower() != "cuda":
        return 0
    can_share = torch.distributed.is_available() and torch.distributed.is_nccl_available()
    return torch.cuda.device_count() if can_share else 0


def best_precision(device: torch.device) -> Precision:
    """Without instructions for it, half precision is slower than fp32."""
    if device.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(device)
        if generation >= _AMPERE:
            return "bf16"
        if generation == _VOLTA:
            return "fp16"
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return "bf16"
    return "fp32"


def dtype_of(precision: Precision | None) -> torch.dtype:
    return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(str(precision), torch.float32)


def autocast(device: torch.device, precision: Precision | None) -> torch.autocast:
    if precision in (None, "fp32"):
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype_of(precision))


def in_float32(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, kept out of autocast.

    bf16 has eight bits: too few to place a small box, or to rank matching costs.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(Tensor, _to_float32, (args, kwargs))
        tensor = next(each for each in tree_leaves((args, kwargs)) if isinstance(each, Tensor))
        with torch.autocast(tensor.device.type, enabled=False):
            return function(*args, **kwargs)

    return call


def _to_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.is_floating_point() else tensor


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """On CUDA, a copy from pinned memory does not wait for the work that is queued there."""
    if device.type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


@contextmanager
def explain_out_of_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise SetupError(
            f"The GPU ran out of memory. {advice} Other programs may be using it, too."
        ) from None
