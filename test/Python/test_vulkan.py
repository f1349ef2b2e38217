"""qopt-run on a Vulkan device: launch programs, limits, diagnostics and the validation layers."""

import json

import numpy as np
import pytest

import engines
from random_cases import CHAINS, Generator
from support import diagnostic, run, tool

COPY = "func.func @main(%x: tensor<?xi8>) -> tensor<?xi8> { return %x : tensor<?xi8> }"
# A tensor of ones whose length is %n.
ONES = """
  %one = arith.constant 1 : i8
  %empty = tensor.empty(%n) : tensor<?xi8>
  %ones = linalg.fill ins(%one : i8) outs(%empty : tensor<?xi8>) -> tensor<?xi8>
"""
EXTENT = """
  %c0 = arith.constant 0 : index
  %extent = tensor.dim %x, %c0 : tensor<?xi8>
"""


@pytest.fixture(scope="module")
def device():
    return json.loads(tool("qopt-run", "--list-devices").stdout)["vulkan"]["devices"][0]


@pytest.fixture
def call(tmp_path):
    """Runs qopt-run on a model and its inputs, and returns the completed process."""

    def call(model, *inputs, flags=(), status=0):
        np.savez(tmp_path / "in.npz", *inputs)
        flags = ["--target=vulkan", f"--input={tmp_path}/in.npz", *flags]
        return tool("qopt-run", "-", *flags, stdin=model, status=status)

    return call


def sized(body):
    """A function of %x that returns as many ones as `body` leaves in %n."""
    head = "func.func @main(%x: tensor<?xi8>) -> tensor<?xi8> {"
    return f"{head}{EXTENT}{body}{ONES} return %ones : tensor<?xi8> }}"


def sums(count):
    """Adds the sum of a vector to each element, `count` times, in kernels that cannot fuse."""
    lines = ["func.func @main(%v0: tensor<64xi32>) -> tensor<64xi32> {"]
    for i in range(count):
        lines.append(f"""
          %v{i + 1} = linalg.generic {{
              indexing_maps = [affine_map<(i, j) -> (j)>,
                               affine_map<(i, j) -> (i)>],
              iterator_types = ["parallel", "reduction"]}}
              ins(%v{i} : tensor<64xi32>) outs(%v{i} : tensor<64xi32>) {{
            ^bb0(%a: i32, %sum: i32):
              %next = arith.addi %a, %sum : i32
              linalg.yield %next : i32
          }} -> tensor<64xi32>""")
    return "\n".join([*lines, f"return %v{count} : tensor<64xi32> }}"])


def test_devices_are_listed_with_their_limits(device):
    # These are the least that Vulkan allows.
    assert device["max_buffer_bytes"] >= 2**27
    assert device["max_blocks"] >= 65535
    assert device["max_threads"] >= 128
    assert device["target"].startswith("vulkan")


def test_device_is_chosen_by_position_or_name(device, call, monkeypatch):
    for choice in ("0", device["name"][:5].upper()):
        monkeypatch.setenv("QOPT_VULKAN_DEVICE", choice)
        assert "[1, 2]" in call(COPY, np.int8([1, 2])).stdout
    for choice in ("99", "abacus"):
        monkeypatch.setenv("QOPT_VULKAN_DEVICE", choice)
        error = call(COPY, np.int8([1]), status=1).stderr
        assert f"QOPT_VULKAN_DEVICE is '{choice}'" in error
        assert f"0 is '{device['name']}'" in error


def test_missing_driver_is_named(call, monkeypatch, tmp_path):
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "none.json"))
    output = tmp_path / "out.npy"
    done = call(COPY, np.int8([1]), flags=[f"--output={output}"], status=1)
    assert "no Vulkan driver is installed" in done.stderr
    assert not output.exists()
    listed = json.loads(tool("qopt-run", "--list-devices").stdout)["vulkan"]
    assert listed["devices"] == []
    assert "no Vulkan driver" in listed["error"]


def test_amd_code_is_not_run():
    model = "func.func @main() { return }"
    assert "use the target vulkan" in diagnostic("qopt-run", "-", "--target=gfx942", stdin=model)


def test_transfer_larger_than_the_staging_buffer():
    x = np.random.default_rng(0).integers(-128, 128, 2**24 + 37, np.int8)
    np.testing.assert_array_equal(run(COPY, x, target="vulkan")[0], x)


def test_buffer_limit_is_named(device, call):
    size = device["max_buffer_bytes"] + 1
    model = sized(f"%k = arith.constant {size} : index\n%n = arith.muli %extent, %k : index")
    error = call(model, np.int8([1]), status=1).stderr
    assert f"needs {size} bytes, but '{device['name']}' allows {size - 1} in a buffer" in error


def test_many_launches_share_two_buffers(call):
    x = want = np.arange(64, dtype=np.int32)
    for _ in range(70):
        want = want + want.sum(dtype=np.int32)
    np.testing.assert_array_equal(run(sums(70), x, target="vulkan")[0], want)
    flags = ["--benchmark", "--warmup=0", "--iterations=2"]
    timing = json.loads(call(sums(70), x, flags=flags).stdout)
    assert timing["median_seconds"] > 0
    assert timing["buffer_memory_bytes"] == 2 * x.nbytes


