"""Hands the traffic from packets to the fluid while it is settled, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from fabric.engine.core.executor.state import OPEN
from fabric.engine.core.slices import Kernels
from fabric.engine.fluid import state
from fabric.engine.fluid.period import FluidPeriod
from fabric.engine.fluid.suitability import choose_step_ps, find_obstacle, is_recovering, is_thin, settledness
from fabric.engine.outcome import Outcome
from fabric.engine.packet.engine import PacketEngine
from fabric.engine.protocol import Announce, Done, EngineOptions, hops_to_check
from fabric.inputs.units import MAX_TIME_PS
from fabric.jit.records import NEVER
from fabric.plan.plan import Plan

_REVIEW_HOPS = 200_000  # enough to see what the traffic is like, and to dwarf the cost of looking
_ERROR = 0.04  # the worst of any job's turnaround in docs/internals/performance.md
_REVIEW_STEPS = 32
_FEWEST_STEPS = 64  # that are worth a change of engine
_MARGIN_STEPS = 4  # before a fault or the end, for what the fluid has on the wires
_LASTING_OBSTACLES = {
    state.LONG_ROUTE: "routes so long",
    state.LOOP: "routes that could deadlock",
    state.PER_PACKET: "a policy that paces or routes packet by packet, or sends probes",
    state.SMALL_WINDOW: "windows of a few packets",
}


class FluidEngine:
    """An `Engine`. It looks at the traffic only while packets are paused, which changes nothing."""

    def __init__(self, plan: Plan, options: EngineOptions, packets: PacketEngine, announce: Announce) -> None:
        self._plan, self._options, self._packets = plan, options, packets
        self.arrays, self.step_ps = self._packets.arrays, choose_step_ps(plan)
        self.obstacle = find_obstacle(plan, self.step_ps)
        self._kernels = None if self.obstacle else Kernels("fluid", [state.Fluid], announce)
        self._fluid: FluidPeriod | None = None
        self.skipped_hops, self._first_skip_ps, self._wanted_hops = 0, NEVER, _REVIEW_HOPS
        self._start_period(plan.program.start_ps)

    @property
    def is_over(self) -> bool:
        return self._packets.is_over

    @property
    def now_ps(self) -> int:
        return self._packets.now_ps

    @property
    def share_done(self) -> float:
        return self._packets.share_done

    def advance(self) -> Done:
        packets = self._packets
        if self._fluid is not None:
            return self._advance_fluid(self._fluid)
        if packets.is_at_fault:
            self._start_period(packets.next_fault_ps)
        elif packets.is_paused:
            return self._review()
        done = packets.advance()
        if packets.pause_ps != NEVER and len(done[0]):
            self._settledness += settledness(self.arrays, done[0])
        return done

    def collect(self) -> Done:
        """A run that is interrupted ends in packets too."""
        self._leave_fluid()
        return self._packets.collect()

    def outcome(self) -> Outcome:
        outcome = self._packets.outcome()
        has_skipped = self.figures(outcome)["skipped_share"] > 0  # so its packets are no fair sample
        return replace(outcome, packet_delays_ps=None, queue_times=None) if has_skipped else outcome

    def figures(self, outcome: Outcome) -> dict[str, Any]:
        """Its part of the summary. The fluid has no samples to judge itself by, so its error is the benchmark's."""
        share = self.skipped_hops / max(outcome.counters["data_packet_hops"], 1)
        return {
            "skipped_share": share,
            "error": _ERROR * share,
            "job_errors": [_ERROR * share] * len(self._plan.program.jobs),
            "sample_hops": 0,
            "samples": 0,
            "measured_spans_s": None,
        }

    def check_until_ps(self, outcome: Outcome) -> int:
        """The end of the slice that a check runs."""
        series, hops = outcome.series, outcome.counters["data_packet_hops"]
        sent_bytes = np.cumsum(series.ports["sent_bytes"].sum(axis=1))
        before_bytes = sent_bytes[min((self._first_skip_ps - series.start_ps) // series.bin_ps, len(sent_bytes) - 1)]
        bins = int(np.searchsorted(sent_bytes, before_bytes + hops_to_check(hops) / hops * sent_bytes[-1])) + 1
        return series.start_ps + bins * series.bin_ps

    @property
    def _hops(self) -> int:
        return self._packets.total("data_packet_hops")

    def _start_period(self, now_ps: int) -> None:
        self._settledness, self._hops_before, self._review_steps = 0, self._hops, _REVIEW_STEPS
        self._set_review(now_ps)

    def _set_review(self, from_ps: int) -> None:
        is_wanted = not self.obstacle and from_ps < MAX_TIME_PS
        self._packets.pause_ps = (
            self._step_start_ps(from_ps) + self._review_steps * self.step_ps if is_wanted else NEVER
        )

    def _step_start_ps(self, time_ps: int) -> int:
        return time_ps - (time_ps - self._plan.program.start_ps) % self.step_ps

    def _review(self) -> Done:
        now_ps, done, messages = self._packets.pause_ps, self.collect(), self.arrays["messages"]
        self._settledness += settledness(self.arrays, done[0])
        if self._hops - self._hops_before < self._wanted_hops:
            self._review_steps += self._review_steps // 4
        else:
            is_settled = self._settledness + settledness(self.arrays, messages[messages["phase"] == OPEN]) >= 0
            if is_settled and self._enter_fluid(now_ps):
                return done
            self._settledness, self._hops_before = 0, self._hops
            self._wanted_hops += self._wanted_hops // 4
        self._set_review(max(now_ps, self._packets.next_event_ps))
        return done

    def _enter_fluid(self, now_ps: int) -> bool:
        packets, bins = self._packets, self._packets.bins
        limit_ps = min(packets.next_fault_ps, self._plan.stop_ps, MAX_TIME_PS)
        if limit_ps - now_ps < _FEWEST_STEPS * self.step_ps or self._kernels is None:
            return False
        if is_thin(self.arrays, self.step_ps) or is_recovering(self.arrays, now_ps - _MARGIN_STEPS * self.step_ps):
            return False
        senders = self.arrays["senders"]
        if np.isfinite(senders["window_bytes"][senders["is_open"]]).any():
            self.step_ps = choose_step_ps(self._plan, has_windows=True)
        bins.reach(now_ps)
        fluid = FluidPeriod(self._kernels, self.arrays, now_ps, self.step_ps)
        fluid.stepper["limit_ps"] = self._step_start_ps(limit_ps) - _MARGIN_STEPS * self.step_ps
        self._run(fluid)
        if fluid.stepper["task"] == state.TAKING_OVER:
            self.obstacle = _LASTING_OBSTACLES.get(int(fluid.stepper["verdict"]))
            return False
        self._fluid, self._first_skip_ps = fluid, min(self._first_skip_ps, now_ps)
        while bins.width_ps < self.step_ps:
            bins.reach(now_ps + 2 * (bins.until_ps - self._plan.program.start_ps))
        packets.keeps_slots = True
        packets.suspend(now_ps)
        return True

    def _advance_fluid(self, fluid: FluidPeriod) -> Done:
        stepper, bins = fluid.stepper, self._packets.bins
        bins.reach(int(stepper["now_ps"]))
        stepper["until_ps"], stepper["until_work"] = bins.until_ps, stepper["work"] + self._options.slice_events
        is_done = self._run(fluid)
        done = self._packets.make_room()
        if is_done:
            self._leave_fluid()
        return done

    def _leave_fluid(self) -> None:
        """Packets take over, if they have not already."""
        packets, fluid = self._packets, self._fluid
        if fluid is None:
            return
        verdict, now_ps = int(fluid.stepper["verdict"]), int(fluid.stepper["now_ps"])
        fluid.stepper["task"] = state.HANDING_BACK
        while not self._run(fluid):
            packets.refill()
        packets.refill()
        packets.resume(now_ps)
        fluid.keep_nvlink_bookings()
        self._fluid, self.obstacle, packets.keeps_slots = None, _LASTING_OBSTACLES.get(verdict), False
        if verdict not in (state.AT_LIMIT, state.EMPTY):
            self._wanted_hops *= 2  # each change of engine disturbs the queues
        self._start_period(now_ps)

    def _run(self, fluid: FluidPeriod) -> bool:
        hops = self._hops
        is_done = fluid.run(self._packets.frame())
        self._packets.check_policies(fluid.raised)
        self.skipped_hops += self._hops - hops
        reached_ps = min(fluid.stepper["now_ps"], fluid.stepper["stepped_ps"] + self.step_ps)
        self.arrays["workers"]["last_event_ps"][0] = max(self.now_ps, reached_ps)
        return is_done
