"""With NUMBA_BOUNDSCHECK=1, as `make test-bounds` sets it, an index past any table fails the run."""

import os

import pytest

import fabric
from fabric.engine.core import slices
from fabric.engine.protocol import EngineOptions
from fabric.engine.start import start_engine
from fabric.plan.prepare import prepare
from tests.support import flow, star

pytestmark = pytest.mark.skipif(os.environ.get("NUMBA_BOUNDSCHECK") != "1", reason="needs NUMBA_BOUNDSCHECK=1")


@pytest.mark.parametrize(
    ("engine", "table", "threads"),
    [
        ("packet", "ports", 1),
        ("packet", "lanes", 2),
        ("packet", "host_states", 1),  # which only the policy reads, through its address
        ("flow", "links", 1),
        ("hybrid", "hops", 1),
    ],
)
def test_a_table_that_is_too_short_fails_the_run(monkeypatch, engine, table, threads):
    bind, policy = slices.bind, "dart" if table == "host_states" else "pfc"
    monkeypatch.setattr(
        slices,
        "bind",
        lambda frame, arrays: bind(frame, arrays | {table: arrays[table][:1]} if table in arrays else arrays),
    )
    model = prepare(
        fabric.load({"topology": star(3), "engine": engine, "policy": policy, "flows": [flow(1, 2, "1GB")]})
    )
    simulation = start_engine(model.plan, EngineOptions(threads=threads), print)
    with pytest.raises(RuntimeError, match=f"the {engine.replace('hybrid', 'fluid')} engine failed") as failure:
        while not simulation.is_over:
            simulation.advance()
    assert isinstance(failure.value.__cause__, IndexError)
