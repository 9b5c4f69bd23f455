"""The nccl-tests table, and its agreement with hardware."""

import pytest

import fabric
from fabric.scenario.servers import GPUS
from fabric.tools.bench.timing import FITTED, bench
from tests.support import flow, star
from validation.hardware.series import DGX_A100, PING_PONG

STAR = fabric.Scenario(topology=star(4), flows=[flow(0, 1, "1GB")], duration="1us", policy="pfc")


@pytest.mark.parametrize(("collective", "factor"), [("allreduce", 1.5), ("allgather", 0.75), ("broadcast", 1)])
def test_bus_bandwidth_nears_the_links(collective, factor):
    (row,) = bench(STAR, collective, None, "ring", [32_000_000])
    assert row.busbw_bps == pytest.approx(factor * 8 * 32e6 / row.time_s)
    assert 0.94e11 < row.busbw_bps < 1e11 * 4096 / 4178


@pytest.mark.parametrize("algorithm", ["ring", "auto"])
def test_a_large_size_is_on_the_line_through_two_smaller(algorithm):
    (whole,), (extended,) = (bench(STAR, "allreduce", 4, algorithm, [2**28], most_packets=most) for most in (1e6, 1e5))
    assert extended.is_extrapolated and not whole.is_extrapolated
    assert extended.time_s == pytest.approx(whole.time_s, rel=0.01)


def test_nvls_is_extended_from_runs_that_do_not_grow_with_the_size():
    """A GPU sends 5/4 of the buffer, at 0.82 x 0.8 of NVLink's 450 GB/s. In packets, this size would take hours."""
    server = {"name": "dgx-h100", "gpus": 4, "copy_rate": "200GB/s", "step_time": "0.1us"}
    topology = {"kind": "rail", "servers": 1, "server": server}
    scenario, pins = fabric.Scenario(topology=topology, flows=[flow(0, 1, 1)]), {"algorithm": "nvls", "channels": 2}
    (row,) = bench(scenario, "allreduce", 4, "auto", [2**42], job_keys={"nccl": pins}, most_packets=1e4)
    assert row.time_s == pytest.approx(1.25 * 2**42 / (0.82 * 0.8 * 450e9), rel=0.02)


def test_an_extended_line_keeps_to_nvlinks_share():
    server = fabric.Scenario(topology={"kind": "rail", "servers": 1, "server": "dgx-a100"}, flows=[flow(0, 1, 1)])
    (row,) = bench(server, "allreduce", 8, "auto", [2**32], most_packets=1e5)
    assert row.busbw_bps / 8e9 == pytest.approx(0.8 * 300, rel=0.02)


@pytest.mark.parametrize("fitted", FITTED)
def test_each_fitted_key_moves_the_time(fitted):
    def time_s(value):
        given = f"{value}{fitted.unit}" if fitted.unit else value
        scenario = {
            "topology": {"kind": "rail", "servers": 2, "server": {"name": "dgx-h100", "gpus": 4}},
            "jobs": [{"ranks": 2, "size": 0}],
        }
        scenario["topology"]["server"][fitted.key.rpartition(".")[2]] = given
        pins = {"nccl": {"algorithm": "nvls"}}
        return bench(fabric.load(scenario), "allreduce", 8, "auto", [2**24], job_keys=pins, most_packets=1e5)[0].time_s

    quick, slow = (fitted.least, fitted.most) if fitted.unit == "us" else (fitted.most, fitted.least)
    assert time_s(quick) < time_s(slow)
    assert fitted.key.rpartition(".")[2] in GPUS["h100"]


@pytest.mark.parametrize(("series", "sizes"), [(DGX_A100, [1024, 2**21, 2**23]), (PING_PONG, [8, 256, 2**14, 2**20])])
def test_some_measured_rows(series, sizes):
    for size, time_s in zip(sizes, series.simulate(sizes), strict=True):
        assert time_s == pytest.approx(series.measured_s()[size], rel=series.tolerance(size))


def test_a_broadcasts_time_does_not_jump_where_fewer_repeats_are_run():
    servers = fabric.Scenario(topology={"kind": "rail", "servers": 1, "server": "dgx-a100"}, flows=[flow(0, 1, 1)])
    thrice, fewer = (bench(servers, "broadcast", 8, "auto", [2**26], most_packets=most)[0] for most in (1e6, 2e5))
    assert not fewer.is_extrapolated and fewer.time_s == pytest.approx(thrice.time_s, rel=0.05)
