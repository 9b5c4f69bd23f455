"""The built-in policies against their papers' arithmetic."""

import heapq
import itertools
import random
from types import SimpleNamespace

import polars as pl
import pytest

from fabric.policy.call import Hook
from fabric.policy.definition import load_policy
from fabric.policy.parameters import resolve_params
from tests.support import incast, run, star


class Bench:
    """One end of a connection, whose hooks run as plain Python."""

    def __init__(self, name, line_rate_bps, state="State", **params):
        policy = load_policy(name)
        self.hooks, self.timers, self.controls = policy.hooks, {}, 0
        self.params, self.state = (
            SimpleNamespace(**{field: row[field][0].item() for field in row.dtype.names})
            for row in (resolve_params(policy, params), policy.records[state])
        )
        self.rate_bps = self.line_rate_bps = line_rate_bps
        self.now_s, self.base_rtt_s, self.remaining_bytes = 0.0, 5e-6, 10**9
        self.in_flight_bytes, self.fabric_rtt_s, self.port_connections = 0, 10e-6, 1
        self.start_timer, self.stop_timer = self.timers.__setitem__, self.timers.pop

    def send_control(self):
        self.controls += 1

    def tell(self, hook, at_us, **event):
        self.now_s = at_us * 1e-6
        self.hooks[hook](self, SimpleNamespace(**event))
        self.rate_bps = min(self.rate_bps, self.line_rate_bps)
        return self.rate_bps


def test_dcqcn_as_in_the_paper():
    conn = Bench("dcqcn", 40e9, preset="paper")
    assert [conn.tell(Hook.NOTIFICATION, at_us) for at_us in (0, 50)] == [20e9, 10e9]
    assert conn.timers == {0: 55e-6}
    assert conn.tell(Hook.TIMER, 105, number=0, periods=4) == 20e9 - 10e9 / 16
    assert conn.tell(Hook.TIMER, 325, number=0, periods=1) == (20e9 - 10e9 / 16 + 20.04e9) / 2
    before = conn.rate_bps
    assert conn.tell(Hook.NOTIFICATION, 50 + 5 * 55) == pytest.approx(before * (1 - (255 / 256) ** 5 / 2))


def test_dcqcn_needs_both_counters_for_hyper_increase():
    conn = Bench("dcqcn", 40e9, preset="paper")
    conn.tell(Hook.NOTIFICATION, 0)
    conn.tell(Hook.NOTIFICATION, 1)
    conn.tell(Hook.TIMER, 56, number=0, periods=7)
    conn.tell(Hook.ACK, 400, acked_bytes=70_000_000, marked=False)
    assert conn.state.target_bps == pytest.approx(20e9 + (3 + 5) * 40e6 + (1 + 2) * 200e6)


def test_dcqcn_as_in_the_firmware():
    conn, decay = Bench("dcqcn", 25e9), 255 / 256
    assert [conn.tell(Hook.NOTIFICATION, at_us) for at_us in (10, 12.5)] == [25e9, 25e9]
    assert conn.timers == {1: pytest.approx(4.001e-6)}
    alpha = (decay**3 + 1 / 256) * decay
    cut_bps = conn.tell(Hook.TIMER, 14.001, number=1, periods=1)
    assert cut_bps == pytest.approx(25e9 * (1 - alpha / 2))
    assert conn.tell(Hook.TIMER, 314, number=0, periods=1) == (cut_bps + 25e9) / 2
    conn.tell(Hook.NOTIFICATION, 401)
    conn.tell(Hook.TIMER, 402, number=1, periods=1)
    conn.tell(Hook.TIMER, 702, number=0, periods=4)
    assert conn.state.target_bps == pytest.approx((cut_bps + 25e9) / 2 + 5e6 + 2 * 50e6)
    assert conn.tell(Hook.TIMER, 2000, number=0, periods=10**9) == 25e9
    assert conn.timers == {}


