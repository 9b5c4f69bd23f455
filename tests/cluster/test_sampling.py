"""Jobs that share links: against full simulations, and against arithmetic."""

import pytest
from matplotlib.figure import Figure
from rich.console import Console

import fabric
from fabric.report.run import run_page
from fabric.report.terminal import rendered
from fabric.study.execute import Observer
from fabric.study.run import load_run_and_save
from tests.support import assert_same_results, star, write

ONE_UPLINK = {"kind": "spine-leaf", "leaves": 2, "hosts_per_leaf": 4, "spines": 1}
LINK_BYTES_PER_S = 100e9 / 8 * 4096 / (4178 + 86)  # with the ACKs of the other direction


def pair(host, compute, size, iterations, **keys):
    """A ring of two, which sends its size each way over the uplink."""
    return {"hosts": [host, host + 4], "compute": compute, "size": size, "iterations": iterations, **keys}


def turnarounds_s(result):
    return result.jobs["turnaround_s"].to_list()


@pytest.mark.parametrize("policy", ["pfc", "dcqcn"])
def test_turnaround_is_within_two_percent_of_a_full_simulation(policy):
    jobs = [pair(0, "30us", "1MB", 700), pair(1, "110us", "1500kB", 400, arrival="7ms")]
    scenario = {"topology": ONE_UPLINK, "policy": policy, "jobs": jobs, "output": {"max_rows": 0}}
    full, sampled = fabric.run(scenario), fabric.run(scenario | {"scheduler": {}})
    assert turnarounds_s(sampled) == pytest.approx(turnarounds_s(full), rel=0.02)
    assert min(sampled.jobs["slowdown"]) > 1.15
    assert sampled.summary["messages"]["count"] == full.summary["messages"]["count"]


def test_short_jobs_are_simulated_in_full():
    jobs = [pair(0, "200us", "1MB", 9), pair(1, "50us", "3MB", 2, arrival="300us")]
    jobs += [pair(2, "0us", "500kB", 1, arrival="0.5ms"), pair(3, "90us", "2MB", 4, arrival="1.9ms")]
    full = fabric.run({"topology": ONE_UPLINK, "jobs": jobs})
    sampled = fabric.run({"topology": ONE_UPLINK, "jobs": jobs, "scheduler": {}})
    assert turnarounds_s(sampled) == pytest.approx(turnarounds_s(full), rel=1e-6)
    assert sampled.jobs["exposed_comm_s"].to_list() == pytest.approx(full.jobs["exposed_comm_s"].to_list(), rel=0.01)
    delays_s = sampled.jobs["run_s"] - sampled.jobs["alone_s"]
    assert sampled.interference["delay_s"].sum() == pytest.approx(delays_s.sum(), rel=0.05)


def test_samples_take_the_paths_of_the_whole_scenario():
    jobs = [pair(host, "0us", "1MB", 120, arrival="1s" if host == 0 else "0s") for host in range(4)]
    found = set()
    for seed in range(3):
        scenario = {"topology": ONE_UPLINK | {"spines": 3}, "engine": "flow", "jobs": jobs, "seed": seed}
        full = turnarounds_s(fabric.run(scenario))
        assert turnarounds_s(fabric.run(scenario | {"scheduler": {}})) == pytest.approx(full, rel=0.02)
        found.add(tuple(round(each / full[0]) for each in full))
    assert len(found) > 1


def test_jobs_of_one_period_keep_their_offset():
    period_s = 300e-6 + 1e6 / LINK_BYTES_PER_S + 12e-6  # with the latency of two steps and an ACK
    arrivals = {1: "0s", 2: f"{400.5 * period_s:.9f}s"}
    jobs = [
        pair(0, "300us", "1MB", 700),
        *(pair(host, "300us", "1MB", 110, arrival=at) for host, at in arrivals.items()),
    ]
    scenario = {"topology": ONE_UPLINK, "engine": "flow", "jobs": jobs}
    full = turnarounds_s(fabric.run(scenario))
    assert turnarounds_s(fabric.run(scenario | {"scheduler": {}})) == pytest.approx(full, rel=0.02)
    assert full[1] > 1.1 * full[2]


def test_two_jobs_out_of_step_follow_arithmetic():
    jobs = [pair(0, "30ms", "100MB", 10**5), pair(1, "50ms", "400MB", 10**6), {"hosts": [2, 3], "size": "1MB"}]
    result = fabric.run({"topology": ONE_UPLINK, "engine": "flow", "jobs": jobs, "scheduler": {}})
    own_s, other_s = 100e6 / LINK_BYTES_PER_S, 400e6 / LINK_BYTES_PER_S
    delay_s, found = own_s * other_s / (0.05 + other_s), result.summary["jobs"][0]
    assert found["iteration_s"] == pytest.approx(
        {"count": 10**5, "mean": 0.03 + own_s + delay_s, "p50": 0.03 + own_s}
        | dict.fromkeys(("p95", "p99", "p999", "max"), 0.03 + 2 * own_s),
        rel=0.005,
    )
    assert found["exposed_comm_s"] == pytest.approx(10**5 * (own_s + delay_s), rel=0.01)
    assert result.interference.filter(victim="job0").select("culprit", "delay_s").rows() == [
        ("job1", pytest.approx(10**5 * delay_s, abs=found["run_error_s"]))
    ]
    assert found["run_error_s"] < 0.01 * found["run_s"]
    assert "job2" not in result.interference["culprit"]


def alone_and_scheduled(scenario):
    return [turnarounds_s(fabric.run(scenario | more)) for more in ({}, {"scheduler": {}})]


