"""The device and the processes that a job runs on, as accelerate finds them."""

import os
import sys

import torch
from accelerate import PartialState

from annot.runtime.parallel import cores
from annot.trainers.settings import Precision


def distributed_on_cpu() -> bool:
    """Under `torchrun` without a GPU, accelerate joins the ranks only if told to use the CPU."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and not torch.cuda.is_available()


def processes() -> PartialState:
    return PartialState(cpu=distributed_on_cpu())


def best_precision(device: torch.device) -> Precision:
    """Without instructions for it, bf16 is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native else "fp32"


def dtype_of(precision: Precision | None) -> torch.dtype:
    return torch.bfloat16 if precision == "bf16" else torch.float32


def autocast(device: torch.device, precision: Precision | None) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


def loader_workers(device: torch.device) -> int:
    """Workers share the decoded images only where it is safe to fork."""
    if device.type != "cuda" or sys.platform != "linux":
        return 0
    return min(12, cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))
