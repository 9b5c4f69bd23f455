import copy
import io

import pytest
from rich.console import Console

import fabric
from fabric.report import terminal
from fabric.report.cells import assumptions_of
from fabric.report.comparison import comparison_page
from fabric.report.page import Page, Table
from fabric.report.run import run_page
from fabric.study.estimates import statistics_of

STAR = {"name": "s", "topology": {"kind": "star", "hosts": 40}, "policy": "pfc"}
PACKET = {"src": 0, "dst": 1, "size": 4096}


def rendered(page):
    console = Console(file=io.StringIO(), width=80, color_system=None)
    console.print(terminal.rendered(page) if isinstance(page, Page) else page)
    assert "\N{HORIZONTAL ELLIPSIS}" not in console.file.getvalue(), "something did not fit"
    return console.file.getvalue()


def words(page):
    return " ".join(rendered(page).split())


def test_long_names_in_any_column_fold_and_numbers_never_do():
    table = Table(["a", "b", "c", "links"], [["x" * 30, "y" * 40, "z" * 50, "1,234,567"]], text_columns=3)
    shown = rendered(terminal.grid(table))
    assert "1,234,567" in shown and [shown.count(letter) for letter in "xyz"] == [30, 40, 50]


def test_arrival_and_acknowledgement_are_apart():
    # Two links of 334.24 ns and 1 us there; for the ACK, two of 6.88 ns and 1 us back.
    shown = words(run_page(fabric.run(STAR | {"flows": [PACKET]}).summary))
    assert "to arrival 1 2.668 us *2.668 us *2.668 us *2.668 us 2.668 us" in shown
    assert "to the ACK 1 4.682 us" in shown
    assert "Too few samples" in shown


@pytest.mark.parametrize(("count", "marks"), [(99, 2), (100, 1), (999, 1), (1000, 0)])
def test_a_percentile_is_marked_until_it_has_enough_samples(count, marks):
    lines = rendered(run_page(fabric.run(STAR | {"flows": [PACKET] * count}).summary)).splitlines()
    assert next(line for line in lines if line.startswith("to arrival")).count("*") == marks


def test_a_job_leads_with_its_times_and_its_recorded_step():
    summary = fabric.run(STAR | {"jobs": [{"ranks": 1, "size": 0, "compute": "2ms", "iterations": 3}]}).summary
    assert "job0 1 2 ms 6 ms 0 s Mean iteration compute waiting scale-up fabric congestion job0 2 ms 0 s" in words(
        run_page(summary)
    )
    summary["jobs"][0] |= {"recorded_step_s": 1.5e-3, "replayed_step_s": 2e-3}
    assert "job0 1 2 ms 6 ms 0 s 1.5 ms 2 ms" in words(run_page(summary))


def test_unfinished_work_is_called_so():
    shown = words(run_page(fabric.run(STAR | {"jobs": [{"ranks": 2, "size": "1GB"}], "duration": "1ms"}).summary))
    assert "job0 2 - unfinished" in shown
    assert "2 of 2 messages unacknowledged" in shown


def test_long_lists_keep_their_worst_rows():
    jobs = [{"name": f"j{number}x", "ranks": 2, "size": 1000 * (number + 1)} for number in range(20)]
    shown = words(run_page(fabric.run(STAR | {"jobs": jobs}).summary))
    assert [shown.count(f"j{number}x") for number in range(20)] == [0] * 8 + [3] * 9 + [4] * 3  # and 3 findings
    assert "the first 12 of 20" in shown


def test_the_flow_engine_shows_no_counts_that_it_does_not_keep():
    comparison = fabric.compare(STAR | {"flows": [PACKET], "engine": "flow"})
    shown = words(run_page(comparison.runs[0].summary)).partition("Assumptions")[0]
    assert not [word for word in ("Policy", "queue", "pause", "drop") if word in shown]
    assert rendered(comparison_page(comparison.summary)).partition("pfc (")[2].splitlines()[0].endswith(" -")


def test_what_holds_for_several_jobs_is_said_once():
    notes = ["Job a: Guessed.", "Job b: Guessed.", "Job b: Scaled.", "Job c: Guessed.", "Plain: true."]
    run = {"jobs": [{"name": "a"}, {"name": "b"}], "assumptions": notes}
    assert assumptions_of([run, run]) == ["Jobs a and b: Guessed.", "Job b: Scaled.", *notes[3:]]


@pytest.fixture(scope="module")
def compared():
    return fabric.compare(STAR | {"jobs": [{"ranks": 2, "size": 1}]}, policies=["pfc", "none"], seeds=2).summary


def with_turnarounds(summary, times_ms):
    summary = copy.deepcopy(summary)
    for run, time_ms in zip(summary["runs"], times_ms, strict=True):
        run["jobs"][0]["turnaround_s"] = time_ms / 1000
    return summary | statistics_of(summary["runs"])


@pytest.mark.parametrize(
    ("times_ms", "finding"),
    [
        ([9, 11, 14, 16], "Against pfc, the turnaround is 50% longer under none (too few samples)."),
        ([10, 14, 11, 7], "turnaround is no different beyond the noise under none."),
        ([100, 100, 100, 101], "turnaround is no different beyond the noise under none."),
    ],
)
def test_the_finding_follows_the_figures(compared, times_ms, finding):
    shown = words(comparison_page(with_turnarounds(compared, times_ms)))
    assert finding in shown
    assert f" {(times_ms[0] + times_ms[1]) / 2:g} ms " in shown
    assert "latency is" not in shown  # four messages say nothing of a tail


def test_a_run_that_stopped_early_never_wins(compared):
    summary = with_turnarounds(compared, [1, 1, 10, 10])
    summary["runs"][0]["status"] = "deadlock"
    shown = words(comparison_page(summary | statistics_of(summary["runs"])))
    assert "pfc (PFC) - deadlock - - - -" in shown
    assert "longer" not in shown


def test_a_makespan_that_the_duration_set_is_no_finding():
    scenario = STAR | {"flows": [{"src": 0, "dst": 1, "size": "1GB"}], "duration": "100us"}
    shown = words(comparison_page(fabric.compare(scenario, policies=["pfc", "none"]).summary))
    assert "Some work was cut short" in shown and "unfinished" in shown
    assert "the makespan" not in shown
