"""Runs the executor as plain Python over a network of random delays, and follows every rank's data through it."""

import heapq
import math
import random
from collections import defaultdict
from itertools import count, pairwise
from types import SimpleNamespace
from unittest import mock

import numpy as np

import fabric
from fabric.engine.core.alarms import next_alarm_ps, pop_alarm
from fabric.engine.core.executor import messages, pieces, ranks, state, subchannels
from fabric.engine.core.layout import lay_out_core
from fabric.jit.records import NEVER, new_table
from fabric.plan.prepare import prepare

SLOTS = 20_000
POOLS = {
    "messages": state.Message,
    "spans": state.Span,
    "early_arrivals": state.EarlyArrival,
    "subchannels": state.Subchannel,
}


class Rows(list):
    """A table whose rows are ordinary objects, which are much quicker to read than numpy's."""

    def __init__(self, table):
        names = table.dtype.names
        rows = table.tolist()
        super().__init__([SimpleNamespace(**dict(zip(names, row, strict=True))) for row in rows] if names else rows)


class Fresh(dict):
    def __init__(self, record):
        self.row = vars(Rows(new_table(record, 1))[0])

    def __missing__(self, slot):
        return self.setdefault(slot, SimpleNamespace(**self.row))


def history(scenario, seed=0):
    """In order: ("send", message) as a rank posts it, and ("take", message) as another works on it."""
    arrays = lay_out_core(prepare(fabric.load(scenario)).plan)
    tables = state.Work.__annotations__.keys() & arrays.keys() - POOLS.keys()
    work = SimpleNamespace(**{name: Rows(arrays[name]) for name in tables}, **{k: Fresh(v) for k, v in POOLS.items()})
    work.handover = work.handover[0]
    work.status = Rows(new_table(state.Status, 1))[0]
    work.free_lists = [SimpleNamespace(bottom=pool * SLOTS, top=(pool + 1) * SLOTS) for pool in range(len(POOLS))]
    work.free_slots = list(range(SLOTS)) * len(POOLS)
    events, arrived, event_queue, order, delays = [], defaultdict(list), [], count(), random.Random(seed)
    real_deliver, real_work, real_cut = subchannels.deliver, subchannels.work_on_step, pieces.cut_chunk
    spans = []  # of the buffer, in the piece that was cut last

    def cut_chunk(work, op, subchannel, piece, nth, in_bundle):
        spans[in_bundle:] = [real_cut(work, op, subchannel, piece, nth, in_bundle)]
        return spans[-1]

    def note_sent(message):
        copy = SimpleNamespace(**vars(message), rank=work.ops[message.op].rank, to=work.ops[message.target_op].rank)
        framing = work.protocols[work.ops[message.op].protocol].framing
        copy.data_bytes = math.ceil(message.size_bytes / (1 + framing) - 1e-6)
        if message.phase == state.OPEN:
            copy.spans = [(offset, offset + size) for offset, size in spans]
            assert (spans[0][0], sum(size for _, size in spans)) == (message.offset_bytes, copy.data_bytes)
            events.append(("send", copy))
        return copy

    def note_arrived(copy):
        if copy.phase == state.OPEN:
            arrived[copy.target_op, copy.iteration, copy.target_pass, copy.target_step].append(copy)

    def deliver_on_one_host(work, message, now):
        note_arrived(note_sent(message))
        real_deliver(work, message, now)

    def work_on_step(work, index, subchannel, now):
        iteration = work.op_states[index].iteration
        taken = arrived.pop(
            (index, iteration, subchannel.at, subchannels.step_number(subchannel.lap, subchannel.step)), []
        )
        # A switch's sum goes first: it may hold the rank's own data, and others' are added to it.
        events.extend(("take", copy) for copy in sorted(taken, key=lambda copy: -copy.rank))
        real_work(work, index, subchannel, now)

    def later(now, action, *arguments):
        heapq.heappush(event_queue, (now + delays.choice([1, 10**4, 10**6, 10**8]), next(order), action, arguments))

    def arrive(slot, copy, now):
        note_arrived(copy)
        messages.on_message_arrived(work, work.messages[slot], now)
        later(now, lambda now: messages.on_message_acknowledged(work, slot, now) or work.ranks[copy.rank].host)
        return copy.dst

    def ring(host, now):
        while next_alarm_ps(work, host) <= now:
            slot = messages.advance_op(work, pop_alarm(work, host), now)
            if slot >= 0:
                later(max(now, work.messages[slot].posted_ps), arrive, slot, note_sent(work.messages[slot]))
        if reminded[host] != next_alarm_ps(work, host) < NEVER:
            reminded[host] = next_alarm_ps(work, host)
            heapq.heappush(event_queue, (reminded[host], next(order), lambda _: host, ()))

    reminded = defaultdict(int)
    with (
        mock.patch.multiple(subchannels, deliver=deliver_on_one_host, work_on_step=work_on_step),
        mock.patch.object(pieces, "cut_chunk", cut_chunk),
    ):
        for number, rank in enumerate(work.ranks):
            ranks.start_iteration(work, number, 0)
            ring(rank.host, 0)
        while event_queue:
            now, _, action, arguments = heapq.heappop(event_queue)
            ring(action(*arguments, now), now)
    assert work.status.finished_ranks == len(work.ranks), "some ranks wait for ever"
    assert not arrived, "some messages were never taken"
    assert work.free_lists[state.SUBCHANNELS].top == (state.SUBCHANNELS + 1) * SLOTS
    return events


def holdings(events, members, size_bytes, starts_with):
    """By rank and stretch of the buffer: a bit for each rank whose data is in it. Also the stretches' lengths.

    What a rank takes must be new to it, and is added; or must include all that it has, and replaces that. Anything else
    would count some rank twice. `starts_with(rank)` says whether a rank has data of its own.
    """
    ends = sorted({0, size_bytes, *(end for _, message in events for span in message.spans for end in span)})
    place = {end: at for at, end in enumerate(ends)}
    assert ends[-1] == size_bytes
    held = defaultdict(lambda: np.zeros(len(ends) - 1, np.int64))  # a switch starts with nothing
    for rank in range(members):
        held[rank] += starts_with(rank) << rank
    for what, message in events:
        span = [at for start, end in message.spans for at in range(place[start], place[end])]
        if what == "send":
            message.data = held[message.rank][span]
            assert message.data.all(), "a rank sent what it did not have"
        else:
            own = held[message.to][span]
            assert np.all((own & message.data == 0) | (own & message.data == own)), "some rank is counted twice"
            held[message.to][span] |= message.data
    return np.array([held[rank] for rank in range(members)]), np.array([b - a for a, b in pairwise(ends)])