@pytest.mark.parametrize(("params", "target_bps"), [({"preset": "paper", "clamp_target": False}, 5e9), ({}, 40e9)])
def test_only_the_papers_simulator_reduces_a_target_that_is_far_above_the_rate(params, target_bps):
    conn = Bench("dcqcn", 40e9, **params | {"cut_period": "0s"})
    cut_bps = [conn.tell(Hook.NOTIFICATION, 0) for _ in range(4)][-1]
    assert cut_bps == 40e9 / 16
    assert conn.tell(Hook.TIMER, 300, number=0, periods=1) == (cut_bps + target_bps) / 2


def test_dcqcn_spaces_its_notifications():
    receiver = Bench("dcqcn", 40e9, "ReceiverState", preset="paper")
    for at_us, marked in enumerate([False, True, True, True]):
        receiver.tell(Hook.RECEIVE, at_us, marked=marked)
    assert (receiver.controls, receiver.timers) == (1, {0: 50e-6})
    receiver.tell(Hook.RECEIVER_TIMER, 51)
    receiver.tell(Hook.RECEIVER_TIMER, 101)
    assert (receiver.controls, receiver.timers) == (2, {})


def naive_ns3_dcqcn(acks, alpha_ns, cut_ns, increase_ns, recovery_steps, clamp):
    """The rate after each (time, marked) ACK, with every tick an event. Ties go to the event that was set first."""
    order, events, rates = itertools.count(), [], []
    rate = target = 100e9
    alpha, stage, cuts, started, for_alpha, for_cut = 1.0, 0, 0, False, False, False

    def set_event(at_ns, kind):
        heapq.heappush(events, (at_ns, next(order), kind, cuts))

    for ack_ns, marked in acks:
        while events and events[0][0] <= ack_ns:
            now_ns, _, kind, cuts_then = heapq.heappop(events)
            if kind == "alpha":
                alpha, for_alpha = alpha * 255 / 256 + for_alpha / 256, False
                set_event(now_ns + alpha_ns, kind)
            elif kind == "cut":
                set_event(now_ns + cut_ns, kind)
                if for_cut:
                    target = rate if clamp or stage else target
                    rate, stage, cuts, for_cut = max(rate * (1 - alpha / 2), 3e9), 0, cuts + 1, False
                    set_event(now_ns + increase_ns, "increase")
            elif cuts_then == cuts:
                set_event(now_ns + increase_ns, kind)
                if stage >= recovery_steps:
                    target = min(target + (70e6 if stage == recovery_steps else 900e6), 100e9)
                rate, stage = (rate + target) / 2, stage + 1
        if marked:
            for_alpha, for_cut = started, True
            if not started:
                started = True
                set_event(ack_ns + alpha_ns, "alpha")
                set_event(ack_ns + cut_ns + 1, "cut")
        rates.append(rate)
    return rates


def rates_with_late_timers(conn, acks):
    """Runs timers only just before an ACK, as docs/reference/policy-api.md allows, so that their periods pile up."""
    timers, rates = {}, []

    def start_timer(number, period_s):
        timers[number] = round((conn.now_s + period_s) * 1e12), round(period_s * 1e12)

    conn.start_timer, conn.stop_timer = start_timer, timers.pop
    for ack_ns, marked in acks:
        while due := [(due_ps, number) for number, (due_ps, _) in timers.items() if due_ps <= ack_ns * 1000]:
            due_ps, number = min(due)
            period_ps = timers[number][1]
            periods = (ack_ns * 1000 - due_ps) // period_ps + 1
            timers[number] = due_ps + periods * period_ps, period_ps
            conn.tell(Hook.TIMER, due_ps / 1e6, number=number, periods=periods)
        rates.append(conn.tell(Hook.ACK, ack_ns / 1e3, acked_bytes=1000, marked=marked))
    return rates


