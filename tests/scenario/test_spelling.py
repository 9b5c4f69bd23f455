"""Keys, names and numbers as people type them; and what is too ambiguous to take."""

import networkx as nx
import numpy as np
import pytest

import fabric
from fabric.scenario.files import load_scenario
from fabric.scenario.overrides import parse_setting
from fabric.scenario.scheduled import long_time_s
from tests.support import incast, star, write

CLEAN = """
    engine = "flow"
    seed = 7000
    policy = {name = "timely", timely = {beta = 0.5}}
    jobs = [{name = "7", ranks = 8, model = "gpt3-175b", algorithm = "halving-doubling", jitter = 0.25}]
    [topology]
    kind = "spine-leaf"
    leaves = 2
    hosts_per_leaf = 8
    server = "dgx-h100"
    [network]
    technology = "roce"
    recovery = "go-back-n"
    window = "bdp"
    ecn = false
    classes.Urgent.priority = 1
    """
AS_TYPED = """
    Engine = "Flow"
    SEED = "7 000"
    Policy = {Name = "TIMELY", timely = {beta = 0.5}}
    Jobs = [{Name = 7, Ranks = 8.0, Model = "GPT3_175B", Algorithm = "Halving Doubling", Jitter = " 0,25"}]
    [Topology]
    Kind = "Spine_Leaf"
    Leaves = "2"
    Hosts-Per-Leaf = 8
    Server = "DGX H100"
    [NETWORK]
    Technology = "RoCE"
    Recovery = "GoBackN"
    Window = "BDP"
    ECN = "Off"
    Classes.Urgent.Priority = "1"
    """
SMALL = {"topology": star(2), "jobs": [{"ranks": 2, "size": 1}]}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"topology.leaves": 3, "jobs.0.model.zero": 1, "network.ecn.pmax": 0.5, "network.classes.Urgent.weight": 2},
        {"topology.kind": "spine-leaf", "topology.server.nics": 4, "policy": "dcqcn"},
    ],
)
def test_another_spelling_is_the_same_scenario(tmp_path, settings):
    expected = load_scenario(write(tmp_path, "s.toml", CLEAN), settings).model_dump()
    shouted = {key.upper().replace("URGENT", "Urgent"): str(value).upper() for key, value in settings.items()}
    for text, changes in ((AS_TYPED, settings), (CLEAN, shouted), (AS_TYPED, shouted)):
        assert load_scenario(write(tmp_path, "s.toml", text), changes).model_dump() == expected
    assert list(expected["network"]["classes"]) == ["Urgent"] and expected["policy"]["timely"] == {"beta": 0.5}


def test_a_policys_own_names_keep_their_case():
    assert parse_setting("Policy.MyCC.Kmin=3") == ("policy.MyCC.Kmin", 3)
    policy = load_scenario(SMALL, {"policy": "MyCC.py", "policy.MyCC.Kmin": 3}).policy
    assert policy.name.endswith("/MyCC.py") and policy.tables == {"MyCC": {"Kmin": 3}}


def test_a_rate_with_a_point_is_one_part_of_a_dotted_key():
    assert list(load_scenario(SMALL, {"network.rates.54.4Gbps.ecn": False}).network.rates) == ["54.4Gbps"]


def test_values_from_python():
    job = fabric.Job(hosts=np.arange(3), size=np.float64(1e6), stragglers=range(2), iterations=np.int8(2))
    assert (job.hosts, job.size, job.stragglers, job.iterations) == ([0, 1, 2], 10**6, [0, 1], 2)
    graph = load_scenario(SMALL | {"topology": nx.path_graph(3)}, {"topology.link_rate": "1Gbps"}).topology
    assert (graph.hosts, graph.link_rate) == (["0", "2"], "1Gbps")
    assert [long_time_s(text) for text in ("50000H", "1e3 d", "90min", "2ms", 0)] == [1.8e8, 8.64e7, 5400, 0.002, 0]


