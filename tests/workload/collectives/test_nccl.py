"""What NCCL 2.30's source says that it does. Each test names the file that its values come from."""

import numpy as np
import polars as pl
import pytest

import fabric
from fabric.plan.prepare import prepare
from tests.support import run, star, write
from tests.workload.collectives.ledger import history

ENGINES = ["packet", "flow", "hybrid"]
KIB, MIB = 2**10, 2**20


def rails(servers, name="dgx-h100", **server):
    return {"kind": "rail", "servers": servers, "server": {"name": name, **server}}


def job(ranks, size, collective="allreduce", **nccl):
    members = {"ranks": ranks} if isinstance(ranks, int) else {"hosts": list(ranks)}
    return [{**members, "size": size, "collective": collective, "algorithm": "auto", "nccl": nccl}]


def program_of(topology, jobs):
    return prepare(fabric.load({"topology": topology, "jobs": jobs})).plan.program


def sent(topology, jobs):
    return [message for what, message in history({"topology": topology, "jobs": jobs}) if what == "send"]


@pytest.mark.parametrize(("nics", "heads"), [(8, range(8)), (4, [0, 2, 4, 6])])
def test_every_nvls_head_runs_every_channel(nics, heads):
    """graph/connect.cc"""
    messages = sent(rails(2, nics=nics), job(16, "1MiB", algorithm="nvls"))
    between = {(each.src, each.dst, each.channel) for each in messages if each.src < 8 <= each.dst < 16}
    assert between == {(head, head + 8, channel) for head in heads for channel in range(16)}


@pytest.mark.parametrize(
    ("topology", "size", "channels", "chunk_kib"),
    [
        (rails(2), 2048 * MIB, 16, 128),
        (rails(3), 2048 * MIB, 16, 128),
        (rails(4), 2048 * MIB, 16, 64),
        (rails(2), 32 * MIB, 16, 64),
        (rails(4), 4 * MIB, 16, 32),
        (rails(1), 2048 * MIB, 16, 128),
        (rails(1), 8 * MIB, 16, 32),
        (rails(1, "dgx-b200"), 2048 * MIB, 24, 128),
        (rails(2, "dgx-b200"), 2048 * MIB, 32, 64),
        (rails(4, "dgx-b200"), 2048 * MIB, 24, 64),
        (rails(4, "dgx-b200", nic_rate="800Gbps", pcie_rate="126GB/s"), 2048 * MIB, 24, 256),
    ],
)
def test_nvls_channels_and_chunks(topology, size, channels, chunk_kib):
    """transport/nvls.cc and enqueue.cc"""
    program = program_of(topology, job(8 * topology["servers"], size, algorithm="nvls"))
    assert len(set(program.schedules.passes["channel"])) == channels
    assert program.schedules.protocols["piece_bytes"][program.ops["protocol"][1]] == 8 * chunk_kib * KIB


def test_nvls_spreads_over_the_spines():
    """At 450 GB/s, NVLink carries 9/8 of the buffer in 0.67 ms; the busiest NIC carries 2/8 of it in 1.34 ms."""
    topology = {"kind": "spine-leaf", "server": "dgx-h100", "leaves": 4, "hosts_per_leaf": 8, "spines": 8}
    network = {"technology": "infiniband", "routing": "ecmp"}
    result = run(topology | {"oversubscription": 1}, network=network, engine="flow", jobs=job(32, "256MiB"))
    assert 1.34e-3 < result.summary["makespan_s"] < 2.3e-3