@pytest.mark.parametrize("periods_us", [(1, 4, 300), (50, 50, 55), (1, 4, 8), (3, 10, 10), (7, 20, 5)])
@pytest.mark.parametrize(("recovery_steps", "clamp"), [(1, False), (5, True), (0, False)])
def test_dcqcn_with_echo_follows_the_ns3_model(periods_us, recovery_steps, clamp):
    alpha_us, cut_us, increase_us = periods_us
    draw = random.Random(f"{periods_us}{recovery_steps}")
    # Gaps of whole periods, give or take a nanosecond, put ACKs on the ticks and cuts on the increases.
    gaps_ns = [
        draw.choice([1, alpha_us, cut_us, increase_us, 3 * increase_us]) * 1000 + draw.choice([-1, 0, 0, 1])
        for _ in range(400)
    ]
    acks = [(at_ns, draw.random() < 0.3) for at_ns in itertools.accumulate(gaps_ns)]
    conn = Bench(
        "dcqcn",
        100e9,
        echo=True,
        alpha_period=f"{alpha_us}us",
        cut_period=f"{cut_us}us",
        increase_period=f"{increase_us}us",
        recovery_steps=recovery_steps,
        clamp_target=clamp,
        additive_rate="70Mbps",
        hyper_rate="900Mbps",
        min_rate="3Gbps",
    )
    expected = naive_ns3_dcqcn(acks, *(period_us * 1000 for period_us in periods_us), recovery_steps, clamp)
    assert rates_with_late_timers(conn, acks) == pytest.approx(expected, rel=1e-9)


def test_dcqcn_with_echo_slows_down_without_notifications():
    echoed, plain = (
        run(star(5), policy, flows=incast(4, "4MB")).summary for policy in ({"dcqcn": {"echo": True}}, "pfc")
    )
    assert echoed["network"]["marks"] > echoed["network"]["cnps"] == 0
    assert echoed["network"]["max_queue_bytes"] < plain["network"]["max_queue_bytes"]


def test_timely_follows_the_ns3_model():
    conn = Bench("timely", 100e9, preset="ns3", additive_rate="70Mbps", hyper_rate="900Mbps", min_rate="3Gbps")
    conn.base_rtt_s, conn.port_connections = 45e-6, 4
    conn.hooks[Hook.START](conn)
    draw, sent, round_end, rtt_us, last_us, change_us, run_length, rate = random.Random(1), 0, 0, 40, 0, 0, 0, 100e9
    for acked in range(1, 5000):
        sent = max(sent + draw.choice([0, 0, 1, 2]), acked)
        rtt_us = draw.uniform(20, 600) if draw.random() < 0.01 else rtt_us + draw.uniform(-0.3, 0.2)
        if acked > round_end:
            if round_end:
                change_us = 0.125 * change_us + 0.875 * (rtt_us - last_us)
                if rtt_us < 50 or (rtt_us <= 500 and change_us <= 0):
                    rate, run_length = min(rate + (70e6 if run_length < 5 else 900e6), 100e9), run_length + 1
                else:
                    cut = 1 - 500 / rtt_us if rtt_us > 500 else change_us / 20
                    rate, run_length = max(rate * (1 - 0.8 * cut), 3e9), 0
            round_end, last_us = sent, rtt_us
        conn.in_flight_bytes = (sent - acked) * 1000
        assert conn.tell(Hook.ACK, acked, acked_bytes=1000, rtt_s=rtt_us * 1e-6) == pytest.approx(rate, rel=1e-9)


