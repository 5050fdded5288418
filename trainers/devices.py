"""The device and the processes that a job runs on, as accelerate finds them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from accelerate import PartialState
from torch import Tensor

from annot.errors import SetupError, UsageError
from annot.trainers.settings import Precision


def distributed_on_cpu() -> bool:
    """Under `torchrun` without a GPU, accelerate joins the ranks only if told to use the CPU."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and not torch.cuda.is_available()


def processes() -> PartialState:
    return PartialState(cpu=distributed_on_cpu())


def chosen_device(name: str | None) -> torch.device:
    """The device that `--device` names, else this process's best."""
    found: torch.device = processes().device
    if name is None or name == found.type:
        return found
    try:
        device = torch.device(name.lower())
    except RuntimeError:
        raise UsageError(f"device must be cpu, cuda, cuda:NUMBER or mps; got {name!r}") from None
    if processes().num_processes > 1:
        raise UsageError("Each of several processes has its own device. Leave out --device.")
    present = device.type == found.type and (device.index or 0) < torch.accelerator.device_count()
    if device.type != "cpu" and not present:
        raise SetupError(f"torch finds no device {name} on this machine. It would use {found}.")
    return device


def best_precision(device: torch.device) -> Precision:
    """Without instructions for it, half precision is slower than fp32."""
    if device.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(device)
        return "bf16" if generation >= 8 else "fp16" if generation == 7 else "fp32"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


def dtype_of(precision: Precision | None) -> torch.dtype:
    return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(str(precision), torch.float32)


def autocast(device: torch.device, precision: Precision | None) -> torch.autocast:
    if precision in (None, "fp32"):
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype_of(precision))


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """On CUDA, a copy from pinned memory does not wait for the work that is queued there."""
    if device.type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


@contextmanager
def memory_explained(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise SetupError(
            f"The GPU ran out of memory. {advice} Other programs may be using it, too."
        ) from None
