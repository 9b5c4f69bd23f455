"""Queues, checkpoints, failures and arrivals, against arithmetic and a naive scheduler."""

import numpy as np
import pytest

import fabric
from tests.support import star, write

LINK_BYTES_PER_S = 100e9 / 8 * 4096 / 4178
STORAGE = {"kind": "spine-leaf", "leaves": 1, "hosts_per_leaf": 4, "spines": 4, "storage": {"targets": 1}}


def job(ranks, seconds, arrival_s=0, **keys):
    """It sends next to nothing, so that its time is its compute."""
    return {"ranks": ranks, "compute": "1s", "size": 0, "iterations": seconds, "arrival": f"{arrival_s}s", **keys}


def run(topology, jobs, top=None, **keys):
    scenario = {"topology": topology, "engine": "flow", "jobs": jobs, "scheduler": keys}
    return fabric.run(scenario | (top or {}))


def column(result, key):
    return pytest.approx([job[key] for job in result.summary["jobs"]], rel=1e-3, abs=0.02)


QUEUED = [job(3, 100), job(4, 50, 10), job(1, 200, 20), job(1, 60, 30)]


def test_fifo_keeps_its_order():
    result = run(star(4), QUEUED)
    assert column(result, "start_s") == [0, 100, 150, 150]
    assert column(result, "wait_s") == [0, 90, 130, 120]
    assert column(result, "turnaround_s") == [100, 140, 330, 180]
    assert result.summary["makespan_s"] == pytest.approx(350, rel=1e-3)
    assert result.summary["scheduler"]["gpu_utilization"] == pytest.approx((300 + 200 + 200 + 60) / 4 / 350, rel=1e-3)


def test_backfill_passes_only_what_delays_nobody():
    assert column(run(star(4), QUEUED, queue="backfill"), "start_s") == [0, 100, 150, 30]
    cautious = [*QUEUED[:3], job(1, 60, 30, estimate="71s")]
    assert column(run(star(4), cautious, queue="backfill"), "start_s") == [0, 100, 150, 150]


def naive_starts(jobs, hosts):
    """EASY backfilling by counts, a second at a time."""
    starts, now = {}, 0
    while len(starts) < len(jobs):
        limit = None
        for index, (ranks, length, arrival) in enumerate(jobs):
            if index in starts or arrival > now:
                continue

            def free_at(time):
                return hosts - sum(jobs[each][0] for each, start in starts.items() if start + jobs[each][1] > time)

            if ranks > free_at(now):
                limit = limit or (next(time for time in range(now, 10**5) if free_at(time) >= ranks), ranks)
            elif not limit or now + length <= limit[0] or free_at(limit[0]) - ranks >= limit[1]:
                starts[index] = now
        now += 1
    return [starts[index] for index in range(len(jobs))]


@pytest.mark.parametrize("placement", ["packed", "random"])
def test_backfill_agrees_with_a_naive_scheduler(placement):
    random = np.random.default_rng(3)
    columns = random.integers(1, 9, 16), random.integers(50, 900, 16), np.sort(random.integers(0, 1500, 16))
    jobs = np.transpose(columns).tolist()
    result = run(star(8), [job(*each) for each in jobs], queue="backfill", placement=placement)
    expected = naive_starts(jobs, 8)
    assert expected != sorted(expected) and column(result, "start_s") == expected
    rows = result.allocations.rows(named=True)
    for at, one in enumerate(rows):
        for other in rows[:at]:
            if one["start_s"] < other["end_s"] and other["start_s"] < one["end_s"]:
                assert not set(one["hosts"]) & set(other["hosts"])


