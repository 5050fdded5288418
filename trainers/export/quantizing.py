"""8-bit weights for a graph's matrix products, which are most of a transformer's work."""

import onnx

from annot.files.scratch import scratch_path
from annot.trainers.prediction.onnx_backend import onnx_runtime


def quantize(graph: onnx.ModelProto) -> onnx.ModelProto:
    onnx_runtime()
    from onnxruntime.quantization import quantize_dynamic

    file = scratch_path(".onnx")
    quantize_dynamic(graph, file, ["MatMul"], per_channel=True, reduce_range=True)
    return onnx.load(file)