def test_host_arithmetic_matches_the_cpu():
    """Each op gives the length of a result, from an i32 that is negative for some inputs."""
    ops = "addi subi muli divsi divui remsi remui ceildivsi ceildivui floordivsi minsi maxsi "
    ops += "minui maxui andi ori xori shli shrsi shrui"
    steps = [f"%r = arith.{op} %a, %b : i32" for op in ops.split()]
    steps += [
        f"%p = arith.cmpi {predicate}, %a, %b : i32\n%r = arith.{extend} %p : i1 to i32"
        for predicate, extend in [("slt", "extsi"), ("ult", "extui"), ("sge", "extui")]
    ]
    types = ", ".join(["tensor<?xi8>"] * len(steps))
    text = f"""func.func @main(%x: tensor<?xi8>) -> ({types}) {{{EXTENT}
      %wide = arith.index_cast %extent : index to i32
      %c20 = arith.constant 20 : i32
      %b = arith.constant 3 : i32
      %modulus = arith.constant 251 : i32
      %a = arith.subi %wide, %c20 : i32
    """
    for i, step in enumerate(steps):
        step += "\n%m = arith.remui %r, %modulus : i32\n%n = arith.index_cast %m : i32 to index"
        step += ONES
        for name in ("r", "p", "m", "n", "one", "ones", "empty"):
            step = step.replace(f"%{name} ", f"%{name}{i} ").replace(f"%{name},", f"%{name}{i},")
        text += step.replace("(%n)", f"(%n{i})")
    text += f"return {', '.join(f'%ones{i}' for i in range(len(steps)))} : {types} }}"
    for extent in (0, 3, 23, 40):
        got, want = (
            run(text, np.zeros(extent, np.int8), results=len(steps), target=target)
            for target in ("vulkan", "reference")
        )
        assert [r.tolist() for r in got] == [r.tolist() for r in want]


def test_failed_check_comes_before_the_division_it_guards(call):
    guard = '%ok = arith.cmpi ne, %extent, %c0 : index\ncf.assert %ok, "x is empty"\n'
    division = "%k = arith.constant 6 : index\n%n = arith.divui %k, %extent : index"
    assert "[1, 1, 1]" in call(sized(guard + division), np.int8([0, 0])).stdout
    assert "failed: x is empty" in call(sized(guard + division), np.int8([]), status=1).stderr
    assert "divides by zero" in call(sized(division), np.int8([]), status=1).stderr


def test_size_that_depends_on_data(call):
    model = sized("""
      %empty0 = tensor.empty(%extent) : tensor<?xi8>
      %twice = linalg.add ins(%x, %x : tensor<?xi8>, tensor<?xi8>)
                          outs(%empty0 : tensor<?xi8>) -> tensor<?xi8>
      %c1 = arith.constant 1 : index
      %second = tensor.extract %twice[%c1] : tensor<?xi8>
      %n = arith.index_cast %second : i8 to index
    """)
    assert "[1, 1, 1, 1]\n" in call(model, np.int8([9, 2, 9])).stdout
    assert "the model failed" in call(model, np.int8([9, -2]), status=1).stderr
    assert "the model failed" in call(model, np.int8([9]), status=1).stderr


def test_schemes_are_compared_on_the_device(tmp_path):
    weight = np.random.default_rng(0).normal(size=(8, 4)).astype(np.float32)
    model = f"""func.func @main(%x: tensor<2x8xf32>) -> tensor<2x4xf32> {{
      %w = arith.constant dense<{weight.tolist()}> : tensor<8x4xf32>
      %zero = arith.constant dense<0.0> : tensor<2x4xf32>
      %y = linalg.matmul ins(%x, %w : tensor<2x8xf32>, tensor<8x4xf32>)
                         outs(%zero : tensor<2x4xf32>) -> tensor<2x4xf32>
      return %y : tensor<2x4xf32>
    }}"""
    np.save(tmp_path / "x.npy", np.random.default_rng(1).normal(size=(6, 8)).astype(np.float32))
    flags = ["--compare=i4-symmetric-channel", f"--data={tmp_path}/x.npy", "--format=json"]
    got, want = (
        json.loads(tool("qopt-run", "-", *flags, f"--target={target}", stdin=model).stdout)
        for target in ("vulkan", "reference")
    )
    assert got["target"] == "vulkan"
    assert [m["after"] for m in got["schemes"][0]["metrics"]] == pytest.approx(
        [m["after"] for m in want["schemes"][0]["metrics"]], rel=1e-3
    )


def test_validation_layers_are_silent(call, monkeypatch):
    monkeypatch.setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
    monkeypatch.setenv(
        "VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT"
    )
    monkeypatch.setenv("VK_LOADER_DEBUG", "layer")
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")  # the validation layer leaks
    cases = Generator("validation").cases(len(CHAINS), static=True)
    for model, inputs, results in (
        engines._program(cases),
        (sums(70), [np.zeros(64, np.int32)], [None]),
        (COPY, [np.zeros(2**24 + 1, np.int8)], [None]),
    ):
        inlinable = model.replace("attributes {no_inline}", "")
        done = call(inlinable, *inputs, flags=["--output=/dev/null"] * len(results))
        assert 'Inserted device layer "VK_LAYER_KHRONOS_validation"' in done.stderr
        assert done.stdout == ""  # where the layers write
