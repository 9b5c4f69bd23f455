"""A partition's next events, as a tournament tree.

Links deliver in order, so each port needs just one leaf for arrivals and one for departures, and each host one for
its alarms. An update replays one leaf's matches without a branch that depends on the data.
"""

from fabric.engine.packet.state import Entry
from fabric.native.kernel import choose, inline
from fabric.native.records import Table

# At one instant, events go in this order. An entry's `order` is its kind, then a tie, then its port or host.
ALARM, DEPARTURE, ARRIVAL = 0, 1 << 61, 2 << 61
TIE_BITS = 29
SUBJECT_BITS = 32
SUBJECT_MASK = (1 << SUBJECT_BITS) - 1
ROOT = 1


@inline
def schedule(tree: Table[Entry], start: int, leaf: int, due_ps: int, order: int) -> None:
    """Replace a leaf of the tree whose entries begin at `start`."""
    while True:
        entry = tree[start + leaf]
        entry.due_ps, entry.order = due_ps, order
        if leaf == ROOT:
            return
        rival = tree[start + (leaf ^ 1)]
        rival_wins = rival.due_ps < due_ps + (rival.order < order)
        due_ps, order = choose(rival_wins, rival.due_ps, due_ps), choose(rival_wins, rival.order, order)
        leaf >>= 1
