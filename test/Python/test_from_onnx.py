"""Imports ONNX models and compares them with NumPy. Needs the `onnx` extra."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import qopt
from support import run

pytest.importorskip("torch_mlir")

WEIGHT = np.random.default_rng(0).standard_normal((4, 4), np.float32)


def make_model(*nodes, opset=17):
    """Wraps nodes that go from `x` to `y`, both [batch, 4], and may read `fc.weight`."""
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["batch", 4]) for n in "xy")
    graph = helper.make_graph(nodes, "g", [x], [y], [numpy_helper.from_array(WEIGHT, "fc.weight")])
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("custom", 1)]
    return helper.make_model(graph, opset_imports=opsets)


def matmul(name, source="x", result="y"):
    return helper.make_node("MatMul", [source, "fc.weight"], [result], name)


@pytest.mark.parametrize(
    ("node", "layer"),
    [
        ("/encoder/layer.0/output/dense/MatMul", "encoder.layer.0.output.dense"),
        ("/layer1/layer1.0/fc/MatMul_1", "layer1.0.fc"),
        ("MatMul_12", "fc"),
        ("node_linear", "fc"),
        ("", "fc"),
        ('my "head"', 'my "head"'),
    ],
)
def test_layer_names(node, layer):
    model = qopt.from_onnx(make_model(matmul(node)))
    assert ([x.name for x in model.inputs], model.layers) == (["x"], (layer,))


@pytest.mark.parametrize("opset", [11, 21])
def test_values_from_a_file(opset, tmp_path):
    nodes = matmul("", result="a"), matmul("", "a", "b"), helper.make_node("Softmax", ["b"], ["y"])
    onnx.save(make_model(*nodes, opset=opset), tmp_path / "model.onnx")
    model = qopt.from_onnx(tmp_path / "model.onnx")
    assert model.layers == ("fc", "fc_1")
    model.save(tmp_path / "model.mlirbc")
    x = np.random.default_rng(1).standard_normal((3, 4), np.float32)
    powers = np.exp(x @ WEIGHT @ WEIGHT)
    (got,) = run(tmp_path / "model.mlirbc", x)
    np.testing.assert_allclose(got, powers / powers.sum(1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("shape", [(-1, 4), (-1, 2, 2), (0, -1), (-1,), (2, -1, 2), (0, -1, 2)])
def test_reshape_merges_dynamic_axes(shape, tmp_path):
    """torch-mlir by itself takes the second of two merged dynamic axes to be 1."""
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", "length", 4])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None] * len(shape))
    nodes = [helper.make_node("Neg", ["x"], ["a"]), helper.make_node("Reshape", ["a", "to"], ["y"])]
    graph = helper.make_graph(
        nodes, "g", [x], [y], [numpy_helper.from_array(np.int64(shape), "to")]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    qopt.from_onnx(model).save(tmp_path / "model.mlir")
    assert "?x1x" not in (tmp_path / "model.mlir").read_text()
    values = np.arange(60, dtype=np.float32).reshape(3, 5, 4)
    want = -values.reshape([extent or 3 for extent in shape])
    np.testing.assert_array_equal(run(tmp_path / "model.mlir", values)[0], want, strict=True)


def test_fixed_shapes_leave_the_source_alone(tmp_path):
    source = make_model(matmul("head"))
    before = source.SerializeToString()
    qopt.from_onnx(source, shapes={"x": (3, 4)}).save(tmp_path / "model.mlir")
    assert '(%arg0: tensor<3x4xf32> {qopt.name = "x"}' in (tmp_path / "model.mlir").read_text()
    assert source.SerializeToString() == before


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"z": (1, 4)}, "no input 'z', only x"),
        ({"x": (1, 5)}, r"must fit \?x4, got \[1, 5\]"),
        ({"x": (4,)}, "must fit"),
    ],
)
def test_wrong_shapes_are_refused(shapes, message):
    with pytest.raises(qopt.ModelImportError, match=message):
        qopt.from_onnx(make_model(matmul("head")), shapes=shapes)


def test_unsupported_op_is_named():
    node = helper.make_node("Mystery", ["x"], ["y"], "/block/Mystery", domain="custom")
    with pytest.raises(qopt.ModelImportError, match=r"'onnx\.Mystery' in 'block'"):
        qopt.from_onnx(make_model(node))


def test_damaged_file_is_refused(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"not a model")
    with pytest.raises(qopt.ModelImportError, match="cannot read the ONNX model"):
        qopt.from_onnx(tmp_path / "model.onnx")


@pytest.mark.parametrize("op", ["Gather", "GatherElements"])
@pytest.mark.parametrize("target", ["host", "reference"])
def test_an_index_outside_its_table_is_an_error(op, target):
    ids = helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, ["batch", 4])
    shape = ["batch", 4, 4] if op == "Gather" else ["batch", 4]
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, shape)
    table = numpy_helper.from_array(WEIGHT, "table.weight")
    node = helper.make_node(op, ["table.weight", "ids"], ["y"])
    graph = helper.make_graph([node], "g", [ids], [y], [table])
    model = qopt.from_onnx(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]))
    good = np.array([[0, 3, -1, -4]])
    expected = WEIGHT[good] if op == "Gather" else np.take_along_axis(WEIGHT, good, 0)
    variants = [(model, 0)]
    if op == "Gather":
        assert model.layers == ("table",)
        variants.append((model.quantize(), 0.02))
    for variant, tolerance in variants:
        call = variant.compile(target=target)
        for bad in 4, -5, 10**12:
            with pytest.raises(qopt.ModelError, match=r"index (of .* is out of range|must be)"):
                call(np.array([[0, 1, bad, 2]]))
        np.testing.assert_allclose(call(good)[0], expected, rtol=0, atol=tolerance)
