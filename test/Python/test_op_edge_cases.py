"""Empty tensors, bad scales at run time, and codes in files."""

import numpy as np
import pytest

import op_cases as chains
from engines import ENGINES, check, engines_except, raw_results
from op_cases import Case, single
from oracle import F32, Scheme
from support import run

U8 = Scheme("u8", affine=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_empty_tensors_with_a_short_block(engine):
    rows, tiles = Scheme("u4", affine=True, axis=1, block=4), Scheme("i3", block=(2, 4))
    calls = [{"x": np.zeros(shape, F32)} for shape in ((3, 0), (0, 5))]
    cases = [
        single(chains.every_step, rows, **calls[1]),
        single(chains.dynamic_pack, rows, **calls[1]),
        single(chains.dynamic_pack, tiles, **calls[0]),
    ]
    if engine != "folder":
        cases += [Case(chains.dynamic_pack, each, (None, None), calls) for each in (rows, tiles)]
    shapes = [[array.shape for array in results] for results in check(cases, engine)]
    assert shapes[1:3] == [[(0, 3), (0, 2), (0, 2)], [(3, 0), (2, 0)]]


@pytest.mark.parametrize("engine", engines_except("folder"))
def test_bad_run_time_scale_does_not_trap(engine):
    x = np.linspace(-3, 3, 77, dtype=F32)
    calls = [{"x": x, "parameters": [scale]} for scale in F32([0, -1, np.nan, np.inf])]
    cases = [
        Case(chains.quantize, Scheme(name), x.shape, calls) for name in ("i8", "nf4", "f8E5M2")
    ]
    assert [result.shape for result in raw_results(cases, engine)] == [x.shape] * 12


@pytest.mark.parametrize("scheme", [Scheme("i4"), Scheme("u4", affine=True), U8], ids=str)
def test_files_hold_codes_by_value(scheme):
    case = single(chains.dynamic_quantize, scheme, x=F32([-1, -0.25, 0, 3]))
    (call,) = case.calls
    expected = case.expected(call)
    results = run(case.write("main")[0], call["x"], results=len(expected))
    for got, want in zip(results, expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
