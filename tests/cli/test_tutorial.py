"""Follows the tutorial's first part, block by block, and holds it to what it says will happen."""

import shlex

import pytest
from matplotlib import pyplot

from tests.docs.pages import TUTORIAL, blocks_of
from tests.support import notebook

pytestmark = pytest.mark.slow


def test_the_tutorial(cli, folder):
    scenario, run, explain, variants, compare, script = (block.text for block in blocks_of(TUTORIAL)[:6])

    def shell(block):
        replies = [cli(*shlex.split(line)[1:], "--json") for line in block.splitlines()]
        assert {reply.status for reply in replies} == {0}
        return replies[0].json

    (folder / "two-jobs.toml").write_text(scenario)
    summary = shell(run)
    assert 3.5e-3 < summary["jobs"][0]["iteration_s"]["mean"] < 4.5e-3 and summary["messages"]["slowdown"]["max"] > 10
    findings = str(shell(explain))
    assert "ECMP collision" in findings and "held by the policy" in findings

    (folder / "two-jobs.toml").write_text(scenario + variants)
    shell(compare)
    table = notebook()(script)["study"].table

    def mean(column, variant, policy):
        return table.filter(variant=variant, policy=policy)[column].mean()

    built, spines, packed = (mean("turnaround_s", name, "dcqcn") for name in ("as-built", "four-spines", "packed"))
    assert built > spines > packed and mean("turnaround_s", "as-built", "pfc") < built
    assert mean("pauses", "as-built", "pfc") > 10 * mean("pauses", "as-built", "dcqcn")
    assert 0.95 < mean("turnaround_s", "packed", "pfc") / packed < 1.05
    assert (folder / "out/two-jobs/report.html").is_file() and (folder / "tail.pdf").read_bytes().startswith(b"%PDF")
    pyplot.close("all")
