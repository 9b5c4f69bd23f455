"""Puts packets and credits on a link, and carries them to the port at its far end.

Within a partition they join that port's list at once. Between partitions they wait in a mailbox until the next
window, when the whole list is spliced on; no packet is copied, and none needs sorting.
"""

from fabric.engine.hashing import mix, uniform
from fabric.engine.packet.kernels.agenda import ARRIVAL, DEPARTURE, SUBJECT_BITS, TIE_BITS, schedule
from fabric.engine.packet.kernels.series import watch_port
from fabric.engine.packet.state import CORRUPT, CREDIT, FREE, MAILED_PARTITIONS, PAUSE, Mailbox, Packet, Port, Sim
from fabric.engine.pools import give, take
from fabric.engine.state import NEVER, PACKETS
from fabric.native.kernel import atomic_add, atomic_swap, inline, kernel, prefetch, shift_right
from fabric.native.records import NONE

_ROUND_UP = 1 - 1e-6  # to whole picoseconds, sparing a product that rounding left a hair over


@inline
def time_for(wire_bytes: int, ps_per_byte: float) -> int:
    return int(wire_bytes * ps_per_byte + _ROUND_UP)


@inline
def draw(port: Port) -> int:
    """Random bits for the packet that is about to leave."""
    return mix(port.key + port.sent_bytes)


@inline
def free_packet(sim: Sim, slot: int) -> None:
    sim.packets[slot].kind = FREE
    give(sim, PACKETS, slot)


@inline
def append(sim: Sim, first: int, last: int, slot: int) -> int:
    """Link the slot behind a list's last packet. Returns the list's first."""
    if first == NONE:
        return slot
    sim.packets[last].next = slot
    return first


@inline
def transmit(sim: Sim, index: int, port: Port, slot: int, now: int) -> None:
    packet, bits = sim.packets[slot], draw(port)
    if port.is_lossy and packet.kind != PAUSE and uniform(bits + 1) < sim.limits[port.limits].loss_rate:
        packet.flags |= CORRUPT
    watch_port(sim, index, port, now)
    port.sent_bytes += packet.wire_bytes
    port.free_ps = now + time_for(packet.wire_bytes, port.ps_per_byte)
    packet.due_ps, packet.tie, packet.next = port.free_ps + port.delay_ps, shift_right(bits, 64 - TIE_BITS), NONE
    if port.peer_partition == NONE:
        _land(sim, port.peer, slot, slot)
    else:
        box = _mailbox(sim, port, packet)
        box.first_packet, box.last_packet = append(sim, box.first_packet, box.last_packet, slot), slot


@inline
def send_control(sim: Sim, index: int, slot: int, now: int) -> None:
    """Queue a control packet, to go before any data."""
    port = sim.ports[index]
    sim.packets[slot].next = NONE
    port.first_control, port.last_control = append(sim, port.first_control, port.last_control, slot), slot
    wake_port(sim, index, port, now)


@inline
def wake_port(sim: Sim, index: int, port: Port, now: int) -> None:
    """Schedule the port's next departure. A port with nothing waiting has no event when it falls free."""
    due_ps = NEVER
    if port.first_control != NONE or port.backlog & ~port.blocked or port.pausing != port.announced:
        due_ps = max(now, port.free_ps)
    elif port.backlog and port.first_credit != NONE:
        due_ps = max(now, port.free_ps, sim.packets[port.first_credit].due_ps)
    if due_ps != sim.agendas[port.agenda + port.leaf + 1].due_ps:
        schedule(sim.agendas, port.agenda, port.leaf + 1, due_ps, DEPARTURE + index)


@inline
def expect_arrival(sim: Sim, index: int, port: Port) -> None:
    """Schedule the arrival of the first packet on the port's link."""
    due_ps, order = NEVER, ARRIVAL + index
    if port.first_arriving != NONE:
        packet = sim.packets[port.first_arriving]
        prefetch(sim.packets, packet.next)
        due_ps, order = packet.due_ps, order + (packet.tie << SUBJECT_BITS)
    schedule(sim.agendas, port.agenda, port.leaf, due_ps, order)


@kernel
def return_credit(sim: Sim, index: int, packet: Packet, sent_ps: int, now: int) -> None:
    """The room that the packet took at the port it came in by is free from `sent_ps`."""
    port, slot = sim.ports[index], take(sim, PACKETS)
    credit = sim.packets[slot]
    credit.kind, credit.lane, credit.wire_bytes = CREDIT, packet.lane, packet.wire_bytes
    credit.due_ps, credit.next = sent_ps + port.delay_ps, NONE
    if port.peer_partition == NONE:
        _land_credits(sim, port.peer, slot, now)
    else:
        box = _mailbox(sim, port, credit)
        box.first_credit, box.last_credit = append(sim, box.first_credit, box.last_credit, slot), slot


@kernel
def collect_mail(sim: Sim, partition: int) -> None:
    parity = sim.clock.parity
    inbox = parity * len(sim.partition_agendas) + partition
    index, sim.inboxes[inbox] = sim.inboxes[inbox], NONE
    while index != NONE:
        box = sim.mailboxes[parity * len(sim.ports) + index]
        if box.first_packet != NONE:
            _land(sim, index, box.first_packet, box.last_packet)
        if box.first_credit != NONE:
            _land_credits(sim, index, box.first_credit, sim.clock.start_ps)
        box.first_packet = box.first_credit = NONE
        index = box.next_port


@inline
def _mailbox(sim: Sim, port: Port, packet: Packet) -> Mailbox:
    parity = 1 - sim.clock.parity
    box = sim.mailboxes[parity * len(sim.ports) + port.peer]
    sim.worker.first_mail_ps = min(sim.worker.first_mail_ps, packet.due_ps)
    if box.first_packet == NONE and box.first_credit == NONE:
        partitions_at = parity * len(sim.partition_agendas)
        box.next_port = atomic_swap(sim.inboxes, partitions_at + port.peer_partition, port.peer)
        if box.next_port == NONE:
            sim.due_partitions[partitions_at + atomic_add(sim.shared, MAILED_PARTITIONS, 1)] = port.peer_partition
    return box


@kernel
def _land(sim: Sim, index: int, first: int, last: int) -> None:
    port = sim.ports[index]
    port.first_arriving, port.last_arriving = append(sim, port.first_arriving, port.last_arriving, first), last
    if port.first_arriving == first:
        expect_arrival(sim, index, port)


@kernel
def _land_credits(sim: Sim, index: int, slot: int, now: int) -> None:
    """Credits come from several egress ports, so unlike packets they can overtake one another."""
    port = sim.ports[index]
    while slot != NONE:
        credit = sim.packets[slot]
        following, before, after = credit.next, NONE, port.first_credit
        if after != NONE and sim.packets[port.last_credit].due_ps <= credit.due_ps:
            before, after = port.last_credit, NONE
        while after != NONE and sim.packets[after].due_ps <= credit.due_ps:
            before, after = after, sim.packets[after].next
        credit.next = after
        if before == NONE:
            port.first_credit = slot
        else:
            sim.packets[before].next = slot
        if after == NONE:
            port.last_credit = slot
        slot = following
    wake_port(sim, index, port, now)
