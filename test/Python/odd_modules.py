"""Valid modules whose types no pass expects: unranked, empty, enormous or unsupported.

Most take one f32 batch of shape `BATCH` and start with an ordinary layer, so that a pass which
needs samples or a layer gets as far as the odd value, their second result.
"""

import numpy as np

from layer_forms import maps
from op_ir import Value, Writer
from oracle import F32, Scheme
from support import dense, tensor_type

BATCH = (2, 4)
MILLION = 10**6
QUANT = "!quant.uniform<i8:f32, 0.5>"
FLOATS = ["f64", "f80", "f128", "tf32", "f8E4M3FN", "f8E8M0FNU", "f6E2M3FN", "f4E2M1FN"]
INTEGERS = ["i1", "i4", "i24", "i64", "i128", "index"]
# A value of each other element.
OTHERS = {"ui8": "1", "si32": "1", "complex<f32>": "(1.0, 2.0)"}
TYPES = [
    *("tensor<*xf32>", "tensor<0xf32>", "tensor<f32>", "tensor<4xi0>", "tensor<4xcomplex<f64>>"),
    *("tensor<4xvector<2xf32>>", f"tensor<*x{QUANT}>", "tensor<4x!llvm.ptr>", "tensor<4xf128>"),
    *(
        'tensor<4xf32, "encoding">',
        f"tensor<{2**40}x{2**40}xf32>",
        "memref<*xf32>",
        "memref<?xf32>",
    ),
    *("vector<[4]xf32>", "f32", "index", "none", "tuple<f32, tensor<*xf32>>", QUANT),
]
_X = tensor_type(BATCH)
_LAYER = f"""
  %c0 = arith.constant 0 : index
  %w = arith.constant {dense(np.arange(16, dtype=F32).reshape(4, 4))}
  %y = linalg.matmul ins(%x, %w : {_X}, tensor<4x4xf32>) outs(%x : {_X}) -> {_X}
  %first = tensor.extract %y[%c0, %c0] : {_X}"""


def beside_a_layer(body, result, arguments=""):
    """`body` makes %odd, of type `result`, from %y or its element %first."""
    return f"""func.func @main(%x: {_X}{arguments}) -> ({_X}, {result}) {{{_LAYER}
  {body}
  return %y, %odd : {_X}, {result}\n}}\n"""


def splat(name, shape, element="f32"):
    number = OTHERS.get(element, "1" if element[0] == "i" else "1.0")
    return f"{name} = arith.constant dense<{number}> : {tensor_type(shape, element)}\n"


def activation(name, shape, element="f32"):
    """A tensor that is no constant."""
    spelled = tensor_type(shape, element)
    if element == "f32":
        return f"{name} = tensor.splat %first : {spelled}\n"
    if element in OTHERS:
        return f"{name} = tensor.empty() : {spelled}\n"
    op = "extf" if element in FLOATS[:3] else "truncf" if element in FLOATS else "fptosi"
    if element == "index":
        made = "%whole = arith.fptosi %first : f32 to i32\n%one = arith.index_cast %whole : i32"
    else:
        made = f"%one = arith.{op} %first : f32"
    return f"{made} to {element}\n{name} = tensor.splat %one : {spelled}\n"


def contraction(op, x, w, out, element="f32", weight=None):
    """`weight` defines %b, in place of a splat."""
    a, b, c = (tensor_type(shape, element) for shape in (x, w, out))
    body = activation("%a", x, element) + (weight or splat("%b", w, element))
    body += f"{splat('%c', out, element)}%odd = linalg.{op} ins(%a, %b : {a}, {b})"
    return beside_a_layer(f"{body} outs(%c : {c}) -> {c}", c)


def matmul(m, k, n, element="f32", weight=None):
    return contraction("matmul", (m, k), (k, n), (m, n), element, weight)


def broadcast(name, shape):
    """A constant matrix that repeats one pair of values."""
    return f"""%pair = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %room = tensor.empty() : tensor<{shape[0]}x2xf32>
  {name} = linalg.broadcast ins(%pair : tensor<2xf32>) outs(%room : {tensor_type(shape)})
      dimensions = [0]\n"""


