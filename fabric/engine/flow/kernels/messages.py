"""Hands a message to a connection, or its parts to several; and tells the executor what became of it."""

from fabric.engine.core.connections import measure_path
from fabric.engine.core.executor.messages import on_message_acknowledged, on_message_arrived
from fabric.engine.core.executor.state import CLEAR_TO_SEND, Message
from fabric.engine.core.queue_pairs import (
    connect,
    cut_to,
    split,
    take_part,
    whole_if_acknowledged,
    whole_if_arrived,
)
from fabric.engine.flow.kernels.event_queue import schedule
from fabric.engine.flow.kernels.paths import count_wire_bytes, time_message, trace
from fabric.engine.flow.kernels.streams import catch_up, foresee, let_fly, ready_ps, start_stream
from fabric.engine.flow.maxmin.state import Sharing
from fabric.engine.flow.state import ACKNOWLEDGEMENT, READY, STOP, Flows
from fabric.inputs.units import LAST_PS
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE


@kernel
def post_message(sim: Flows, sharing: Sharing, slot: int) -> None:
    message, now = sim.messages[slot], sim.run.now_ps
    if not connect(sim, message, now) or message.phase == CLEAR_TO_SEND:
        if _append(sim, sharing, slot):
            start_stream(sim, sharing, message.connection)
        return
    parts = split(sim, message)
    for number in range(parts):
        part = take_part(sim, slot, number, parts, now)
        if _append(sim, sharing, part):
            schedule(sim, now, READY, sim.messages[part].connection)  # there is room for one new path in an event


@kernel
def _append(sim: Flows, sharing: Sharing, slot: int) -> bool:
    """Returns whether the connection must be started. A clear-to-send is too small to be worth a flow."""
    message = sim.messages[slot]
    connection = message.connection
    sender = sim.senders[connection]
    if not sender.rate_bps and not sender.is_cut_off:
        measure_path(sim, connection, 0)
    if message.phase == CLEAR_TO_SEND and not sender.is_cut_off and sender.first_message == NONE:
        if not sim.streams[connection].is_traced:
            trace(sim, sharing, connection)
        let_fly(sim, connection, slot, ready_ps(sim, slot))
        return False
    if sender.stop_ps != NEVER:
        schedule(sim, max(sender.stop_ps, sim.run.now_ps), STOP, connection)
    message.next = NONE
    if sender.first_message != NONE:
        sim.messages[sender.last_message].next = slot
        sender.last_message = slot
        return False
    sender.first_message = sender.last_message = slot
    return True


@kernel
def on_stop(sim: Flows, sharing: Sharing, connection: int) -> None:
    """A flow ends with the next packet that it begins, unless its size ends it sooner."""
    if sim.senders[connection].first_message == NONE:
        return
    stream, message = sim.streams[connection], sim.messages[sim.senders[connection].first_message]
    catch_up(sim, connection)
    cut_to(sim, message, (int(-(-stream.sent_bytes // sim.settings.full_packet_bytes)) + 1) * sim.settings.mtu_bytes)
    stream.wire_bytes = count_wire_bytes(sim, message.size_bytes)
    foresee(sim, sharing, connection)


@inline
def on_arrival(sim: Flows, slot: int) -> None:
    now = sim.run.now_ps
    schedule(sim, now + sim.streams[sim.messages[slot].connection].ack_ps, ACKNOWLEDGEMENT, slot)
    whole = whole_if_arrived(sim, slot)
    if whole != NONE:
        message = sim.messages[whole]
        sim.run.host = _fold(sim, message) if len(sim.twin_ops) else message.dst
        on_message_arrived(sim, message, now)


@kernel
def _fold(sim: Flows, message: Message) -> int:
    """Turn it to its target's twin, for which just such a message is due. Returns the twin's host."""
    target, twin = sim.ops[message.target_op], sim.ops[sim.twin_ops[message.target_op]]
    message.target_op = sim.twin_ops[message.target_op]
    message.target_pass += sim.first_passes[sim.roles[twin.role].subchannels_at]
    message.target_pass -= sim.first_passes[sim.roles[target.role].subchannels_at]
    return sim.ranks[twin.rank].host


@inline
def on_acknowledgement(sim: Flows, sharing: Sharing, slot: int) -> None:
    message = sim.messages[slot]
    if _is_way_back_down(sim, sharing, message.connection):
        if sim.run.stop_ps < LAST_PS:  # where the next fault may mend it
            schedule(sim, sim.run.stop_ps + sim.streams[message.connection].ack_ps, ACKNOWLEDGEMENT, slot)
        return
    slot = whole_if_acknowledged(sim, slot)
    if slot == NONE:
        return
    message = sim.messages[slot]
    time_message(sim, message.connection, message.size_bytes)
    message.alone_ps = sim.settings.host_latency_ps + sim.streams[message.connection].alone_ps
    sim.run.host = sim.ranks[sim.ops[message.op].rank].host
    on_message_acknowledged(sim, slot, sim.run.now_ps)


@inline
def _is_way_back_down(sim: Flows, sharing: Sharing, connection: int) -> bool:
    """If ACKs are split over several paths, some get through."""
    stream, flow = sim.streams[connection], sharing.flows[connection]
    first = flow.first_crossing + flow.crossings
    for at in range(first, first + stream.ack_crossings if stream.is_traced and sim.run.has_faults else first):
        if sharing.crossings[at].share >= 1 and not sim.wires[sharing.crossings[at].link].rate_bps:
            return True
    return False
