"""Checks the values that --qopt-raise-qdq gives single ops, and what it leaves alone."""

import numpy as np
import pytest

from support import dense, opt, run, tensor_type, tool

RAISE = "--qopt-raise-qdq"
SHAPE = (3, 64)
SCALES = np.float32([0.25, 0.1, 3e-5])


def elementwise(source, result, body, scale, zero_point):
    """A generic on %x, whose `body` sees the parameters of each row as %s and %z, and yields %r."""
    a, b = tensor_type((None, SHAPE[1]), source), tensor_type(SHAPE, result)
    s, z = (p.dtype.kind + str(8 * p.itemsize) for p in (scale, zero_point))
    return f"""
    #all = affine_map<(i, j) -> (i, j)>
    #row = affine_map<(i, j) -> (i)>
    func.func @main(%input: {a}) -> {b} {{
      %scales = arith.constant {dense(scale, s)}
      %zeros = arith.constant {dense(zero_point, z)}
      %empty = tensor.empty() : {b}
      %y = linalg.generic {{indexing_maps = [#all, #row, #row, #all],
                           iterator_types = ["parallel", "parallel"]}}
          ins(%input, %scales, %zeros : {a}, tensor<3x{s}>, tensor<3x{z}>) outs(%empty : {b}) {{
      ^bb0(%x: {source}, %s: {s}, %z: {z}, %out: {result}):
        {body}
        linalg.yield %r : {result}
      }} -> {b}
      return %y : {b}
    }}"""


def raised(model):
    text = opt(model, RAISE)
    assert "linalg.generic" not in text
    return text


@pytest.mark.parametrize(
    ("dtype", "low", "high", "zero_points", "rounding", "source"),
    [
        (np.uint8, 0, 255, [0, 131, 255], "roundeven", "f32"),
        (np.uint8, 0, 127, [0, 0, 0], "roundeven", "f32"),
        (np.int8, -128, 127, [-128, 5, 127], "round", "f32"),
        (np.int8, -127, 127, [0, 0, 0], "roundeven", "f16"),
        (np.int8, -8, 100, [0, 0, 0], "round", "f32"),
        (np.int16, -32768, 32767, [-3, 0, 20000], "roundeven", "f32"),
    ],
)
def test_quantize(dtype, low, high, zero_points, rounding, source):
    code = f"i{8 * np.dtype(dtype).itemsize}"
    widen = "%w = arith.extf %x : f16 to f32" if source == "f16" else ""
    body = f"""{widen}
        %low = arith.constant {low}.0 : f32
        %high = arith.constant {high}.0 : f32
        %zero = arith.sitofp %z : i64 to f32
        %0 = arith.divf {"%w" if widen else "%x"}, %s : f32
        %1 = math.{rounding} %0 : f32
        %2 = arith.addf %zero, %1 : f32
        %3 = arith.minimumf %high, %2 : f32
        %4 = arith.maximumf %3, %low : f32
        %r = arith.fpto{"ui" if dtype == np.uint8 else "si"} %4 : f32 to {code}"""
    zero_points = np.int64(zero_points)
    halves = np.random.default_rng(0).integers(-600, 600, SHAPE) / 2
    halves[:, :8] = [-np.inf, np.inf, -1e5, 1e5, -2.5, -0.5, 0.5, 2.5]
    x = (halves * SCALES[:, None]).astype(np.float16 if widen else np.float32)

    quotient = (x.astype(np.float32) / SCALES[:, None]).astype(np.float64)
    rounded = np.trunc(quotient + np.copysign(0.5, quotient))
    rounded = rounded if rounding == "round" else np.rint(quotient)
    want = np.clip(rounded + zero_points[:, None], low, high).astype(dtype)
    (got,) = run(raised(elementwise(source, code, body, SCALES, zero_points)), x)
    np.testing.assert_array_equal(got, want, strict=True)


