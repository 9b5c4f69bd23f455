"""The built-in policies against their papers' arithmetic."""

from types import SimpleNamespace

import polars as pl
import pytest

from fabric.policy.call import Hook
from fabric.policy.definition import load_policy
from fabric.policy.parameters import resolve_params
from tests.support import run, star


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
        self.start_timer, self.stop_timer = self.timers.__setitem__, self.timers.pop

    def send_control(self):
        self.controls += 1

    def tell(self, hook, at_us, **event):
        self.now_s = at_us * 1e-6
        self.hooks[hook](self, SimpleNamespace(**event))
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
    conn.tell(Hook.ACK, 400, acked_bytes=70_000_000)
    assert conn.state.target_bps == pytest.approx(20e9 + (3 + 5) * 40e6 + (1 + 2) * 200e6)


def test_dcqcn_as_in_the_firmware():
    conn, decay = Bench("dcqcn", 25e9), 255 / 256
    assert [conn.tell(Hook.NOTIFICATION, at_us) for at_us in (10, 12.5)] == [25e9, 25e9]
    assert conn.timers == {1: pytest.approx(4e-6)}
    alpha = (decay**3 + 1 / 256) * decay
    cut_bps = conn.tell(Hook.TIMER, 14, number=1, periods=1)
    assert cut_bps == pytest.approx(25e9 * (1 - alpha / 2))
    assert conn.tell(Hook.TIMER, 314, number=0, periods=1) == (cut_bps + 25e9) / 2
    conn.tell(Hook.NOTIFICATION, 401)
    conn.tell(Hook.TIMER, 402, number=1, periods=1)
    conn.tell(Hook.TIMER, 702, number=0, periods=4)
    assert conn.state.target_bps == pytest.approx((cut_bps + 25e9) / 2 + 5e6 + 2 * 50e6)
    assert conn.tell(Hook.TIMER, 2000, number=0, periods=10**9) == 25e9
    assert conn.timers == {}


def test_dcqcn_spaces_its_notifications():
    receiver = Bench("dcqcn", 40e9, "ReceiverState", preset="paper")
    for at_us, marked in enumerate([False, True, True, True]):
        receiver.tell(Hook.RECEIVE, at_us, marked=marked)
    assert (receiver.controls, receiver.timers) == (1, {0: 50e-6})
    receiver.tell(Hook.RECEIVER_TIMER, 51)
    receiver.tell(Hook.RECEIVER_TIMER, 101)
    assert (receiver.controls, receiver.timers) == (2, {})


@pytest.mark.parametrize(
    ("rtts_us", "gap_us", "rate_bps"),
    [
        ([40, 45], 20, 5e9 + 10e6),
        ([40, 45], 5, 5e9 + 10e6 / 4),
        ([900, 1000], 20, 5e9 * (1 - 0.8 * 0.5)),
        ([100, 104], 20, 5e9 * (1 - 0.8 * 0.875 * 4 / 20)),
        ([100, 99, 98, 97, 96, 95], 20, 5e9 + (4 + 5) * 10e6),
        ([100, 400], 20, 100e6),
    ],
)
def test_timely_as_in_the_paper(rtts_us, gap_us, rate_bps):
    conn = Bench("timely", 10e9)
    conn.rate_bps = 5e9
    for sample, rtt_us in enumerate(rtts_us):
        conn.tell(Hook.ACK, sample * gap_us, acked_bytes=16_000, rtt_s=rtt_us * 1e-6)
    assert conn.rate_bps == pytest.approx(rate_bps)


def settle(flows, link_rate, policy, network, duration_ms):
    """The mean queue, and each flow's goodput, over the last third of an incast."""
    traffic = [{"src": src, "dst": flows} for src in range(flows)]
    result = run(
        star(flows + 1, link_rate=link_rate), policy, flows=traffic, network=network, duration=f"{duration_ms}ms"
    )
    late = pl.col("time_s") > duration_ms / 1500
    goodputs = result.rate_series.filter(late).group_by("flow").agg(pl.col("goodput_bps").mean())["goodput_bps"]
    return result.port_series.filter(late, peer=f"host{flows}")["max_queue_bytes"].mean(), goodputs


@pytest.mark.parametrize("flows", [2, 10])
def test_patched_timely_settles_where_its_model_says(flows):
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
    queue_bytes, goodputs = settle(4, "40Gbps", {"dcqcn": {"preset": "paper"}}, network, 300)
    assert 5_000 < queue_bytes < 200_000
    assert goodputs.sum() > 39e9 * 0.918
    assert goodputs.sum() ** 2 / (4 * (goodputs**2).sum()) > 0.99
