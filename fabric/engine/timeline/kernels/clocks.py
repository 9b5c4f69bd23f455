"""Keeps a policy from taking a replay for idleness: its connection's clock and timers leave that time out.

Otherwise a sample would begin at line rate, with no memory of the congestion that the last one ended in.
"""

from fabric.engine.core.queue_pairs import group_of
from fabric.engine.timeline.state import Pattern, Timeline
from fabric.jit.kernel import inline, kernel
from fabric.jit.records import NEVER, NONE
from fabric.policy.call import TIMERS


@kernel
def leave_out_replays(sim: Timeline, pattern: Pattern) -> None:
    """Call before one of its samples opens."""
    communicator = sim.communicators[pattern.communicator]
    if not pattern.has_policy or communicator.replayed_ps <= communicator.simulated_ps:
        return
    sim.progress.stamp += 1
    for at in range(pattern.members_at, pattern.members_at + pattern.members + pattern.reducers):
        sim.host_stamps[sim.ranks[sim.ops[sim.members[at]].rank].host] = sim.progress.stamp
    for at in range(pattern.members_at, pattern.members_at + pattern.members + pattern.reducers - pattern.is_send):
        op = sim.ops[sim.members[at]]
        index = sim.rank_indices[op.rank]
        for bucket in range(index.buckets_at, index.buckets_at + index.bucket_mask + 1):
            connection = int(sim.buckets[bucket])
            while connection != NONE:
                sender = sim.engine_senders[connection]
                is_own = group_of(sender.queue_pair) == group_of(op.queue_pair)
                if is_own and sim.host_stamps[sender.dst] == sim.progress.stamp and sender.first_message == NONE:
                    _leave_out(sim, connection, communicator.simulated_ps, communicator.replayed_ps)
                connection = int(sender.next_in_bucket)
    communicator.simulated_ps = communicator.replayed_ps


@inline
def _leave_out(sim: Timeline, connection: int, from_ps: int, until_ps: int) -> None:
    """But for any of that time in which the policy ran, as its clock must never go back."""
    sender, timers = sim.engine_senders[connection], range(2 * connection * TIMERS, 2 * (connection + 1) * TIMERS)
    from_ps = max(from_ps, sender.waiting_since_ps)
    for at in timers:
        if sim.timers[at].due_ps != NEVER:
            from_ps = max(from_ps, sim.timers[at].due_ps - sim.timers[at].period_ps)
    span_ps = max(until_ps - from_ps, 0)
    sender.waiting_since_ps, sender.last_sent_ps = sender.waiting_since_ps + span_ps, sender.last_sent_ps + span_ps
    for at in timers:
        sim.timers[at].due_ps += span_ps * (sim.timers[at].due_ps != NEVER)
    for side in range(2):
        end = sim.engine_ends[2 * connection + side]
        end.opened_ps += span_ps
        end.next_timer_ps += span_ps * (end.next_timer_ps != NEVER)