@pytest.mark.parametrize(
    ("preset", "rtts_us", "gap_us", "rate_bps"),
    [
        ("original", [40, 45], 20, 5e9 + 10e6),
        ("original", [40, 45], 5, 5e9 + 10e6 / 4),
        ("original", [900, 1000], 20, 5e9 * (1 - 0.8 * 0.5)),
        ("original", [900, 1000], 5, 5e9 * (1 - 0.8 * 0.5 / 4)),
        ("original", [900, 5000], 20, 5e9 / 2),
        ("original", [100, 104], 20, 5e9 * (1 - 0.8 * 0.02 * 4 / 20)),
        ("original", [100, 101], 5, 5e9 * (1 - 0.8 * 0.02 * 1 / 20)),
        ("original", [100, 99, 98, 97, 96, 95], 20, 5e9 + (4 + 5) * 10e6),
        ("original", [100, 90, 80, 81, 80, 79, 78], 20, 5e9 + 6 * 10e6),
        ("zhu", [100, 104], 20, 5e9 * (1 - 0.8 * 0.875 * 4 / 20)),
        ("zhu", [100, 400], 20, 100e6),
        ("patched", [900, 1000], 20, 5e9 * (1 - 0.008 * 0.5)),
    ],
)
def test_timely_as_in_the_paper(preset, rtts_us, gap_us, rate_bps):
    conn = Bench("timely", 10e9, preset=preset)
    conn.hooks[Hook.START](conn)
    conn.state.rate_bps = 5e9
    for sample, rtt_us in enumerate(rtts_us):
        conn.tell(Hook.ACK, sample * gap_us, acked_bytes=16_000, rtt_s=rtt_us * 1e-6)
    assert conn.rate_bps == pytest.approx(rate_bps)


@pytest.mark.parametrize(("size_bytes", "gaps"), [(16_000, 0), (17_000, 1), (64_000, 3), (64_500, 4)])
def test_timely_sends_bursts_at_line_rate_and_keeps_to_its_rate(size_bytes, gaps):
    policy = {"name": "timely", "timely": {"bursts": True, "start_rate": "1Gbps", "additive_rate": "1bps"}}
    paced, unpaced = (
        run(star(2, link_rate="10Gbps"), each, flows=incast(1, size_bytes), network={"mtu": 1000})
        for each in (policy, "pfc")
    )
    gap_s = 16 * 1082 * 8 * (1 / 1e9 - 1 / 10e9)
    # A last, short packet that follows a gap no longer waits at the switch for the full one before it.
    overtaking_s = (1000 - size_bytes % 1000) * 8 / 10e9 if size_bytes % 1000 else 0
    assert paced.summary["makespan_s"] == pytest.approx(unpaced.summary["makespan_s"] + gaps * gap_s - overtaking_s)


def settle(flows, link_rate, policy, network, duration_ms):
    """The mean queue, and each flow's goodput, over the last third of an incast."""
    traffic = [{"src": src, "dst": flows} for src in range(flows)]
    result = run(
        star(flows + 1, link_rate=link_rate), policy, flows=traffic, network=network, duration=f"{duration_ms}ms"
    )
    late = pl.col("time_s") > duration_ms / 1500
    goodputs = result.rate_series.filter(late).group_by("flow").agg(pl.col("goodput_bps").mean())["goodput_bps"]
    return result.port_series.filter(late, peer=f"host{flows}")["max_queue_bytes"].mean(), goodputs


def test_patched_timely_settles_where_its_model_says():
    flows = 10
    queue_bytes, goodputs = settle(
        flows, "10Gbps", {"name": "timely", "timely": {"preset": "patched"}}, {"mtu": 1000}, 600
    )
    base_rtt_s = 4e-6 + 2 * (1082 + 86) * 8 / 10e9
    assert queue_bytes == pytest.approx(
        1.25e9 * (50e-6 * (1 + flows * 10e6 / (0.008 * 10e9)) - base_rtt_s), abs=2 * 1082
    )
    assert goodputs.to_list() == pytest.approx([10e9 / 1.082 / flows] * flows, rel=0.01)


def test_dcqcn_fills_the_link_fairly_below_kmax():
    network = {"mtu": 918, "ecn": {"kmin": "5kB", "kmax": "200kB", "pmax": 0.01}}
    queue_bytes, goodputs = settle(4, "40Gbps", {"dcqcn": {"preset": "paper"}}, network, 200)
    assert 5_000 < queue_bytes < 200_000
    assert goodputs.sum() > 39e9 * 0.918
    assert goodputs.sum() ** 2 / (4 * (goodputs**2).sum()) > 0.99
