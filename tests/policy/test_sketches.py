"""Policies of other families fit the API, and do through it what their designs promise."""

import math
from pathlib import Path

import pytest

from tests.support import flow, run, star

SKETCHES = Path(__file__).parent / "sketches"


def sketch(name, **params):
    return {"name": str(SKETCHES / f"{name}.py"), name: params}


def test_a_policy_leaves_a_path_that_collides():
    topology = {"kind": "spine-leaf", "leaves": 2, "spines": 4, "hosts_per_leaf": 2}
    keys = {"flows": [flow(0, 2, "50MB"), flow(1, 3, "50MB")], "network": {"ecn": {"kmin": "20kB", "kmax": "40kB"}}}
    seed = next(seed for seed in range(50) if run(topology, seed=seed, **keys).summary["makespan_s"] > 8e-3)
    summary = run(topology, sketch("repath"), seed=seed, **keys).summary
    assert summary["messages"]["delivered_bytes"] == 100_000_000
    assert summary["makespan_s"] < 4.5e-3


def test_a_neural_network_takes_its_weights_from_the_scenario():
    policy = sketch("network", hidden=[[0, 0]] * 3, output=[-1, 0.5, -0.25])
    result = run(star(2), policy, flows=[flow(0, 1, "5MB")])
    assert result.rate_series["rate_bps"][-1] == pytest.approx(100e9 / (1 + math.exp(0.75 * math.tanh(1))))
    assert result.summary["network"]["cnps"] == pytest.approx(result.summary["makespan_s"] / 4.2e-6, rel=0.1)
