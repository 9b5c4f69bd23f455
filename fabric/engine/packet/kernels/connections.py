"""Gives a connection that the core has opened its policy, timers and alarms."""

from fabric.engine.core.connections import measure_path
from fabric.engine.core.hashing import mix, top_bits
from fabric.engine.core.paths import time_alone
from fabric.engine.packet.kernels.hooks import copy_record
from fabric.engine.packet.kernels.samples import follow
from fabric.engine.packet.kernels.timers import alarm_of
from fabric.engine.packet.state import Sim
from fabric.jit.kernel import rare
from fabric.jit.records import NEVER, NONE
from fabric.jit.skew_heap import clear
from fabric.plan.wires import FEWEST_RECORDS, RECORD_BYTES
from fabric.policy.call import TIMERS

_AFTER_OPS = 1 << 62  # in the order of alarms


@rare
def set_up(sim: Sim, connection: int, now: int) -> None:
    """Before its first message. The sender does so for both ends."""
    sender, receiver = sim.senders[connection], sim.receivers[connection]
    sender.policy = receiver.policy = sim.rank_indices[sender.rank].policy
    sender.spared_bytes = receiver.spared_bytes = sim.policies[sender.policy].spared_bytes
    sender.timeout_ps, receiver.stray_packet = sim.settings.timeout_ps if sim.settings.may_lose else 0, -1
    sender.next_message, sender.policy_window_bytes, sender.credit_bytes = NONE, float("inf"), float("inf")
    copy_record(sim.fresh_sender_state, sim.sender_states, connection)
    copy_record(sim.fresh_receiver_state, sim.receiver_states, connection)
    key, job = sim.ends[2 * connection].key, sim.ranks[sender.rank].number
    for side in range(2):
        at = 2 * connection + side
        end, alarm = sim.ends[at], sim.alarms[alarm_of(sim, at)]
        end.key, end.random_state, end.opened_ps, end.next_timer_ps = key, mix(~key, side), now, NEVER
        end.job, end.src, end.dst = max(job, -1), sender.src, sender.dst
        clear(alarm)
        alarm.order = _AFTER_OPS + 2 * top_bits(key, 61) + side
        for number in range(TIMERS):
            sim.timers[at * TIMERS + number].due_ps = NEVER
    if not sender.is_cut_off:
        start_policy(sim, connection)


@rare
def start_policy(sim: Sim, connection: int) -> None:
    """Once, when it first has a path."""
    sender, receiver = sim.senders[connection], sim.receivers[connection]
    policy, port = sim.policies[sender.policy], sim.ports[sender.port]
    spared_bytes = policy.spared_bytes
    if policy.has_telemetry:  # its header has room for its own path's records
        records = time_alone(sim, connection, 0)[1] - 1 + sim.limits[port.limits].at_switch
        spared_bytes += max(sim.settings.telemetry_hops - max(records, FEWEST_RECORDS), 0) * RECORD_BYTES
    measure_path(sim, connection, spared_bytes)
    if not port.is_nvlink:
        sender.hooks = receiver.hooks = policy.hooks
        if sim.settings.sampled:
            follow(sim, connection)
