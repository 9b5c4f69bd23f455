"""Seeded scenarios that mix every kind of fabric, mechanism and fault. Each can finish."""

import random

import fabric
from fabric.topology.build import build_fabric
from tests.commands import listed
from tests.support import POLICIES, flow, star, torus

HOSTS = 12  # at least


def random_topology(draw):
    links = {
        "link_rate": draw.choice(["10G", "56G", "100G", "400G"]),
        "link_delay": draw.choice(["0s", "30ns", "1us", "4us"]),
    }
    switches = range(draw.randint(3, 7))
    ring = [[f"s{i}", f"s{(i + 1) % len(switches)}"] for i in switches]
    ring += [[f"h{i % HOSTS}", f"s{i % len(switches)}"] for i in range(HOSTS + draw.choice([0, 5]))]
    mixed = [
        {"ends": ends, "delay": draw.choice(["0s", "200ns", "1us", "20us"]), "rate": draw.choice(["25G", "100G"])}
        for ends in ring
    ]
    server = {"name": "dgx-a100", "gpus": 4, "nics": draw.choice([1, 2, 4])}
    cells = {"servers_per_cell": 4, "leaves_per_cell": 2, "spines_per_cell": 2}
    return links | draw.choice(
        [
            star(HOSTS),
            {"kind": "spine-leaf", "leaves": 3, "hosts_per_leaf": 4, "oversubscription": draw.choice([1, 2, 3])},
            {"kind": "fat-tree", "k": 4},
            torus(*draw.choice([(12,), (4, 5), (2, 3, 4)]), wrap=draw.random() < 0.8),
            {"kind": "tofu", "shape": draw.choice([[2, 1, 1], [1, 4, 1]]), "interfaces": draw.choice([1, 2, 6])},
            {"kind": "graph", "hosts": [f"h{i}" for i in range(HOSTS)], "links": mixed},
            {"kind": "rail", "servers": 3, "server": server, "switch_ports": 8},
            {"kind": "dragonfly-plus", "servers": 16, **cells},
        ]
    )


def random_network(draw, topology):
    def maybe(**keys):
        return keys if draw.random() < 0.25 else {}

    network = draw.choice(
        [
            {},
            {"flow_control": "pfc", "pfc": {"xoff": "20kB"}, "ecn": {"kmin": "5kB", "kmax": "30kB"}},
            {"flow_control": "credit"},
            {"flow_control": "none", "buffer": "200kB", "recovery": "selective"},
            {"flow_control": "none", "trimming": True, "recovery": "selective"},
            {"loss_rate": 0.002, "timeout": "300us", "recovery": draw.choice(["go-back-n", "selective"])},
        ]
    )
    has_switches = topology["kind"] not in ("torus", "tofu")
    routing = maybe(
        routing=draw.choice(["flowlet", "spray", "adaptive" if has_switches else "ecmp"]), flowlet_gap="3us"
    )
    return (
        {"mtu": draw.choice([1024, 4096]), "ack_every": draw.choice([1, 1, 4]), "reroute_delay": "20us"}
        | {"classes": {"bulk": {"weight": 3}, "quick": {"priority": 1}}}
        | maybe(technology="infiniband")
        | maybe(switching="cut-through", switch_latency="300ns", nic_latency="500ns", host_latency="1us")
        | maybe(queue_pairs=draw.choice([2, 5]), queue_pair_use=draw.choice(["split", "rotate"]))
        | maybe(window=draw.choice(["bdp", "20kB"]), window_follows_rate=draw.random() < 0.5)
        | maybe(recovery="selective")
        | maybe(ack_priority="none")
        | (maybe(watchdog={"detect": "40us", "restore": "80us"}) if "pfc" in network else {})
        | network
        | routing
        | ({"recovery": "selective"} if routing else {})
    )


def random_faults(draw, topology, network):
    built = build_fabric(fabric.load({"topology": topology, "flows": [flow(0, 1, 1)]}).topology)
    faults = []
    for _ in range(draw.choice([0, 0, 1, 4])):
        port, host, at_us = draw.randrange(len(built.ports)), draw.randrange(3), draw.randint(1, 150)
        link = [built.names[built.ports.node[port]], built.names[built.ports.peer_node[port]]]
        storms = [{"host": host, "pause_storm": True}] * (network.get("flow_control") != "none")
        effects = [
            {"link": link},
            {"link": link, "every": "400us", "times": 3},
            {"link": link, "rate": "2Gbps"},
            {"link": link, "loss_rate": 0.1},
            {"switch": link[0]},
            {"host": host, "receive_rate": "3Gbps"},
        ]
        faults.append(
            {"at": f"{at_us}us", "until": f"{at_us + draw.randint(1, 300)}us"} | draw.choice(effects + storms)
        )
    return faults


def random_scenario(seed):
    draw = random.Random(seed)
    topology = random_topology(draw)
    network = random_network(draw, topology)
    classes = draw.choice([[None], [None], [None, "bulk"], ["bulk", "quick"]])
    pairs = [draw.sample(range(draw.choice([3, HOSTS])), 2) for _ in range(draw.randint(1, 20))]
    flows = [flow(*pair, draw.randint(0, 600_000), start=f"{draw.choice([0, 0, 7, 300])}us") for pair in pairs]
    flows += [{"src": 0, "dst": 5, "start": "0us", "stop": "30us"}] * (draw.random() < 0.2)
    jobs = [
        {"hosts": draw.sample(range(HOSTS), draw.randint(1, 8)), "collective": draw.choice(listed()["collectives"])}
        | {"size": draw.randint(0, 800_000), "iterations": 2, "compute": f"{draw.choice([0, 5, 2000])}us"}
        | {"arrival": "0us"}
        for _ in range(draw.randint(0, 3))
    ]
    return {
        "seed": seed,
        "topology": topology,
        "network": network,
        "policy": draw.choice(POLICIES),
        "flows": [entry | {"traffic_class": draw.choice(classes)} for entry in flows],
        "jobs": [entry | {"traffic_class": draw.choice(classes)} for entry in jobs],
        "faults": random_faults(draw, topology, network),
    }


def is_lossless(scenario):
    network = scenario.network
    has_losses = network.loss_rate or any(fault.goes_down or fault.loss_rate for fault in scenario.faults)
    return network.flow_control != "none" and not has_losses and not network.watchdog
