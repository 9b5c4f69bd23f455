"""The forecast of a run's time, and the traffic that is too much for an engine."""

import pytest

import fabric
from fabric import InputError
from fabric.plan.forecast import estimate_effort, forecast
from fabric.plan.prepare import prepare
from tests.support import star


def forecast_of(**keys):
    return forecast(prepare(fabric.load({"topology": star(8), "policy": "none"} | keys)).plan)


def test_a_long_run_is_foreseen_and_a_faster_engine_suggested():
    jobs = [{"ranks": 8, "size": "10GB", "iterations": 1000}]  # 3.4e10 packets, in 112,000 messages
    assert 'hours of CPU time. With engine = "auto"' in forecast_of(jobs=jobs, engine="packet")
    assert forecast_of(jobs=jobs, engine="flow") is forecast_of(jobs=jobs, duration="1ms") is None
    assert "engine" not in forecast_of(jobs=[jobs[0] | {"iterations": 20}], engine="packet")
    assert "minutes" in forecast_of(flows=[{"src": 0, "dst": 1}], duration="100s")


def test_what_is_too_much_depends_on_the_engine():
    jobs = [{"ranks": 8, "size": "10GB", "iterations": 10_000}]
    with pytest.raises(InputError, match=r'packets, which would take days.* engine = "flow"'):
        forecast_of(jobs=jobs, engine="packet")
    assert forecast_of(jobs=jobs, engine="flow") is forecast_of(jobs=jobs) is None
    with pytest.raises(InputError, match=r"flows\.\d+\.size: .* packets, which would take days"):
        forecast_of(flows=[{"src": 0, "dst": 1, "size": "10TB"}] * 50)  # flows are not sampled
    ring = {"ranks": 1024, "size": 1, "iterations": 10**6}
    with pytest.raises(InputError, match=r"jobs\.0\.iterations: .* operations, which would take days on any engine"):
        forecast_of(topology=star(8192), jobs=[ring | {"ranks": 8192, "iterations": 10**7}], engine="flow")
    assert "minutes" in forecast_of(topology=star(1024), jobs=[ring], engine="flow")  # it is sampled


ENDLESS = {"ranks": 8, "size": "1MB", "iterations": 10**7}


@pytest.mark.parametrize(
    "keys",
    [
        {"jobs": [ENDLESS | {"compute": "1ms"}], "duration": "20ms"},
        {"jobs": [ENDLESS | {"size": 8}], "duration": "1ms"},
        {"flows": [{"src": src, "dst": 7} for src in range(7)], "duration": "1ms"},
        {"flows": [{"src": src, "dst": 7, "stop": "1ms"} for src in range(7)]},
        {"flows": [{"src": 0, "dst": 1, "size": "1MB"}, {"src": 2, "dst": 3, "start": "2ms"}], "duration": "1ms"},
        {"topology": {"kind": "rail", "servers": 2}, "flows": [{"src": 0, "dst": 8}], "duration": "1ms"},
    ],
)
def test_a_run_that_is_cut_short_is_expected_to_send_about_what_it_does(keys):
    scenario = {"topology": star(8), "engine": "flow"} | keys
    if "jobs" in keys:
        scenario["output"] = {"max_rows": "all"}
    expected_bytes = estimate_effort(prepare(fabric.load(scenario)).plan).size_bytes.sum()
    assert 0.99 <= expected_bytes / fabric.run(scenario).summary["messages"]["delivered_bytes"] < 1.5


@pytest.mark.parametrize(("iterations", "engine", "warnings"), [(1, "packet", 1), (10_000, "hybrid", 0)])
def test_the_hybrids_keys_are_unused_only_if_auto_comes_to_packets(iterations, engine, warnings):
    jobs = [{"ranks": 8, "size": "100MB", "iterations": iterations}]
    prepared = prepare(fabric.load({"topology": star(8), "jobs": jobs, "hybrid": {"sample_hops": 10**6}}))
    assert prepared.plan.engine == engine
    assert sum("hybrid.sample_hops is unused" in note for note in prepared.assumptions) == warnings
