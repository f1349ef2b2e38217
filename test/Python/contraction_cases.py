"""Writes quantized layers in the form that --qopt-quantize gives them, with their values."""

import math
from dataclasses import replace

import numpy as np

from layer_forms import ROWS, Form, channels_last, convolve, maps, window
from op_ir import Value, Writer
from oracle import F32, FLOAT_TYPES, Oracle, Scheme
from programs import Program
from support import tensor_type

# A writer needs a scheme even if it writes no op that has one.
_UNUSED = Scheme("i8")


def matmul(rows, depth, columns, dynamic=0):
    """The weight has a row for each column of the result."""
    return Form(
        "matmul", (rows, depth), (columns, depth), lambda x, w: x @ w.T, (0,), ROWS,
        attributes="indexing_maps = " + maps("m, n, k", "m, k", "n, k", "m, n"), dynamic=dynamic,
    )  # fmt: skip


def conv(x, w, stride=1, dilation=1):
    return Form(
        "conv_2d_nchw_fchw", x, w, lambda x, w: convolve(x, w, stride, dilation), (0,), ROWS,
        attributes=window(2, stride, dilation), dynamic=1,
    )  # fmt: skip


def depthwise(channels, stride=1, dilation=1):
    def compute(x, w):
        filters = np.moveaxis(w, 2, 0)[:, None]
        return channels_last(x, filters, stride=stride, dilation=dilation, groups=channels)

    return Form(
        "depthwise_conv_2d_nhwc_hwc", (2, 9, 11, channels), (3, 3, channels), compute, (2,), ROWS,
        attributes=window(2, stride, dilation),
    )  # fmt: skip


def _write_stored(writer, matrix, scheme, data):
    """Returns a weight that is stored in a scheme or a float type, and its values."""
    if isinstance(scheme, str):
        stored = matrix.astype(FLOAT_TYPES[scheme])
        value = writer.constant(stored, scheme)
        if scheme == data:
            return value, stored
        wide = Value("%wide", matrix.shape, data)
        writer.lines.append(f"%wide = qopt.widen {value.name} : {value.type} -> {wide.type}")
        return wide, stored.astype(FLOAT_TYPES[data])
    oracle = Oracle(scheme, data)
    parameters = oracle.qparams(*oracle.range(matrix))
    codes = oracle.quantize(matrix, parameters)
    if scheme.bits < 8:
        value = writer.unpack(writer.constant(oracle.pack(codes), "i8"), codes)
    else:
        value = writer.constant(codes, writer.codes)
    constants = map(writer.constant, parameters, (scheme.scale, writer.codes))
    return writer.dequantize(value, list(constants)), oracle.dequantize(codes, parameters)


def _write_weight(writer, form, w, scheme, data):
    """Defines %w through a matrix of channels, and returns its values."""
    order = [*form.channels, *(axis for axis in range(w.ndim) if axis not in form.channels)]
    moved = w.transpose(order)
    matrix = moved.reshape(math.prod(moved.shape[: len(form.channels)]), -1)
    value, values = _write_stored(writer, matrix, scheme, data)
    flat, shaped, result = (tensor_type(s, data) for s in ((w.size,), moved.shape, w.shape))
    back = np.argsort(order).tolist()
    expand = f"expand_shape %flat [{list(range(w.ndim))}] output_shape {list(moved.shape)}"
    writer.lines += [
        f"%flat = tensor.collapse_shape {value.name} [[0, 1]] : {value.type} into {flat}",
        f"%shaped = tensor.{expand} : {flat} into {shaped}",
        f"%room = tensor.empty() : {result}",
        f"%w = linalg.transpose ins(%shaped : {shaped}) outs(%room : {result})",
        f"    permutation = {back}",
    ]
    return values.reshape(moved.shape).transpose(back)


def _fake_quantize(ops, x):
    parameters = ops.qparams(*ops.range(x))
    return ops.dequantize(ops.quantize(x, parameters), parameters)


def layer(
    form, weights="f32", activations=None, data="f32", sample=None, tolerance=5e-6, second=None
):
    """`weights` is a scheme for the matrix of channels, a float type, or None for an argument.
    Activations are quantized by their own range, as is that argument if it has a scheme in
    `second`. A dynamic layer is also called with no row and with one.
    """
    x, w = sample or form.sample(data)
    writer = Writer(activations or _UNUSED, data)
    value = writer.argument([None] * form.dynamic + list(x.shape[form.dynamic :]), data)
    arguments = f"{value.name}: {value.type}"
    if activations:
        value = _fake_quantize(writer, value)
    lines = [*writer.lines, f"%x = tensor.cast {value.name} : {value.type} to {value.type}"]
    if second:
        other = Writer(second, data)
        other.count = writer.count
        value = other.argument(w.shape, data)
        arguments += f", {value.name}: {value.type}"
        value = _fake_quantize(other, value)
        lines += [*other.lines, f"%w = tensor.cast {value.name} : {value.type} to {value.type}"]
        stored = _fake_quantize(Oracle(second, data), w)
    elif weights is None:
        arguments += f", %w: {tensor_type(w.shape, data)}"
        stored = w
    else:
        other = Writer(_UNUSED if isinstance(weights, str) else weights, data)
        other.count = writer.count
        stored = _write_weight(other, form, w, weights, data)
        lines += other.lines

    def call(x):
        seen = _fake_quantize(Oracle(activations, data), x) if activations else x
        want = form.compute(seen.astype(np.float64), stored.astype(np.float64))
        return [x, *[w] * (weights is None)], [F32(want)]

    inputs = [x, x[:1], x[:0]] if form.dynamic else [x]
    text = form.write(w, data, head=(arguments, "\n".join(lines)))
    return Program(text, [call(each) for each in inputs], tolerance)


def per_row(form, scheme):
    return replace(scheme, **form.row)
