"""Imports a PyTorch module through `torch.export` and torch-mlir's FX importer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch_mlir import ir
from torch_mlir.extras import fx_importer

from qopt._import import lowering, names, torch_graph, torch_shapes
from qopt._model import Model, ModelImportError

_TO_BACKEND = (
    "func.func(torch-match-quantized-custom-ops),torchdynamo-export-to-torch-backend-pipeline"
)


def _locate(node: torch.fx.Node) -> ir.Location:
    """Returns the innermost module that ran `node`, around the name of its op."""
    stack = list(node.meta.get("nn_module_stack", {}).values())
    op = getattr(node.target, "overloadpacket", None) or getattr(node.target, "__name__", node.name)
    return names.make_location(stack[-1][0] if stack else "", str(op))


class _Weights(fx_importer.FxImporterHooks):
    """Makes one resource, named after its parameter, of each distinct tensor of floats or bytes.

    torch-mlir's own path goes through Python lists, and stores a tied weight twice.
    """

    def __init__(self, state: Mapping[str, Any]) -> None:
        self._names = {
            self._key(value): name
            for name, value in reversed(list(state.items()))
            if isinstance(value, torch.Tensor)
        }
        self._resources: dict[object, ir.Attribute] = {}

    @staticmethod
    def _key(value: torch.Tensor) -> object:
        return value.data_ptr(), value.dtype, value.shape, value.stride()

    def resolve_literal(self, gni: Any, literal: Any, info: Any = None) -> ir.Value | None:
        if not isinstance(literal, torch.Tensor):
            return None
        if not literal.is_floating_point() and literal.dtype not in (torch.int8, torch.uint8):
            return None
        key = self._key(literal)
        if literal.numel() <= 1 or key not in self._names:
            return None
        if key not in self._resources:
            # A copy, so that later changes to the module do not reach the imported model.
            data = literal.detach().cpu().clone(memory_format=torch.contiguous_format)
            self._resources[key] = ir.DenseResourceElementsAttr.get_from_buffer(
                data.view(torch.uint8).numpy(),
                self._names[key],
                fx_importer.create_mlir_tensor_type(literal),
                alignment=literal.element_size(),
            )
        return ir.Operation.create(
            "torch.vtensor.literal",
            [gni._cc.tensor_to_vtensor_type(literal)],
            attributes={"value": self._resources[key]},
        ).result


class _NodeImporter(fx_importer.GraphNodeImporter):
    """Gives ops named locations, and uses the symbolic shapes of the graph."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._extents = torch_shapes.Extents()

    def import_nodes(self, nodes: Iterable[torch.fx.Node], **options: Any) -> None:
        nodes = list(nodes)
        placeholders = [node for node in nodes if node.op == "placeholder"]
        if (ranges := nodes[-1].meta.get("ranges")) is not None:
            arguments = list(zip(placeholders, self._b.arguments, strict=True))
            with ir.InsertionPoint(self._b):
                self._extents.bind_arguments(arguments, ranges)
        super().import_nodes(nodes, **options)

    def _import_torch_op_overload(self, loc: ir.Location, node: torch.fx.Node, *args: Any) -> None:
        loc = _locate(node)
        if node.target == torch.ops.aten.view.default and isinstance(node.args[0], torch.fx.Node):
            shapes = torch_shapes.shape_of(node.args[0]), torch_shapes.shape_of(node)
            if self._extents.can_view(*shapes):
                source = self.resolve_node_value(node.args[0])
                with loc:
                    view = self._extents.view(source, *shapes, self._cc.node_val_to_type(node))
                self.bind_node_value(node, view)
                return
        try:
            super()._import_torch_op_overload(loc, node, *args)
        except (AssertionError, KeyError, NotImplementedError, TypeError) as error:
            raise ModelImportError(f"cannot import {names.describe(loc)}: {error}") from error


def _freeze(program: ExportedProgram, state: Mapping[str, Any]) -> list[str]:
    """Leaves the caller's tensors as the graph's only inputs, and returns their names."""
    for output in program.graph_signature.output_specs:
        if output.kind != OutputKind.USER_OUTPUT:
            raise ModelImportError(f"cannot import a model that modifies '{output.target}'")
    inputs = []
    placeholders = program.graph.find_nodes(op="placeholder")
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            node.replace_all_uses_with(state[str(spec.target)])
        elif isinstance(node.meta["val"], torch.Tensor):
            inputs.append(node.name)
            continue
        elif node.users:
            raise ModelImportError(f"argument '{node.name}' must be a tensor or a fixed value")
        program.graph.erase_node(node)
    return inputs


def _is_training(module: torch.nn.Module) -> bool:
    """An exported module, such as PT2E returns, has no `eval()`: its ops hold the mode."""
    graph = module.graph.nodes if isinstance(module, torch.fx.GraphModule) else []
    ops = [node for node in graph if isinstance(node.target, torch._ops.OpOverload)]
    if not ops:
        return module.training or any(map(_is_training, module.children()))
    for node in ops:
        keys = [argument.name for argument in node.target._schema.arguments]
        arguments = dict(zip(keys, node.args, strict=False)) | node.kwargs
        if arguments.get("train") is True or arguments.get("training") is True:
            return True
    return False


def convert(
    model: torch.nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any], dynamic_shapes: Any
) -> Model:
    if isinstance(args, torch.Tensor):
        raise TypeError("args must be a sequence of example inputs, not a tensor")
    if _is_training(model):
        raise ModelImportError(
            "the model must be in evaluation mode: call its eval() first, and before any export"
        )
    with torch.no_grad():
        program = torch.export.export(
            model, tuple(args), dict(kwargs), dynamic_shapes=dynamic_shapes
        )
        program = torch_graph.simplify(program)
    state = {**program.state_dict, **program.constants}
    inputs = _freeze(program, state)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It would put file paths into the model.
    program.graph.output_node().meta["ranges"] = program.range_constraints

    with lowering.make_context() as context, ir.Location.unknown():
        importer = fx_importer.FxImporter(
            context=context, hooks=_Weights(state), graph_node_importer_cls=_NodeImporter
        )
        try:
            main = importer.import_stateless_graph(program.graph)
        except NotImplementedError as error:
            raise ModelImportError(f"cannot import the model: {error}") from error
        # The checks on the arguments stand in for those that torch-mlir would put at every op.
        main.attributes["torch.assume_strict_symbolic_shapes"] = ir.UnitAttr.get()
    return lowering.lower(importer.module, _TO_BACKEND, inputs)
