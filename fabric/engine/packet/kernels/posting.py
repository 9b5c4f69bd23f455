"""Hands a message to a connection, or its parts to several; and reports it when they are all through."""

from fabric.engine.executor.messages import on_message_acknowledged, on_message_arrived
from fabric.engine.packet.kernels.connections import find_connection
from fabric.engine.packet.kernels.hooks import ON_START, catch_up_timers, has_hook, run_hook
from fabric.engine.packet.kernels.mail import expect_alarm
from fabric.engine.packet.kernels.pacing import review
from fabric.engine.packet.kernels.paths import time_alone
from fabric.engine.packet.kernels.tails.chains import note_acknowledgement, note_post
from fabric.engine.packet.kernels.tails.senders import note_append
from fabric.engine.packet.state.connections import Sender
from fabric.engine.packet.state.sim import Sim
from fabric.engine.pools import give, take
from fabric.engine.state import MESSAGES, PART, UNUSED, Message
from fabric.native.kernel import inline, kernel, rare
from fabric.native.records import NONE

GROUP_BITS = 24  # of a connection's `queue_pair`; the rest number the queue pairs of one group and peer
CHANNEL_SHIFT = 17  # a channel counts as another group


@rare
def post_message(sim: Sim, slot: int, now: int) -> None:
    message, settings = sim.messages[slot], sim.settings
    group = sim.ops[message.op].queue_pair ^ (message.channel << CHANNEL_SHIFT)
    message.whole, message.connection = NONE, find_connection(sim, message, group, now)
    first = sim.senders[message.connection]
    if settings.explains:
        note_post(sim, slot)
    if settings.queue_pairs == 1 or sim.ports[first.port].is_nvlink:
        _append(sim, slot, now)
        return
    packets = count_packets(sim, message.size_bytes)
    parts, left_bytes = min(packets, settings.most_parts), message.size_bytes
    message.unarrived_parts = message.unacknowledged_parts = parts
    for number in range(parts):
        at = take(sim, MESSAGES)
        part = sim.messages[at]
        part.size_bytes = min((packets // parts + (number < packets % parts)) * settings.mtu_bytes, left_bytes)
        part.whole, part.posted_ps, part.phase, left_bytes = slot, message.posted_ps, PART, left_bytes - part.size_bytes
        part.connection = find_connection(sim, message, group + (first.next_queue_pair << GROUP_BITS), now)
        first.next_queue_pair = (first.next_queue_pair + 1) % settings.queue_pairs
        _append(sim, at, now)


@kernel
def _append(sim: Sim, slot: int, now: int) -> None:
    message = sim.messages[slot]
    connection = message.connection
    sender = sim.senders[connection]
    catch_up_timers(sim, 2 * connection, now)
    message.next, message.arrived_packets = NONE, 0
    message.first_packet, message.first_byte = sender.end_packet, sender.end_byte
    set_end(sim, sender, message)
    if sim.settings.explains:
        note_append(sim, connection, slot, now)
    if sender.first_message == NONE:
        sender.first_message = slot
        sender.is_counted = sender.is_cut_off or not sim.ports[sender.port].is_nvlink
        sim.nodes[sender.src].busy_connections += sender.is_counted
    else:
        sim.messages[sender.last_message].next = slot
    sender.last_message = slot
    if sender.next_message == NONE:
        move_to_message(sim, sender, slot)
    if message.first_packet == 0 and has_hook(sender.hooks, ON_START):
        run_hook(sim, 2 * connection, ON_START, now)
    review(sim, connection, now, now)
    if sender.src != sim.ranks[sender.rank].host:
        expect_alarm(sim, sender.src)


@inline
def count_packets(sim: Sim, size_bytes: int) -> int:
    return max(size_bytes - 1, 0) // sim.settings.mtu_bytes + 1


@inline
def set_end(sim: Sim, sender: Sender, message: Message) -> None:
    message.end_packet = message.first_packet + count_packets(sim, message.size_bytes)
    sender.end_packet, sender.end_byte = message.end_packet, message.first_byte + message.size_bytes


@inline
def move_to_message(sim: Sim, sender: Sender, slot: int) -> None:
    sender.next_message = slot
    if slot != NONE:
        sender.ready_ps = sim.messages[slot].posted_ps + sim.settings.host_latency_ps


@rare
def report_arrival(sim: Sim, message: Message, now: int) -> None:
    if message.whole != NONE:
        message = sim.messages[message.whole]
        message.unarrived_parts -= 1
        if message.unarrived_parts:
            return
    on_message_arrived(sim, message, now)


@rare
def complete_message(sim: Sim, sender: Sender, now: int) -> None:
    """The connection's oldest."""
    slot = sender.first_message
    message = sim.messages[slot]
    sender.first_message = message.next
    if message.next == NONE:
        sim.nodes[sender.src].busy_connections -= sender.is_counted
    if message.whole != NONE:
        message.phase = UNUSED
        give(sim, MESSAGES, slot)
        slot = message.whole
        message = sim.messages[slot]
        message.unacknowledged_parts -= 1
        if message.unacknowledged_parts:
            return
    message.alone_ps = sim.settings.host_latency_ps + time_alone(sim, message.connection, message.size_bytes)[0]
    if sim.settings.explains:
        note_acknowledgement(sim, slot, now)
    on_message_acknowledged(sim, slot, now)
    if sender.src != sim.ranks[sender.rank].host:
        expect_alarm(sim, sim.ranks[sender.rank].host)
