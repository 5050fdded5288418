"""Loading a transformers checkpoint."""

from pathlib import Path
from typing import Any

import torch


def from_pretrained(auto_class: Any, source: str | Path) -> Any:
    """In fp32. Left alone, transformers would fetch code from the Hub and run it on a GPU."""
    return auto_class.from_pretrained(source, dtype=torch.float32, use_kernels=False)