def test_the_clock_outlasts_the_engines():
    result = run(star(2), [job(2, 100 * 86_400 // 10, compute="10s")] * 2)
    assert column(result, "end_s") == [100 * 86_400, 200 * 86_400]


def test_a_duration_ends_the_run_and_a_warmup_is_left_out():
    result = run(star(4), QUEUED, {"duration": "160s", "warmup": "5s"})
    assert [job["end_s"] is None for job in result.summary["jobs"]] == [False, False, True, True]
    own = result.summary["scheduler"]
    assert own["turnaround_s"]["mean"] == pytest.approx((140 + 140 + 130) / 3, rel=1e-3) and own["unfinished"] == 2
    assert result.allocations["outcome"].to_list() == ["completed"] * 2 + ["unfinished"] * 2


def test_jobs_that_still_wait_count_with_what_they_have_waited_and_by_their_size():
    own = run(star(4), QUEUED, {"duration": "120s"}).summary["scheduler"]
    assert own["wait_s"]["mean"] == pytest.approx((0 + 90 + 100 + 90) / 4, rel=1e-3)
    keys = "min_ranks", "max_ranks", "jobs", "unfinished", "turnaround_s"
    assert [[size[key] for key in keys] for size in own["by_size"]] == [
        [1, 1, 2, 2, pytest.approx((100 + 90) / 2)],
        [3, 4, 2, 1, pytest.approx((100 + 110) / 2, rel=1e-3)],
    ]


def test_checkpoints_share_the_storage():
    keys, write_s = {"checkpoint": {"every": "30s", "size": "10GB"}}, 2 * 10e9 / LINK_BYTES_PER_S
    alone, both = run(STORAGE, [job(2, 100)], **keys), run(STORAGE, [job(2, 100)] * 2, **keys)
    assert column(alone, "checkpoints") == [3] and column(alone, "run_s") == [100 + 3 * write_s]
    assert column(both, "checkpoint_s") == [2 * 3 * write_s] * 2
    assert both.interference["delay_s"].to_list() == pytest.approx([3 * write_s] * 2, rel=0.01)


def test_training_goes_on_beside_a_checkpoint_in_the_background():
    write_s = 2 * 10e9 / LINK_BYTES_PER_S
    result = run(STORAGE, [job(2, 100)], checkpoint={"every": "30s", "size": "10GB", "background": True})
    assert column(result, "run_s") == [100] and column(result, "checkpoint_s") == [3 * write_s]


def test_jobs_starve_when_the_storage_cannot_feed_them():
    assert column(run(STORAGE, [job(2, 100)], data_rate="5GB/s"), "run_s") == [100]
    both = run(STORAGE, [job(2, 100)] * 2, data_rate="5GB/s")
    assert both.jobs["run_s"].to_list() == pytest.approx([100 * 20e9 / LINK_BYTES_PER_S] * 2, rel=0.01)
    assert set(both.interference.select("victim", "culprit").rows()) == {("job0", "job1"), ("job1", "job0")}


def test_a_failed_job_goes_back_to_its_checkpoint():
    failures = {"host_mtbf": "1200s", "restart_time": "7s", "repair_time": "11s"}
    result = run(STORAGE, [job(4, 20_000)], checkpoint={"every": "100s", "size": "1GB"}, failures=failures)
    storage_s, saved, rows = 4e9 / LINK_BYTES_PER_S, 0, result.allocations.rows(named=True)
    for number, row in enumerate(rows):
        useful_s = row["end_s"] - row["start_s"] - 7 * bool(number) - storage_s * bool(saved)
        if row["outcome"] == "failed":
            saved += 100 * max(useful_s // (100 + storage_s), 0)
            assert rows[number + 1]["start_s"] == pytest.approx(row["end_s"] + 11)
    assert useful_s == pytest.approx((20_000 - saved) / 100 * (100 + storage_s) - storage_s, abs=0.1)
    found = result.summary["jobs"][0]
    assert found["failures"] == len(rows) - 1 == pytest.approx(found["run_s"] / 300, rel=0.3)
    assert found["lost_s"] == pytest.approx(found["run_s"] - 20_000 - 199 * storage_s, abs=2)


def test_a_job_that_always_fails_first_is_stuck():
    summary = run(star(2), [job(2, 10_000, name="doomed")], failures={"host_mtbf": "10s"}).summary
    assert summary["status"] == "stuck" and "doomed failed 1,000 times" in summary["waiting"][0]


def test_generated_jobs_follow_their_distributions_and_rules():
    arrivals = {"jobs": 400, "over": "100d", "ranks": [1, 2], "weights": [3, 1], "duration": "1h", "spread": 0.5}
    traffic = [{"max_ranks": 1, "compute": "1s", "size": 0}, {"min_ranks": 2, "compute": "3s", "size": 0}]
    jobs = run(star(4), [], arrivals=arrivals, traffic=traffic).jobs
    means = [jobs[key].mean() for key in ("ranks", "run_s", "arrival_s")]
    assert means == pytest.approx([1.25, 3600, 50 * 86_400], rel=0.08)
    assert jobs["mean_iteration_s"].to_list() == pytest.approx((2 * jobs["ranks"] - 1).to_list(), rel=1e-3)


def test_a_log_gives_arrivals_and_a_rule_gives_traffic(tmp_path):
    write(
        tmp_path, "jobs.csv", "id,submit,duration,gpus,model\nb,1020,60,2,BERT-l\na,1000,90,2,vgg\nc,1,5,9,x\nd,1,0,1,x"
    )
    scenario = """
        topology = {kind = "star", hosts = 2}
        engine = "flow"
        [scheduler]
        log = {path = "jobs.csv", max_ranks = 2, speedup = 2}
        traffic = [{compute = "1s", size = 0}, {match = "bert*", compute = "2s", size = 0}]
    """
    result = fabric.run(write(tmp_path, "s.toml", scenario))
    assert result.jobs.select("name", "arrival_s", "iterations").rows() == [("a", 0, 90), ("b", 10, 30)]
    assert column(result, "end_s") == [90, 150]
    with pytest.raises(fabric.InputError, match=r"s.toml: scheduler.log: job c can never start: it needs 9 hosts"):
        fabric.run(tmp_path / "s.toml", settings={"scheduler.log.max_ranks": 9})


ARRIVALS = {"jobs": 1, "over": "1s", "ranks": [2], "duration": "1s"}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"jobs": [job(2, 1), job(5, 1, 99, name="whale")]}, "jobs.1: job whale can never start: it needs 5 hosts"),
        ({"jobs": [job(2, 1, name="a", hosts=[1, 7])]}, "job a: jobs.0: hosts: there is no host 7"),
        ({"jobs": [job(2, 1), job(2, 1, name="b", stragglers=[5])]}, "job b: jobs.1.stragglers"),
        ({"scheduler": {"data_rate": "1GB/s"}}, "has no storage"),
        ({"scheduler": None, "jobs": [job(2, 1, data_rate="1GB/s")]}, "jobs.0: job job0 has a data_rate, and"),
        ({"scheduler": None, "jobs": [job(2, 1, estimate="1s")]}, "jobs.0.estimate: needs the scheduler"),
        ({"hybrid": {"sample_hops": 10**6}}, "give scheduler.sample_hops instead"),
        ({"scheduler": {"reference": "other.toml"}}, "scheduler.reference: is for generated or logged jobs"),
        ({"flows": [{"src": 0, "dst": 1, "size": 1}]}, "flows: the scheduler runs only jobs"),
        ({"faults": [{"at": "1s", "host": 0}]}, "faults.0: under the scheduler"),
        ({"scheduler": {"arrivals": ARRIVALS, "traffic": [{"sise": 1}]}}, "traffic.0.sise: .* did you mean 'size'"),
        ({"scheduler": {"arrivals": ARRIVALS, "traffic": [{"size": 1, "min_ranks": 3}]}}, "no rule suits job job1"),
        ({"scheduler": {"arrivals": ARRIVALS | {"weights": [1, 2]}}}, "scheduler.arrivals.weights"),
    ],
)
def test_what_cannot_run_is_refused_by_name(keys, words):
    with pytest.raises(fabric.InputError, match=words):
        fabric.run({"topology": star(4), "engine": "flow", "jobs": [job(2, 1)], "scheduler": {}} | keys)
