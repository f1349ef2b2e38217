"""qopt's passes among foreign ops and attributes, and on several modules at once."""

import json
import re

import numpy as np
import pytest

from analysis_support import Network, report
from support import dense, opt, tool

FOREIGN = "--allow-unregistered-dialect"
RUN = "data={data} cache={cache} lower=func.func(tosa-to-linalg)"
PLAN = f"{RUN} max-bytes=40% candidates=u4-affine-channel,i8-symmetric-channel:static"
PIPELINES = [
    f"qopt-calibrate<{RUN}>,qopt-strip",
    "qopt-quantize<activations=dynamic>,qopt-fold",
    f"qopt-quantize<{RUN} activations=static algorithm=awq+gptq+bias_correction>",
    "qopt-analyze-size<shapes=8x16 activations=dynamic>,qopt-analyze-speed<shapes=8x16>",
    f"qopt-analyze-sensitivity<{RUN}>,qopt-report<output={{cache}}/report.json>",
    f"qopt-plan<{PLAN}>",
    f"qopt-auto<{PLAN} report={{cache}}/report.html>",
    "qopt-quantize<activations=dynamic>,convert-qopt-to-linalg",
    "qopt-quantize,convert-qopt-to-quant,convert-quant-to-qopt",
    "qopt-quantize<activations=dynamic>,convert-qopt-to-linalg,qopt-raise-qdq",
]


def model(seed, name="net"):
    """Each line that has a `my.` attribute has a location of its own."""
    rng = np.random.default_rng(seed)
    x = "tensor<8x16xf32>"
    first, second = (dense(rng.normal(size=(16, 16)).astype(np.float32)) for _ in range(2))
    return f"""module @{name} attributes {{my.module = 1}} {{
      func.func @main(%x: {x} {{my.argument}} loc("in":1:1)) -> ({x} {{my.result}})
          attributes {{my.function = "f"}} {{
        %w1 = arith.constant {first}
        %w2 = arith.constant {second}
        %zero = arith.constant dense<0.0> : {x}
        %spare = arith.constant {{my.constant}} 1.0 : f32 loc("in":2:1)
        %dead = tosa.exp %x {{my.unused}} : ({x}) -> {x} loc("in":3:1)
        %a = linalg.matmul {{my.layer = [1, 2]}} ins(%x, %w1 : {x}, tensor<16x16xf32>)
            outs(%zero : {x}) -> {x} loc(callsite("in":4:1 at "in":5:1))
        %b = tosa.tanh %a {{my.op}} : ({x}) -> {x} loc(fused<"tag">["in":6:1, "in":7:1])
        %c = linalg.matmul {{my.layer = 3}} ins(%b, %w2 : {x}, tensor<16x16xf32>)
            outs(%zero : {x}) -> {x} loc("head"("in":8:1))
        return {{my.return}} %c : {x} loc("in":9:1)
      }} loc("in":10:1)
    }} loc("in":11:1)"""


def spell(pipeline, folder, cache="cache"):
    np.save(folder / "x.npy", np.random.default_rng(0).normal(size=(64, 16)).astype(np.float32))
    (folder / cache).mkdir(exist_ok=True)
    text = pipeline.format(data=folder / "x.npy", cache=folder / cache)
    return text.replace("<", "{").replace(">", "}")


def foreign_parts(text):
    """The attributes and located ops that are not qopt's, in order."""
    attributes = re.findall(r"my\.\w+(?: = (?:\[.*?\]|[^,}]*))?", text)
    lines = [line for line in text.splitlines() if "my." in line and "loc(" in line]
    places = [re.findall(r"loc\(.*", line)[0] for line in lines]
    return attributes, [re.sub(r"\) ->.*", "", place) for place in places], text.count("tosa.")


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_foreign_ops_attributes_and_locations_stay(tmp_path, pipeline):
    flags = FOREIGN, "--mlir-print-debuginfo", "--mlir-print-local-scope"
    before = opt(model(0), *flags)
    after = opt(model(0), *flags, f"--pass-pipeline=builtin.module({spell(pipeline, tmp_path)})")
    assert [len(part) for part in foreign_parts(before)[:2]] == [10, 7]
    assert foreign_parts(after) == foreign_parts(before)
    assert re.search(r'"in":10:1\)\s*} loc\("in":11:1\)', after)
    assert "loc(unknown)" not in after


