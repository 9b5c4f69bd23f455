"""The hybrid engine: runs the method that suits the traffic, says what it skipped, and checks that if asked."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fabric.engine.fluid.engine import FluidEngine
from fabric.engine.hybrid.check import check, describe_check
from fabric.engine.hybrid.method import Method, choose_method, describe_fluid
from fabric.engine.outcome import Outcome
from fabric.engine.packet.engine import PacketEngine
from fabric.engine.protocol import Announce, Done, Engine, EngineOptions
from fabric.plan.plan import Plan


def start_hybrid(plan: Plan, options: EngineOptions, announce: Announce) -> Engine:
    method = choose_method(plan, options, announce)
    return method if isinstance(method, PacketEngine) else HybridEngine(plan, options, method, announce)


class HybridEngine:
    """An `Engine`. Its check goes on in slices too, so that Ctrl-C can end it and keep the run."""

    def __init__(self, plan: Plan, options: EngineOptions, method: Method, announce: Announce) -> None:
        self._plan, self._options, self._run, self._announce = plan, options, method, announce
        self._outcome: Outcome | None = None  # of the run proper, once it is over
        self._checking: Iterator[None] | None = None
        self._checked: dict[str, Any] | None = None

    @property
    def is_over(self) -> bool:
        return self._run.is_over and (self._checking is None or self._checked is not None)

    @property
    def now_ps(self) -> int:
        return self._run.now_ps

    @property
    def share_done(self) -> float:
        return self._run.share_done

    def advance(self) -> Done:
        if self._checking is not None:
            next(self._checking, None)
            return self.collect()
        done = self._run.advance()
        if self._run.is_over and self._plan.checks_hybrid:
            self._outcome = self._run.outcome()
            if self._run.figures(self._outcome)["skipped_share"]:
                self._checking = self._check(self._outcome)
        return done

    def collect(self) -> Done:
        return self._run.collect()

    def _check(self, outcome: Outcome) -> Iterator[None]:
        self._checked = yield from check(self._plan, self._options, self._announce, outcome, self._run)

    def outcome(self) -> Outcome:
        outcome = self._outcome or self._run.outcome()
        figures = self._run.figures(outcome)
        notes = describe_fluid(self._run, figures["skipped_share"]) if isinstance(self._run, FluidEngine) else []
        if self._checked:
            notes.append(describe_check(self._checked))
        elif self._checking:
            outcome = replace(outcome, status="interrupted")
            notes.append("The run itself came to its end; only its check against packets was interrupted.")
        extras = {"hybrid": figures | {"check": self._checked}}
        return replace(outcome, engine="hybrid", notes=outcome.notes + notes, extras=outcome.extras | extras)
