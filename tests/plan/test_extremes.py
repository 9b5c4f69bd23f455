"""Any small scenario gives a sane result or an `InputError`."""

import math

import pytest

import fabric
from tests.plan.extremes import extreme_scenario


def numbers_in(value):
    if isinstance(value, dict | list):
        return [each for item in (value.values() if isinstance(value, dict) else value) for each in numbers_in(item)]
    return [value] if isinstance(value, int | float) else []


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_values_and_odd_mixes_run_or_are_refused():
    seeds, refused = range(50), 0
    for seed in seeds:
        try:
            summary = fabric.run(extreme_scenario(seed)).summary
        except fabric.InputError:
            refused += 1
            continue
        assert all(0 <= number < math.inf for number in numbers_in(summary)), seed
        assert summary["status"] == "completed" or summary["waiting"], seed
    assert refused < len(seeds) / 2


def test_jobs_that_meet_may_outlast_the_engines_clock():
    job = {"ranks": 2, "placement": "spread", "compute": "1d", "size": "1MB", "iterations": 50}
    topology = {"kind": "spine-leaf", "leaves": 2, "hosts_per_leaf": 2, "spines": 1}
    summary = fabric.run({"topology": topology, "engine": "flow", "jobs": [job, job], "scheduler": {}}).summary
    assert summary["makespan_s"] == pytest.approx(50 * 86_400)


def test_a_job_that_starves_for_ever_is_stuck():
    """Its data comes 200,000 times too slowly."""
    topology = {"kind": "spine-leaf", "leaves": 1, "hosts_per_leaf": 2, "storage": {"targets": 1, "read_rate": "1Mbps"}}
    job = {"ranks": 2, "compute": "1s", "size": 1, "data_rate": "100Gbps", "iterations": 10**6}
    summary = fabric.run({"topology": topology, "engine": "flow", "jobs": [job], "scheduler": {}}).summary
    assert (summary["status"], summary["waiting"]) == ("stuck", ["Time ran past its limit of 100 years."])


def test_a_host_with_no_link_cannot_be_slowed():
    scenario = {"topology": {"kind": "torus", "shape": [1]}, "jobs": [{"ranks": 1, "size": 1}]}
    with pytest.raises(fabric.InputError, match="above the link's own"):
        fabric.run(scenario | {"faults": [{"host": 0, "rate": "1Gbps"}]})
