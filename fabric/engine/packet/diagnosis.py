"""Says why a run stopped: what waits on what, or how its policy failed."""

from collections import Counter, defaultdict
from functools import partial
from graphlib import CycleError, TopologicalSorter

import numpy as np

from fabric.engine.core.diagnosis import (
    MOST_LINES,
    busy_connections,
    can_never_finish,
    describe_connection,
    explain_stalls,
)
from fabric.engine.packet.state import (
    BAD_CHOICE,
    BAD_CREDIT,
    BAD_PRIORITY,
    BAD_RATE,
    BAD_WINDOW,
    ENDLESS_TIMERS,
    MAX_TIMER_CALLS,
    MOST_TIMEOUTS,
    VOID_ENTROPY,
    VOID_TURN,
)
from fabric.inputs.units import PS_PER_S, format_time
from fabric.jit.records import NONE, Arrays
from fabric.plan.plan import Plan
from fabric.plan.wires import CREDITS, PFC
from fabric.policy.call import MAX_PRIORITIES, Hook

Held = dict[int, Counter[int]]  # for each lane, the bytes that came over it in each blocked queue


def explain_failure(plan: Plan, arrays: Arrays, raised: list[BaseException]) -> str:
    worker = min(arrays["workers"][arrays["workers"]["failure"] != 0], key=lambda worker: worker["failed_ps"])
    hook, policy = Hook(worker["failed_hook"]), plan.mix.files[worker["failed_policy"]]
    faults = {
        BAD_RATE: "set a rate that is NaN or under 1 b/s; keep it above a floor, or close window_bytes to stop sending",
        BAD_WINDOW: "set a window that is NaN or negative; keep it at zero or above",
        ENDLESS_TIMERS: f"ran {MAX_TIMER_CALLS:,} times to catch up, as its timers restart each other; "
        "stop them while the connection is idle, or let one timer repeat and count its periods",
        VOID_ENTROPY: f'set an entropy, which network.routing = "{plan.routing.name}" would override; '
        "leave the routing out, or set entropy only if conn.chooses_path",
        BAD_CREDIT: "set a credit that is NaN; keep it a number, and remember that it starts at infinity",
        BAD_PRIORITY: f"set a priority that is not from 0 to {policy.priorities - 1}; say how many it needs, up to "
        f"{MAX_PRIORITIES}, in the file's PRIORITIES",
        BAD_CHOICE: "set a choice that is not one of switch.ports; keep it from 0 to under len(switch.ports)",
        VOID_TURN: "asked for a turn, but there is no hook to run at it; add a function on_turn(receiver)",
    }
    fault = faults.get(worker["failure"]) or f"raised {repr(raised[0]) if raised else 'an exception'}"
    if worker["failure"] not in faults and raised and isinstance(raised[0], FloatingPointError):
        fault = f"failed: {raised[0]}"
    if worker["failure"] not in faults and not policy.debug:
        fault += "; policy.debug = true shows the line"
    where = [f"at {format_time(worker['failed_ps'] / PS_PER_S)}"]
    if worker["failed_node"] != NONE:
        where.append(f"at {plan.fabric.names[worker['failed_node']]}")
    if worker["failed_end"] != NONE:
        where.append(f"on {describe_connection(plan, arrays['senders'][worker['failed_end'] // 2])}")
    place = f"{policy.path}, line {policy.hooks[hook].__code__.co_firstlineno}"
    return f"{place}: {', '.join(where)}, {hook.function_name} {fault}"


def is_doomed(plan: Plan, arrays: Arrays, now_ps: int) -> bool:
    """Whether some of the work could never finish, however long the rest ran on."""
    senders = arrays["senders"][busy_connections(arrays)]
    has_given_up = (~senders["is_cut_off"] & (senders["timeouts"] >= MOST_TIMEOUTS)).any()
    return bool(has_given_up or can_never_finish(plan, arrays, now_ps) or _deadlocked_ports(plan, arrays, now_ps))


def explain_standstill(plan: Plan, arrays: Arrays, now_ps: int) -> tuple[str, list[str]]:
    """The status, and sentences from the cause down."""
    cycle = ", ".join(map(plan.fabric.port_name, _deadlocked_ports(plan, arrays, now_ps)))
    fix = "More virtual channels would break the cycle."
    deadlock = [f"Each of these ports waits for the next, and the last for the first: {cycle}. {fix}"] if cycle else []
    stalls = explain_stalls(plan, arrays, partial(_cause_of_stall, plan, arrays, bool(cycle)))
    return "deadlock" if cycle else "stuck", [*_storms(plan, arrays), *deadlock, *stalls]


