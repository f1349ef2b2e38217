"""The peers' 4-bit quantizers. Each rounds a matrix, decodes it, and counts what it stores."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Peer:
    title: str
    package: str
    # From a matrix [output channels, reduction] to its rounded values and its bytes.
    quantize: Callable[[np.ndarray], tuple[np.ndarray, int]]


def _q4_0(matrix):
    import gguf

    blocks = gguf.quantize(matrix, gguf.GGMLQuantizationType.Q4_0)
    return gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q4_0), blocks.nbytes


def _matmul_nbits(matrix, block):
    """Quantizes a model of one MatMul, which then gives its weight for an identity matrix."""
    from onnx import TensorProto, helper, numpy_helper
    from onnxruntime.quantization import matmul_nbits_quantizer

    from networks.peer import Session

    matmul_nbits_quantizer.logger.setLevel(logging.WARNING)
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, extent])
        for name, extent in zip("xy", matrix.shape[::-1], strict=True)
    )
    node = helper.make_node("MatMul", ["x", "w"], ["y"], name="layer")
    graph = helper.make_graph([node], "layer", [x], [y], [numpy_helper.from_array(matrix.T, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(model, bits=4, block_size=block)
    quantizer.process()
    model = quantizer.model.model
    assert [node.op_type for node in model.graph.node] == ["MatMulNBits"]

    size = sum(numpy_helper.to_array(tensor).nbytes for tensor in model.graph.initializer)
    identity = np.eye(matrix.shape[1], dtype=np.float32)
    return Session(model.SerializeToString(), 1)({"x": identity}).T, size


# Blocks of 128 are the default of ONNX Runtime's class, and blocks of 32 that of its command.
PEERS = {"q4_0": Peer("ggml Q4_0", "gguf", _q4_0)} | {
    f"ort{block}": Peer(
        f"ORT 4-bit, blocks of {block}",
        "onnxruntime",
        functools.partial(_matmul_nbits, block=block),
    )
    for block in (128, 32)
}
