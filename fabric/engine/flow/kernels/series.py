"""Counts what flows have sent: when a message drains, and at the end of each bin."""

from fabric.engine.core.executor.state import CLEAR_TO_SEND
from fabric.engine.core.queue_pairs import count_packets
from fabric.engine.flow.maxmin.state import Sharing
from fabric.engine.flow.state import Flows, Stream
from fabric.inputs.units import PS_PER_S
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE

BIT_PS_PER_BYTE_S = 8.0 * PS_PER_S  # over a rate, a byte's time


@inline
def sent_by(stream: Stream, time_ps: int) -> float:
    return min(stream.sent_bytes + stream.rate_bps * (time_ps - stream.since_ps) / BIT_PS_PER_BYTE_S, stream.wire_bytes)


@inline
def payload_in(sim: Flows, wire_bytes: int) -> int:
    """Of a message's first bytes on the wire."""
    packets, rest = divmod(wire_bytes, sim.settings.full_packet_bytes)
    return packets * sim.settings.mtu_bytes + max(rest - sim.settings.header_bytes, 0)


@kernel
def count_sent(sim: Flows, sharing: Sharing, connection: int, wire_bytes: int) -> None:
    """Its oldest message has got this far."""
    stream, sender, flow, run = sim.streams[connection], sim.senders[connection], sharing.flows[connection], sim.run
    before, after = payload_in(sim, stream.counted_bytes) if stream.counted_bytes else 0, payload_in(sim, wire_bytes)
    packets = count_packets(sim, after) * (wire_bytes > 0)
    packets -= count_packets(sim, before) if stream.counted_bytes else 0
    data_bytes, stream.counted_bytes = wire_bytes - stream.counted_bytes, wire_bytes
    ack_bytes = packets * sim.settings.ack_bytes / sim.settings.ack_every
    run.sent_bytes += after - before
    stream.payload_bytes += after - before
    sim.status.nvlink_bytes += (after - before) * sim.ports[sender.port].is_nvlink
    run.sent_packets += packets
    run.data_packet_hops += packets * stream.hops
    acks_at, ports = flow.first_crossing + flow.crossings, len(sim.ports)
    for at in range(flow.first_crossing, acks_at + stream.ack_crossings):
        crossing = sharing.crossings[at]
        if crossing.link < ports:
            _count_carried(
                sim, crossing.link, crossing.share * (data_bytes if at < acks_at else ack_bytes), at >= acks_at
            )
    if sender.column != NONE and sim.messages[sender.first_message].phase != CLEAR_TO_SEND:
        cell = sim.rate_bins[run.bin * sim.binning.columns + sender.column]
        cell.acked_bytes += after - before
        if cell.lowest_rate_bps == 0 or 0 < stream.rate_bps < cell.lowest_rate_bps:
            cell.lowest_rate_bps = stream.rate_bps


@inline
def _count_carried(sim: Flows, link: int, carried_bytes: float, is_ack: bool) -> None:
    wire = sim.wires[link]
    whole_bytes = int(wire.uncounted_bytes + carried_bytes + 0.5)
    wire.uncounted_bytes += carried_bytes - whole_bytes
    wire.ack_bytes += carried_bytes * is_ack
    sim.port_bins[sim.run.bin * len(sim.ports) + link].sent_bytes += whole_bytes


@kernel
def count_all_sent(sim: Flows, sharing: Sharing, time_ps: int) -> None:
    for place in range(sim.run.senders):
        connection = sim.sending[place]
        count_sent(sim, sharing, connection, int(sent_by(sim.streams[connection], time_ps)))


@kernel
def pass_time(sim: Flows, sharing: Sharing, until_ps: int) -> None:
    run, binning = sim.run, sim.binning
    while run.senders and run.bin_end_ps <= until_ps:
        count_all_sent(sim, sharing, run.bin_end_ps)
        run.bin, run.bin_end_ps = run.bin + 1, run.bin_end_ps + binning.bin_ps
    run.now_ps = until_ps
    if run.bin_end_ps <= until_ps:
        find_bin(sim)


@inline
def find_bin(sim: Flows) -> None:
    run, binning = sim.run, sim.binning
    run.bin = (run.now_ps - binning.first_bin_ps) // binning.bin_ps
    run.bin_end_ps = binning.first_bin_ps + (run.bin + 1) * binning.bin_ps
