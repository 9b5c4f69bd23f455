"""Real signals, raised in this process at chosen points."""

import signal
from pathlib import Path

import pytest

import fabric
from fabric.results import folders, recorder
from fabric.study import signals
from fabric.study.batch import local
from tests.support import flow, star

TINY = {"topology": star(2), "policy": "pfc", "flows": [flow(0, 1, 1000)]}


@pytest.fixture(autouse=True)
def usual_handler(monkeypatch):
    """A background job starts with Ctrl-C ignored."""
    monkeypatch.setattr(local, "PATIENCE_S", 600)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def signal_before(monkeypatch, owner, name, times=1, number=signal.SIGINT):
    real, raise_signal = getattr(owner, name), signal.raise_signal

    def signalled(*arguments):
        monkeypatch.setattr(owner, name, real)
        for _ in range(times):
            raise_signal(number)
        return real(*arguments)

    monkeypatch.setattr(owner, name, signalled)


@pytest.mark.parametrize("point", [(recorder.Recorder, "finish"), (Path, "write_bytes"), (folders, "link_output")])
def test_a_finished_run_is_saved_in_spite_of_one_ctrl_c(tmp_path, monkeypatch, point):
    signal_before(monkeypatch, *point)
    with pytest.raises(KeyboardInterrupt):
        fabric.run(TINY, out=tmp_path)
    assert fabric.load(tmp_path).summary["status"] == "completed"


@pytest.mark.parametrize(("point", "seed"), [((Path, "write_bytes"), 1), ((folders, "link_output"), 2)])
def test_a_second_ctrl_c_leaves_the_earlier_result_or_the_new_one(tmp_path, monkeypatch, point, seed):
    fabric.run(TINY, out=tmp_path)
    signal_before(monkeypatch, *point, times=2)
    with pytest.raises(KeyboardInterrupt):
        fabric.run(TINY, seed=2, out=tmp_path)
    assert (fabric.load(tmp_path).summary["seed"], list(tmp_path.glob(".fabricsim-*"))) == (seed, [])


def test_a_ctrl_c_too_late_for_one_run_keeps_it_and_stops_the_next(tmp_path, monkeypatch):
    signal_before(monkeypatch, recorder.Recorder, "finish")
    with pytest.raises(KeyboardInterrupt):
        fabric.compare(TINY, seeds=3, out=tmp_path)
    summary = fabric.load(tmp_path).summary
    assert (summary["status"], [run["status"] for run in summary["runs"]]) == ("interrupted", ["completed"])


@pytest.mark.parametrize("number", signals.TERMINATIONS)
def test_a_termination_takes_its_course_after_the_save_though_it_comes_twice(tmp_path, monkeypatch, number):
    before, endings = signal.signal(number, signal.SIG_DFL), []
    signal_before(monkeypatch, recorder.Recorder, "add", times=2, number=number)
    monkeypatch.setattr(signal, "raise_signal", lambda again: endings.append((again, signal.getsignal(again))))
    try:
        with pytest.raises(KeyboardInterrupt):
            fabric.run(TINY, settings={"flows.0.size": "1TB"}, out=tmp_path)
    finally:
        signal.signal(number, before)
    assert (fabric.load(tmp_path).summary["status"], endings) == ("interrupted", [(number, signal.SIG_DFL)])


def test_a_signal_that_is_ignored_stays_so(tmp_path, monkeypatch):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)  # as under nohup
    signal_before(monkeypatch, recorder.Recorder, "add", number=signal.SIGHUP)
    try:
        assert fabric.run(TINY, out=tmp_path).summary["status"] == "completed"
    finally:
        signal.signal(signal.SIGHUP, before)
