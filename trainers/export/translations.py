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


def _bicubic(maps: Any, size: Any, align_corners: bool, scales: Any = None) -> Any:
    """As two matrix products, each with an identity matrix that has been resized along one axis.

    A vision transformer resizes its position embeddings so for each image.
    """
    mode = "align_corners" if align_corners else "pytorch_half_pixel"

    def matrix(axis: int) -> Any:
        side = op.Shape(maps, start=2 + axis, end=3 + axis)
        identity = op.EyeLike(op.ConstantOfShape(op.Concat(side, side, axis=0)))
        if size is None:
            wanted: tuple[Any, ...] = None, op.Constant(value_floats=[scales[axis], 1.0]), None
        else:
            length = op.Reshape(
                op.Cast(size[axis], to=TensorProto.INT64), op.Constant(value_ints=[1])
            )
            wanted = None, None, op.Concat(length, side, axis=0)
        return op.Resize(identity, *wanted, mode="cubic", coordinate_transformation_mode=mode)

    return op.MatMul(matrix(0), op.MatMul(maps, op.Transpose(matrix(1))))


TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten._is_all_true.default: _is_all_true,
    torch.ops.aten.upsample_bicubic2d.vec: _bicubic,
}
