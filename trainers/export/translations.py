"""ONNX forms of the operators that torch's exporter lacks, or that ONNX Runtime runs slowly."""

from collections.abc import Callable
from typing import Any

import torch
from onnx import TensorProto
from onnxscript import opset20 as op

OPSET = 20


def _is_all_true(values: Any) -> Any:
    """transformers checks some shapes with it."""
    least = op.ReduceMin(op.Cast(values, to=TensorProto.INT32), keepdims=0)
    return op.Cast(least, to=TensorProto.BOOL)


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten._is_all_true.default: _is_all_true,
}