def _storms(plan: Plan, arrays: Arrays) -> list[str]:
    ports = np.flatnonzero(arrays["ports"]["stormed"] & arrays["ports"]["blocked"] & arrays["ports"]["backlog"])
    fix = "give the fault an until, or turn on network.watchdog"
    return [f"A pause storm holds {plan.fabric.port_name(port)} for good; {fix}." for port in ports[:MOST_LINES]]


def _cause_of_stall(plan: Plan, arrays: Arrays, is_deadlock: bool, connection: int) -> str | None:
    sender = arrays["senders"][connection]
    name = describe_connection(plan, sender)
    if sender["timeouts"] >= MOST_TIMEOUTS:
        return f"No ACK came in {MOST_TIMEOUTS} timeouts, so {name} gave up."
    if is_deadlock:
        return None
    if sender["next_byte"] - sender["acked_byte"] - sender["early_bytes"] >= sender["policy_window_bytes"]:
        return f"The policy closed the window of {name}, and nothing opens it."
    if sender["credit_bytes"] <= 0 and (sender["next_packet"] < sender["end_packet"] or sender["lost_packets"]):
        return f"The policy left {name} with no credit, and nothing gives it more."
    if arrays["receivers"]["stray_packet"][connection] >= 0:
        fix = "flow control, or a policy that slows down, would let it by"
        return f"Packet {sender['acked_packet']:,} of {name} is lost each time it is sent; {fix}."
    return None


def _deadlocked_ports(plan: Plan, arrays: Arrays, now_ps: int) -> list[int]:
    """Each waits for the next, and the last for the first. Empty if there is no such cycle."""
    lanes, wires = len(plan.lanes), plan.wires
    if not plan.lanes.may_deadlock or (wires.watchdog_detect_ps and wires.network_flow_control == PFC):
        return []
    is_blocked = (arrays["ports"]["blocked"][:, None] >> np.arange(lanes) & 1).ravel() > 0
    stuck = set(np.flatnonzero(is_blocked & (arrays["lanes"]["first_queued"] != NONE)).tolist())
    held = _held_bytes(arrays, stuck, lanes)
    while freed := {lane for lane in stuck if _can_open(plan, arrays, lane, _total(held[lane], stuck), now_ps)}:
        stuck -= freed
    try:
        TopologicalSorter({lane: sorted(held[lane].keys() & stuck) for lane in sorted(stuck)}).prepare()
    except CycleError as error:
        return [lane // lanes for lane in reversed(error.args[1][1:])]
    return []


def _held_bytes(arrays: Arrays, queues: set[int], lanes: int) -> Held:
    held: Held = defaultdict(Counter)
    peers = arrays["ports"]["peer"].tolist()
    following, came_in, lane, size_bytes = (
        arrays["queued"][f].tolist() for f in ("next", "subject", "lane", "wire_bytes")
    )
    for queue in queues:
        slot = int(arrays["lanes"]["first_queued"][queue])
        while slot != NONE:
            if came_in[slot] != NONE:
                held[peers[came_in[slot]] * lanes + lane[slot]][queue] += size_bytes[slot]
            slot = following[slot]
    return held


def _total(by_queue: Counter[int], queues: set[int]) -> int:
    return sum(size_bytes for queue, size_bytes in by_queue.items() if queue in queues)


def _can_open(plan: Plan, arrays: Arrays, lane: int, stuck_bytes: int, now_ps: int) -> bool:
    """Whether the lane may open again, though so many of the bytes that it sent never leave the next node."""
    index, number = divmod(lane, len(plan.lanes))
    port = arrays["ports"][index]
    if port["flow_control"] == CREDITS:
        return bool(plan.thresholds.credit_bytes[port["peer"]] - stuck_bytes >= plan.wires.full_packet_bytes)
    # Only a departure ends a pause.
    account = arrays["lanes"][port["peer"] * len(plan.lanes) + number]
    is_resuming = not arrays["ports"]["pausing"][port["peer"]] >> number & 1
    has_more_coming = port["data_free_ps"] + port["delay_ps"] + port["switch_latency_ps"] > now_ps
    return bool(is_resuming or has_more_coming or account["shared_bytes"] + account["headroom_bytes"] > stuck_bytes)
