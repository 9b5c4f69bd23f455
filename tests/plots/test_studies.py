"""What plots/README.md concludes, on the studies' own scenarios with fewer seeds; and what arithmetic says of them."""

import re
from importlib import import_module
from statistics import fmean

import pytest
from matplotlib.figure import Figure

import fabric
from plots import __main__ as command
from plots import (
    booster_routing,
    fugaku_llm,
    infiniband_ethernet,
    nec_placement,
    storage_network,
    tail_latency,
    when_control_matters,
)
from tests.docs.pages import text_of

pytestmark = pytest.mark.slow

WIRE = 4178 / 4096  # RoCE's bytes on the wire for each of payload
INFINIBAND_WIRE, TOFU_WIRE = 4122 / 4096, 2056 / 1920


@pytest.mark.parametrize("name", command.study_names())
def test_a_quick_study_draws_and_words_its_findings(name):
    figure = Figure()
    findings = import_module(f"plots.{name}").study(figure, quick=True)
    assert any(ax.has_data() for ax in figure.axes)
    assert re.search(r"\d", findings)
    assert not re.search(r"\b(nan|inf)\b", findings)


def says(words):
    return words in " ".join(text_of("plots/README.md").split())


def means(comparison, column="turnaround_s"):
    assert comparison.summary["status"] == "completed"
    return {name: rows[column].mean() for (name,), rows in comparison.table.group_by("variant")}


def test_1_policies_stop_the_pauses_and_placement_matters_more():
    study = tail_latency
    scattered = study.three_jobs("scattered", study.SPINE_LEAF, False, ranks=16, placement="random")
    runs = fabric.compare(scattered | {"variants": study.VARIANTS})
    times_s, pauses = means(runs), means(runs, "pauses")
    assert max(pauses["DCQCN"], pauses["TIMELY"]) < 0.01 * pauses[study.BASELINE]
    assert means(runs, "max_link_utilization")[study.BASELINE] > 0.85
    assert min(times_s.values()) > 0.95 * times_s[study.BASELINE]

    ordered = fabric.run(study.three_jobs("in order", study.SPINE_LEAF, False, ranks=16)).summary
    sent_bytes = 2 * 2 * 15 / 16 * 2 * 25_557_032  # by a rank, in two steps, of ResNet-50's gradients
    assert ordered["messages"]["bytes"] == pytest.approx(48 * sent_bytes, rel=1e-3)
    assert sent_bytes * WIRE * 8 / 54.4e9 < ordered["makespan_s"] < min(times_s.values()) / 1.5
    assert says(f"the same jobs take {ordered['makespan_s'] * 1e3:.0f} ms")


def test_2_scattering_costs_more_at_2_to_1_and_at_1_to_1_only_by_collisions():
    study = nec_placement

    def cost(ratio, **keys):
        variants = {"aware": {}, "any": {"scheduler.placement": study.FRAGMENTED[study.ANY]}}
        times_s = means(fabric.compare(study.working_day(ratio, False) | keys | {"variants": variants}), "iteration_s")
        assert times_s["aware"] > 0.2  # the compute
        return times_s["any"] / times_s["aware"] - 1

    assert cost(2) > cost(1) > 0.05
    assert cost(1, network={"routing": "adaptive"}) == pytest.approx(0, abs=1e-3)


def test_3_mapped_rings_go_at_the_rate_of_a_link_each_way():
    study, torus = fugaku_llm, fugaku_llm.QUICK_TORUS
    layouts = study.layouts(torus)
    assert all(sorted(hosts.ravel()) == list(range(8 * 6 * 4)) for hosts in layouts.values())
    mapped, logical = (study.iteration_s(torus, layouts[name]) for name in (study.MAPPED, study.LOGICAL))
    assert 12.5e9 < study.PARAMETERS < 13.5e9
    tensor_bytes = 4 * 7 * 5 * 2 * 5 / 6 * 2048 * 5184 * 4  # four allreduces for each of 7 micro-batches and 5 layers
    data_bytes = 2 * 3 / 4 * 4 * study.PARAMETERS / 48
    for ring, ways in study.RINGS.items():
        expected_s = [each * TOFU_WIRE / (6.8e9 * ways) for each in (tensor_bytes, data_bytes)]
        assert [mapped[ring]["Tensor"], mapped[ring]["Data"]] == pytest.approx(expected_s, rel=0.02)
    assert logical["plain ring"]["Data"] > 1.9 * mapped["plain ring"]["Data"]  # its rings share links
    assert abs(study.stepping_error(torus, layouts[study.LOGICAL][0])) < 1e-4


