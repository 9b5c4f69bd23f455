"""HPL's work and traffic, against the sums over its panels."""

import pytest

import fabric
from tests.support import run, star

KEYS = {"order": 6400, "block": 64, "teraflops": 0.01, "pivot_time": "0s"}


def job_of(topology, ranks, **keys):
    summary = run(topology, jobs=[{"hpl": KEYS | keys, "ranks": ranks}], engine="flow").summary
    return summary["jobs"][0] | {"bytes": summary["messages"]["delivered_bytes"]}


@pytest.mark.parametrize(("rows", "columns"), [(1, 4), (4, 1), (2, 3)])
def test_it_computes_and_sends_what_the_factorisation_needs(rows, columns):
    job = job_of(star(6), rows * columns, rows=rows)
    assert job["step"]["compute_s"] == pytest.approx(2 / 3 * 6400**3 / (rows * columns * 1e10), rel=0.001)
    triangle_bytes = 8 * 6400**2 / 2
    assert job["bytes"] == pytest.approx(triangle_bytes * ((columns - 1) + (rows - 1) * (1 + 1 / rows)), rel=0.001)


def test_look_ahead_hides_the_broadcast_and_overlap_the_swaps():
    along, down, hidden = (
        job_of(star(4), 4, **keys) for keys in ({"rows": 1}, {"rows": 4}, {"rows": 4, "overlap_swaps": True})
    )
    assert max(along["exposed_comm_s"], hidden["exposed_comm_s"]) < 0.1 * down["exposed_comm_s"]


def test_slow_pivots_set_the_pace():
    assert job_of(star(4), 4, pivot_time="10ms", teraflops=1000)["turnaround_s"] == pytest.approx(64, rel=0.01)


def test_by_default_it_fills_the_gpus_and_reports_its_efficiency():
    summary = run({"kind": "rail", "servers": 1}, jobs=[{"hpl": {}}], engine="flow").summary
    assert "order 269,312 in blocks of 1,024, on 2 x 4 ranks" in " ".join(summary["assumptions"])
    assert summary["jobs"][0]["mfu"] == pytest.approx(2 / 3 * 269_312**3 / summary["makespan_s"] / (8 * 67e12))


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"hpl": {}}, r"jobs\.0\.hpl: the topology names no processor"),
        ({"hpl": KEYS | {"rows": 3}}, "does not divide the job's 4 ranks"),
        ({"hpl": KEYS | {"order": 10**9, "block": 1}}, "over the limit"),
        ({"hpl": KEYS, "model": "dlrm"}, "keep just one"),
        ({"hpl": KEYS, "size": "1MB"}, "size: comes from the hpl"),
    ],
)
def test_mistakes_are_named(job, message):
    with pytest.raises(fabric.InputError, match=message):
        run(star(4), jobs=[job])
