"""Carries names through torch-mlir, which drops attributes but keeps locations.

A front end gives each op the location `"scope"("op")`: the module or node that the op belongs
to, around the framework's name for it. After lowering, the layers get their scope as `qopt.name`.
"""

from collections.abc import Sequence

from torch_mlir import ir

NAME_ATTRIBUTE = "qopt.name"

_CONTRACTIONS = (
    "linalg.batch_matmul",
    "linalg.conv_",
    "linalg.depthwise_conv_",
    "linalg.matmul",
    "linalg.matvec",
    "linalg.vecmat",
)
_VIEWS = {
    "linalg.broadcast",
    "linalg.transpose",
    "tensor.cast",
    "tensor.collapse_shape",
    "tensor.expand_shape",
    "tensor.extract_slice",
    "tensor.reshape",
}


def make_location(scope: str, op: str) -> ir.Location:
    inner = ir.Location.name(op)
    return ir.Location.name(scope, inner) if scope else inner


def _parse_location(location: ir.Location) -> tuple[str, str]:
    """Inverts `make_location`, giving empty strings for what was lost."""
    while isinstance(location, ir.FusedLoc):
        location = location.locations[0]
    if not isinstance(location, ir.NameLoc):
        return "", ""
    if isinstance(location.child_loc, ir.NameLoc):
        return location.name_str, location.child_loc.name_str
    return "", location.name_str


def describe(location: ir.Location) -> str:
    """Says in the framework's terms which op is at `location`."""
    # A diagnostic's location is not of its subclass until it has been through an attribute.
    scope, op = _parse_location(ir.Location.from_attr(location.attr, location.context))
    if not op:
        return "the model"
    return f"'{op}' in '{scope}'" if scope else f"'{op}'"


def _body(op: ir.OpView) -> list[ir.OpView]:
    return list(op.regions[0].blocks[0].operations)


def _extracted_tensors(generic: ir.OpView) -> list[ir.Value]:
    return [op.operands[0] for op in _body(generic) if op.operation.name == "tensor.extract"]


def _holds_codes(value: ir.Value) -> bool:
    return str(value.type.element_type) in ("i8", "i16")


def _is_weight(value: ir.Value) -> bool:
    """Whether `value` is a constant, perhaps rearranged, broadcast, converted or dequantized."""
    if not isinstance(value.type.element_type, ir.FloatType):
        return False
    while isinstance(value, ir.OpResult):
        op = value.owner
        name = op.operation.name
        if name == "arith.constant":
            return isinstance(value.type.element_type, ir.FloatType) or _holds_codes(value)
        if name in _VIEWS:
            value = op.operands[0]
        elif name == "linalg.generic":
            sources = [*list(op.operands)[: -len(op.results)], *_extracted_tensors(op)]
            # Codes come with their scales and zero points.
            if not sources or (
                len(sources) > 1 and _holds_codes(sources[0]) == _holds_codes(value)
            ):
                return False
            value = sources[0]
        else:
            return False
    return False


def _is_layer(op: ir.OpView) -> bool:
    name = op.operation.name
    if name == "linalg.generic":
        # A lookup reads its indices as an input and captures its table.
        return len(op.operands) > 1 and any(map(_is_weight, _extracted_tensors(op)))
    return name.startswith(_CONTRACTIONS) and (
        _is_weight(op.operands[0]) != _is_weight(op.operands[1])
    )


def name_layers(function: ir.OpView) -> None:
    """Names each layer after its scope, with a number if the scope has several."""
    layers = [(op, _parse_location(op.location)) for op in _body(function) if _is_layer(op)]
    scopes = {scope for _, (scope, _) in layers}
    taken = set()
    for op, (scope, kind) in layers:
        name = stem = scope or kind.rpartition(".")[2] or "layer"
        number = 0
        while name in taken or (name != scope and name in scopes):
            number += 1
            name = f"{stem}_{number}"
        taken.add(name)
        op.attributes[NAME_ATTRIBUTE] = ir.StringAttr.get(name)


def name_arguments(function: ir.OpView, names: Sequence[str]) -> None:
    function.attributes["arg_attrs"] = ir.ArrayAttr.get(
        [ir.DictAttr.get({NAME_ATTRIBUTE: ir.StringAttr.get(name)}) for name in names]
    )