def test_4_under_load_infiniband_favours_the_probes_and_ethernet_the_large_flows():
    study = infiniband_ethernet
    idle, loaded = study.probes(0, False), study.probes(0.9, False)

    def latencies_us(runs, tag):
        return [fmean(study.mean_latencies_us(runs, name, tag)) for name in (study.BEST, study.WORST)]

    best_us, worst_us = latencies_us(idle, "probe")
    assert 0.425 - 0.130 < worst_us - best_us < 3 * (0.425 - 0.130)  # a path has up to three switches
    assert says(f"64 bytes take {best_us:.1f} us on InfiniBand and {worst_us:.1f} on Ethernet")
    best_us, worst_us = latencies_us(loaded, "probe")
    assert worst_us > 1.5 * best_us
    best_us, worst_us = latencies_us(loaded, "background1")
    assert worst_us < best_us


def test_4_over_the_spines_routing_matters_more_than_technology():
    study = infiniband_ethernet
    ordered, scattered = (means(study.rail_rings(each, False), "makespan_s") for each in study.SERVER_ORDERS.values())
    floor_s = 15 / 16 * 8e6 * 8 / 400e9
    assert floor_s < min(ordered.values()) <= max(ordered.values()) < 1.1 * ordered[study.BEST]
    assert scattered[study.BEST] < scattered["Ethernet, adaptive"] < scattered["InfiniBand, hashed"] / 2


def test_4_growing_adds_only_the_last_and_smallest_swaps():
    small_s, large_s = (infiniband_ethernet.gradients_s(gpus, infiniband_ethernet.BEST) for gpus in (64, 512))
    assert large_s - small_s == pytest.approx(2 * 14e9 * (1 / 64 - 1 / 512) * INFINIBAND_WIRE * 8 / 400e9, rel=0.02)


def test_5_an_all_to_all_over_two_cells_needs_detours():
    study = booster_routing
    exchange, _ = study.COLLECTIVES.values()
    one, two = (means(fabric.compare(study.job_over(cells, exchange, 192))) for cells in (1, 2))
    bound_s = 96 * 96 * (6e6 / 192) * 8 / (10 * 200e9)
    assert says(f"the data needs {bound_s * 1e6:,.0f} us")
    assert bound_s < two[study.SHORTEST] < min(1.05 * bound_s, two[study.MINIMAL])
    assert two[study.DETOURS] < min(bound_s / 4, 1.05 * one[study.DETOURS])


def test_5_the_allreduce_hardly_notices_the_cells():
    study = booster_routing
    _, allreduce = study.COLLECTIVES.values()
    one, four = (means(fabric.compare(study.job_over(cells, allreduce, 192))) for cells in (1, 4))
    assert four[study.DETOURS] == pytest.approx(one[study.DETOURS], rel=0.05)
    assert four[study.DETOURS] == pytest.approx(four[study.SHORTEST], rel=0.02)
    assert four[study.DETOURS] < 0.9 * four[study.MINIMAL]


def test_6_writes_hold_training_to_a_writers_pace_unless_it_has_a_lane():
    study = storage_network
    own, shared, lane = (
        fabric.run(study.half_pod("writes", design, False)) for design in (study.OWN, study.SHARED, study.LANE)
    )
    reading = fabric.run(study.half_pod("reads", study.SHARED, False))
    own_us = study.allreduce_us(own)
    assert says(f"the allreduce takes {own_us:.0f} us")
    assert study.allreduce_us(shared) > 10 * own_us
    assert [study.allreduce_us(run) for run in (lane, reading)] == pytest.approx([own_us] * 2, rel=0.05)
    # Sixteen writers share each of the eight targets.
    assert study.slowest_writer_gbps(shared) == pytest.approx(200 / 16 / INFINIBAND_WIRE, rel=0.02)
    assert study.storage_gigabytes_per_s(lane) == pytest.approx(8 * 25 / INFINIBAND_WIRE, rel=0.02)


def test_7_control_helps_against_anothers_congestion_and_not_against_a_jobs_own():
    study = when_control_matters
    variants = {"pfc": {}, "dctcp": {"policy.name": "dctcp"}, "sprayed": {"network.routing": "spray"}}

    def times_s(condition):
        job, keys = study.CONDITIONS[condition]
        return means(fabric.compare(study.scenario(condition, job, variants), seeds=3, settings=keys))

    ordered, scattered, shared = map(
        times_s, ("Ring in leaf order", "Ring in random order", "Ring, beside another's incast")
    )
    floor_s = 2 * 2 * 15 / 16 * 16e6 * WIRE * 8 / 200e9
    assert floor_s < ordered["pfc"] <= ordered["dctcp"] < 1.15 * floor_s
    assert scattered["dctcp"] > 0.99 * scattered["pfc"] > 1.5 * scattered["sprayed"]
    assert shared["dctcp"] < 0.9 * shared["pfc"]
