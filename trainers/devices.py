"""The device and the processes that a job runs on, as accelerate finds them."""

import multiprocessing
import os

import torch
from accelerate import PartialState


def distributed_on_cpu() -> bool:
    """Under `torchrun` without a GPU, accelerate joins the ranks only if told to use the CPU."""
    return int(os.environ.get("WORLD_SIZE", "1")) > 1 and not torch.cuda.is_available()


def processes() -> PartialState:
    return PartialState(cpu=distributed_on_cpu())


def has_bf16(device: torch.device) -> bool:
    """Without instructions for it, bf16 is slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())


def loader_workers(device: torch.device) -> int:
    """Workers share the decoded images only where processes fork."""
    if device.type != "cuda" or multiprocessing.get_all_start_methods()[0] != "fork":
        return 0
    return min(12, (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))