def generic(inputs, result, body, indexing=None):
    """An op on matrices. `inputs` maps names to their shape and element, as `result` gives its."""
    types = [tensor_type(*each) for each in inputs.values()]
    scalars = "".join(f"{name}_: {element}, " for name, (_, element) in inputs.items())
    out = tensor_type(*result)
    return (
        f"""%out = tensor.empty() : {out}
  %odd = linalg.generic {{iterator_types = ["parallel", "parallel"],
      indexing_maps = {maps("i, j", *(indexing or ["i, j"] * len(inputs)), "i, j")}}}
      ins({", ".join(inputs)} : {", ".join(types)}) outs(%out : {out}) {{
  ^bb0({scalars}%unused: {result[1]}):
    {body}
    linalg.yield %r : {result[1]}
  }} -> {out}""",
        out,
    )


def lookup(entries, width, element="f32"):
    body = f"""%row = arith.index_cast %ids_ : i64 to index
    %column = linalg.index 1 : index
    %r = tensor.extract %table[%row, %column] : {tensor_type((entries, width), element)}"""
    count = min(entries, 2)
    op, result = generic({"%ids": ((count,), "i64")}, ((count, width), element), body, ["i"])
    head = f"""%id = arith.cmpf uno, %first, %first : f32
  %wide = arith.extui %id : i1 to i64
  %ids = tensor.splat %wide : tensor<{count}xi64>\n"""
    head += splat("%table", (entries, width), element)
    return beside_a_layer(head + op, result)


def spelled_dequantize(shape, codes, element):
    """As exporters write it."""
    body = f"""%real = arith.sitofp %q_ : {codes} to {element}
    %r = arith.mulf %real, %s_ : {element}"""
    inputs = {"%q": (shape, codes), "%s": (shape[:1], element)}
    op, result = generic(inputs, (shape, element), body, ["i, j", "i"])
    return beside_a_layer(splat("%q", shape, codes) + splat("%s", shape[:1], element) + op, result)


def round_trip(make, shape, scheme):
    """Every qopt op, on the tensor that `make` defines."""
    ops = Writer(scheme)
    x = Value("%a", shape, "f32")
    parameters = ops.qparams(*ops.range(x))
    q = ops.quantize(x, parameters)
    y = ops.dequantize(ops.unpack(ops.pack(q), like=q), parameters)
    y = ops.fake_quantize(y, parameters)
    lines = [make("%a", shape), *ops.lines, f'%odd = qopt.observe {y.name} "odd" : {y.type}']
    return beside_a_layer("\n".join(lines), y.type)


def quantized_layer(m, k, n, scheme):
    """A matmul whose operands are dequantized from splat codes."""
    ops, head, operands = Writer(scheme), "", []
    for name, shape in (("a", (m, k)), ("b", (k, n))):
        grid = scheme.parameter_shape(shape)
        q, scale = Value(f"%{name}q", shape, ops.codes), Value(f"%{name}s", grid, "f32")
        head += (splat if name == "b" else activation)(q.name, shape, ops.codes)
        head += splat(scale.name, grid)
        operands.append(ops.dequantize(q, [scale]))
    a, b, c = *operands, tensor_type((m, n))
    body = head + "\n".join([*ops.lines, splat("%c", (m, n))])
    body += f"%odd = linalg.matmul ins({a.name}, {b.name} : {a.type}, {b.type})"
    return beside_a_layer(f"{body} outs(%c : {c}) -> {c}", c)


def upstream_casts(head, real, quantized):
    body = f"{head}\n%q = quant.qcast %a : {real} to {quantized}"
    return beside_a_layer(f"{body}\n%odd = quant.dcast %q : {quantized} to {real}", real)


