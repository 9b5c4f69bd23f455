"""Shares out what ports count among the samples that use them, so that each sample's part can take its weight."""

from fabric.engine.timeline.state import SIMULATED, Pattern, Timeline
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NONE


@kernel
def tally_ports(sim: Timeline, pattern: Pattern) -> None:
    """Call before one of its samples opens or closes."""
    width = len(sim.counters) + 1
    for at in range(pattern.loads_at, pattern.loads_at + pattern.loads):
        port, total = int(sim.loads[at].port), -1.0
        for counter in range(width):
            count = _read(sim, port, counter) - sim.counted[port * width + counter]
            sim.counted[port * width + counter] += count
            if count:
                total = _share_out(sim, port, counter, 0.0) if total < 0 else total
                _share_out(sim, port, counter, count / max(total, 1))


@inline
def _read(sim: Timeline, port: int, counter: int) -> int:
    """Of its whole bundle."""
    total = 0
    while port != NONE:
        if counter:
            row = sim.ports[port].peer if sim.counters[counter - 1].is_at_peer else port
            total += sim.port_words[row * sim.progress.row_words + sim.counters[counter - 1].word]
        else:
            total += sim.ports[port].sent_bytes
        port = int(sim.bundles[port].next)
    return total


@kernel
def _share_out(sim: Timeline, port: int, counter: int, count_per_load: float) -> float:
    """Returns the loads of the port's samples together."""
    total, at = 0.0, int(sim.links[port].first_load)
    while at != NONE:
        load = sim.loads[at]
        pattern = sim.patterns[load.pattern]
        share, index = 1 + load.share * pattern.duty, int(pattern.first_instance)
        while index != NONE:
            instance, index = sim.instances[index], int(sim.instances[index].next_of_pattern)
            if instance.state == SIMULATED:
                sample, total = sim.samples[instance.sample], total + share
                if sample.tallies:
                    place = sample.tallies_at + (at - pattern.loads_at) * (len(sim.counters) + 1) + counter
                    sim.tallies[place].count += share * count_per_load
        at = int(load.next)
    return total
