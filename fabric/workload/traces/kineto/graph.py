"""Turns a rank's recorded timeline into a graph that can be replayed on another network.

Each event gets the dependencies that held it back. Only the time between the last of them and the event itself
becomes a gap, so time spent waiting is never replayed.
"""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field

from fabric.workload.trace import Operation
from fabric.workload.traces.common import Notes
from fabric.workload.traces.kineto.recording import Call, Recording, Role, Work
from fabric.workload.traces.kineto.streams import Outstanding, Streams, Wait
from fabric.workload.traces.kineto.timeline import GAP, ON_HOST, REACTION_PS, Timeline

_SYNCS = (Role.STREAM_SYNC, Role.EVENT_SYNC, Role.DEVICE_SYNC)
# Of the waits since the last compute, a collective follows only the latest: earlier collectives have the rest.
_MOST_WAITS = 16
_MOST_THREADS = 64  # that are tried for taking turns


def build_graph(recording: Recording, notes: Notes) -> list[Operation]:
    launched = _works_by_call(recording)
    launching_threads = {call.thread for call in launched}
    calls = [
        call
        for call in dict.fromkeys([*recording.calls, *launched])
        if call in launched or _may_wait(call, launching_threads, recording.end_ps)
    ]
    calls.sort(key=lambda call: call.start_ps)
    builder = _Builder(recording, _side_threads(calls, notes))
    if builder.guesses_waits and any(work.transfers for work in recording.works):
        notes.add("The trace does not say which collective each wait is for, so that is inferred from the timing.")
    # Events are let go as they turn into operations, so that the two never fill the memory together.
    recording.calls, recording.works = [], []
    calls.reverse()
    while calls:
        call = calls.pop()
        builder.take(call, launched.pop(call, []))
    return builder.finish()


def _works_by_call(recording: Recording) -> dict[Call, list[Work]]:
    """Work whose launch is not in the trace goes with the work before it on its stream."""
    calls = {call.correlation: call for call in recording.calls if call.correlation >= 0}
    first_ps = min(recording.start_ps, *(call.start_ps for call in recording.calls[:1]), recording.works[0].start_ps)
    before_recording = Call("", Role.LAUNCH, "", first_ps - 1, first_ps - 1)
    last_call: dict[str, Call] = {}
    launched: dict[Call, list[Work]] = {}
    for work in recording.works:
        last_call[work.stream] = calls.get(work.correlation) or last_call.get(work.stream, before_recording)
        launched.setdefault(last_call[work.stream], []).append(work)
    return launched


def _may_wait(call: Call, launching_threads: set[str], end_ps: int) -> bool:
    """Leaves out watchdog threads, and the profiler's own synchronisation after the last step."""
    if call.start_ps >= end_ps:
        return False
    return call.role != Role.LAUNCH or (call.is_long and call.thread in launching_threads)


def _side_threads(calls: list[Call], notes: Notes) -> set[str]:
    """The threads that run beside the busiest one. The others take turns with it, as autograd's does."""
    by_thread = defaultdict(list)
    for call in calls:
        by_thread[call.thread].append(call)
    main, *others = sorted(by_thread.values(), key=len, reverse=True)
    side = {other[0].thread for other in others[_MOST_THREADS - 1 :]}
    if side:
        notes.add(f"Threads beyond the {_MOST_THREADS} busiest are taken to run beside the main one, at its pace.")
    for other in others[: _MOST_THREADS - 1]:
        if _calls_while_blocked(main, other) or _calls_while_blocked(other, main):
            side.add(other[0].thread)
        else:
            main = sorted(main + other, key=lambda call: call.start_ps)
    return side


def _calls_while_blocked(blocked: list[Call], running: list[Call]) -> bool:
    starts_ps = [call.start_ps for call in running]
    return any(
        bisect_left(starts_ps, call.start_ps + 1) < bisect_left(starts_ps, call.end_ps)
        for call in blocked
        if call.is_long or call.role in _SYNCS
    )


@dataclass
class _Thread:
    """The state of the threads that take turns, or of one side thread."""

    after: set[int] = field(default_factory=set)  # what its next call follows
    stream: str = ""  # where it last launched anything but communication
    waits: list[Wait] = field(default_factory=list)  # made since then


