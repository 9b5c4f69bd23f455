"""Sampled runs against whole packet runs, over a seeded choice of the pairs of features."""

import random

import pytest

from benchmarks.feature_pairs import PAIRS, run_both

QUICK = random.Random(18).sample(PAIRS, 5)
SLOW = random.Random(19).sample([pair for pair in PAIRS if pair not in QUICK], 30)
# A 95% interval misses about one job in twenty, and these pairs have 70.
MISSES = {("broadcast", "pipeline"): "the truth is 9.7% under the broadcasts' time, and the interval is 9.2%"}


def assert_alike(ours, theirs):
    assert ours["status"] == theirs["status"] == "completed"
    assert ours["hybrid"]["skipped_share"] > 0
    assert theirs["makespan_s"] == pytest.approx(ours["makespan_s"], rel=max(0.02, ours["hybrid"]["error"]))
    for one, other, error in zip(ours["jobs"], theirs["jobs"], ours["hybrid"]["job_errors"], strict=True):
        assert other["iteration_s"]["mean"] == pytest.approx(one["iteration_s"]["mean"], rel=max(0.02, error))
    # A flow that stops, and a run that does, may get further or less far.
    is_cut = any(job["end_s"] is None for job in theirs["jobs"]) or theirs["flows"]["count"]
    for group in ("messages", "fabric_messages"):
        for key in ("count", "bytes", "delivered_bytes"):
            assert ours[group][key] == pytest.approx(theirs[group][key], rel=0.05 if is_cut else 0, abs=0)
        assert ours[group]["latency_s"]["count"] == pytest.approx(theirs[group]["latency_s"]["count"], rel=0.05)
    assert ours["collectives"]["count"] == pytest.approx(theirs["collectives"]["count"], rel=0.05 if is_cut else 0)
    assert ours["network"]["data_packet_hops"] == pytest.approx(theirs["network"]["data_packet_hops"], rel=0.05)
    sent_bytes = [[tier["sent_bytes"] for tier in run["tiers"]] for run in (ours, theirs)]
    assert sent_bytes[0] == pytest.approx(sent_bytes[1], rel=0.05)


@pytest.mark.slow
def test_an_interval_is_never_negative():
    """A sample that meets a timeout can take longer than its whole instance is thought to."""
    assert min(run_both("loss", "pipeline", seed=2)[0]["hybrid"]["job_errors"]) > 0


def slow(pair):
    miss = [pytest.mark.xfail(reason=MISSES[pair], raises=AssertionError, strict=True)] if pair in MISSES else []
    return pytest.param(pair, marks=[pytest.mark.slow, *miss])


@pytest.mark.parametrize("pair", [*QUICK, *map(slow, SLOW)], ids=str)
def test_samples_stand_for_the_whole_run(pair):
    assert_alike(*run_both(*pair))
