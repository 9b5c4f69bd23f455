"""Seeded scenarios that are small and mostly valid, with extreme values and odd mixes of keys."""

import random

from fabric.scenario.scheduled import PLACEMENTS
from tests.commands import listed

RATES = ["1kbps", "1Mbps", "10G", "100G", "100G", "400G", "100Tbps"]
DELAYS = ["0s", "1ps", "100ns", "1us", "1us", "1ms", "10s"]
TORI = ("torus", "mesh", "tofu")
SIZES = [0, 1, 7, 4096, 4097, 30_000]
TIMES = ["0s", "1ps", "3us", "1ms", "1h", "29d"]


class Draw(random.Random):
    def pick(self, *options):
        return self.choice(options)

    def some(self, chance=0.25, **options):
        """Each key, by chance, with one of its options."""
        return {key: self.choice(values) for key, values in options.items() if self.random() < chance}


def server(draw):
    gpus = draw.pick(1, 2, 3, 4, 8)
    return (
        {"name": draw.pick("dgx-a100", "dgx-h100"), "gpus": gpus, "storage_nics": draw.pick(1, gpus)}
        | draw.some(0.4, nics=[1, gpus, 2 * gpus], nvswitch=[False])
        | draw.some(0.1, nic_rate=RATES, pcie_rate=RATES, nvlink_rate=RATES, copy_rate=RATES, link_delay=DELAYS)
        | draw.some(0.1, step_time=["0s", "1s"], launch_time=["0s", "1s"], nvlink_efficiency=[0.01, 1])
    )


def topology(draw, has_storage):
    """With the fewest hosts that it can have."""
    a, b, c = (draw.pick(1, 2, 2, 3, 4) for _ in range(3))
    box, storage = server(draw), {"targets": c} | draw.some(network=["separate"], link_rate=RATES, read_rate=["1Mbps"])
    sites = {"count": draw.pick(1, 2, 3), "link_delay": draw.choice(DELAYS)} | draw.some(links=[3], link_rate=["1Mbps"])
    clos = draw.some(oversubscription=[0.3, 1, 3, 10_000], sites=[sites], storage=[storage])
    clos |= {"storage": storage} if has_storage else {}
    module = {"hosts": b, "links_per_cell": a} | draw.some(switch_ports=[4, 8], oversubscription=[0.5, 3])
    cells = {"servers_per_cell": b, "leaves_per_cell": c, "spines_per_cell": a}
    cells |= draw.some(cells=[a * b + 1], links_between_cells=[1, 5], cluster=[module])
    links = [[f"h{host}", f"s{draw.randrange(b)}"] for host in [*range(a + 1), 0]]
    links += [[f"s{switch}", f"s{switch + 1}"] for switch in range(b)] + [["h0", "h1"]] * draw.pick(0, 1)
    links = [{"ends": ends} | draw.some(0.1, rate=RATES, delay=DELAYS) for ends in links]
    hosts = a * box["gpus"]
    kinds = [
        ({"kind": "spine-leaf", "leaves": a, "hosts_per_leaf": b} | draw.some(spines=[1, 5]) | clos, a * b),
        ({"kind": "spine-leaf", "servers": a, "server": box, "hosts_per_leaf": b * box["gpus"]} | clos, hosts),
        ({"kind": "rail", "servers": a, "server": box} | draw.some(switch_ports=[4, 5, 16]) | clos, hosts),
        ({"kind": "star", "hosts": a * b}, a * b),
        ({"kind": "fat-tree", "k": draw.pick(2, 4)}, 2),
        ({"kind": draw.pick("torus", "mesh"), "shape": [a, b, c]} | draw.some(wrap=[[True, False, True]]), a * b * c),
        ({"kind": "torus", "shape": [a * b]}, a * b),
        ({"kind": "tofu", "shape": [1, a, 1]} | draw.some(interfaces=[1, 10], wrap=[False]), 12 * a),
        ({"kind": "dragonfly-plus", "servers": a, "server": box} | cells, hosts),
        ({"kind": "dragonfly-plus", "servers": a * b} | cells, a * b),
        ({"kind": "graph", "hosts": [f"h{host}" for host in range(a + 1)], "links": links}, a + 1),
    ]
    keys, hosts = draw.choice(kinds[:3] if has_storage else kinds)
    return keys | draw.some(link_rate=RATES, link_delay=DELAYS), hosts