@pytest.mark.parametrize(("servers", "nics", "crossing"), [(4, 8, 0), (4, 16, 0), (3, 4, 0), (3, 8, 1 / 3)])
def test_rings_keep_to_the_rails_without_pxn(servers, nics, crossing):
    """graph/search.cc and connect.cc. Pairs of rings cross rails only from one even server to another."""
    jobs = job(8 * servers, "1MiB", "allgather", algorithm="ring", protocol="simple", pxn=False)
    ends = run(rails(servers, "dgx-a100", nics=nics), jobs=jobs).messages["src", "dst"].to_numpy()
    src, dst = ends[ends[:, 0] // 8 != ends[:, 1] // 8].T // max(8 // nics, 1)
    assert np.mean(src % min(nics, 8) != dst % min(nics, 8)) == pytest.approx(crossing)
    for used in (np.bincount(src), np.bincount(dst)):
        assert used.min() == used.max()


@pytest.mark.parametrize(
    ("topology", "hosts", "collective", "size", "picked"),
    [
        # 32 hops: LL128 takes 14 + 32 x 4 us at 294 GB/s, and Simple 8.4 + 32 x 14 at 360. They cross at 500 MB.
        (rails(4), range(32), "broadcast", 16 * MIB, "ring with LL128"),
        (rails(4), range(32), "reduce", 256 * MIB, "ring with LL128"),
        (rails(4), range(32), "broadcast", 1024 * MIB, "ring with Simple"),
        # With one order of GPUs it is one hop: 14 + 4 us at 44 GB/s, and 8.4 + 14 at 48. They cross at 2.4 MB.
        (rails(4), range(0, 32, 8), "broadcast", 4 * MIB, "ring with Simple"),
        (rails(1), range(8), "broadcast", 16 * MIB, "ring with Simple"),
        # PAT takes 8 + 5 x 4 + 32 x 2.8 us at 36 GB/s, and LL128 14 + 31 x 8.5 at 45.6. They cross at 27 MB.
        (rails(32), range(0, 256, 8), "allgather", 16 * MIB, "PAT"),
        (rails(32), range(0, 256, 8), "reducescatter", KIB, "PAT"),
        (rails(32), range(0, 256, 8), "allgather", 32 * MIB, "ring with LL128"),
        (rails(32), range(0, 256, 4), "allgather", MIB, "ring"),
        # NVLS gets 476 GB/s of 8 GPUs, and 367 of 4 at the most; a ring gets 360.
        (rails(1), range(8), "allreduce", 1024 * MIB, "NVLS"),
        (rails(1), range(2), "allreduce", 1024 * MIB, "ring"),
    ],
)
def test_the_tuners_choice(topology, hosts, collective, size, picked):
    """graph/tuning.cc"""
    program = program_of(topology, job(hosts, size, collective))
    assert any(f"NCCL's {picked}" in sentence for sentence in program.assumptions)


@pytest.mark.parametrize("collective", ["allgather", "reducescatter"])
def test_pat_takes_about_as_long_as_the_tuner_says(collective):
    result = run(star(32, link_rate="400Gbps"), jobs=job(32, 2 * MIB, collective))
    assert result.summary["messages"]["bytes"] == 31 * 2 * MIB
    assert result.summary["makespan_s"] == pytest.approx((8 + 5 * 4 + 32 * 2.8) * 1e-6 + 2 * MIB / 36e9, rel=0.3)


def test_clear_to_sends_keep_up_with_many_channels():
    """LL sends twice the buffer's 100 MB."""
    result = run(star(2), jobs=job(2, "100MB", algorithm="ring", protocol="ll", channels=64))
    assert 1 < result.summary["makespan_s"] / (200e6 * 8 / 100e9) < 1.08


def test_ll128_cuts_through_the_gpus_of_a_broadcast():
    """graph/tuning.cc"""
    result = run(rails(4), engine="flow", jobs=job(32, 16 * MIB, "broadcast"))
    assert result.summary["makespan_s"] == pytest.approx((14 + 32 * 4) * 1e-6 + 16 * MIB / 294e9, rel=0.25)


def test_a_pinned_algorithm_that_nothing_can_use_is_named():
    notes = program_of(rails(2, "dgx-a100"), job(16, MIB, algorithm="nvls")).assumptions
    assert any('can use nccl.algorithm = "nvls"' in note for note in notes)


def channels_to_a_peer(messages, src, dst):
    return len({each.channel for each in messages if (each.src, each.dst) == (src, dst)})


@pytest.mark.parametrize(
    ("rate", "size", "connections"),
    [("400Gbps", "4MB", 4), ("200Gbps", "4MB", 2), ("100Gbps", "4MB", 1), ("400Gbps", "100kB", 2), ("400Gbps", 8, 1)],
)
def test_a_send_has_a_connection_for_each_14_gb_per_s(tmp_path, rate, size, connections):
    """graph/paths.cc and enqueue.cc"""
    trace = write(tmp_path, "t.csv", f"rank,op,size,peer\n0,send,{size},1\n1,recv,{size},0")
    messages = sent(star(2, link_rate=rate), [{"trace": trace, "algorithm": "auto"}])
    assert channels_to_a_peer(messages, 0, 1) == connections


@pytest.mark.parametrize(("ranks", "connections"), [(8, 4), (16, 2), (17, 1)])
def test_an_all_to_all_has_fewer_as_its_peers_fill_the_channels(ranks, connections):
    """graph/paths.cc: the group's four channels each serve eight peers."""
    messages = sent(star(ranks, link_rate="400Gbps"), job(ranks, ranks * 300_000, "alltoall"))
    assert channels_to_a_peer(messages, 0, 1) == connections


@pytest.mark.parametrize("engine", ENGINES)
def test_a_send_uses_both_of_a_gpus_nics(tmp_path, engine):
    trace = write(tmp_path, "t.csv", "rank,op,size,peer\n0,send,20MB,1\n1,recv,20MB,0")
    jobs = [{"trace": trace, "hosts": [0, 8], "algorithm": "auto"}]
    makespan_s = run(rails(2, nics=16, nic_rate="200Gbps"), engine=engine, jobs=jobs).summary["makespan_s"]
    assert 1 < makespan_s / (20e6 * 8 / 400e9) < 1.15


def on_streams(tmp_path, rows):
    lines = [f"{group},{op},{size},{group},{stream}" for stream, (group, op, size) in enumerate(rows)]
    return [{"trace": write(tmp_path, "t.csv", "\n".join(["rank,op,size,group,stream", *lines])), "algorithm": "auto"}]


@pytest.mark.parametrize("engine", ENGINES)
def test_case_7_in_turn(tmp_path, engine):
    result = run(star(8), engine=engine, jobs=on_streams(tmp_path, 100 * [("0-7", "allreduce", "1MB")]))
    assert result.summary["collectives"]["completed"] == 100
    assert result.summary["makespan_s"] > 14e-3
    assert (np.diff(np.sort(result.collectives["end_s"])) > 14e-5).all()


@pytest.mark.parametrize("engine", ENGINES)
def test_case_6_and_only_a_groups_own_collectives_take_turns(tmp_path, engine):
    rows = [("4-7", "allreduce", "10MB"), ("4-7", "allreduce", 1024), ("0-7", "allgather", 2048)]
    ends_s = dict(
        run(star(8), engine=engine, jobs=on_streams(tmp_path, rows)).collectives["size_bytes", "end_s"].rows()
    )
    large, gathered, small = (ends_s[size] for size in sorted(ends_s, reverse=True))
    assert gathered < 1.2e-3 < large < small

    trace = write(tmp_path, "6.csv", "rank,op,size,group\n4-7,allreduce,1024,4-7\n0-7,allgather,1024,0-7")
    result = run(star(8), engine=engine, jobs=[{"trace": trace, "algorithm": "auto"}])
    first_s, second_s = sorted(result.collectives["end_s"])
    assert result.messages.filter(pl.col("src") < 4)["size_bytes"].sum() == 4 * 7 * 128 * 2  # with LL's flags
    assert result.messages.filter(src=3)["posted_s"].min() > first_s
    assert second_s > first_s + 7 * 2e-6


def test_collectives_that_a_file_lists_out_of_order_still_run(tmp_path):
    rows = """
        rank, op,        size, stream, id,     after
        0,    allreduce, 1000, a,      ,
        1,    allreduce, 1000, a,      ,       second
        all,  allreduce, 2000, b,      second,
    """
    result = run(star(2), jobs=[{"trace": write(tmp_path, "trace.csv", rows), "algorithm": "auto"}])
    assert result.collectives.sort("end_s")["size_bytes"].to_list() == [2000, 1000]


@pytest.mark.parametrize("servers", [1, 2, 4])
def test_a_scatters_root_sends_all_that_is_for_other_rails_by_nvlink(servers):
    """graph/paths.cc: PXN takes it to the GPU beside that rail's NIC."""
    job = {"collective": "scatter", "size": "1GB"}
    makespan_s = run({"kind": "rail", "servers": servers}, jobs=[job], engine="flow").summary["makespan_s"]
    assert 1 < makespan_s / (7 / 8 * 1e9 / (0.82 * 450e9)) < 1.15
