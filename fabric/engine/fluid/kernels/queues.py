"""One step of a switch's port: batches leave in order, marked by the queue behind them."""

from fabric.engine.fluid.kernels.capacity import count_pauses, open_link
from fabric.engine.fluid.kernels.parcels import gather, give_slot, seal_batch, take_slot
from fabric.engine.fluid.state import Batch, Fluid, Link
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE

_SLACK_PS = 1000.0  # spares a batch that rounding leaves just past the step's end


@kernel
def serve_queue(sim: Fluid, index: int) -> bool:
    """Returns whether anything is left."""
    link, step_ps = sim.links[index], sim.stepper.step_ps
    before_bytes, end_ps = link.queued_bytes, float(sim.stepper.now_ps + step_ps)
    room_bytes, allowed_bytes = open_link(sim, index, link)
    ps_per_byte = step_ps / allowed_bytes
    link.fresh_batch = NONE
    if link.first_gathered != NONE:
        seal_batch(sim, link)
        link.fresh_batch = link.last_batch
    mean_bytes = (before_bytes + max(link.queued_bytes - allowed_bytes, 0.0)) / 2
    link.marked_share = _marked_share(sim, index, mean_bytes) if mean_bytes > link.kmin_bytes else 0.0
    while link.first_batch != NONE:
        slot = link.first_batch
        batch = sim.batches[slot]
        start_ps, busy_ps = max(link.free_ps, batch.start_ps), batch.size_bytes * ps_per_byte
        finish_ps = max(start_ps + busy_ps, batch.end_ps)
        if start_ps + busy_ps > end_ps + _SLACK_PS:
            if start_ps < end_ps:
                _send(sim, link, batch, (end_ps - start_ps) / busy_ps, start_ps, finish_ps)
                link.free_ps = end_ps
            break
        _send(sim, link, batch, 1.0, start_ps, finish_ps)
        link.free_ps, link.first_batch = start_ps + busy_ps, batch.next
        if finish_ps < end_ps:
            link.free_ps = finish_ps
        give_slot(sim, slot)
    if link.first_batch == NONE:
        link.queued_bytes = 0.0
    elif allowed_bytes < room_bytes:
        count_pauses(sim, index, allowed_bytes / room_bytes)
    if link.queued_bytes != before_bytes:
        sim.buffers[link.node].used_bytes += link.queued_bytes - before_bytes
        link.peak_bytes = max(link.peak_bytes, link.queued_bytes)
    return link.first_batch != NONE


@inline
def _marked_share(sim: Fluid, index: int, queued_bytes: float) -> float:
    limits = sim.limits[sim.ports[index].limits]
    if queued_bytes > limits.kmax_bytes:
        return 1.0
    return limits.pmax * (queued_bytes - limits.kmin_bytes) / (limits.kmax_bytes - limits.kmin_bytes)


@inline
def _send(sim: Fluid, link: Link, batch: Batch, share: float, start_ps: float, finish_ps: float) -> None:
    """This share of each parcel. The whole batch would leave between the two times, in the order that it came."""
    stretch = (finish_ps - start_ps) / max(batch.end_ps - batch.start_ps, 1.0)
    earliest_ps = float(sim.stepper.now_ps - sim.stepper.step_ps)
    latest_ps = finish_ps if share == 1 else float(sim.stepper.now_ps + sim.stepper.step_ps)
    member = int(batch.first_parcel)
    while member != NONE:
        slot, member = member, int(sim.parcels[member].next)
        if share < 1:
            slot = _split(sim, slot, share)
        parcel = sim.parcels[slot]
        feeder = sim.links[sim.hops[parcel.hop - 1].link]
        feeder.held_bytes -= parcel.size_bytes
        feeder.passed_bytes += parcel.size_bytes * (link.first_batch == link.fresh_batch)
        first_ps = max(start_ps + (parcel.start_ps - batch.start_ps) * stretch, earliest_ps, parcel.start_ps)
        last_ps = max(start_ps + (parcel.end_ps - batch.start_ps) * stretch, earliest_ps, parcel.end_ps)
        parcel.start_ps, parcel.end_ps = min(first_ps, latest_ps), min(last_ps, latest_ps)
        if link.marked_share:
            marked_bytes = link.marked_share * (parcel.size_bytes - parcel.marked_bytes)
            parcel.marked_bytes += marked_bytes
            link.marks += marked_bytes / sim.settings.full_packet_bytes
        parcel.hop += 1
        gather(sim, slot)
    sent_bytes = share * batch.size_bytes
    batch.size_bytes -= sent_bytes
    batch.start_ps += share * (batch.end_ps - batch.start_ps)
    link.queued_bytes -= sent_bytes
    link.sent_bytes += sent_bytes
    link.held_bytes += sent_bytes


@inline
def _split(sim: Fluid, slot: int, share: float) -> int:
    """Returns its head as a new parcel."""
    head_slot = take_slot(sim)
    rest, head = sim.parcels[slot], sim.parcels[head_slot]
    head.hop, head.start_ps, head.sent_start_ps = rest.hop, rest.start_ps, rest.sent_start_ps
    head.size_bytes, head.marked_bytes = share * rest.size_bytes, share * rest.marked_bytes
    rest.size_bytes -= head.size_bytes
    rest.marked_bytes -= head.marked_bytes
    head.position = rest.position - rest.size_bytes
    head.end_ps = rest.start_ps = rest.start_ps + share * (rest.end_ps - rest.start_ps)
    head.sent_end_ps = rest.sent_start_ps = rest.sent_start_ps + share * (rest.sent_end_ps - rest.sent_start_ps)
    return head_slot
