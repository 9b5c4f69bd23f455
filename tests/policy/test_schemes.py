"""Schemes that act at switches, at receivers or on messages do what their designs promise, by arithmetic."""

import pytest

import fabric
from tests.docs.pages import EXAMPLES
from tests.policy.test_sketches import sketch
from tests.support import SPINE_LEAF, assert_same_results, flow, incast, run, star, write

PACKET_S = 4178 * 8 / 100e9
TWO_LEAVES = {"kind": "spine-leaf", "leaves": 2, "spines": 1, "hosts_per_leaf": 2}


def floor_s(size_bytes):
    return size_bytes / 4096 * PACKET_S


def example(name):
    return str(EXAMPLES / f"{name}.py")


def late_queue_bytes(result, peer):
    series = result.port_series.filter(peer=peer)
    return series.filter(series["time_s"].is_between(*(result.summary["makespan_s"] * it for it in (0.5, 0.7))))[
        "max_queue_bytes"
    ].median()


def test_source_flow_control_bounds_an_incasts_queue_and_spares_pfc():
    """At worst the queue is the trigger, and what all senders put out in the round trip of a signal and one repeat."""
    plain, sfc = (run(star(33), policy, flows=incast(32, "2MB")).summary for policy in ("dcqcn", "sfc"))
    assert sfc["network"]["pauses"] == 0 < plain["network"]["pauses"]
    assert sfc["network"]["max_queue_bytes"] < (44e-6 + 32 * (2 * 1e-6 + 2 * PACKET_S + 4e-6)) * 100e9 / 8
    assert plain["network"]["max_queue_bytes"] > 3 * sfc["network"]["max_queue_bytes"]  # its paper has 2 to 3 times
    assert sfc["makespan_s"] == pytest.approx(floor_s(64e6), rel=0.01)


@pytest.mark.parametrize("senders", [8, 500])
def test_receiver_credits_hold_resends_so_only_the_first_window_is_trimmed(senders):
    summary = run(star(senders + 1), "rccc", flows=incast(senders, 400 * 4096)).summary
    first_window = 1.5 * (4e-6 + 2 * PACKET_S) * 100e9 / 8 / 4096 + 1
    assert 0 < summary["network"]["trims"] < 1.5 * senders * first_window
    assert summary["makespan_s"] == pytest.approx(senders * 400 * PACKET_S / 0.99, rel=0.02)
    assert summary["messages"]["latency_s"]["p50"] > 0.95 * summary["makespan_s"]  # in equal shares


def test_ndp_fills_the_link_in_an_incast():
    summary = run(star(65), example("ndp"), flows=incast(64, "1MB")).summary
    assert summary["makespan_s"] == pytest.approx(floor_s(64e6), rel=0.02)


def test_reps_leaves_a_slow_link_its_share_where_spraying_waits_for_it():
    topology = {"kind": "spine-leaf", "leaves": 2, "spines": 8, "hosts_per_leaf": 8}
    keys = {"flows": [flow(src, src + 8, "10MB") for src in range(8)]}
    keys["faults"] = [{"link": ["leaf0", "spine0"], "rate": "25Gbps"}]
    sprayed_s, recycled_s = (run(topology, policy, **keys).summary["makespan_s"] for policy in ("nscc", "reps"))
    assert floor_s(80e6) / 7.25 < recycled_s < 1.1 * floor_s(80e6) / 7.25 < sprayed_s / 1.2


