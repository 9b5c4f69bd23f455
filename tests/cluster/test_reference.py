"""A logged or generated job has the same work, whatever it then runs on."""

import pytest

import fabric
from tests.support import star, write

ARRIVALS = {"jobs": 4, "over": "1h", "ranks": [2], "duration": "1h", "spread": 0}
SCENARIO = {
    "topology": star(8),
    "engine": "flow",
    "scheduler": {"arrivals": ARRIVALS, "traffic": [{"compute": "100ms", "size": "1GB"}]},
}
SLOW = {"topology.link_rate": "25Gbps"}


def iteration_s(rate_bps):
    """A ring of two sends its size each way, with the ACKs of the other direction."""
    return 0.1 + 1e9 / (rate_bps / 8 * 4096 / (4178 + 86))


def assert_work_of(rate_bps, result, runs_at_bps):
    assert result.jobs["iterations"].to_list() == pytest.approx([3600 / iteration_s(rate_bps)] * 4, rel=1e-3)
    run_s = 3600 * iteration_s(runs_at_bps) / iteration_s(rate_bps)
    assert result.jobs["run_s"].to_list() == pytest.approx([run_s] * 4, rel=1e-3)


def test_a_setting_changes_the_machine_and_not_the_work(tmp_path):
    assert_work_of(100e9, fabric.run(SCENARIO, settings=SLOW, out=tmp_path), 25e9)
    assert_work_of(100e9, fabric.run(tmp_path / "scenario.toml"), 25e9)


def test_so_do_variants_other_scenarios_and_swept_values():
    slow = SCENARIO | {"name": "slow", "topology": star(8) | {"link_rate": "25Gbps"}}
    for study in (
        fabric.compare(SCENARIO | {"variants": {"slow": SLOW, "same": {}}}),
        fabric.compare([SCENARIO | {"name": "fast"}, slow]),
        fabric.sweep(SCENARIO, {"topology.link_rate": ["25Gbps", "100Gbps"]}),
    ):
        fast_run, slow_run = sorted(study.runs, key=lambda run: run.summary["makespan_s"])
        assert_work_of(100e9, fast_run, 100e9)
        assert_work_of(100e9, slow_run, 25e9)


def test_a_fault_that_is_written_in_the_scenario_takes_no_work_away():
    jobs = fabric.run(SCENARIO | {"faults": [{"host": 0, "rate": "5Gbps"}]}).jobs
    assert jobs["iterations"].to_list() == pytest.approx([3600 / iteration_s(100e9)] * 4, rel=1e-3)
    assert jobs["run_s"].max() > 5 * 3600 and jobs["run_s"].min() == pytest.approx(3600, rel=1e-3)


def test_a_key_names_another_reference(tmp_path):
    path = write(
        tmp_path, "old.toml", 'topology = {kind = "star", hosts = 2, link_rate = "25Gbps"}\n[[jobs]]\nsize = 0'
    )
    result = fabric.run(SCENARIO, settings={"scheduler.reference": str(path)})
    assert_work_of(25e9, result, 100e9)
    assert result.summary["scheduler"]["reference"].startswith("old")


def test_a_rule_with_jitter_suits_jobs_of_one_rank():
    keys = {"arrivals": ARRIVALS | {"ranks": [1]}, "traffic": [{"compute": "1s", "size": 0, "jitter": 0.05}]}
    assert fabric.run(SCENARIO | {"scheduler": keys}).jobs["run_s"].to_list() == pytest.approx([3600] * 4, rel=0.01)
