"""Short forms of the papers' results that validation/papers repeats in full."""

import pytest

from validation.papers import d1_stability, d2_d3_testbed, d4_incast, stepwise, t1_incast, t2_t3_convergence
from validation.papers.d2_d3_testbed import UNFAIR, VICTIM
from validation.papers.fluid import Dcqcn, Timely
from validation.papers.t2_t3_convergence import BASE_RTT_KB, packet_run, split_percent

pytestmark = pytest.mark.slow


def test_d1_the_packet_queue_is_where_the_models_put_it():
    model = Dcqcn(10, **d1_stability.LONG_RAMP)
    packet, steps = d1_stability.packet_queue_kb(model, 150), stepwise.queue_kb(model, 0.15)
    assert packet.level == pytest.approx(120, rel=0.25)
    assert (packet.level, packet.swing) == pytest.approx((steps.level, steps.swing), rel=0.25)


def test_d2_pfc_favours_the_local_sender_and_dcqcn_does_not():
    rates = d2_d3_testbed.rates_gbps(UNFAIR, "pfc", range(1, 4), 15)
    assert rates[:, -1].min() > 0.95 * 40 / 3  # the receiver's port has three inputs at most
    assert rates.min(axis=1).max() < 1.05 * (40 - 40 / 3) / 3
    assert d2_d3_testbed.rates_gbps(UNFAIR, "dcqcn", [1], 100)[0] == pytest.approx([10] * 4, rel=0.2)


def test_d3_pfc_holds_the_victim_to_the_incasts_rate_and_dcqcn_does_not():
    rates = d2_d3_testbed.rates_gbps(VICTIM, "pfc", range(1, 5), 15)
    seed = abs(rates[:, 0] - 10).argmin()
    assert rates[seed, 0] == pytest.approx(10, rel=0.1)
    assert d2_d3_testbed.rates_gbps(VICTIM, "dcqcn", [1 + int(seed)], 50)[0, 0] > 12


def test_d4_dcqcn_fills_the_link():
    assert d4_incast.measure(8, 100)[0] > 39


def test_t1_timely_keeps_the_throughput_at_a_lower_delay():
    timely, pfc = (t1_incast.measure(policy, 400, (1,)) for policy in (t1_incast.timely(), "pfc"))
    assert (timely.goodput_gbps, timely.jain_index) == pytest.approx((19.4, 0.953), rel=0.05)
    assert timely.mean_rtt_us < pfc.mean_rtt_us


def test_t2_only_bursts_draw_unequal_flows_together():
    paced, bursts = (split_percent(packet_run(Timely((7, 3)), 100, bursts=bursts)) for bursts in (False, True))
    assert bursts < 60 < 65 < paced
    assert all(rate.level < 1 for rate in packet_run(Timely((5, 5)), 100, bursts=True, segment=64 * 918)[1])


@pytest.mark.parametrize(("flows", "queue_kb"), [(2, 78), (40, 375)])
def test_t3_patched_timely_reaches_its_fixed_point(flows, queue_kb):
    run = packet_run(t2_t3_convergence.patched_model(flows), 200)
    assert run[0].level == pytest.approx(queue_kb - BASE_RTT_KB, rel=0.05)
    assert [rate.level for rate in run[1]] == pytest.approx([10 / flows] * len(run[1]), rel=0.05)
