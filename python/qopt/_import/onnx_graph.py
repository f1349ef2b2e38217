"""Imports an ONNX model through torch-mlir's ONNX importer."""

import os
import re
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx.reference import ReferenceEvaluator
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from qopt._import import lowering, names
from qopt._model import Model, ModelImportError

_TO_BACKEND = "torch-onnx-to-torch-backend-pipeline"

# torch-mlir converts some common ops, Softmax and Unsqueeze among them, only from this opset on.
_OLDEST_OPSET = 17


def _scope(node: onnx.NodeProto, initializers: set[str]) -> str:
    """Returns the name of the source framework's module, as far as the graph still tells it."""
    # PyTorch's TorchScript exporter writes a path, and repeats a Sequential in its children:
    # /layer1/layer1.0/conv1/Conv.
    if path := re.fullmatch(rf"/(.+)/{re.escape(node.op_type)}(_\d+)?", node.name):
        parts = path[1].split("/")
        children = [*parts[1:], ""]
        return ".".join(
            part
            for part, child in zip(parts, children, strict=True)
            if not child.startswith(f"{part}.")
        )
    # Other exporters number their nodes, and keep the names of the weights.
    if not node.name or re.fullmatch(rf"{re.escape(node.op_type)}_\d+|node_\w+", node.name):
        for name in node.input:
            # ONNX Runtime's quantizer puts its own ops between a weight and its node.
            stem = name.removesuffix("_DequantizeLinear_Output")
            if (name in initializers or stem != name) and stem.endswith(".weight"):
                return str(stem.removesuffix(".weight"))
    return str(node.name)


def _fix_shapes(graph: onnx.GraphProto, shapes: Mapping[str, Sequence[int]]) -> None:
    inputs = {value.name: value.type.tensor_type.shape.dim for value in graph.input}
    for name, shape in shapes.items():
        if name not in inputs:
            raise ModelImportError(f"the model has no input '{name}', only {', '.join(inputs)}")
        declared = [dim.dim_value or None for dim in inputs[name]]
        if len(shape) != len(declared) or any(
            new < 1 or old not in (None, new) for old, new in zip(declared, shape, strict=True)
        ):
            pattern = "x".join(str(extent or "?") for extent in declared)
            raise ModelImportError(f"the shape of '{name}' must fit {pattern}, got {list(shape)}")
        for dim, extent in zip(inputs[name], shape, strict=True):
            dim.dim_value = extent
    if shapes:
        del graph.value_info[:]


def _quantize_weights(model: onnx.ModelProto) -> None:
    """Evaluates each `QuantizeLinear` of initializers, which torch-mlir lowers only per tensor."""
    graph = model.graph
    variable = {value.name for value in graph.input}
    constants = {tensor.name: tensor for tensor in graph.initializer if tensor.name not in variable}
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    for node in list(graph.node):
        inputs = [name for name in node.input if name]
        if (node.domain, node.op_type) != ("", "QuantizeLinear") or set(inputs) - set(constants):
            continue
        feeds = {name: onnx.numpy_helper.to_array(constants[name]) for name in inputs}
        # The evaluator has the op from opset 19 on, where it means the same.
        evaluator = ReferenceEvaluator(node, opsets={"": max(opsets[""], 19)})
        (codes,) = evaluator.run(None, feeds)
        graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(codes), node.output[0]))
        graph.node.remove(node)


def _widen_zero_points(graph: onnx.GraphProto) -> None:
    """Makes per-axis u8 zero points i32, since torch-mlir would read their bytes as signed."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    unsigned = {
        value.name: value.type.tensor_type
        for value in (*graph.input, *graph.value_info, *graph.output)
        if value.type.tensor_type.elem_type == onnx.TensorProto.UINT8
    }
    for node in graph.node:
        if node.op_type != "DequantizeLinear" or len(node.input) < 3:
            continue
        name = node.input[2]
        if name in constants:
            zero_points = onnx.numpy_helper.to_array(constants[name])
            if zero_points.dtype == np.uint8 and zero_points.size > 1:
                node.input[2] = f"{name} of {node.output[0]}"
                wide = onnx.numpy_helper.from_array(zero_points.astype(np.int32), node.input[2])
                graph.initializer.append(wide)
        elif name in unsigned and any(dim.dim_value != 1 for dim in unsigned[name].shape.dim):
            raise ModelImportError(f"the per-axis zero points '{name}' must be an initializer")


def _prepare(model: onnx.ModelProto, shapes: Mapping[str, Sequence[int]]) -> onnx.ModelProto:
    """Returns `model`, which it may change, in a recent opset and with every type inferred."""
    onnx.checker.check_model(model)
    _fix_shapes(model.graph, shapes)
    if any(opset.domain == "" and opset.version < _OLDEST_OPSET for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, _OLDEST_OPSET)
    _quantize_weights(model)
    model.graph.name = "main"
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    _widen_zero_points(model.graph)
    return model


def _import_graph(graph: onnx_importer.GraphInfo, module: ir.Module) -> None:
    """Adds the function `main` to `module`, its ops at named locations."""
    initializers = set(graph.initializer_map)
    locations = {}
    for index, node in enumerate(graph.graph_proto.node):
        location = names.make_location(_scope(node, initializers), f"onnx.{node.op_type}")
        node.name = f"node {index}"  # ONNX requires names neither to exist nor to differ.
        locations[str(ir.Location.name(node.name))] = location
    onnx_importer.NodeImporter.define_function(graph, module.operation).import_all()
    for op in ir.SymbolTable(module.operation)["main"].entry_block.operations:
        op.operation.location = locations.get(str(op.location), op.location)


def convert(
    source: str | os.PathLike[str] | onnx.ModelProto, shapes: Mapping[str, Sequence[int]]
) -> Model:
    try:
        if isinstance(source, onnx.ModelProto):
            model = onnx.ModelProto()
            model.CopyFrom(source)
        else:
            model = onnx.load(source)
        model = _prepare(model, shapes)
    except (DecodeError, onnx.checker.ValidationError, RuntimeError, ValueError) as error:
        raise ModelImportError(f"cannot read the ONNX model: {error}") from error

    with lowering.make_context() as context:
        try:
            info = onnx_importer.ModelInfo(model)
            module = info.create_module(context)
            _import_graph(info.main_graph, module)
        except onnx_importer.OnnxImportError as error:
            raise ModelImportError(f"cannot import the model: {error}") from error
    return lowering.lower(module, _TO_BACKEND, list(info.main_graph.input_map))
