"""A few of the random models that `random_modules.py` runs at length."""

import pytest

from random_graphs import Graph
from random_modules import TARGETS, problems, report


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 120))]
)
def test_targets_agree_with_numpy(seed):
    if faults := report(seed, TARGETS):
        pytest.fail(faults, pytrace=False)


@pytest.mark.parametrize(
    ("right", "wrong"), [("arith.maximumf", "arith.minimumf"), ("math.roundeven", "math.round")]
)
def test_a_wrong_op_is_noticed(right, wrong):
    graphs = (each for each in map(Graph, range(60)) if right in each.text())
    found = (problems(g, ["reference"], lambda text: text.replace(right, wrong)) for g in graphs)
    assert "are wrong" in next(filter(None, found))[0]


def test_every_step_is_drawn():
    assert {step for seed in range(40) for step in Graph(seed).steps} == set(Graph.STEPS)
