"""Finishes each message's split, and joins them into chains: an op's is that of the last message that it heard of."""

from fabric.engine.core.executor.state import RUNNING, SPANS
from fabric.engine.packet.kernels.tails.splits import add_parts, restart
from fabric.engine.packet.state import Sim
from fabric.jit.kernel import kernel, rare
from fabric.jit.records import NEVER, NONE


@rare
def note_post(sim: Sim, slot: int) -> None:
    message = sim.messages[slot]
    chain, lead = sim.chains[message.op], sim.leads[slot]
    if chain.stamp != message.iteration + 1:
        restart(chain, sim.op_states[message.op].started_ps)
        chain.stamp = message.iteration + 1
    sim.leads[slot] = chain
    lead.software_ps += message.posted_ps - chain.end_ps
    sim.message_splits[slot].worst_ps = 0


@rare
def note_delivery(sim: Sim, fields: int, now: int) -> None:
    """The receiver has accepted this packet."""
    if not sim.trip_of[fields]:
        return
    slot, trip = int(sim.host_fields[fields].message), sim.trips[sim.trip_of[fields] - 1]
    if sim.messages[slot].whole != NONE:
        slot = int(sim.messages[slot].whole)
    message, split = sim.messages[slot], sim.message_splits[slot]
    if trip.worst_ps > split.worst_ps:
        split.worst_ps, split.port = trip.worst_ps, trip.port
    if message.arrived_ps == NEVER:
        return
    worst_ps, port = split.worst_ps, split.port
    sim.message_splits[slot] = sim.departures[sim.trip_of[fields] - 1]
    split.queueing_ps += trip.queueing_ps
    split.pause_ps += trip.pause_ps
    split.nic_ps += trip.intake_ps
    split.wire_ps += now - split.end_ps - trip.queueing_ps - trip.pause_ps - trip.intake_ps
    split.end_ps, split.worst_ps, split.port = now, worst_ps, port
    op = message.target_op
    is_running = op != NONE and sim.op_states[op].phase == RUNNING
    if is_running and message.iteration == sim.op_states[op].iteration:
        _continue_chain(sim, op, slot, now)


@rare
def note_acknowledgement(sim: Sim, slot: int, now: int) -> None:
    """Call before the executor hears of it. It joins the chain only if the op was waiting for it."""
    op = sim.messages[slot].op
    state, most = sim.op_states[op], sim.protocols[sim.ops[op].protocol].most_unacknowledged
    if state.first_subchannel == NONE or 0 < most <= state.unacknowledged:
        _continue_chain(sim, op, slot, now)


@rare
def note_alarm(sim: Sim, op: int) -> None:
    """Call before the op advances. If that finishes a collective, its span takes the next free slot."""
    sim.span_splits[sim.free_slots[sim.free_lists[SPANS].top - 1]] = sim.chains[op]


@kernel
def _continue_chain(sim: Sim, op: int, slot: int, now: int) -> None:
    chain, split = sim.chains[op], sim.message_splits[slot]
    sim.chains[op] = sim.leads[slot]
    add_parts(chain, split, 1)
    chain.acknowledgement_ps += now - split.end_ps
    chain.end_ps = now
    if split.worst_ps > chain.worst_ps:
        chain.worst_ps, chain.port = split.worst_ps, split.port