def test_reps_does_not_take_an_overtaken_packet_for_a_failure():
    """Keeping to its last paths would leave a connection on the slow link, at a quarter of the rate."""
    topology = {"kind": "spine-leaf", "leaves": 4, "spines": 8, "hosts_per_leaf": 8, "link_rate": "200Gbps"}
    keys = {"jobs": [{"size": "32MB", "algorithm": "ring", "hosts": [8 * (n % 4) + n // 4 for n in range(32)]}]}
    keys["faults"] = [{"link": ["leaf0", "spine0"], "rate": "50Gbps"}]
    assert run(topology, "reps", **keys).summary["makespan_s"] < 2 * (2 * 32e6 * 8 / 200e9)


def test_reps_keeps_off_a_dead_link_before_the_routes_know():
    topology = {"kind": "spine-leaf", "leaves": 2, "spines": 8, "hosts_per_leaf": 4}
    keys = {"flows": [flow(src, src + 4, "20MB") for src in range(4)], "network": {"reroute_delay": "1s"}}
    keys["faults"] = [{"link": ["leaf0", "spine0"], "at": "100us"}]
    sprayed, recycled = (run(topology, it, **keys).summary["network"]["drops"] for it in ("nscc", "reps"))
    assert sprayed > 0.08 * 80e6 / 4096 > 20 * recycled


@pytest.mark.parametrize("ports", [1, 4])
def test_abm_gives_any_number_of_congested_ports_one_share_of_the_buffer(ports):
    """Together they hold alpha / (1 + alpha) of it, where dynamic thresholds give n alpha / (1 + n alpha)."""
    flows = [flow(src, 2 * ports + src // 2, "20MB") for src in range(2 * ports)]
    network = {"flow_control": "none", "buffer": "3MB", "ecn": False, "recovery": "go-back-n"}
    policy = {
        "name": example("abm"),
        "abm": {"steers_rate": True, "min_rate": "100Gbps"},
    }
    result = run(star(3 * ports), policy, duration="1ms", flows=flows, network=network)
    series = result.port_series.filter(peer=f"host{2 * ports}")
    late = series.filter(series["time_s"] > result.summary["makespan_s"] / 4)
    assert late["max_queue_bytes"].median() == pytest.approx(1e6 / ports, rel=0.05)


def test_mltcp_slides_two_jobs_apart():
    job = {"collective": "broadcast", "size": "5MB", "compute": "450us", "iterations": 60}
    keys = {"jobs": [job | {"hosts": [0, 2]}, job | {"hosts": [1, 3], "arrival": "60us"}]}
    keys["network"] = {"ecn": {"kmin": "40kB", "kmax": "40kB"}}

    def last_s(policy):
        iterations = run(TWO_LEAVES, policy, **keys).iterations
        last = iterations.filter(iterations["iteration"] >= 50)
        return (last["end_s"] - last["start_s"]).mean()

    assert last_s(example("mltcp")) < 1.1 * (450e-6 + floor_s(5e6)) < last_s("pfc")


def test_a_priority_holds_from_the_iteration_that_sets_it():
    job = {"collective": "broadcast", "size": "4MB", "iterations": 3}
    jobs = [job | {"hosts": [0, 2]}, job | {"hosts": [1, 3], "size": "40MB"}]
    iterations = run(TWO_LEAVES, sketch("crux"), jobs=jobs, network={"window": "200kB"}).collectives
    first = iterations.filter(job=iterations["job"].min()).sort("start_s")
    assert (first["end_s"] - first["start_s"]).to_list() == pytest.approx(
        [floor_s(it) for it in (8e6, 4e6, 4e6)], rel=0.1
    )


def test_homa_finishes_messages_shortest_first():
    sizes = [4e6, 1e6, 2e6]
    result = run(star(4), sketch("homa"), flows=[flow(src, 3, int(size)) for src, size in enumerate(sizes)])
    expected_s = [floor_s(7e6), floor_s(1e6), floor_s(3e6)]
    assert result.messages.sort("src")["latency_s"].to_list() == pytest.approx(expected_s, abs=20e-6)


def test_poseidon_holds_the_sojourn_at_its_target():
    result = run(star(5), sketch("poseidon", target="20us"), flows=incast(4, "10MB"))
    assert late_queue_bytes(result, "host4") == pytest.approx(20e-6 * 100e9 / 8, rel=0.1)


@pytest.mark.parametrize("name", ["bolt", "acc"])
def test_a_switch_keeps_its_queue_short_and_its_link_full(name):
    result = run(star(5), sketch(name), flows=incast(4, "20MB"))
    assert late_queue_bytes(result, "host4") < 50e3
    assert result.summary["makespan_s"] == pytest.approx(floor_s(80e6), rel=0.05)


def policy_named(name):
    return example(name) if name in ("abm", "mltcp") else sketch(name)["name"] if name == "crux" else name


@pytest.mark.parametrize("name", ["sfc", "rccc", "abm", "mltcp", "crux"])
def test_the_debug_mode_and_threads_change_nothing(name):
    job = {"hosts": [1, 4, 8], "size": "100kB", "iterations": 2}
    keys = {"topology": SPINE_LEAF, "flows": incast(12, "150kB"), "jobs": [job], "policy": policy_named(name)}
    compiled = fabric.run(keys)
    assert_same_results(compiled, fabric.run(keys, settings={"policy.debug": True}))
    assert_same_results(compiled, fabric.run(keys, threads=2))


@pytest.mark.parametrize("name", ["sfc", "rccc", "reps", "abm", "crux"])
def test_the_hybrid_engine_agrees_with_packets(name):
    job = {"ranks": 16, "collective": "alltoall", "size": "2MB", "iterations": 60, "compute": "20us"}
    keys = {"policy": policy_named(name), "jobs": [job]}
    packets = run(SPINE_LEAF, **keys).summary
    hybrid = run(SPINE_LEAF, engine="hybrid", hybrid={"sample_hops": 500_000}, **keys).summary
    assert hybrid["hybrid"]["skipped_share"] > 0.5
    assert hybrid["makespan_s"] == pytest.approx(packets["makespan_s"], rel=0.02)


def test_a_sample_tells_a_policy_its_true_iteration(tmp_path):
    text = """
        def on_message(conn, message):
            if message.iteration != round(conn.host_now_s) - 1:
                raise ValueError("each iteration begins with a second of compute")
    """
    job = {"ranks": 8, "size": "2MB", "compute": "1s", "iterations": 100}
    keys = {"jobs": [job, job], "engine": "hybrid", "hybrid": {"sample_hops": 100_000}}
    summary = run(SPINE_LEAF, write(tmp_path, "mine.py", text), **keys).summary
    assert summary["status"] == "completed" and summary["hybrid"]["skipped_share"] > 0.5


def test_link_retry_hides_loss_and_costs_a_links_round_trip_each_time():
    network = {"loss_rate": 0.02, "link_retry": True}
    topology = {"kind": "graph", "hosts": ["a", "b"], "links": [{"ends": ["a", "b"]}]}
    summary = run(topology, flows=[flow(0, 1, 20_000 * 4096)], network=network).summary
    tries = 0.02 / 0.98
    assert summary["network"]["drops"] == summary["network"]["retransmits"] == 0
    assert summary["network"]["link_retries"] == pytest.approx(2 * 20_000 * tries, rel=0.1)  # ACKs too
    assert summary["makespan_s"] == pytest.approx(20_000 * (PACKET_S + tries * (PACKET_S + 2e-6)), rel=0.02)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def on_start(conn):\n    conn.priority = 1\n", "priority that is not from 0 to 0; .* PRIORITIES"),
        ("PRIORITIES = 9\n", "PRIORITIES is 9; set it to a number from 1 to 8"),
        ("def on_start(conn):\n    conn.credit_bytes -= conn.credit_bytes\n", "set a credit that is NaN"),
        (
            "def on_receive(receiver, packet):\n    receiver.request_turn(1e-6, 0)\n",
            r"add a function on_turn\(receiver",
        ),
        ("def on_turn(receiver, timer):\n    pass\n", "on_turn must take the receiver alone"),
        ("def on_forward(port, packet):\n    port.drop()\n", "at switch0, .*only on_enqueue can drop"),
        ("def on_enqueue(port, packet):\n    return True\n", r"call port\.drop\(\)"),
        ("def on_dequeue(port, packet):\n    pass\n", "did you mean 'on_forward'"),
        (
            "def on_enqueue(port, packet):\n    port.start_timer(0, 1e-9)\n"
            "def on_port_timer(port, timer):\n    port.send_control()\n",
            "at switch0, on_port_timer raised .* has no sender",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    with pytest.raises(fabric.InputError, match=words):
        run(star(3), write(tmp_path, "mine.py", text), flows=incast(2, 10_000))


def test_a_sender_with_no_credit_is_named(tmp_path):
    policy = write(tmp_path, "mine.py", "def on_start(conn):\n    conn.credit_bytes = 5000\n")
    summary = run(star(2), policy, flows=[flow(0, 1, "1MB")]).summary
    assert summary["status"] == "stuck" and "with no credit" in summary["waiting"][0]
    assert summary["network"]["sent_packets"] == 2
