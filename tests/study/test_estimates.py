import copy
import csv
import io

import numpy as np
import pytest

import fabric
from fabric.report.comparison import comparison_page
from fabric.study.estimates import statistics_of
from fabric.study.table import as_csv, data_frame
from tests.report.test_terminal import STAR, words

NOISE_MS = [10, 50, 20, 90, 30, 70]


@pytest.fixture(scope="module")
def one_run():
    return fabric.compare(STAR | {"jobs": [{"ranks": 2, "size": 1}]}).summary


def made_up(one_run, times_ms):
    """From {(policy, mtu): a turnaround for each seed}."""
    runs = []
    for (policy, mtu), times in times_ms.items():
        for seed, time_ms in enumerate(times):
            run = copy.deepcopy(one_run["runs"][0]) | {"policy": policy, "seed": seed, "varied": {"mtu": mtu}}
            run["settings"], run["jobs"][0]["turnaround_s"] = {"policy.name": policy, "seed": seed}, time_ms / 1000
            runs.append(run)
    return one_run | {"runs": runs} | statistics_of(runs)


def differences(summary, measure="turnaround_s"):
    return [each for each in summary["differences"] if each["measure"] == measure]


def test_pairing_finds_a_difference_far_smaller_than_the_spread(one_run):
    steady, shuffled = np.add(NOISE_MS, 4.5).tolist(), np.add(NOISE_MS[::-1], 4.5).tolist()
    summary = made_up(one_run, {("a", 1): NOISE_MS, ("b", 1): steady, ("c", 1): shuffled})
    clear, unclear = differences(summary)
    assert [clear[key] for key in ("difference", "low", "high", "relative")] == pytest.approx([4.5e-3] * 3 + [0.1])
    assert (clear["verdict"], unclear["verdict"]) == ("higher", "within the noise")
    estimate = summary["setups"][0]["estimates"]["turnaround_s"]
    assert 10e-3 < estimate["low"] < estimate["mean"] == pytest.approx(45e-3) and 45e-3 < estimate["high"] < 90e-3
    shown = words(comparison_page(summary))
    assert (
        "Against a, the turnaround is 10% longer under b (by 4.5 ms) and no different beyond the noise under c" in shown
    )


def test_only_notes_on_samples_are_told_once_for_all_runs(one_run):
    summary = made_up(one_run, {("a", 1): NOISE_MS})
    for at, run in enumerate(summary["runs"]):
        run["assumptions"] = [f"It took 1,{at}00 samples.", f"It has {at % 3} spines."]
    assert comparison_page(summary).sections["Assumptions"].sentences == [
        f"It took 1,000 samples. {len(NOISE_MS) - 1} more notes differ only in their figures.",
        "It has 0 spines.",
        "It has 1 spines.",
        "It has 2 spines.",
    ]


def test_a_finding_carries_the_caveats_of_its_own_sides(one_run):
    summary = made_up(one_run, {("a", 1): NOISE_MS, ("b", 1): [2 * each for each in NOISE_MS]})
    assert "simulated" not in comparison_page(summary).findings[0]
    for run in summary["runs"][len(NOISE_MS) :]:
        run["hybrid"], run["jobs"][0]["ranks"] = {"error": 0.03}, 4
    assert comparison_page(summary).findings[0].endswith("may be up to 3.0% off. The sides also differ in their ranks.")


def test_a_percentile_without_the_samples_gets_no_interval(one_run):
    summary = made_up(one_run, {("a", 1): NOISE_MS, ("b", 1): NOISE_MS})
    assert [(each["verdict"], each["low"]) for each in differences(summary, "latency_p99_s")] == [
        ("too few samples", None)
    ]
    estimates = summary["setups"][0]["estimates"]
    assert (estimates["latency_p50_s"]["note"], estimates["latency_p99_s"]["note"]) == (None, "too few samples")


def test_each_key_is_contrasted_with_all_else_the_same(one_run):
    summary = made_up(one_run, {("a", 1): [10], ("b", 1): [11], ("a", 2): [20], ("b", 2): [40]})
    assert [
        (each["key"], each["baseline"], each["setup"], round(each["relative"], 2)) for each in differences(summary)
    ] == [
        ("policy.name", 0, 1, 0.1),
        ("policy.name", 2, 3, 1),
        ("mtu", 0, 2, 1),
        ("mtu", 1, 3, 2.64),
    ]
    shown = words(comparison_page(summary))
    assert "For a, against mtu=1, the turnaround with this seed was 2.0 times longer" in shown
    assert "With 1 seed, no difference can be told from chance" in shown


def test_varied_values_and_errors_become_no_formula(one_run):
    runs = made_up(one_run, {("a", "=1+1"): [1], ("a", -1): [1]})["runs"]
    runs[1] |= {"status": "failed", "error": "@oops"}
    rows = csv.DictReader(io.StringIO(as_csv(data_frame(runs))))
    assert [(row["mtu"], row["error"]) for row in rows] == [("'=1+1", ""), ("'-1", "'@oops")]
