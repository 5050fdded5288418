"""One ONNX graph from an RGB image of any size to its boxes, scores and classes.

torch traces the model's own normalization, network and post-processing. Resizing is put before that.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from annot.errors import AnnotError
from annot.trainers.export import onnx_file
from annot.trainers.export.translations import OPSET, TRANSLATIONS
from annot.trainers.models.base import MIN_SIZE_STEPS, Predictor

# The oldest version of the file format that has this opset, so that older runtimes open it.
_IR_VERSION = 10


class ExportError(AnnotError):
    """The model has no ONNX form, or that form gives other results."""

    code = "export-failed"


class _Traced(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor

    def forward(self, pixels: Tensor, extent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`extent` is the image's width, height, width and height."""
        ((boxes, labels, scores),) = self.predictor.detect(pixels)
        scores, order = scores.sort(descending=True)
        return boxes[order].clamp(0, 1) * extent, scores, labels[order]


def build_graph(predictor: Predictor) -> onnx.ModelProto:
    """The predictor is on the CPU, in fp32, and has an input size."""
    traced = _trace(predictor)
    resizing = onnx.parser.parse_model(_resizing_text(predictor))
    resizing.ir_version = traced.ir_version = _IR_VERSION
    links = [("resize_pixels", "pixels"), ("resize_extent", "extent")]
    graph = onnx.compose.merge_models(
        resizing,
        traced,
        links,
        name="detector",
        producer_name="annot",
        producer_version="",
        doc_string="",
    )
    _strip_traces(graph)
    return graph


def _trace(predictor: Predictor) -> onnx.ModelProto:
    width, height = predictor.preprocessing().size_wh
    sides = {}
    if predictor.keeps_shape:
        # Tracing takes sides that are equal in its example to be equal always.
        width, height = (steps * predictor.size_step for steps in (22, 18))
        sides = dict.fromkeys((2, 3), torch.export.Dim.DYNAMIC)
    example = torch.zeros(1, 3, height, width, dtype=torch.uint8), torch.ones(4)
    try:
        with torch.no_grad(), quietly():
            program: Any = torch.onnx.export(
                _Traced(predictor).eval(),
                example,
                output_names=onnx_file.OUTPUTS,
                dynamic_shapes=(sides, {}) if sides else None,
                opset_version=OPSET,
                custom_translation_table=TRANSLATIONS,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ExportError(
            f"torch {torch.__version__} cannot turn this model into ONNX. It says: {reason}"
        ) from error
    proto: onnx.ModelProto = program.model_proto
    return proto


def _resizing_text(predictor: Predictor) -> str:
    """What `Predictor.input_size` and `Preprocessing.resize` do, in ONNX's own syntax."""
    preprocessing = predictor.preprocessing()
    width, height = preprocessing.size_wh
    antialias = int(preprocessing.antialias)
    size = f"resize_size = Constant <value = int64[2] {{{height}, {width}}}> ()"
    if predictor.keeps_shape:
        size = f"""
            resize_side = Constant <value = double {{{max(width, height)}}}> ()
            resize_step = Constant <value = double {{{predictor.size_step}}}> ()
            resize_least = Constant <value = double {{{MIN_SIZE_STEPS}}}> ()
            resize_own = Cast <to = {onnx.TensorProto.DOUBLE}> (resize_shape)
            resize_longer = ReduceMax (resize_own)
            resize_scale = Div (resize_side, resize_longer)
            resize_scaled = Mul (resize_own, resize_scale)
            resize_steps = Div (resize_scaled, resize_step)
            resize_rounded = Round (resize_steps)
            resize_enough = Max (resize_rounded, resize_least)
            resize_sides = Mul (resize_enough, resize_step)
            resize_size = Cast <to = {onnx.TensorProto.INT64}> (resize_sides)
        """
    return f"""
        <opset_import: ["": {OPSET}]>
        resize (uint8[height, width, 3] {onnx_file.INPUT})
        => (uint8[1, 3, ?, ?] resize_pixels, float[4] resize_extent) {{
            resize_shape = Shape <end = 2> ({onnx_file.INPUT})
            {size}
            resize_batch_axis = Constant <value = int64[1] {{0}}> ()
            resize_batch = Unsqueeze ({onnx_file.INPUT}, resize_batch_axis)
            resize_planes = Transpose <perm = [0, 3, 1, 2]> (resize_batch)
            resize_leading = Constant <value = int64[2] {{1, 3}}> ()
            resize_wanted = Concat <axis = 0> (resize_leading, resize_size)
            resize_pixels = Resize <
                mode = "linear", antialias = {antialias}, exclude_outside = {antialias}
            > (resize_planes, , , resize_wanted)
            resize_xyxy = Constant <value = int64[4] {{1, 0, 1, 0}}> ()
            resize_corners = Gather (resize_shape, resize_xyxy)
            resize_extent = Cast <to = {onnx.TensorProto.FLOAT}> (resize_corners)
        }}
    """


def _strip_traces(graph: onnx.ModelProto) -> None:
    """torch notes where each node came from, with the paths of files on this machine."""
    body = graph.graph
    parts: list[Any] = [graph, body, *body.node, *body.input, *body.output, *body.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    body.ClearField("value_info")
    for output in body.output:
        output.type.tensor_type.shape.dim[0].dim_param = "objects"


@contextmanager
def quietly() -> Iterator[None]:
    """These tools warn of their own internals, and some would set up the program's logging."""
    disabled = logging.root.manager.disable
    logging.root.addHandler(placeholder := logging.NullHandler())
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
        logging.root.removeHandler(placeholder)
