"""What a scenario's keys cannot do is said among the assumptions."""

import pytest

import fabric
from tests.support import star

PAIR = {"topology": star(2), "jobs": [{"ranks": 2, "size": 1}], "duration": "1ms"}


def unused(settings=None, scenario=PAIR, out=None):
    return [
        note for note in fabric.run(scenario, settings=settings, out=out).summary["assumptions"] if "unused" in note
    ]


@pytest.mark.parametrize(
    ("key", "value", "use"),
    [
        ("network.flowlet_gap", "1us", {"network.routing": "flowlet"}),
        ("network.detours", False, {"network.routing": "adaptive"}),
        ("network.queue_pair_use", "rotate", {"network.queue_pairs": 2}),
        ("network.reroute_delay", "1us", {"faults": [{"host": 0}]}),
        ("network.window_follows_rate", True, {"network.window": "bdp"}),
        ("hybrid.check", True, {"engine": "hybrid"}),
        ("hybrid.step", "1us", {"engine": "hybrid"}),
        ("output.fct_format", "conweave", {"output.fct_file": "fct.txt"}),
    ],
)
def test_a_key_with_nothing_to_do_is_noted(key, value, use):
    (note,) = unused({key: value})
    assert note.startswith(f"{key} is unused, as ")
    assert unused({key: value} | use) == []


def test_a_barriers_size_is_noted():
    assert unused({"jobs.0.collective": "barrier"}) == ["jobs.0.size is unused, as a barrier carries no data."]


def test_the_defaults_that_a_stored_scenario_spells_out_are_not(tmp_path):
    assert unused(out=tmp_path) == unused(scenario=tmp_path / "scenario.toml") == []
