"""A message on its connection or, with several queue pairs, as parts on theirs."""

from fabric.engine.core.connections import GROUP_BITS, find_connection
from fabric.engine.core.executor.state import MESSAGES, PART, UNUSED, Message
from fabric.engine.core.slots import give, take
from fabric.engine.core.state import Core
from fabric.jit.kernel import inline
from fabric.jit.records import NONE

_CHANNEL_SHIFT = 17  # a channel counts as another group


@inline
def count_packets(sim: Core, size_bytes: int) -> int:
    return max(size_bytes - 1, 0) // sim.settings.mtu_bytes + 1


@inline
def connect(sim: Core, message: Message, now: int) -> bool:
    """Give it its first queue pair. Returns whether there are others, so that it goes in parts."""
    message.whole, message.connection = NONE, find_connection(sim, message, queue_pair_of(sim, message, 0), now)
    return sim.settings.queue_pairs > 1 and not sim.ports[sim.senders[message.connection].port].is_nvlink


@inline
def split(sim: Core, message: Message) -> int:
    """Returns into how many parts."""
    parts = min(count_packets(sim, message.size_bytes), sim.settings.most_parts)
    message.unarrived_parts = message.unacknowledged_parts = parts
    return parts


@inline
def take_part(sim: Core, whole: int, number: int, parts: int, now: int) -> int:
    """On the next queue pair in turn. Parts are whole packets, and the first are a packet longer."""
    message, slot, mtu_bytes = sim.messages[whole], take(sim, MESSAGES), sim.settings.mtu_bytes
    part, first = sim.messages[slot], sim.senders[message.connection]
    each, longer = divmod(count_packets(sim, message.size_bytes), parts)
    left_bytes = message.size_bytes - (number * each + min(number, longer)) * mtu_bytes
    part.size_bytes = min((each + (number < longer)) * mtu_bytes, left_bytes)
    part.whole, part.posted_ps, part.phase = whole, message.posted_ps, PART
    part.connection = find_connection(sim, message, queue_pair_of(sim, message, first.next_queue_pair), now)
    first.next_queue_pair = (first.next_queue_pair + 1) % sim.settings.queue_pairs
    return slot


@inline
def whole_if_arrived(sim: Core, slot: int) -> int:
    """This message or part has arrived. Returns the whole message, unless it still lacks a part."""
    whole = int(sim.messages[slot].whole)
    if whole == NONE:
        return slot
    sim.messages[whole].unarrived_parts -= 1
    return NONE if sim.messages[whole].unarrived_parts else whole


@inline
def whole_if_acknowledged(sim: Core, slot: int) -> int:
    """Likewise. A part gives its slot back."""
    whole = int(sim.messages[slot].whole)
    if whole == NONE:
        return slot
    sim.messages[slot].phase = UNUSED
    give(sim, MESSAGES, slot)
    sim.messages[whole].unacknowledged_parts -= 1
    return NONE if sim.messages[whole].unacknowledged_parts else whole


@inline
def cut_to(sim: Core, message: Message, most_bytes: int) -> None:
    """Of a message or part, for a flow that has come to its stop."""
    cut_bytes = max(message.size_bytes - most_bytes, 0)
    message.size_bytes -= cut_bytes
    if message.whole != NONE:
        sim.messages[message.whole].size_bytes -= cut_bytes


@inline
def queue_pair_of(sim: Core, message: Message, nth: int) -> int:
    return (sim.ops[message.op].queue_pair ^ (message.channel << _CHANNEL_SHIFT)) + (nth << GROUP_BITS)


@inline
def group_of(queue_pair: int) -> int:
    """Its process group, whatever the channel."""
    return queue_pair & (1 << _CHANNEL_SHIFT) - 1
