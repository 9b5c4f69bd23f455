"""The executor's alarms, and messages' arrivals and acknowledgements, each at its own time."""

from fabric.engine.core.alarms import next_alarm_ps, pop_alarm
from fabric.engine.core.executor.messages import advance_op
from fabric.engine.core.executor.state import OPEN, Message
from fabric.engine.fluid.kernels.delivery import schedule
from fabric.engine.fluid.kernels.nvlink import take_turn
from fabric.engine.fluid.kernels.routes import end_position, give_up, make_due, route_stream
from fabric.engine.fluid.state import (
    LONG_PER_SHORT,
    SHORT_BURST,
    SHORT_FLOW_PACKETS,
    SHORT_PACKETS,
    UNSETTLED,
    Fluid,
)
from fabric.engine.packet.kernels.messages import complete_message, post_message, report_arrival
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE
from fabric.jit.skew_heap import bring_forward, first_due_ps, without_root


@inline
def next_event_ps(sim: Fluid) -> int:
    stepper = sim.stepper
    return min(
        first_due_ps(sim.host_events, stepper.first_host), first_due_ps(sim.message_events, stepper.first_message)
    )


@kernel
def run_events(sim: Fluid, until_ps: int) -> bool:
    """Returns False, to be called again, if Python must first make room."""
    stepper = sim.stepper
    while not sim.status.must_return:
        now = next_event_ps(sim)
        if now >= until_ps:
            return True
        stepper.work += 1
        if now == first_due_ps(sim.message_events, stepper.first_message):
            run_message_event(sim)
        else:
            host = stepper.first_host
            stepper.first_host = without_root(sim.host_events, host)
            while next_alarm_ps(sim, host) <= now and not sim.status.must_return:
                _on_alarm(sim, host, now)
            watch_host(sim, host)
    return False


@inline
def watch_host(sim: Fluid, host: int) -> None:
    """Call after anything that may have set one of its alarms."""
    if next_alarm_ps(sim, host) < sim.host_events[host].due_ps:
        sim.stepper.first_host = bring_forward(sim.host_events, sim.stepper.first_host, host, next_alarm_ps(sim, host))


@kernel
def run_message_event(sim: Fluid) -> None:
    slot = sim.stepper.first_message
    now, is_ack, message = sim.message_events[slot].due_ps, sim.message_events[slot].order & 1, sim.messages[slot]
    sim.stepper.first_message = without_root(sim.message_events, slot)
    sender = sim.senders[message.connection]
    if is_ack:
        complete_message(sim, sender, now)
        watch_host(sim, sim.ranks[sender.rank].host)
    else:
        report_arrival(sim, slot, now)
        schedule(sim, slot, now + int(sim.streams[message.connection].back_ps), True)
        watch_host(sim, sender.dst)


@inline
def _on_alarm(sim: Fluid, host: int, now: int) -> None:
    alarm = pop_alarm(sim, host)
    end = alarm - len(sim.ops)
    if end < 0:
        slot = advance_op(sim, alarm, now)
        if slot != NONE:
            _post(sim, slot, now)
    elif not end & 1:
        wake_stream(sim, end >> 1, now)


@kernel
def _post(sim: Fluid, slot: int, now: int) -> None:
    """The packet engine queues each connection that can send at its port, and sets an alarm for any other."""
    message = sim.messages[slot]
    post_message(sim, slot, now)
    _judge(sim, message)
    stream, node = sim.streams[message.connection], sim.nodes[message.src]
    stream.sender_ps = max(stream.sender_ps, now)
    for index in range(node.first_port, node.first_port + node.ports):
        lane, sim.ports[index].backlog = sim.lanes[index], 0
        while lane.first_ready != NONE:
            connection, lane.first_ready = lane.first_ready, sim.senders[lane.first_ready].next_ready
            sim.senders[connection].is_ready = False
            wake_stream(sim, connection, now)
    if message.src != sim.ranks[sim.ops[message.op].rank].host:
        watch_host(sim, message.src)


@inline
def _judge(sim: Fluid, message: Message) -> None:
    stepper = sim.stepper
    if message.phase != OPEN or sim.ports[sim.senders[message.connection].port].is_nvlink:
        return
    is_flow = sim.ranks[sim.ops[message.op].rank].job < 0
    is_short = message.size_bytes < (SHORT_FLOW_PACKETS if is_flow else SHORT_PACKETS) * sim.settings.mtu_bytes
    stepper.unsettled = max(stepper.unsettled + (LONG_PER_SHORT if is_short else -1), 0)
    if stepper.unsettled > LONG_PER_SHORT * SHORT_BURST:
        give_up(sim, UNSETTLED)


@kernel
def wake_stream(sim: Fluid, connection: int, now: int) -> None:
    """If it has data, and is not yet sending."""
    sender, stream = sim.senders[connection], sim.streams[connection]
    if sender.is_ready or sender.next_message == NONE or not (stream.hops or route_stream(sim, connection)):
        return
    if stream.arriving == NONE:
        stream.arriving = sender.next_message
    if sim.ports[sender.port].is_nvlink:
        take_turn(sim, connection, now)
        return
    link = sim.links[sender.port]
    stream.left_bytes = end_position(sim, sim.messages[sender.next_message]) - stream.sent_position
    sender.is_ready, stream.next_stream, link.first_stream = True, link.first_stream, connection
    make_due(sim, sender.port, link)