@pytest.mark.parametrize("lossy", [1, 5])
def test_a_sample_does_not_stand_for_hosts_with_another_fault(lossy):
    jobs = [{"hosts": list(range(at, at + 4)), "iterations": 50, "compute": "100us", "size": "1MB"} for at in (0, 4)]
    full, sampled = alone_and_scheduled(
        {"topology": ONE_UPLINK, "jobs": jobs, "faults": [{"host": lossy, "loss_rate": 0.01}]}
    )
    assert max(full) > 1.5 * min(full) and sampled == pytest.approx(full, rel=0.02)


def test_a_priority_holds_for_all_of_a_long_job():
    jobs = [pair(0, "0us", "1MB", 10**7, traffic_class="urgent"), pair(1, "0us", "1MB", 10**7)]
    scenario = {"topology": ONE_UPLINK, "policy": "pfc", "jobs": jobs, "scheduler": {}, "duration": "10min"}
    plain = fabric.run(scenario, settings={"network.classes.urgent.priority": 0}).jobs["mean_iteration_s"]
    urgent = fabric.run(scenario, settings={"network.classes.urgent.priority": 1}).jobs["mean_iteration_s"]
    assert plain[0] == pytest.approx(2e6 / LINK_BYTES_PER_S + 12e-6, rel=0.02) and urgent[0] < 0.65 * plain[0]


LONG = {"topology": star(8), "scheduler": {"arrivals": {"jobs": 3, "over": "1h", "ranks": [2], "duration": "1h"}}}


def test_the_policy_sets_the_pace_of_a_job_that_is_alone(tmp_path):
    policy = write(tmp_path, "tenth.py", "def on_start(conn):\n    conn.rate_bps = conn.line_rate_bps / 10\n")
    found = fabric.run(LONG, policy=policy).jobs["mean_iteration_s"].to_list()
    assert found == pytest.approx([0.2 + 10 * 100e6 / (100e9 / 8 * 4096 / 4178)] * 3, rel=0.01)


def test_a_pause_storm_leaves_the_cluster_stuck():
    summary = fabric.run(LONG | {"faults": [{"host": 0, "pause_storm": True}]}).summary
    assert summary["status"] == "stuck" and "pause storm" in " ".join(summary["waiting"])


def test_jobs_that_come_later_or_share_nothing_change_no_earlier_job():
    jobs = [pair(0, "30us", "200kB", 10**5), pair(1, "70us", "300kB", 10**4, arrival="1s")]
    others = [{"hosts": [2, 3], "size": "1MB", "iterations": 10**5}]
    others += [{"ranks": 1, "compute": "1s", "size": 0, "arrival": "1d"}] * 200
    few, many = (fabric.run({"topology": ONE_UPLINK, "jobs": each, "scheduler": {}}) for each in (jobs, jobs + others))
    assert few.jobs["slowdown"][1] > 1.02 and many.jobs.head(2).equals(few.jobs)


def test_queued_jobs_cost_in_proportion_and_each_message_counts_once():
    def summary(count):
        jobs = [pair(at % 4, "10us", "100kB", 3 + at % 5) for at in range(count)]
        return fabric.run({"topology": ONE_UPLINK, "jobs": jobs, "scheduler": {}}).summary

    few, many = summary(20), summary(80)
    assert many["messages"]["count"] == 4 * sum(3 + at % 5 for at in range(80))  # two steps from each of two ranks
    assert many["scheduler"]["sampling"]["simulated_hops"] < 5 * few["scheduler"]["sampling"]["simulated_hops"]


def visits(count):
    jobs = [pair(0, "30us", "200kB", 10**6, name="$host$ [b]")]
    jobs += [pair(1 + at % 3, "70us", "300kB", 10**4, arrival=f"{1 + 3 * at}s") for at in range(count)]
    return {"topology": ONE_UPLINK, "policy": "pfc", "jobs": jobs, "scheduler": {"precision": 0.05}}


@pytest.fixture(scope="module")
def visited():
    return fabric.run(visits(5))


def test_the_same_work_on_the_same_hosts_is_not_simulated_again():
    result = fabric.run(LONG, settings={"scheduler.arrivals.over": "1000d"})
    assert result.samples["uses"].to_list() == [3]
    assert result.summary["scheduler"]["sampling"]["simulated_s"] < sum(result.jobs["run_s"]) / 10


def test_threads_change_nothing_and_a_stored_result_loads_back(visited, tmp_path):
    fabric.run(visits(5), threads=2, out=tmp_path)
    loaded = fabric.load(tmp_path)
    assert_same_results(visited, loaded)
    assert all(
        getattr(loaded, name).equals(getattr(visited, name)) for name in ("allocations", "interference", "samples")
    )
    assert turnarounds_s(fabric.run(tmp_path / "scenario.toml")) == turnarounds_s(visited)


def test_the_page_and_the_chart(visited):
    console = Console(width=80, record=True)
    console.print(rendered(run_page(visited.summary)))
    assert "$host$ [b] delayed job1" in console.export_text()
    ax = Figure().subplots()
    assert fabric.plot_gantt(visited, ax=ax) is ax.figure
    assert len(ax.collections[0].get_paths()) == 2 * 6  # each job has two hosts that are not neighbours
    assert ax.get_xlim() == (0, pytest.approx(visited.summary["makespan_s"]))


def test_ctrl_c_keeps_what_had_finished():
    class Impatient(Observer):
        def on_progress(self, share, now_s):
            if share:
                raise KeyboardInterrupt

    result = load_run_and_save(visits(2), {}, 1, None, Impatient())
    assert result.summary["status"] == "interrupted"
    assert result.allocations["outcome"].to_list() == ["unfinished", "completed"]
