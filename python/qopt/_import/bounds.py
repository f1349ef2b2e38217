"""Checks the indices that a model takes from its data.

torch-mlir does so only for some ops. An ONNX `Gather` or a `table[ids]` would read outside its
table.
"""

from torch_mlir import ir

from qopt._import import names

_UNSIGNED_LESS = 6  # of arith::CmpIPredicate


def _is_from_data(value: ir.Value, body: ir.Block) -> bool:
    """Whether integer arithmetic makes `value` of the elements that a `linalg.generic` reads."""
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if value in seen or isinstance(value.type, ir.FloatType):
            continue
        seen.add(value)
        if isinstance(value, ir.BlockArgument):
            if value.owner == body:
                return True
        elif value.owner.operation.parent == body.owner.operation:
            if value.owner.operation.name == "tensor.extract":
                return True
            pending += value.owner.operands
    return False


def _index(number: int) -> ir.Value:
    kind = ir.IndexType.get()
    attributes = {"value": ir.IntegerAttr.get(kind, number)}
    return ir.Operation.create("arith.constant", [kind], attributes=attributes).result


def _extent(tensor: ir.Value, axis: int) -> ir.Value:
    if not tensor.type.is_dynamic_dim(axis):
        return _index(tensor.type.shape[axis])
    return ir.Operation.create("tensor.dim", [ir.IndexType.get()], [tensor, _index(axis)]).result


def check_indices(generic: ir.Operation) -> None:
    """Asserts before each `tensor.extract` of a `linalg.generic`, unless it has checks already."""
    body = generic.regions[0].blocks[0]
    ops = [op.operation for op in body.operations]
    if any(op.name == "cf.assert" for op in ops):
        return
    message = ir.StringAttr.get(f"an index of {names.describe(generic.location)} is out of range")
    predicate = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), _UNSIGNED_LESS)
    for extract in (op for op in ops if op.name == "tensor.extract"):
        table, *indices = extract.operands
        for axis, index in enumerate(indices):
            if not _is_from_data(index, body):
                continue
            with ir.InsertionPoint(generic), generic.location:
                extent = _extent(table, axis)
            with ir.InsertionPoint(extract), generic.location:
                flag = ir.IntegerType.get_signless(1)
                inside = ir.Operation.create(
                    "arith.cmpi", [flag], [index, extent], {"predicate": predicate}
                )
                ir.Operation.create("cf.assert", [], [inside.result], {"msg": message})
