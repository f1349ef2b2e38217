"""Takes a module from the torch dialect to linalg, for either front end."""

import re
from collections.abc import Sequence
from typing import BinaryIO

from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.passmanager import PassManager

from qopt._import import bounds, names
from qopt._model import Model, ModelImportError, read_generic

_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"
_CLEAN_UP = "resolve-ranked-shaped-type-result-dims,canonicalize,cse,canonicalize,symbol-dce"
_UPSTREAM_DIALECTS = {
    "affine",
    "arith",
    "builtin",
    "cf",
    "complex",
    "func",
    "linalg",
    "math",
    "scf",
    "tensor",
}


def _run(module: ir.Module, pipeline: str) -> None:
    try:
        PassManager.parse(f"builtin.module({pipeline})").run(module.operation)
    except ir.MLIRError as error:
        if not error.error_diagnostics:
            raise ModelImportError(str(error)) from None
        first = error.error_diagnostics[0]
        reason = first.message.partition("\n")[0][:300]
        raise ModelImportError(
            f"cannot import {names.describe(first.location)}: {reason}"
        ) from None


def make_context() -> ir.Context:
    with ir.Context() as context:
        torch_dialect.register_dialect(context)
        # The bindings load the `torch_c` dialect only as a dependency of a pass.
        _run(ir.Module.create(ir.Location.unknown()), _TO_LINALG)
    return context


def _to_linalg() -> str:
    """Returns the passes of torch-mlir's lowering, but for the one that fuses quantized ops.

    That one rounds each bias again and keeps only the product of a layer's two scales.
    """
    passes = str(PassManager.parse(f"builtin.module({_TO_LINALG})"))
    passes = passes.removeprefix("builtin.module(").removesuffix(")")
    return passes.replace("func.func(torch-fuse-quantized-ops),", "")


def _all_ops(module: ir.Module) -> list[ir.Operation]:
    ops: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        ops.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return ops


def _flatten_before_views(module: ir.Module) -> None:
    """Leaves no view that merges dynamic axes.

    torch-mlir lowers a view from [?, ?, K] to [?, K] with a cast to [?, 1, K], and the code then
    writes out of bounds. A view of a flat tensor has nothing to merge.
    """
    for view in _all_ops(module):
        if view.name != "torch.aten.view":
            continue
        source = view.operands[0]
        source_type = str(source.type)
        if source_type.count("?") < 2 or str(view.result.type).count("?") > 1:
            continue
        flat_type = ir.Type.parse(re.sub(r"\[.*\]", "[?]", source_type))
        with ir.InsertionPoint(view), view.location:
            first, last = (torch_dialect.ConstantIntOp(axis) for axis in (0, -1))
            flatten = torch_dialect.AtenFlattenUsingIntsOp(flat_type, source, first, last)
        view.operands[0] = flatten.result


def _is_made_by(value: ir.Value, name: str) -> bool:
    return isinstance(value, ir.OpResult) and value.owner.operation.name == name


def _extend_before_transposes(module: ir.Module) -> None:
    """Lets qopt find the weight of an f16 or bf16 `nn.Linear` that has a bias.

    torch-mlir extends the transposed weight to f32, and a layer must read a view of the extension.
    """
    for extend in _all_ops(module):
        if extend.name != "linalg.generic" or len(extend.operands) != 2:
            continue
        transposed, output = extend.operands
        body = [op.operation.name for op in extend.regions[0].blocks[0].operations]
        maps = extend.attributes["indexing_maps"]
        if body != ["arith.extf", "linalg.yield"] or maps[0] != maps[1]:
            continue
        if not _is_made_by(transposed, "linalg.transpose"):
            continue
        weight = transposed.owner.operands[0]
        if not _is_made_by(weight, "arith.constant"):
            continue
        with ir.InsertionPoint(extend), extend.location:
            wide = ir.RankedTensorType.get(weight.type.shape, output.type.element_type)
            empty = ir.Operation.create("tensor.empty", results=[wide])
            first, second = extend.clone(), transposed.owner.operation.clone()
        first.operands[0], first.operands[1] = weight, empty.result
        first.operation.result.set_type(wide)
        second.operands[0], second.operands[1] = first.operation.result, output
        second.operation.result.set_type(output.type)
        for argument in second.regions[0].blocks[0].arguments:
            argument.set_type(wide.element_type)
        extend.result.replace_all_uses_with(second.operation.result)


def _check_dialects(module: ir.Module) -> None:
    """Refuses ops that torch-mlir leaves in dialects of its own, such as `tm_tensor.sort`."""
    for op in _all_ops(module):
        if op.name.partition(".")[0] not in _UPSTREAM_DIALECTS:
            raise ModelImportError(
                f"cannot import {names.describe(op.location)}: it lowers to "
                f"'{op.name}', which upstream MLIR does not have"
            )


def lower(module: ir.Module, to_backend: str, inputs: Sequence[str]) -> Model:
    """Runs the front end's pipeline `to_backend`, lowers to linalg and restores the names."""
    with module.context:
        _run(module, to_backend)
        _flatten_before_views(module)
        _run(module, f"{_to_linalg()},{_CLEAN_UP}")
        _extend_before_transposes(module)
        _run(module, _CLEAN_UP)
        _check_dialects(module)
        for op in _all_ops(module):
            if op.name == "linalg.generic":
                bounds.check_indices(op)
        main = ir.SymbolTable(module.operation)["main"]
        for key in [key for key in main.attributes if key.startswith("torch.")]:
            del main.attributes[key]
        names.name_arguments(main, inputs)
        names.name_layers(main)

    def write(stream: BinaryIO) -> None:
        module.operation.print(
            file=stream, binary=True, print_generic_op_form=True, enable_debug_info=True
        )

    return read_generic(write)
