import pytest

import fabric
from tests.support import flow, incast, star

MARKUP = '<script>alert("x")</script> $^$ & _'


@pytest.fixture(scope="session")
def markup():
    """A name that HTML, mathtext and a legend would each take for something else."""
    return MARKUP


@pytest.fixture(scope="session")
def jam():
    """Four hosts send 2 MB each to a fifth under PFC, while host 5 sends 1 MB to host 6 in peace."""
    flows = [*incast(4, "2MB", tag=MARKUP), flow(5, 6, "1MB", tag="calm")]
    return {"name": MARKUP, "topology": star(7), "policy": "pfc", "flows": flows, "network": {"buffer": "1MB"}}


@pytest.fixture(scope="session")
def jammed(jam):
    return fabric.run(jam)


@pytest.fixture(scope="session")
def ring():
    job = {"name": "ring", "hosts": [3, 1, 0, 2], "size": "400kB", "compute": "1ms", "iterations": 2}
    return {"name": "ring", "topology": star(4), "policy": "pfc", "jobs": [job]}


@pytest.fixture(scope="session")
def rates(ring):
    """A sweep whose points differ by arithmetic, and not by seed."""
    return fabric.sweep(ring, {"topology.link_rate": ["100Gbps", "10Gbps"]}, seeds=5)
