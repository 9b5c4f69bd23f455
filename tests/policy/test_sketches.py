"""Policies of other families fit the API, and do through it what their designs promise."""

import math
from pathlib import Path

import polars as pl
import pytest

from tests.support import flow, incast, run, star

SKETCHES = Path(__file__).parent / "sketches"


def sketch(name, **params):
    return {"name": str(SKETCHES / f"{name}.py"), name: params}


@pytest.mark.parametrize("target_us", [20, 60])
def test_a_window_holds_the_delay_at_its_target(target_us):
    result = run(star(9), sketch("swift", target=f"{target_us}us"), flows=incast(8, "20MB"))
    queue = result.port_series.filter(pl.col("time_s").is_between(2e-3, 8e-3), peer="host8")["max_queue_bytes"]
    assert queue.mean() / 12.5e3 == pytest.approx(target_us + 2 - 4.7, rel=0.25)
    assert result.summary["makespan_s"] == pytest.approx(12.8e-3 * 4178 / 4096, rel=0.02)


def test_a_receiver_grants_rates():
    flows = [*incast(4, "4MB")[:3], flow(3, 4, "12MB")]
    result = run(star(5), sketch("dart"), flows=flows)
    rates = result.rate_series.filter(flow=3)
    assert set(rates.filter(pl.col("time_s").is_between(0.1e-3, 1.2e-3))["rate_bps"]) == {25e9}
    assert set(rates.filter(pl.col("time_s") > 1.5e-3)["rate_bps"]) == {100e9}
    # Its one header field costs four bytes a packet.
    assert result.ports.filter(node="host3")["sent_bytes"][0] == 12_000_000 + math.ceil(12e6 / 4096) * (82 + 4)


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