def model(draw):
    if draw.random() < 0.3:
        layers = draw.pick(1, 3)
        lists = {key: [draw.pick(0, 0.5, 1, 5000) for _ in range(layers)] for key in ("parameters", "flops", "lookups")}
        keys = lists if draw.random() < 0.5 else {"parameters": lists["parameters"]}
    else:
        keys = {"layers": draw.pick(1, 2), "hidden": draw.pick(1, 8), "sequence": draw.pick(1, 4)}
        keys |= draw.some(0.15, tensor_parallel=[2], pipeline_parallel=[2], sequence_parallel=[True], family=["llama"])
        keys |= draw.pick({}, {}, {"experts": 2}, {"experts": 4, "top_k": 4, "expert_parallel": 2})
    keys |= draw.some(zero=[1, 2, 3], bucket=[0, 1, "10TB"], recompute=[True], micro_batches=[1, 3])
    return keys | draw.some(0.1, teraflops=[1e-6, 1e9], value_bytes=[0.01, 16], gradient_bytes=[0.01, 16])


def work(draw, sizes):
    keys = draw.some(0.7, algorithm=[*listed()["algorithms"], "auto", "auto"]) | draw.some(0.15, ranks_per_host=[2, 3])
    keys |= draw.some(0.1, jitter=[0, 1e-300, 1], stragglers=[0, 1, [0], []])
    if keys.get("algorithm") == "auto":
        nccl = draw.some(0.4, algorithm=["ring", "tree", "nvls"], protocol=["ll", "simple"], channels=[1, 3, 64])
        mpi = draw.some(eager_limit=[0, "10TB"], message_time=["0s", "1s"], copy_rate=RATES, reduce_rate=RATES)
        keys |= draw.some(0.5, nccl=[nccl], mpi=[mpi])
    if draw.random() < 0.2:
        return keys | {"model": model(draw)}
    keys |= draw.some(0.5, collective=listed()["collectives"], compute=TIMES[:5])
    return keys | {"size": draw.choice(SIZES if keys.get("algorithm") == "auto" else sizes)}  # which cuts it finely


def job(draw, hosts, sizes, is_torus):
    ranks = draw.randint(1, min(hosts, 9))
    wheres = [{"ranks": ranks} | draw.some(0.6, placement=PLACEMENTS), {"hosts": draw.sample(range(hosts), ranks)}]
    wheres += [{"shape": [draw.pick(1, 2, 2, 3, 4) for _ in range(draw.randint(1, 3))]}] * is_torus
    return draw.choice(wheres) | work(draw, sizes) | draw.some(iterations=[2, 3], arrival=TIMES)


def background(draw, hosts):
    table = {"pattern": draw.pick("poisson", "incast", "permutation"), "size": draw.choice(SIZES)}
    if table["pattern"] == "poisson" or draw.random() < 0.5:
        table |= {"load": draw.pick(0, 1e-300, 0.01, 1), "stop": draw.pick("1ps", "1ns", "1us"), "size": 30_000}
    elif table["pattern"] == "incast":
        table |= draw.some(senders=[1, hosts])
    return table | draw.some(hosts=[[0, hosts - 1]], tag=["", "x"])


