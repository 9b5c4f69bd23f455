"""The engine must agree with the oracle to the picosecond and the byte."""

from collections import Counter
from functools import cache

import pytest

import fabric
from tests.oracle.policies import FILES
from tests.oracle.scenarios import COLLECTIVES, random_scenario
from tests.oracle.simulator import COUNTERS, PORT_TOTALS, Simulator

SEEDS = range(80)
EVERYWHERE = [
    *COLLECTIVES,
    *("star", "spine-leaf", "fat-tree", "torus", "mesh", "graph"),
    *("marks", "echoed marks", "cnps", "timers", "receiver timers", "new paths", "stops", "cut short"),
    *("corrupt data", "corrupt ack", "naks", "duplicates", "timeouts", "retransmits"),
]
MECHANISMS = {
    "pfc": [*EVERYWHERE, "pauses_sent", "paused_ps", "overflows", "upper lanes"],
    "credit": [*EVERYWHERE, "credit stalls", "upper lanes"],
    "none": [*EVERYWHERE, "overflows"],
}


def ps(time_s):
    return None if time_s is None else round(time_s * 1e12)


def run_engine(scenario):
    """The engine's result, in the oracle's form."""
    result = fabric.run(scenario)
    jobs = [job["name"] for job in result.summary["jobs"]]

    def message(row):
        job = -1 - row["flow"] if row["job"] is None else jobs.index(row["job"])
        times_ps = (ps(row[name]) for name in ("posted_s", "arrived_s", "acknowledged_s"))
        return job, row["iteration"], row["src"], row["dst"], row["size_bytes"], *times_ps

    def spans(table):
        rows = table.sort("iteration").to_dicts()
        return [[(ps(row["start_s"]), ps(row["end_s"])) for row in rows if row["job"] == job] for job in jobs]

    return {
        "completed": result.summary["status"] == "completed",
        "messages": Counter(map(message, result.messages.to_dicts())),
        "collectives": spans(result.collectives),
        "iterations": spans(result.iterations),
        "ports": [
            {name: row[name] for name in PORT_TOTALS} | {"paused_ps": ps(row["paused_s"])}
            for row in result.ports.to_dicts()
        ],
        "counters": {name: result.summary["network"][name] for name in COUNTERS},
    }


def run_oracle(scenario):
    """Its result, and a count of everything that the scenario brought into play."""
    simulator = Simulator(scenario)
    result = simulator.run()
    seen = sum(map(Counter, [simulator.seen, result["counters"], *result["ports"]]), Counter())
    seen.update([scenario["topology"]["kind"], *(job["collective"] for job in scenario.get("jobs", []))])
    return result, seen


@cache
def run_oracle_on_seed(seed, flow_control):
    return run_oracle(random_scenario(seed, flow_control))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("flow_control", MECHANISMS)
def test_random_scenario(flow_control, seed):
    expected, _ = run_oracle_on_seed(seed, flow_control)
    assert run_engine(random_scenario(seed, flow_control)) == expected


@pytest.mark.parametrize("flow_control", MECHANISMS)
def test_random_scenarios_exercise_every_mechanism(flow_control):
    seen = sum((run_oracle_on_seed(seed, flow_control)[1] for seed in SEEDS), Counter())
    assert [mechanism for mechanism in MECHANISMS[flow_control] if not seen[mechanism]] == []


def incast(policy, **network):
    return {
        "topology": {"kind": "star", "hosts": 5},
        "network": network,
        "policy": policy,
        "flows": [{"src": src, "dst": 0, "size": 600_000} for src in range(1, 5)],
    }


def ring_shift(**network):
    """Every link of the ring carries packets that wait for the next link."""
    return {
        "topology": {"kind": "torus", "shape": [7], "link_delay": "100ns"},
        "network": network,
        "policy": {"name": "none"},
        "flows": [{"src": src, "dst": (src + 3) % 7, "size": 400_000} for src in range(7)],
    }


def pipeline(collective):
    return {
        "topology": {"kind": "star", "hosts": 4},
        "policy": {"name": "none"},
        "jobs": [{"hosts": [2, 0, 3, 1], "collective": collective, "size": 3 * 128 * 1024 + 2, "iterations": 2}],
    }


def echo(window_bytes):
    return {"name": str(FILES / "echo.py"), "echo": {"window": window_bytes, "step": 4096, "reroutes": False}}


TIGHT_PFC = {"xoff": 9000}
RARE_CASES = {
    "default marking under PFC": (incast(echo(10**7), pfc={"alpha": 0.01}), "echoed marks"),
    "default marking with no flow control": (incast(echo(10**7), flow_control="none"), "echoed marks"),
    "giving up": (incast({"name": "none"}, loss_rate=0.9), "giving up"),
    "deadlock under PFC": (ring_shift(virtual_channels=1, pfc=TIGHT_PFC), "standstill"),
    "deadlock under credits": (ring_shift(virtual_channels=1, flow_control="credit"), "standstill"),
    "dateline under PFC": (ring_shift(pfc=TIGHT_PFC), "upper lanes"),
    "dateline under credits": (ring_shift(flow_control="credit"), "upper lanes"),
    "broadcast in parts": (pipeline("broadcast"), "broadcast"),
    "reduce in parts": (pipeline("reduce"), "reduce"),
}


@pytest.mark.parametrize(("scenario", "mechanism"), RARE_CASES.values(), ids=RARE_CASES)
def test_case_that_random_scenarios_seldom_reach(scenario, mechanism):
    expected, seen = run_oracle(scenario)
    assert seen[mechanism]
    assert run_engine(scenario) == expected


def test_a_nak_does_not_swallow_a_mark():
    scenario = incast(echo(60_000), loss_rate=0.02, ecn={"kmin": 0, "kmax": 100_000, "pmax": 0.5})
    expected, seen = run_oracle(scenario)
    assert seen["marks behind a NAK"]
    assert run_engine(scenario) == expected
