"""Imports PyTorch modules and compares them with PyTorch. Needs the `torch` extra."""

import re

import numpy as np
import pytest

import qopt
from support import opt, run

torch = pytest.importorskip("torch")
pytest.importorskip("torch_mlir")
nn, Dim = torch.nn, torch.export.Dim


class Function(nn.Module):
    """A function of the module and one tensor, over the given submodules or parameters."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            setattr(self, name, member)
        self.eval()

    def forward(self, x):
        return self.function(self, x)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def check(tmp_path):
    """Imports a module, and compares it with PyTorch on the example and on any other inputs."""

    def check(module, example, *others, axes=None, tolerance=1e-5):
        model = qopt.from_torch(module.eval(), [example], dynamic_shapes=axes and (axes,))
        model.save(tmp_path / "model.mlir")
        for x in (example, *others):
            (got,) = run(tmp_path / "model.mlir", x.numpy(), target="reference")
            want = module(x).detach().numpy()
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, strict=True)
        return model, (tmp_path / "model.mlir").read_text()

    return check


@pytest.mark.parametrize(
    "shape",
    [
        lambda b, s: (b * s, 6),
        lambda b, s: (b, s, 2, 3),
        lambda b, s: (b, s * 3, 2),
        lambda b, s: (1, b, 1, s * 6, 1),
        lambda b, s: (-1,),
        lambda b, s: (b * s * 2, -1),
    ],
)
def test_dynamic_views(check, shape):
    module = Function(lambda _, x: x.view(shape(*x.shape[:2])) + 1)
    others = torch.randn(1, 1, 6), torch.randn(5, 2, 6)
    _, text = check(module, torch.randn(3, 4, 6), *others, axes={0: Dim("b"), 1: Dim("s")})
    assert "tensor.reshape" not in text


def test_view_after_fused_attention(check):
    def attend(_, x):
        heads = x.view(*x.shape[:2], 2, 4).transpose(1, 2)
        mixed = nn.functional.scaled_dot_product_attention(heads, heads, heads)
        return mixed.transpose(1, 2).contiguous().view(-1, 8)

    axes = {0: Dim("b"), 1: Dim("s")}
    check(Function(attend), torch.randn(3, 5, 8), torch.randn(1, 7, 8), axes=axes)


def test_integer_prefix_sum(check):
    module = Function(lambda _, x: x.cumsum(0) + x.cumsum(-1))
    check(module, torch.randint(9, (3, 4)), torch.randint(9, (3, 7)), axes={1: Dim("s")})


def test_outer_product_is_no_layer(check):
    module = Function(lambda m, x: m.rates @ x, rates=nn.Parameter(torch.randn(1, 4, 1)))
    model, text = check(module, torch.randn(1, 1, 5))
    assert model.layers == ()
    assert "matmul" not in text


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.Conv2d(4, 4, 3, groups=4, padding=1),
        lambda: nn.Conv2d(4, 6, 3, groups=2, stride=2, dilation=2),
        lambda: nn.Linear(7, 3, bias=False),
    ],
)
def test_layer_kinds_are_named(check, layer):
    model, _ = check(Function(lambda m, x: m.layer(x), layer=layer()), torch.randn(2, 4, 7, 7))
    assert ([x.name for x in model.inputs], model.layers) == (["x"], ("layer",))


def test_reused_module_gets_distinct_names_and_one_weight(check):
    members = {"fc": nn.Linear(4, 4), "fc_1": nn.Linear(4, 4)}
    model, text = check(Function(lambda m, x: m.fc_1(m.fc(m.fc(x))), **members), torch.randn(2, 4))
    assert model.layers == ("fc", "fc_2", "fc_1")
    assert text.count("dense_resource<fc.weight>") == 1


def test_tied_weight_is_one_constant(check):
    table, head = nn.Embedding(9, 4), nn.Linear(4, 9, bias=False)
    head.weight = table.weight
    module = Function(lambda m, x: m.head(m.table(x)), table=table, head=head)
    model, text = check(module, torch.randint(9, (2, 3)))
    assert model.layers == ("table", "head")
    assert text.count("dense_resource<") == 1


def test_names_stay_text_and_no_path_is_kept(check):
    name = "a b, {ü}"
    module = Function(lambda m, x: m.parts[name](x), parts=nn.ModuleDict({name: nn.Linear(4, 2)}))
    model, text = check(module, torch.randn(2, 4))
    assert model.layers == (f"parts.{name}",)
    assert not re.search(r"\.py|generic\.mlir", text)


def test_half_precision(check):
    check(nn.Sequential(nn.Linear(8, 3)).half(), torch.randn(2, 8).half(), tolerance=5e-3)


def test_bfloat16_weights(check):
    module = Function(lambda m, x: m.fc(x.bfloat16()).float(), fc=nn.Linear(8, 3).bfloat16())
    model, _ = check(module, torch.randn(2, 8), tolerance=3e-2)
    assert model.layers == ("fc",)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: nn.Linear(8, 3), (2, 5, 8)),
        (lambda: nn.Linear(8, 3, bias=False), (2, 5, 8)),
        (lambda: nn.Conv2d(2, 3, 2), (1, 2, 4, 4)),
    ],
)
def test_half_precision_layers_are_quantized(layer, shape, dtype):
    module = Function(lambda m, x: m.fc(x).float(), fc=layer().to(dtype))
    x = torch.randn(shape).to(dtype)
    model = qopt.from_torch(module, [x])
    assert model.layers == ("fc",)
    (got,) = model.quantize(weights="binary-symmetric-tensor-abs_mean").compile()(x)
    weight = module.fc.weight
    weight.data = weight.sign() * weight.abs().mean()
    np.testing.assert_allclose(got, module(x).detach().numpy(), rtol=0, atol=3e-2)


def test_boolean_buffer(check):
    module = Function(lambda m, x: torch.where(m.keep, x, 0.0))
    module.register_buffer("keep", torch.rand(3, 11) < 0.5, persistent=False)
    check(module, torch.randn(3, 11))


def test_later_changes_to_the_module_do_not_reach_the_model(tmp_path):
    module, x = nn.Linear(4, 2).eval(), torch.randn(2, 4)
    model, want = qopt.from_torch(module, [x]), module(x).detach().numpy()
    nn.init.zeros_(module.weight)
    model.save(tmp_path / "model.mlirbc")
    np.testing.assert_allclose(run(tmp_path / "model.mlirbc", x.numpy())[0], want, atol=1e-6)
    assert "func.func @main" in opt(tmp_path / "model.mlirbc")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.sort().values, r"'aten.sort' in 'inner'.*tm_tensor.sort"),
        (torch.special.i0e, r"'aten.special_i0e' in 'inner'"),
    ],
)
def test_unsupported_op_is_named(function, message):
    module = Function(lambda m, x: m.inner(x), inner=Function(lambda _, x: function(x)))
    with pytest.raises(qopt.ModelImportError, match=message):
        qopt.from_torch(module, [torch.randn(2, 4)])


def test_training_mode_is_refused():
    with pytest.raises(qopt.ModelImportError, match="evaluation mode"):
        qopt.from_torch(nn.Dropout(), [torch.randn(2)])


def test_state_that_changes_is_refused():
    module = Function(lambda m, x: x + m.calls.add_(1))
    module.register_buffer("calls", torch.zeros(2))
    with pytest.raises(qopt.ModelImportError, match="modifies 'calls'"):
        qopt.from_torch(module, [torch.randn(2)])


@pytest.mark.parametrize(
    "pick",
    [
        lambda m, ids: m.table[ids],
        lambda m, ids: m.table.index_select(0, ids),
        lambda m, ids: m.table[:, 0].gather(0, ids),
    ],
)
def test_an_index_outside_its_table_is_an_error(check, pick):
    model, _ = check(Function(pick, table=nn.Parameter(torch.randn(5, 3))), torch.tensor([4, 0]))
    call = model.compile()
    for bad in 5, -6, 10**12:
        with pytest.raises(qopt.ModelError, match=r"index (of .* is out of range|must be)"):
            call(np.array([0, bad]))
