"""Parcels join the batch that their next link is gathering."""

from fabric.engine.fluid.kernels.routes import make_due
from fabric.engine.fluid.state import Fluid, Link
from fabric.jit.kernel import inline
from fabric.jit.records import NONE


@inline
def take_slot(sim: Fluid) -> int:
    sim.stepper.free_parcels -= 1
    return sim.parcel_slots[sim.stepper.free_parcels]


@inline
def give_slot(sim: Fluid, slot: int) -> None:
    sim.parcel_slots[sim.stepper.free_parcels] = slot
    sim.stepper.free_parcels += 1


@inline
def gather(sim: Fluid, slot: int) -> None:
    """At the parcel's hop. One connection's parcels merge, or every queue would double their number."""
    parcel = sim.parcels[slot]
    hop = sim.hops[parcel.hop]
    link = sim.links[hop.link]
    if link.first_gathered == NONE:
        link.gathered_bytes, link.gathered_start_ps, link.gathered_end_ps = 0.0, parcel.start_ps, parcel.end_ps
        make_due(sim, hop.link, link)
    link.gathered_bytes += parcel.size_bytes
    link.gathered_start_ps = min(link.gathered_start_ps, parcel.start_ps)
    link.gathered_end_ps = max(link.gathered_end_ps, parcel.end_ps)
    if hop.gathered == NONE:
        hop.gathered, parcel.next, link.first_gathered = slot, link.first_gathered, slot
        return
    earlier = sim.parcels[hop.gathered]
    earlier.size_bytes += parcel.size_bytes
    earlier.marked_bytes += parcel.marked_bytes
    earlier.position, earlier.sent_end_ps = parcel.position, parcel.sent_end_ps
    earlier.end_ps = max(earlier.end_ps, parcel.end_ps)
    give_slot(sim, slot)


@inline
def seal_batch(sim: Fluid, link: Link) -> None:
    """Queue what the link has gathered."""
    slot = take_slot(sim)
    batch = sim.batches[slot]
    batch.size_bytes, batch.start_ps, batch.end_ps = link.gathered_bytes, link.gathered_start_ps, link.gathered_end_ps
    batch.first_parcel, batch.next, link.first_gathered = link.first_gathered, NONE, NONE
    if link.first_batch == NONE:
        link.first_batch = slot
    else:
        sim.batches[link.last_batch].next = slot
    link.last_batch = slot
    link.queued_bytes += batch.size_bytes
    member = batch.first_parcel
    while member != NONE:
        sim.hops[sim.parcels[member].hop].gathered = NONE
        member = sim.parcels[member].next
