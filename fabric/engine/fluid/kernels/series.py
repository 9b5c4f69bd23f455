"""Adds what the fluid has counted to the packet engine's counters and series, once for each bin."""

from fabric.engine.fluid.state import Fluid
from fabric.engine.packet.kernels.series import bin_of, watch_port
from fabric.jit.kernel import kernel


@kernel
def tally_steps(sim: Fluid) -> None:
    now = sim.stepper.stepped_ps
    number = bin_of(sim, now)
    for index in range(len(sim.ports)):
        link, port, counters = sim.links[index], sim.ports[index], sim.counters[index]
        if link.served_step + 1 < sim.stepper.steps:  # it has sent ACKs alone
            link.sent_bytes, link.ack_bytes = link.sent_bytes + link.ack_bytes, 0.0
        if link.sent_bytes < 1 and not link.peak_bytes:
            continue
        watch_port(sim, index, port, now)
        port.sent_bytes += int(link.sent_bytes)
        port.peak_bytes = max(port.peak_bytes, int(link.peak_bytes))
        counters.marks += int(link.marks)
        sim.counters[port.peer].pauses += int(link.pauses)
        counters.paused_ps += int(link.paused_ps)
        sim.port_bins[number * len(sim.ports) + index].paused_ps += int(link.paused_ps)
        link.sent_bytes, link.marks, link.pauses = link.sent_bytes % 1, link.marks % 1, link.pauses % 1
        link.paused_ps, link.peak_bytes = 0.0, link.queued_bytes
    for connection in range(len(sim.streams)):
        stream = sim.streams[connection]
        if stream.lowest_rate_bps and sim.senders[connection].column >= 0:
            cell = sim.rate_bins[number * sim.binning.columns + sim.senders[connection].column]
            cell.acked_bytes += stream.acked_bytes
            if cell.lowest_rate_bps == 0 or stream.lowest_rate_bps < cell.lowest_rate_bps:
                cell.lowest_rate_bps = stream.lowest_rate_bps
            stream.acked_bytes, stream.lowest_rate_bps = 0, 0.0