def fault(draw, kind, hosts, is_lasting):
    host = draw.randrange(hosts)
    switches = {"star": "switch0", "fat-tree": "core0", "graph": "s0"}
    places = [{"link": [0, 1]}] if kind in TORI else [{"switch": switches.get(kind, "spine0")}]
    places += [{"link": ["leaf0", "spine0"]}] * (kind in ("spine-leaf", "rail", "dragonfly-plus"))
    place = draw.pick({"host": host}, {"host": host}, *places)
    effects = [{"rate": "1kbps"}, {"rate": "1Gbps"}, {"loss_rate": draw.pick(0, 1e-300, 0.05)}, {"pause_storm": True}]
    effect = draw.pick({}, {}, {"host": host, "receive_rate": draw.choice(RATES)}, *effects)
    flaps = {"at": "1ps", "until": "2ps", "every": draw.pick("2ps", "1us", "9d"), "times": 3}
    times = draw.pick({}, {"at": draw.choice(TIMES)}, {"until": draw.choice(TIMES[1:])}, {"until": "9us"}, flaps)
    return ({} if "host" in effect else place) | effect | ({} if is_lasting else times)


def scheduler(draw, hosts, has_storage):
    keys = draw.some(0.5, queue=["backfill"], placement=PLACEMENTS, precision=[1e-12, 1])
    keys["sample_hops"] = draw.pick(0, 1, 100_000)
    if has_storage:
        checkpoint = {"every": draw.pick("20min", "30d"), "size": draw.pick(0, 1, "10TB")}
        keys |= draw.some(0.6, checkpoint=[checkpoint], data_rate=RATES)
    failures = {"host_mtbf": draw.pick("10000h", "1e9d")} | draw.some(restart_time=TIMES, repair_time=["1s", "1e9d"])
    arrivals = {"jobs": draw.pick(1, 3), "over": draw.pick("0s", "1us", "1h", "30000d", "1e9d"), "ranks": [1, hosts]}
    arrivals |= {"duration": draw.pick("1ps", "1ms", "1h")} | draw.some(spread=[0, 4], weights=[[0, 1], [1e12, 1e12]])
    rules = [work(draw, SIZES) | draw.some(weight=[1e-12, 1e12]) for _ in range(2)]
    return keys | draw.some(failures=[failures]) | draw.pick({}, {"arrivals": arrivals, "traffic": rules})


def extreme_scenario(seed):
    draw = Draw(seed)
    engine, is_scheduled = draw.pick("packet", "packet", "flow", "flow", "hybrid"), draw.random() < 0.2
    has_storage = is_scheduled and draw.random() < 0.4
    fabric, hosts = topology(draw, has_storage)
    sizes, is_torus = SIZES + ["1GB", "10TB"] * (engine == "flow"), fabric["kind"] in TORI
    routings = ["ecmp", "flowlet", "spray"] + ["adaptive"] * (not is_torus)
    network = draw.some(0.15, mtu=[64, 60_000], routing=routings, queue_pairs=[2, 32], reroute_delay=TIMES)
    network |= draw.some(0.1, technology=["roce", "infiniband", "tofu"], flow_control=["none"], virtual_channels=[1])
    jobs = [job(draw, hosts, sizes, is_torus) for _ in range(draw.pick(1, 2, 4) if is_scheduled else 1)]
    jobs += [jobs[0] | {"arrival": "1ps"}] * ("hosts" in jobs[0])
    scenario = {
        "seed": draw.pick(0, seed, 2**63 - 1),
        "engine": engine,
        "topology": fabric,
        "network": network,
        "jobs": jobs,
        "faults": [fault(draw, fabric["kind"], hosts, is_scheduled) for _ in range(draw.pick(0, 0, 0, 1, 2))],
        "output": draw.some(0.15, max_rows=[0, 1, "all"], series_interval=["1h", "30d"]),
    }
    scenario |= draw.some(0.15, duration=TIMES[1:], warmup=["1ps", "1us"]) | draw.some(0.5, policy=["none"])
    if is_scheduled:
        scenario["jobs"] = [each | draw.some(0.6, iterations=[50, 200], estimate=["0s", "1e9d"]) for each in jobs]
        return scenario | {"scheduler": scheduler(draw, min(hosts, 4), has_storage)}
    if hosts > 1:
        flow = {"src": 0, "dst": hosts - 1} | draw.pick({"stop": "1ns"}, {"size": draw.choice(sizes)})
        scenario |= draw.some(flows=[[flow], [flow, flow]], background=[[background(draw, hosts)]])
    return scenario