def _modules():
    for kind in TYPES:
        yield (
            f"identity of {kind}",
            f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}",
        )
    for kind in TYPES[::3]:
        yield f"argument of {kind}", beside_a_layer("", kind, f", %odd: {kind}")
    for element in [*FLOATS, *INTEGERS, *OTHERS]:
        if element not in ("ui8", "si32", "index"):
            yield f"matmul of {element}", matmul(2, 3, 2, element)
        yield f"lookup of {element}", lookup(3, 2, element)

    for m, k, n in [(0, 3, 2), (2, 0, 2), (2, 3, 0), (0, 0, 0), (0, MILLION, MILLION)]:
        yield f"matmul {m}x{k}x{n}", matmul(m, k, n)
        yield f"quantized matmul {m}x{k}x{n}", quantized_layer(m, k, n, Scheme("i8"))
        yield f"blocked matmul {m}x{k}x{n}", quantized_layer(m, k, n, Scheme("i4", block=(2, 2)))
    yield "matmul of no rows", matmul(0, MILLION**2, 0)
    yield "matmul of a broadcast", matmul(0, MILLION**2, 2, weight=broadcast("%b", (MILLION**2, 2)))
    for x, w, out in [
        ((0, 2, 5), (3, 2, 2), (0, 3, 4)),
        ((1, 0, 5), (3, 0, 2), (1, 3, 4)),
        ((1, 2, 5), (0, 2, 2), (1, 0, 4)),
        ((1, 2, 1), (3, 2, 2), (1, 3, 0)),
        ((1, 2, 5), (3, 2, 0), (1, 3, 4)),
    ]:
        yield f"convolution of {x} by {w}", contraction("conv_1d_ncw_fcw", x, w, out)
    for shape in [(0, 2), (3, 0), (MILLION, MILLION)]:
        yield f"lookup in {shape}", lookup(*shape)
        yield f"spelled dequantize of {shape}", spelled_dequantize(shape, "i8", "f32")
    for codes, element in [("i1", "f32"), ("i128", "f32"), ("i8", "f128"), ("i8", "f8E5M2")]:
        yield (
            f"spelled dequantize, {codes} to {element}",
            spelled_dequantize((2, 3), codes, element),
        )

    schemes = [Scheme("i4"), Scheme("u3", True, axis=1), Scheme("i2", axis=0, block=2)]
    for scheme in schemes:
        for shape in [(0, 3), (3, 0), (MILLION, MILLION), (0, MILLION**2), (MILLION**2, 0)]:
            yield f"constant {shape} in {scheme.element}", round_trip(splat, shape, scheme)
        yield f"empty activation in {scheme.element}", round_trip(activation, (3, 0), scheme)
        yield f"broadcast in {scheme.element}", round_trip(broadcast, (MILLION**2, 2), scheme)
    yield "more elements than i64 counts", round_trip(splat, (2**40, 2**40), schemes[0])

    unranked = f"%a = tensor.cast %y : {_X} to tensor<*xf32>\n"
    doubled = unranked + "%b = arith.addf %a, %a : tensor<*xf32>\n"
    yield (
        "unranked sum",
        beside_a_layer(f"{doubled}%odd = tensor.cast %b : tensor<*xf32> to {_X}", _X),
    )
    hidden = splat("%k", (3, 2)) + "%u = tensor.cast %k : tensor<3x2xf32> to tensor<*xf32>\n"
    hidden += "%b = tensor.cast %u : tensor<*xf32> to tensor<3x2xf32>\n"
    yield "weight through an unranked type", matmul(2, 3, 2, weight=hidden)
    sparse = "%b = arith.constant sparse<[[0, 1]], [2.0]> : tensor<3x2xf32>\n"
    yield "sparse weight", matmul(2, 3, 2, weight=sparse)
    for name, encoding in [("weight", "3x2xf32"), ("activation", "2x3xf32")]:
        yield f"encoded {name}", matmul(2, 3, 2).replace(encoding, f'{encoding}, "encoding"')

    per_axis = "!quant.uniform<i8:f32:1, {0.5, 1.0}>"
    yield "unranked casts", upstream_casts(unranked, "tensor<*xf32>", f"tensor<*x{QUANT}>")
    yield "unranked axis", upstream_casts(unranked, "tensor<*xf32>", f"tensor<*x{per_axis}>")
    yield "scalar casts", upstream_casts("%a = arith.negf %first : f32", "f32", QUANT)
    for shape, real, quantized in [
        ((0, 2), "f32", per_axis),
        ((MILLION, MILLION), "f32", "!quant.uniform<i4:f32, 0.5>"),
        ((2,), "f64", "!quant.uniform<i8:f64, 0.5>"),
        ((2,), "f32", "!quant.uniform<i32:f32, 0.5>"),
        ((2,), "f32", "!quant.any<i8:f32>"),
    ]:
        types = tensor_type(shape, real), tensor_type(shape, quantized)
        yield f"casts to {types[1]}", upstream_casts(splat("%a", shape, real), *types)

    yield "no function", "module {}"
    yield "no body", "func.func private @main(tensor<*xf32>) -> tensor<*xf32>"
    yield "no result", f"func.func @main(%x: {_X}) {{{_LAYER}\nreturn }}"
    call = unranked + "%odd = call @other(%a) : (tensor<*xf32>) -> tensor<*xf32>"
    other = "func.func private @other(%x: tensor<*xf32>) -> tensor<*xf32>"
    caller = beside_a_layer(call, "tensor<*xf32>")
    yield "unranked call", f"{caller}{other} {{ return %x : tensor<*xf32> }}"
    yield "unranked call of a declaration", caller + other


MODULES = dict(_modules())