class _Builder:
    def __init__(self, recording: Recording, side_threads: set[str]) -> None:
        self.guesses_waits = not any(sync.event_stream for sync in recording.syncs.values())
        self._recording = recording
        self._has_calls = bool(recording.calls)
        self._timeline = Timeline(recording.start_ps)
        self._streams = Streams(keep_history=not self.guesses_waits)
        self._outstanding = Outstanding(self._timeline)
        self._compute_streams = {work.stream for work in recording.works if not work.is_communication}
        self._main = _Thread()
        self._sides = {name: _Thread() for name in side_threads}
        self._before_block: set[int] = set()

    def take(self, call: Call, works: list[Work]) -> None:
        thread = self._sides.get(call.thread, self._main)
        if call.role in _SYNCS:
            self._synchronise(thread, call)
        elif call.role == Role.WAIT:
            self._wait(thread, call)
        elif works and _blocks_on_its_work(call, works[0]):
            positions = [self._launch(thread, work, call.start_ps) for work in works]
            self._block(thread, call, {positions[0]})
            return
        # A full launch queue, a cudaFree or a blocking wait() shows only by its length.
        elif call.is_long and (cause := self._timeline.cause_of_stall(call.start_ps, call.end_ps, promptly=True)):
            self._block(thread, call, cause)
        for work in works:
            self._launch(thread, work, max(call.start_ps, min(call.end_ps, works[0].start_ps)))

    def finish(self) -> list[Operation]:
        self._reach(self._main, self._recording.end_ps)
        return self._timeline.operations

    def _reach(self, thread: _Thread, time_ps: int) -> set[int]:
        """Runs the host up to a time; returns what a call of this thread then follows.

        Side threads keep the main one's pace: their own pauses may be waits for it, and so for a collective.
        """
        main = self._main
        now_ps = self._timeline.ready_ps(main.after)
        if time_ps > now_ps:
            main.after = {self._timeline.add_span(GAP, ON_HOST, main.after, now_ps, time_ps)}
        if thread is main:
            return main.after
        return thread.after | (self._before_block if time_ps < now_ps else main.after)

    def _block(self, thread: _Thread, call: Call, awaited: set[int]) -> None:
        """Makes the thread wait, keeping only the part of the call that came after the wait."""
        if not awaited:
            return
        before = self._reach(thread, call.start_ps)
        if thread is self._main:
            self._before_block = before
        after = before | awaited
        resumed_ps = max(call.start_ps, self._timeline.ready_ps(after))
        thread.after = {self._timeline.add_span(GAP, call.name, after, resumed_ps, call.end_ps)}
        self._outstanding.settle(awaited)

    def _wait(self, thread: _Thread, call: Call) -> None:
        sync = self._recording.syncs.get(call.correlation)
        if sync and sync.event_stream:
            tail = self._streams.tail(sync.stream) | self._streams.event(sync)
            self._streams.set_tail(sync.stream, call.correlation, tail)
        elif self.guesses_waits:
            thread.waits.append(Wait(len(self._timeline.operations), call.ticket))
        if call.is_long:
            self._block(thread, call, self._timeline.cause_of_stall(call.start_ps, call.end_ps))

    def _synchronise(self, thread: _Thread, call: Call) -> None:
        sync = self._recording.syncs.get(call.correlation)
        awaited: set[int] = set()
        if call.role == Role.DEVICE_SYNC:
            awaited = self._streams.all_tails()
        elif sync and (call.role == Role.STREAM_SYNC or sync.event_stream):
            awaited = self._streams.event(sync) if sync.event_stream else self._streams.tail(sync.stream)
        elif call.role == Role.STREAM_SYNC:
            awaited = self._finished_tail(thread, call.end_ps + REACTION_PS)
            awaited |= self._outstanding.awaited(thread.waits, call.end_ps)
            thread.waits.clear()
        ready_ps = max(call.start_ps, self._timeline.ready_ps(awaited))
        self._block(thread, call, awaited | self._timeline.cause_of_stall(ready_ps, call.end_ps))

    def _finished_tail(self, thread: _Thread, time_ps: int) -> set[int]:
        """The tail of the thread's current stream, unless its running on shows that to be another stream."""
        return {
            position for position in self._streams.tail(thread.stream) if self._timeline.ended_by(position, time_ps)
        }

    def _launch(self, thread: _Thread, work: Work, launch_ps: int) -> int:
        on_host = self._reach(thread, launch_ps)
        timeline, on_gpu = self._timeline, self._streams.tail(work.stream)
        if thread.waits:
            waits = thread.waits if work.stream in self._compute_streams else thread.waits[-_MOST_WAITS:]
            on_gpu |= self._outstanding.awaited(waits, work.start_ps)
        if work.is_communication and self.guesses_waits:
            on_gpu |= self._finished_tail(thread, work.start_ps)  # the compute that fed it
        launch_ps, queued_ps = max(launch_ps, timeline.ready_ps(on_host)), timeline.ready_ps(on_gpu)
        if cause := timeline.cause_of_stall(max(launch_ps, queued_ps), work.start_ps):
            on_gpu |= cause
            queued_ps = timeline.ready_ps(on_gpu)
        if queued_ps > launch_ps:
            after = self._with_latency(on_gpu, queued_ps, work.start_ps) | on_host
        else:
            after = self._with_latency(on_host, launch_ps, work.start_ps) | on_gpu
        position = timeline.add_work(work, after)
        self._streams.set_tail(work.stream, work.correlation, {position})
        if work.stream in self._compute_streams:
            self._outstanding.settle(on_gpu)
            thread.stream = work.stream
            thread.waits.clear()
        else:
            self._outstanding.add(position, work.ticket)
        return position

    def _with_latency(self, last: set[int], ready_ps: int, start_ps: int) -> set[int]:
        """Puts the delay before a work's start after the side that was ready last, the host or the GPU.

        Put after both, the launch latencies of a host-bound run would add up whenever a replay queues the work.
        """
        # Work left from before the recording waited for something unseen, most likely a collective.
        left_over = not last and self._has_calls
        if start_ps <= ready_ps or left_over:
            return last
        return {self._timeline.add_span(GAP, "launch latency", last, ready_ps, start_ps)}


def _blocks_on_its_work(call: Call, work: Work) -> bool:
    """Copies to pageable memory return only when done; other calls show by their timing that they did."""
    return work.name.endswith("Pageable)") or (call.is_long and work.end_ps <= call.end_ps and not work.is_kernel)
