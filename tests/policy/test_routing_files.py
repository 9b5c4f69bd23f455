"""A routing file chooses ports beside any policy, on any engine with packets."""

import numpy as np
import pytest

import fabric
from tests.docs.pages import EXAMPLES
from tests.policy.test_sketches import SKETCHES
from tests.support import SPINE_LEAF, assert_same_results, flow, incast, run, star, torus, write

WIDE = {"kind": "spine-leaf", "leaves": 2, "spines": 4, "hosts_per_leaf": 4}
ACROSS = [flow(src, src + 4, "2MB") for src in range(4)]
CONTENDED = {"topology": SPINE_LEAF, "flows": [flow(src, 12 + src % 3, "500kB") for src in range(12)]}
MESH = {  # of four switches, with a way round every link
    "kind": "graph",
    "hosts": [f"h{host}" for host in range(8)],
    "links": [{"ends": [f"h{host}", "ab"[host // 4]]} for host in range(8)]
    + [{"ends": list(ends)} for ends in ("ab", "ac", "ad", "bc", "bd", "cd")],
}
FIRST_PORT = "def on_route(switch, packet):\n    switch.choice = 0\n"
WIRE = 4178 / 4096


def uplinks_bytes(result):
    return result.ports.filter(result.ports["peer"].str.starts_with("spine"), node="leaf0")["sent_bytes"].to_numpy()


def assert_same_traffic(one, other):
    assert one.summary["network"] == other.summary["network"]
    assert one.messages.equals(other.messages) and one.ports.equals(other.ports)


@pytest.mark.parametrize("policy", ["dcqcn", "nscc"])
def test_a_file_that_chooses_nothing_is_ecmp(tmp_path, policy):
    file = write(tmp_path, "hashed.py", "KEEPS_ORDER = True\ndef on_route(switch, packet):\n    pass\n")
    assert_same_traffic(*(fabric.run(CONTENDED | {"network": {"routing": it}}, policy=policy) for it in ("ecmp", file)))


@pytest.mark.parametrize("policy", ["dcqcn", "nscc"])
@pytest.mark.parametrize("keys", [CONTENDED, {"topology": MESH, "flows": ACROSS}], ids=["tree", "detours"])
def test_a_copy_of_adaptive_routing_gives_its_results(keys, policy):
    built_in, copy, hashed = (
        fabric.run(keys | {"network": {"routing": routing}}, policy=policy)
        for routing in ("adaptive", str(SKETCHES / "adaptive.py"), "ecmp")
    )
    assert_same_traffic(built_in, copy)
    assert not copy.ports.equals(hashed.ports)


def test_the_files_choice_is_where_the_bytes_go_and_its_header_costs_the_wire(tmp_path):
    file = write(tmp_path, "first.py", "HEADER_BYTES = 10\n" + FIRST_PORT)
    result = run(WIDE, flows=[flow(src, src + 4, 100 * 4096) for src in range(4)], network={"routing": file})
    assert uplinks_bytes(result).tolist() == [400 * 4188, 0, 0, 0]
    assert result.summary["in_force"]["routing"] == "first"


def test_the_hybrid_engine_follows_the_file(tmp_path):
    job = {"hosts": [0, 4, 1, 5, 2, 6, 3, 7], "size": "1MB", "algorithm": "ring", "iterations": 120}
    keys = {"jobs": [job], "network": {"routing": write(tmp_path, "first.py", FIRST_PORT)}}
    packets, hybrid = run(WIDE, **keys), run(WIDE, engine="hybrid", hybrid={"sample_hops": 200_000}, **keys)
    assert hybrid.summary["hybrid"]["skipped_share"] > 0.5
    assert hybrid.summary["makespan_s"] == pytest.approx(packets.summary["makespan_s"], rel=0.02)
    assert uplinks_bytes(hybrid) == pytest.approx(uplinks_bytes(packets), rel=0.02)


@pytest.mark.parametrize("changes", [{"settings": {"policy.debug": True}}, {"threads": 2}], ids=["debug", "threads"])
def test_drill_repeats(changes):
    keys = CONTENDED | {"network": {"routing": "drill"}}
    assert_same_results(fabric.run(keys), fabric.run(keys, **changes))


def test_drill_with_one_sample_and_no_memory_is_a_random_choice_and_more_shorten_the_queues():
    """As in its paper, the second choice gains most, and the memory some more."""
    topology = {"kind": "spine-leaf", "leaves": 2, "spines": 16, "hosts_per_leaf": 15}
    flows = [flow(src, src + 15, "4MB") for src in range(15)]

    def longest_bytes(samples, remembers):
        policy = {"name": "pfc", "drill": {"samples": samples, "remembers": remembers}}
        result = run(topology, policy, flows=flows, network={"routing": "drill"})
        packets = uplinks_bytes(result) / 4178
        if samples == 1 and not remembers:  # a binomial's spread
            assert 0.5 < packets.std() / np.sqrt(packets.sum() / 16 * 15 / 16) < 1.5
        return result.ports.filter(node="leaf0")["max_queue_bytes"].max()

    at_random, of_two, with_memory = longest_bytes(1, False), longest_bytes(2, False), longest_bytes(2, True)
    assert at_random > 3 * of_two > 3 * with_memory


def test_letflow_moves_flows_only_after_a_pause():
    file = str(EXAMPLES / "letflow.py")
    job = {"hosts": [0, 4], "size": "1MB", "algorithm": "ring", "iterations": 40}
    for compute, used in (("10us", 1), ("100us", 4)):
        result = run(WIDE, jobs=[job | {"compute": compute}], network={"routing": file})
        assert (uplinks_bytes(result) > 1e6).sum() == used
        assert result.scenario.network.recovery == "go-back-n" and result.summary["network"]["retransmits"] == 0


def test_conga_learns_of_a_load_beyond_the_next_switch():
    """A steady flow from a third leaf fills one spine's link down, which the first leaf cannot see."""
    topology = WIDE | {"leaves": 3, "spines": 2}
    steady = {"src": 8, "dst": 5, "route": ["leaf2", "spine0", "leaf1"], "stop": "6ms"}
    job = {"hosts": [0, 4], "collective": "broadcast", "size": "400kB", "compute": "100us", "iterations": 30}
    result = run(topology, jobs=[job], flows=[steady], network={"routing": str(SKETCHES / "conga.py")})
    crowded, free = uplinks_bytes(result)
    assert free > 5 * crowded


def test_a_scenario_names_its_file_from_its_own_folder_and_a_scheduler_runs_it(tmp_path):
    write(tmp_path, "first.py", FIRST_PORT)
    text = """
        topology = {kind = "spine-leaf", leaves = 2, spines = 4, hosts_per_leaf = 4}
        network.routing = "first.py"
        scheduler = {}
        jobs = [{hosts = [0, 4, 1, 5], size = "4MB", algorithm = "ring", iterations = 100}]
    """
    summary = fabric.run(write(tmp_path, "job.toml", text), policy="pfc").summary
    assert summary["makespan_s"] == pytest.approx(100 * 2 * 6e6 * WIRE * 8 / 100e9, rel=0.05)  # two to a link


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def on_ack(conn, ack):\n    pass\n", "a routing file needs a function on_route"),
        (FIRST_PORT + "class State:\n    a: int\n", "State has no meaning in a routing file"),
        (FIRST_PORT + "NEEDS = ['marks']\n", "NEEDS names 'marks'"),
        (FIRST_PORT + "KEEPS_ORDER = 'yes'\n", "set it to True or False"),
        ("def on_route(switch, packet):\n    return 0\n", "line 1: .* set switch.choice instead"),
        ("def on_route(switch, packet):\n    switch.ports[0].queued\n", "line 2: .* did you mean 'queued_bytes'"),
        ("def on_route(switch, packet):\n    switch.ports[0].wait_s = 0\n", "Candidate.wait_s cannot be set"),
        ("def on_route(switch, packet):\n    choice = 1\n", "did you mean to set switch.choice"),
        ("def on_route(switch, packet):\n    switch.choice = 1\n", "at switch0, on the .* not one of switch.ports"),
        ("def on_route(switch, packet):\n    switch.choice = switch.ports[3].index\n", "on_route raised IndexError"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    with pytest.raises(fabric.InputError, match=words):
        run(star(3), flows=incast(2, 1000), network={"routing": write(tmp_path, "mine.py", text)})


def test_it_is_refused_where_it_cannot_run(tmp_path):
    keys = {"flows": incast(2, 1000), "network": {"routing": "drill"}}
    with pytest.raises(fabric.InputError, match='"drill" needs switches'):
        run(torus(4), **keys)
    with pytest.raises(fabric.InputError, match="the flow engine has no packets for drill"):
        run(star(3), engine="flow", **keys)
    with pytest.raises(fabric.InputError, match=r"on_route belongs in a routing file; .* network\.routing"):
        run(star(3), write(tmp_path, "mine.py", FIRST_PORT), flows=incast(2, 1000))