@pytest.mark.parametrize("pipeline", [*PIPELINES, "qopt-quantize,qopt-cpu-pipeline"])
def test_sibling_modules_in_parallel(tmp_path, pipeline):
    # Two of the modules are equal, so that they meet in the cache.
    source = "\n".join(model(seed, f"m{i}") for i, seed in enumerate([0, 0, 1, 2]))
    if "cpu" in pipeline:
        source = re.sub(r"tosa\.(\w+ %\w+ \S+) : \S+ ->", r"math.\1 :", source)

    def transform(cache, *flags):
        nested = f"builtin.module(builtin.module({spell(pipeline, tmp_path, cache)}))"
        done = tool("qopt-opt", FOREIGN, f"--pass-pipeline={nested}", *flags, stdin=source)
        return done.stdout, done.stderr

    assert transform("parallel") == transform("serial", "--mlir-disable-threading")


def test_the_planner_silences_no_other_module(tmp_path):
    # While some modules check their plans, others warn.
    source = "\n".join(model(seed, f"m{seed}") for seed in range(6))
    warn = "qopt-quantize<exclude=* include=nothing>"
    pipeline = spell(f"{warn},qopt-plan<{PLAN}>,{warn}", tmp_path)
    nested = f"--pass-pipeline=builtin.module(builtin.module({pipeline}))"
    assert tool("qopt-opt", FOREIGN, nested, stdin=source).stderr.count("'nothing'") == 12


def test_the_cache_sees_what_a_lowering_could(tmp_path):
    flag = f"--pass-pipeline=builtin.module({spell(PIPELINES[2], tmp_path)})"

    def count_entries(source):
        opt(source, FOREIGN, flag)
        return len(list((tmp_path / "cache").glob("moments/*")))

    first = count_entries(model(0))
    assert count_entries(model(0)) == first
    assert count_entries(model(0).replace("my.op", "my.op = 2")) > first


MATMUL = """%y = linalg.matmul ins(%x, %w : tensor<2x2xf32>, {weight})
    outs(%x : tensor<2x2xf32>) -> tensor<2x2xf32>"""
X = "tensor<2x2xf32>"


def test_no_inline_is_obeyed():
    source = f"""func.func private @layer(%x: {X}, %w: {X}) -> {X} attributes {{no_inline}} {{
      {MATMUL.format(weight=X)}
      return %y : {X}
    }}
    func.func @main(%x: {X}) -> {X} {{
      %w = arith.constant dense<1.0> : {X}
      %y = call @layer(%x, %w) : ({X}, {X}) -> {X}
      return %y : {X}
    }}"""
    done = tool("qopt-opt", "--qopt-quantize", stdin=source)
    assert done.stdout == opt(source)
    assert "is left in float: its weight is an argument" in done.stderr


def test_an_encoded_weight_keeps_its_type():
    weight = 'tensor<2x2xf32, "tiled">'
    source = f"""func.func @main(%x: {X}) -> {X} {{
      %w = arith.constant dense<1.0> : {weight}
      {MATMUL.format(weight=weight)}
      return %y : {X}
    }}"""
    done = tool("qopt-opt", "--qopt-quantize", stdin=source)
    assert done.stdout == opt(source)
    assert "its weight has an encoding" in done.stderr


def test_layers_in_foreign_regions_are_timed():
    source = f"""func.func @main(%x: {X}) {{
      "my.scope"() ({{
        %w = arith.constant dense<1.0> : {X}
        {MATMUL.format(weight=X)}
        "my.end"(%y) : ({X}) -> ()
      }}) : () -> ()
      return
    }}"""
    (layer,) = report(source, FOREIGN, "--qopt-analyze-speed")["layers"]
    assert layer["speed"]["ops"] == 2 * 2 * 2 * 2


def test_layers_outside_the_functions_get_a_warning():
    source = f"module {{ module {{ {Network(batch=1).ir()} }} }}"
    assert "'fc0' is not timed" in tool("qopt-opt", "--qopt-analyze-speed", stdin=source).stderr


def test_reports_on_the_standard_output_do_not_mix():
    source = "\n".join(f"module {{ {Network((8,) * 40, 1, i).ir()} }}" for i in range(8))
    nested = "builtin.module(builtin.module(qopt-analyze-size,qopt-report{format=json}))"
    text = opt(source, f"--pass-pipeline={nested}", "-o", "/dev/null")
    for _ in range(8):
        found, end = json.JSONDecoder().raw_decode(text)
        assert len(found["layers"]) == 39
        text = text[end:].lstrip()
