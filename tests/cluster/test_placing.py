"""Placements that follow the topology, and a user's own."""

import numpy as np
import pytest

import fabric
from fabric.scenario.presets import apply_preset
from fabric.topology.build import build_fabric
from fabric.workload.domains import Domains
from tests.support import star, torus, write

SERVERS = {"preset": "nec", "nodes": 12}  # four servers of eight under each leaf
RAILS = {"kind": "rail", "servers": 8, "server": {"name": "dgx-a100", "gpus": 4, "nics": 4}, "switch_ports": 8}
CELLS = {"kind": "dragonfly-plus", "servers": 16, "servers_per_cell": 8, "leaves_per_cell": 2, "spines_per_cell": 2}


def built(topology):
    return build_fabric(apply_preset(fabric.load({"topology": topology, "jobs": [{"ranks": 1, "size": 0}]})).topology)


def compact(topology, count, taken):
    made = built(topology)
    hosts = Domains(made).compact(count, ~np.isin(np.arange(made.compute_hosts), taken))
    return None if hosts is None else hosts.tolist()


@pytest.mark.parametrize(
    ("topology", "count", "taken", "expected"),
    [
        (SERVERS, 3, [0, *range(8, 13)], [13, 14, 15]),  # the fullest server that will do
        (SERVERS, 24, [0, 8, 64], range(72, 96)),  # the fullest leaf that will do
        (SERVERS, 10, [*range(64, 78)], range(78, 88)),  # a server, and the rest of its neighbour
        (SERVERS, 48, [0, 8, 16, 64, 72], [*range(32, 64), *range(80, 96)]),  # two leaves, not three
        (SERVERS, 8, range(0, 96, 8), None),  # it waits for a whole server
        (RAILS, 12, [0, 5], range(16, 28)),  # four servers share their rails
        (CELLS, 6, [0, 1, 4], range(8, 14)),
        (torus(4, 4), 4, [0], [1, 2, 5, 6]),
        (torus(4, 4), 4, [0, 5, 10, 15, 2, 8, 7, 13], None),
    ],
)
def test_compact(topology, count, taken, expected):
    assert compact(topology, count, taken) == (expected and list(expected))


@pytest.mark.parametrize("topology", [SERVERS, RAILS, CELLS, torus(4, 3, 5)])
def test_compact_gives_free_hosts_in_the_fewest_servers(topology):
    made, random = built(topology), np.random.default_rng(1)
    domains, hosts = Domains(made), made.compute_hosts
    size, placed = np.bincount(domains.servers).max(), 0
    for _ in range(100):
        is_free, count = random.random(hosts) > random.random() / 4, int(random.integers(1, hosts // 2))
        if count <= is_free.sum() and (chosen := domains.compact(count, is_free)) is not None:
            assert len(set(chosen)) == count and is_free[chosen].all()
            assert len(set(domains.servers[chosen])) == -(-count // size)
            placed += 1
    assert placed > 20


def placed_by(tmp_path, body, **keys):
    write(tmp_path, "mine.py", f"def place(request):\n    {body}\n")
    scenario = """
        topology = {kind = "star", hosts = 4}
        engine = "flow"
        jobs = [{name = "a", ranks = 2, size = 0, placement = "mine.py"}]
    """
    return fabric.run(write(tmp_path, "s.toml", scenario), settings=keys).jobs["hosts"].to_list()


@pytest.mark.parametrize("keys", [{}, {"scheduler.queue": "fifo"}])
def test_a_users_function_places_jobs(tmp_path, keys):
    assert placed_by(tmp_path, "return request.free[::-1][: request.count]", **keys) == [[3, 2]]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return [0, 0]", r"gave job a the hosts \[0, 0\]; return 2 different"),
        ("return [3, 4]", "gave job a the hosts"),
        ("return 1 / 0", r"mine.py, line 2: place raised ZeroDivisionError"),
        ("return None", "job a can never start"),
    ],
)
def test_a_users_mistake_is_named(tmp_path, body, words):
    with pytest.raises(fabric.InputError, match=words):
        placed_by(tmp_path, body, **{"scheduler.queue": "fifo"})


def test_without_a_scheduler_a_job_cannot_wait():
    with pytest.raises(fabric.InputError, match=r"add a \[scheduler\]"):
        fabric.run({"topology": star(4), "jobs": [{"ranks": 3, "size": 0}] * 2})