def test_a_typed_object_in_a_variant_replaces_what_was_there():
    scenario = fabric.load(fabric.Scenario(**SMALL, variants={"ring": {"topology": fabric.Torus(shape=[2])}}))
    assert load_scenario(scenario, scenario.variants["ring"]).topology == fabric.Torus(shape=[2])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seed": 1, "Seed": 2}, r"^seed: is given twice, as 'seed' and 'Seed'"),
        ({"seed": "1.000"}, r"^seed: '1.000' could be 1 or 1000"),
        ({"seed": "1,000"}, r"^seed: '1,000' could be 1000 or 1"),
        ({"policy": "\ud800.py"}, r"^policy\.name: .* will not do"),
        ({"seed": 1.5}, r"^seed: 1.5 will not do"),
        ({"seed": 10**5000}, r"^seed: a huge number will not do"),
        ({"format_version": "2", "novelty": 1}, r"^format_version: is 2, and this fabricsim reads 1; upgrade it"),
        ({"format_version": 0}, r"^format_version: 0 will not do; give 1"),
        ({"topology": "nec"}, r"^topology: must be a table of keys, not 'nec'; give a kind, or a preset"),
        ({"network": [{}]}, r"^network: must be one table"),
        ({"jobs": {"ranks": 2}}, r"^jobs: must be a list; write a table's heading with double brackets"),
        ({"jobs": fabric.Job(ranks=2, size=1)}, r"^jobs: a Job will not do; give a list"),
        ({"flows": [fabric.Job(ranks=2, size=1)]}, r"^flows\.0: must be a table of keys, not a Job"),
        ({"jobs": [{"shape": [10**4] * 2, "size": 1}]}, r"^jobs\.0\.shape: makes 100,000,000 ranks, over the limit"),
        ({"jobs": [{"hosts": range(10**9), "size": 1}]}, r"^jobs\.0\.hosts: .*list at most 10,000,000"),
        ({"faults": [{"host": 0, "until": "1us", "every": "2us", "times": 10**4}] * 11}, r"^faults: happen 110,000"),
        ({"policy": {"dcqcn": {"gain": float("inf")}}}, r"^policy\.dcqcn\.gain: inf will not do"),
        (
            {"scheduler": {"failures": {"host_mtbf": "1e99h"}}},
            r"^scheduler\.failures\.host_mtbf: '1e99h' is over the limit",
        ),
        ({"scheduler": {"traffic": [{"wieght": 2}]}}, r"^scheduler\.traffic\.0\.wieght: .*did you mean 'weight'"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(fabric.InputError, match=message):
        fabric.load(SMALL | keys)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fabric.Star(8), r"^Star: takes no value without its key"),
        (lambda: fabric.Preset(preset="neck"), r"^Preset: preset: there is no preset 'neck'; did you mean 'nec'"),
        (lambda: fabric.Job(ranks=2, size="1Mb"), r"^Job: size: '1Mb' is in bits"),
        (lambda: fabric.Network(ecn={"pmax": 20}), r"^Network: ecn\.pmax: 20 will not do; give a share from 0 to 1"),
        (lambda: setattr(fabric.Star(hosts=2), "hosts", 3), r"^Star: hosts: cannot be changed"),
    ],
)
def test_typed_objects_fail_as_clearly(make, message):
    with pytest.raises(fabric.InputError, match=message):
        make()


def test_a_policys_table_and_parameters_may_be_spelled_in_other_ways():
    keys = {"topology": star(3), "flows": incast(2, "2MB")}
    clean = {"preset": "paper", "gain": 0.5, "recovery_steps": 2, "clamp_target": False}
    typed = {"Preset": "Paper", "GAIN": "0,5", "Recovery-Steps": "2", "clamp target": "No"}
    results = [fabric.run(keys | {"policy": tables}) for tables in ({}, {"dcqcn": clean}, {"DCQCN": typed})]
    usual, one, other = (result.summary | {"cost": None} for result in results)
    assert one == other != usual


def test_a_host_in_quotes_is_its_number_unless_names_are_numbers(tmp_path):
    text = 'Name = "mine"\ntopology = {kind = "star", hosts = 3}\nflows = [{src = "2", dst = "0", size = 1}]'
    result = fabric.run(write(tmp_path, "s.toml", text))
    assert result.scenario.name == "mine" and result.messages.select("src", "dst").rows() == [(2, 0)]
    with pytest.raises(fabric.InputError, match="there is no host '1'"):
        fabric.run({"topology": nx.path_graph(3), "flows": [{"src": "1", "dst": "0", "size": 1}]})


def test_settings_for_a_rate_that_no_port_has_are_noted():
    network = {"rates": {"100Gbps": {"ecn": False}, "25Gbps": {"ecn": False}}}
    notes = fabric.run({"topology": star(2), "flows": incast(1, 1), "network": network}).summary["assumptions"]
    assert [note for note in notes if "unused" in note] == [
        "[network.rates.25Gbps] is unused: no switch has a port of that rate."
    ]
