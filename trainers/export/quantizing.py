"""8-bit weights for a graph's matrix products, which are most of a transformer's work.

Convolutions stay in fp32. In 8 bits, those of the model `fast` were no quicker and lost AP.
"""

import onnx

from annot.files.scratch import scratch_path
from annot.trainers.export.graph import quietly
from annot.trainers.prediction.onnx_backend import onnx_runtime


def quantize(graph: onnx.ModelProto) -> onnx.ModelProto:
    onnx_runtime()
    from onnxruntime.quantization import quantize_dynamic

    matrices = {each.name for each in graph.graph.initializer if len(each.dims) == 2}
    products = [node for node in graph.graph.node if node.op_type == "MatMul"]
    others = [node.name for node in products if node.input[1] not in matrices]
    file = scratch_path(".onnx")
    with quietly():
        # Without the reduced range, sums overflow on processors that lack VNNI.
        quantize_dynamic(
            graph, file, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_exclude=others
        )
    quantized = onnx.load(file)
    file.unlink()
    return quantized