# The type of the codes, of the scales and of the result, and the body.
DEQUANTIZERS = {
    "unsigned": (
        (np.uint8, np.float32, "f32"),
        """%0 = arith.extui %x : i8 to i16
           %1 = arith.extui %z : i8 to i16
           %2 = arith.subi %0, %1 : i16
           %3 = arith.sitofp %2 : i16 to f32
           %r = arith.mulf %s, %3 : f32""",
    ),
    "float difference": (
        (np.int8, np.float32, "f16"),
        """%0 = arith.sitofp %x : i8 to f32
           %1 = arith.sitofp %z : i8 to f32
           %2 = arith.subf %0, %1 : f32
           %3 = arith.mulf %2, %s : f32
           %r = arith.truncf %3 : f32 to f16""",
    ),
    "f64 product": (
        (np.int8, np.float64, "f32"),
        """%0 = arith.extsi %x : i8 to i32
           %1 = arith.extsi %z : i8 to i32
           %2 = arith.subi %0, %1 : i32
           %3 = arith.sitofp %2 : i32 to f64
           %4 = arith.mulf %3, %s : f64
           %r = arith.truncf %4 : f64 to f32""",
    ),
}


@pytest.mark.parametrize("name", DEQUANTIZERS)
def test_dequantize(name):
    (dtype, scale_type, result), body = DEQUANTIZERS[name]
    zero_points = np.int8([-128, 0, 77])
    codes = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8).view(dtype)
    codes[:, :2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    scales = SCALES.astype(scale_type)
    difference = codes.astype(scale_type) - zero_points.view(dtype)[:, None]
    want = (difference * scales[:, None]).astype({"f16": np.float16, "f32": np.float32}[result])
    (got,) = run(raised(elementwise("i8", result, body, scales, zero_points)), codes)
    np.testing.assert_array_equal(got, want, strict=True)


# Each op, with the shapes of its input, its weight and its result.
QUANTIZED_OPS = {
    "quantized_matmul": ((3, 8), (8, 5), (3, 5)),
    "quantized_batch_matmul": ((2, 3, 8), (2, 8, 5), (2, 3, 5)),
    "conv_2d_nchw_fchw_q": ((1, 3, 7, 7), (4, 3, 2, 2), (1, 4, 3, 3)),
    "conv_2d_nhwc_fhwc_q": ((1, 7, 7, 3), (4, 2, 2, 3), (1, 3, 3, 4)),
    "conv_2d_nhwc_hwcf_q": ((1, 7, 7, 3), (2, 2, 3, 4), (1, 3, 3, 4)),
    "conv_2d_ngchw_gfchw_q": ((1, 2, 3, 7, 7), (2, 4, 3, 2, 2), (1, 2, 4, 3, 3)),
    "conv_2d_nhwgc_gfhwc_q": ((1, 7, 7, 2, 3), (2, 4, 2, 2, 3), (1, 3, 3, 2, 4)),
    "conv_3d_ndhwc_dhwcf_q": ((1, 7, 7, 7, 3), (2, 2, 2, 3, 4), (1, 3, 3, 3, 4)),
    "depthwise_conv_2d_nhwc_hwc_q": ((1, 7, 7, 3), (2, 2, 3), (1, 3, 3, 3)),
    "depthwise_conv_2d_nhwc_hwcm_q": ((1, 7, 7, 3), (2, 2, 3, 2), (1, 3, 3, 3, 2)),
}


def integer_layer(name):
    """A model that scales the sums of a quantized linalg op, and an input for it."""
    rng = np.random.default_rng(0)
    x, weight = (rng.integers(-128, 128, shape, np.int8) for shape in QUANTIZED_OPS[name][:2])
    shape = QUANTIZED_OPS[name][2]
    bias = rng.integers(-9999, 9999, shape, np.int32)
    a, w = tensor_type(x.shape, "i8"), tensor_type(weight.shape, "i8")
    sums, result = tensor_type(shape, "i32"), tensor_type(shape)
    twos = f"dense<2> : tensor<{3 if '3d' in name else 2}xi64>"
    window = f"{{strides = {twos}, dilations = {twos}}}" if "conv" in name else ""
    loops = ", ".join(f"d{i}" for i in range(len(shape)))
    model = f"""
    #all = affine_map<({loops}) -> ({loops})>
    func.func @main(%x: {a}) -> {result} {{
      %w = arith.constant {dense(weight, "i8")}
      %bias = arith.constant {dense(bias, "i32")}
      %zx = arith.constant -20 : i32
      %zw = arith.constant 7 : i32
      %scale = arith.constant 1.5e-4 : f32
      %sums = linalg.{name} {window} ins(%x, %w, %zx, %zw : {a}, {w}, i32, i32)
          outs(%bias : {sums}) -> {sums}
      %empty = tensor.empty() : {result}
      %y = linalg.generic {{indexing_maps = [#all, #all],
                           iterator_types = [{", ".join(['"parallel"'] * len(shape))}]}}
          ins(%sums : {sums}) outs(%empty : {result}) {{
      ^bb0(%sum: i32, %out: f32):
        %0 = arith.sitofp %sum : i32 to f32
        %1 = arith.mulf %0, %scale : f32
        linalg.yield %1 : f32
      }} -> {result}
      return %y : {result}
    }}"""
    return model, x


@pytest.mark.parametrize("name", QUANTIZED_OPS)
def test_quantized_linalg_op(name):
    """The oracle is upstream's lowering of the op, as plain loops over integers."""
    model, x = integer_layer(name)
    (want,) = run(model, x, target="reference")
    (got,) = run(raised(model), x)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-6 * np.abs(want).max(), strict=True)


