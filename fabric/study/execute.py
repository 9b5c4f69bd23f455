"""Runs one prepared scenario to its end, or until Ctrl-C."""

import resource
import sys
import time
from contextlib import suppress
from functools import cached_property

from fabric.engine.protocol import EngineOptions, drive
from fabric.engine.start import start_engine
from fabric.inputs.errors import InputError
from fabric.inputs.units import PS_PER_S
from fabric.inputs.words import printable_lines
from fabric.plan.forecast import forecast
from fabric.plan.prepare import Prepared
from fabric.results.recorder import Recorder
from fabric.results.result import Result, result_of
from fabric.study import signals
from fabric.study.steps import explain_steps

MAX_THREADS = 256


class Observer:
    """Hears what a run has to say. This one prints each notice once, to standard error, and shows no progress."""

    @cached_property
    def _said(self) -> set[str]:
        return set()

    def announce(self, notice: str) -> None:
        if notice not in self._said:
            self._said.add(notice)
            self.show(notice)

    def show(self, notice: str) -> None:
        with suppress(OSError):  # a closed pipe is no reason to lose the run
            print(printable_lines(notice), file=sys.stderr, flush=True)

    def on_run(self, title: str) -> None:
        """One of several runs begins."""

    def on_progress(self, share: float, now_s: float) -> None:
        pass


def options_for(threads: int) -> EngineOptions:
    if not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads: {threads!r} will not do; give 1 to {MAX_THREADS}")
    return EngineOptions(threads=threads)


def peak_rss_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def execute(prepared: Prepared, options: EngineOptions, observer: Observer, setup_cpu_s: float = 0.0) -> Result:
    """`setup_cpu_s` is what preparing it took. Ctrl-C gives a result whose status is "interrupted"."""
    plan, started_cpu_s = prepared.plan, time.process_time()
    with signals.prompt():
        for notice in filter(None, [*(f"Warning: {each}" for each in plan.warnings), forecast(plan)]):
            observer.announce(notice)
        engine, recorder = start_engine(plan, options, observer.announce), Recorder(plan)
    engine_cpu_s, engine_wall_s = time.process_time(), time.perf_counter()
    with signals.deferred():  # so that the engine stops between slices, in one piece
        signals.note_work()
        for done in drive(engine, signals.is_interrupted):
            recorder.add(*done)
            observer.on_progress(engine.share_done, engine.now_ps / PS_PER_S)
        record = recorder.finish(engine.outcome(), prepared.assumptions)
        del engine, recorder  # to make room for the baselines
        explain_steps(plan, record, observer.announce, signals.is_interrupted)
    record.summary["cost"] = {
        "setup_cpu_s": setup_cpu_s + engine_cpu_s - started_cpu_s,
        "engine_cpu_s": time.process_time() - engine_cpu_s,
        "engine_wall_s": time.perf_counter() - engine_wall_s,
        "peak_rss_bytes": peak_rss_bytes(),
    }
    return result_of(record, prepared.scenario)
