"""Each connection's links, and an order in which every link comes after those that feed it."""

from fabric.engine.core.executor.state import Message
from fabric.engine.core.paths import new_packet, time_alone
from fabric.engine.core.routing import next_port
from fabric.engine.fluid.state import BAD_LINK, LEVELS, LONG_ROUTE, LOOP, ROUTE_ROWS, Fluid, Link
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE

_MAX_LAG_STEPS = 2.0
_MOST_ACK_LOAD = 0.25


@inline
def give_up(sim: Fluid, verdict: int) -> None:
    sim.stepper.verdict = max(sim.stepper.verdict, verdict)


@inline
def start_position(sim: Fluid, message: Message) -> float:
    return float(message.first_byte + message.first_packet * sim.settings.header_bytes)


@inline
def end_position(sim: Fluid, message: Message) -> float:
    return float(message.first_byte + message.size_bytes + message.end_packet * sim.settings.header_bytes)


@inline
def make_due(sim: Fluid, index: int, link: Link) -> None:
    if not link.is_due:
        link.is_due, link.next_due, sim.first_due[link.level] = True, sim.first_due[link.level], index


@kernel
def route_stream(sim: Fluid, connection: int) -> bool:
    """Returns whether the fluid can carry it."""
    sender, stream, stepper = sim.senders[connection], sim.streams[connection], sim.stepper
    if sender.is_cut_off or sender.rate_bps == 0:
        give_up(sim, BAD_LINK)
        return False
    hops, back_hops = _walk(sim, connection, False), _walk(sim, connection, True)
    if not hops or not back_hops or not _has_room_for_acks(sim, connection, hops, back_hops):
        return False
    first, full_bytes = sim.links[sender.port], sim.settings.full_packet_bytes
    stream.round_trip_ps = time_alone(sim, connection, sim.settings.mtu_bytes)[0]
    stream.back_ps = time_alone(sim, connection, 0)[0] / 2
    stream.forward_ps = stream.round_trip_ps - stream.back_ps - full_bytes * first.ps_per_byte
    if stream.round_trip_ps > _MAX_LAG_STEPS * stepper.step_ps:
        give_up(sim, LONG_ROUTE)
        return False
    stream.lag = min(max(stream.round_trip_ps / stepper.step_ps - 0.5, 0.0), 1.0)
    stream.hops, stream.back_hops, stream.arriving = hops, back_hops, NONE
    sink = sim.hops[connection * ROUTE_ROWS + hops]
    sink.link, sink.gathered = len(sim.ports), NONE
    stepper.routed_hops += hops
    stepper.needs_levels |= _raise_levels(sim, connection)
    return True


@kernel
def _walk(sim: Fluid, connection: int, is_back: bool) -> int:
    """Returns the hops, or 0 if they will not do."""
    sender, receiver = sim.senders[connection], sim.receivers[connection]
    tracer = new_packet(sim, 0, 0, receiver.target if is_back else sender.target, sender.path, NONE)
    index, hops = int(receiver.port if is_back else sender.port), 0
    while index != NONE:
        port, hop = sim.ports[index], sim.hops[connection * ROUTE_ROWS + hops]
        if hops == ROUTE_ROWS - 1 or port.is_lossy or port.stormed or port.is_metered:
            give_up(sim, LONG_ROUTE if hops == ROUTE_ROWS - 1 else BAD_LINK)
            return 0
        if is_back:
            hop.back_link = index
        else:
            hop.link, hop.gathered = index, NONE
        tracer.node, hops = port.peer_node, hops + 1
        index = next_port(sim, tracer)
    if tracer.node != (sender.src if is_back else sender.dst):
        give_up(sim, BAD_LINK)
        return 0
    return hops


@inline
def _has_room_for_acks(sim: Fluid, connection: int, hops: int, back_hops: int) -> bool:
    """The fluid's ACKs never queue, so it cannot use a link that they might fill."""
    first, ps_per_byte, most_load = (
        connection * ROUTE_ROWS,
        0.0,
        sim.settings.ack_bytes / sim.settings.full_packet_bytes,
    )
    for row in range(first, first + hops):
        ps_per_byte = max(ps_per_byte, sim.links[sim.hops[row].link].ps_per_byte)
    ack_rate = most_load / ps_per_byte
    for row in range(first, first + back_hops):
        link = sim.links[sim.hops[row].back_link]
        link.ack_load += ack_rate * link.ps_per_byte * (link.ps_per_byte > ps_per_byte)
        most_load = max(most_load, link.ack_load)
    if most_load > _MOST_ACK_LOAD:
        give_up(sim, BAD_LINK)
    return most_load <= _MOST_ACK_LOAD


@kernel
def settle_levels(sim: Fluid) -> None:
    stepper = sim.stepper
    while stepper.needs_levels and stepper.verdict != LOOP:
        stepper.needs_levels = False
        for connection in range(len(sim.streams)):
            stepper.needs_levels |= _raise_levels(sim, connection)


@kernel
def _raise_levels(sim: Fluid, connection: int) -> bool:
    """Levels rise for ever only where routes form a loop of buffers, which could deadlock."""
    has_raised, first = False, connection * ROUTE_ROWS
    for row in range(first + 1, first + sim.streams[connection].hops):
        link, least = sim.links[sim.hops[row].link], sim.links[sim.hops[row - 1].link].level + 1
        if least >= LEVELS:
            give_up(sim, LOOP)
        elif link.level < least:
            link.level, has_raised = least, True
    return has_raised