TWO_ACTIVATIONS = {"%x, %w": "%x, %v", "(%x:": "(%v: tensor<8x5xi8>, %x:"}


def test_quantized_matmul_of_two_activations():
    model, x = integer_layer("quantized_matmul")
    model = edit(model, TWO_ACTIVATIONS)
    v = np.random.default_rng(1).integers(-128, 128, (8, 5), np.int8)
    (want,) = run(model, v, x, target="reference")
    (got,) = run(raised(model), v, x)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-6 * np.abs(want).max(), strict=True)


def test_padding_of_an_unsigned_code_above_127():
    """torch-mlir converts the zero point 200 to a signed byte, which is poison."""
    model, x = integer_layer("quantized_matmul")
    pad = """%real = arith.constant dense<200.0> : tensor<f64>
      %number = tensor.extract %real[] : tensor<f64>
      %code = arith.fptosi %number : f64 to i8
      %p = tensor.pad %x low[0, 0] high[0, 2] {
      ^bb0(%i: index, %j: index):
        tensor.yield %code : i8
      } : tensor<3x6xi8> to tensor<3x8xi8>
      %w ="""
    changes = {"-20": "-56", "(%x: tensor<3x8": "(%x: tensor<3x6", "%x, %w": "%p, %w", "%w =": pad}
    text = raised(edit(model, changes))
    assert "fptosi" not in text
    x[:, 6:] = -56
    (want,) = run(model.replace("-20", "-56"), x, target="reference")
    (got,) = run(text, x[:, :6].copy())
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-6 * np.abs(want).max(), strict=True)


def assert_left_alone(model, reason):
    done = tool("qopt-opt", RAISE, stdin=model)
    assert reason in done.stderr
    assert "remark: not raised to 'qopt." in done.stderr
    assert done.stdout == opt(model)


QUANTIZE = """
    %low = arith.constant -128.0 : f32
    %high = arith.constant 127.0 : f32
    %0 = arith.divf %x, %s : f32
    %1 = math.roundeven %0 : f32
    %2 = arith.addf %1, %z : f32
    %3 = arith.maximumf %2, %low : f32
    %4 = arith.minimumf %3, %high : f32
    %r = arith.fptosi %4 : f32 to i8"""
DEQUANTIZE = """
    %0 = arith.extsi %x : i8 to i16
    %1 = arith.subi %0, %z : i16
    %2 = arith.sitofp %1 : i16 to f32
    %r = arith.mulf %2, %s : f32"""


def quantizer(scales=SCALES, zero_points=(1, 2, 3)):
    return elementwise("f32", "i8", QUANTIZE, np.float32(scales), np.float32(zero_points))


def dequantizer(scales=SCALES, zero_points=(1, 2, 3)):
    return elementwise("i8", "f32", DEQUANTIZE, np.float32(scales), np.int16(zero_points))


