"""Follows the tutorial's second part, block by block, and holds it to what it says will happen."""

import shlex
import sys

import pytest
from matplotlib import pyplot

from tests.docs.pages import TUTORIAL, blocks_of
from tests.support import notebook

pytestmark = pytest.mark.slow


def test_the_tutorial(cli, folder, monkeypatch, capsys):
    blocks = [block.text for block in blocks_of(TUTORIAL)[6:]]
    empty, source, run, error, check, watch, pause, debug, compare, script, cell = blocks
    policy, python = folder / "brake.py", notebook()

    def shell(block):
        *touched, (command, *arguments) = map(shlex.split, block.splitlines())
        assert command == "fabricsim" and touched in ([], [["touch", "brake.py"]])
        if touched:
            policy.touch()
        return cli(*arguments, "--json")

    def victim_slowdown(summary):
        return next(tag for tag in summary["tags"] if tag["tag"] == "victim")["slowdown"]["max"]

    summary = shell(empty).json
    assert summary["network"]["pauses"] > 0 and victim_slowdown(summary) > 2

    policy.write_text(source.replace("(ack.rtt_s", "(ack.rtt"))
    assert error in shell(run).err
    policy.write_text(source)
    summary = shell(run).json
    assert summary["network"]["pauses"] == 0 and victim_slowdown(summary) < 1.05

    summary = shell(check).json
    (queue,) = (row for row in summary["scores"] if (row["case"], row["score"]) == ("incast", "max_queue_bytes"))
    assert queue["value"] < queue["reference"] / 5 and not summary["warnings"]

    series = python(watch)["result"].state_series
    assert 5e-6 < series.filter(field="wait_s", tag="incast")["value"].median() < 20e-6
    assert series.filter(field="window_bytes", tag="victim")["value"].is_sorted()

    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_locals["conn"].src))
    policy.write_text(source + pause)
    reply = shell(debug)
    assert reply.status == 0 and set(stops) == {9} and reply.err.count("cut to") == len(stops)
    policy.write_text(source)

    assert len(shell(compare).json["runs"]) == 6
    table = python(script)["comparison"].table
    best = [table.sort(column)["policy"][0] for column in ("makespan_s", "max_queue_bytes", "latency_p50_s")]
    assert best == ["brake"] * 3
    capsys.readouterr()
    python(cell)
    assert capsys.readouterr().out == "0\n"
    for plot in ("out/check-brake/check.png", "state.png", "out/compare/tail.png", "tail.png"):
        assert (folder / plot).read_bytes().startswith(b"\x89PNG")
    pyplot.close("all")