def edit(model, changes):
    """Makes a near miss of a model that is raised."""
    raised(model)
    for old, new in changes.items():
        assert old in model
        model = model.replace(old, new)
    return model


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"math.roundeven": "math.floor"}, "it must round by 'math.roundeven' or 'math.round'"),
        ({"addf %1": "addf %0"}, "it must round by"),
        ({"arith.divf": "arith.mulf"}, "it must round the result of a division"),
        (
            {"math.roundeven %0": "arith.addf %0, %z", "arith.addf %1, %z": "math.roundeven %1"},
            "it must round the result of a division",
        ),
        ({"maximumf": "maxnumf"}, "it must end in a clamp by 'arith.maximumf' and"),
        ({"minimumf": "maximumf"}, "it must end in a clamp"),
        ({"fptosi %4": "fptosi %2"}, "it must end in a clamp"),
        ({"127.0": "126.5"}, "its clamp must be to codes of i8, got [-128, 126.5]"),
        ({"127.0": "255.0"}, "its clamp must be to codes of i8, got [-128, 255]"),
        ({"fptosi": "fptoui"}, "its clamp must be to codes of u8"),
        ({"-128.0": "1.0"}, "its range [1, 127] must contain 0"),
        ({"127.0": "2.0"}, "its zero point 3 is outside its clamp [-128, 2]"),
        ({"%3, %high": "%3, %z"}, "its clamp varies along an axis"),
        ({"%x, %s :": "%x, %x :"}, "its scale is not constant"),
        ({"%1, %z": "%1, %x"}, "its zero point is not constant"),
        ({"divf %x": "divf %s"}, "it must divide an f32, f16 or bf16 operand"),
        ({"i8": "i12"}, "its codes are i12, and must have 8 or 16 bits"),
        ({"i8": "i32"}, "its codes are i32, which only a constant bias"),
        ({"%r =": "vector.print %x : f32\n%r ="}, "it has side effects"),
    ],
)
def test_near_miss_of_quantize(changes, reason):
    assert_left_alone(edit(quantizer(), changes), reason)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"sitofp": "uitofp"}, "in a signed type that is wider than its codes"),
        (
            {"%0 = arith.extsi %x : i8 to i16": "", "subi %0": "subi %x", "i8": "i16"},
            "in a signed type that is wider than its codes",
        ),
        ({"sitofp %1": "uitofp %0"}, "it reads its codes both as signed and as unsigned"),
        ({"%2, %s": "%2, %out"}, "its scale is not constant"),
        ({"[#all, #row": "[affine_map<(i, j) -> (2 - i, j)>, #row"}, "laid out as its result is"),
        (
            {"[#all, #row": "[#all, affine_map<(i, j) -> (2 - i)>"},
            "its scale is neither per tensor nor per axis",
        ),
    ],
)
def test_near_miss_of_dequantize(changes, reason):
    assert_left_alone(edit(dequantizer(), changes), reason)


@pytest.mark.parametrize("make", [quantizer, dequantizer])
@pytest.mark.parametrize("scale", [0, -0.5, np.inf, np.nan])
def test_invalid_scale(make, scale):
    reason = f"its scale must be finite and positive, got {scale}"
    assert_left_alone(make(scales=[1, scale, 1]), reason)


def test_invalid_zero_point():
    assert_left_alone(quantizer(zero_points=[0, 0.5, 0]), "must be a code of i8, got 0.5")
    assert_left_alone(dequantizer(zero_points=[0, 128, 0]), "must be a code of i8, got 128")


def test_other_precisions():
    _, body = DEQUANTIZERS["f64 product"]
    model = elementwise("i8", "f32", body, np.float64([1, 0.1, 1]), np.int8([0, 0, 0]))
    assert_left_alone(model, "its scale has more digits than f32")
    halves = np.float16([1, 2, 3])
    for source, result, body, zero_points in (
        ("f16", "i8", QUANTIZE, halves),
        ("i8", "f16", DEQUANTIZE, np.int16([1, 2, 3])),
    ):
        model = elementwise(source, result, body.replace("f32", "f16"), halves, zero_points)
        assert_left_alone(model, "it computes in f16, and must use f32")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"-20": "-200"}, "must have i8 operands, with constant zero points that are codes"),
        ({**TWO_ACTIVATIONS, "3x8x": "3x?x", "<8x5xi8>, ": "<?x5xi8>, "}, "sums a dynamic number"),
        ({"outs(%bias": "outs(%b", "(%x:": "(%b: tensor<3x5xi32>, %x:"}, "must start from zero or"),
        ({"%empty =": "%copy = arith.addi %sums, %sums : tensor<3x5xi32>\n%empty ="}, "other uses"),
    ],
)
def test_near_miss_of_quantized_matmul(changes, reason):
    assert_left_alone(edit(integer_layer("quantized_matmul")[0], changes), reason)
