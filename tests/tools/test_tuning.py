"""`fabricsim tune`."""

import json
import re
import signal
import sys
import tomllib

import pytest
import tomli_w

import fabric
from fabric.plan.prepare import prepare
from fabric.study.execute import Observer
from fabric.tools.tune.confirming import gain_of, incast_on
from fabric.tools.tune.devices import read_dumps
from fabric.tools.tune.measuring import Goal, Runs
from fabric.tools.tune.page import tuning_page
from fabric.tools.tune.space import knobs_of, settings_of
from fabric.tools.tune.tune import Request, tune
from tests.commands import fabricsim
from tests.report.test_terminal import words
from tests.support import SPINE_LEAF, flow, incast, star, write

PAIR = {"topology": star(5), "flows": incast(4, "1MB")}
FLOOR_S = 4e6 * 8 / 100e9 * 4178 / 4096
# Marks at the first packet, and recovery too slow to undo the cuts.
PLANTED = PAIR | {"network": {"ecn": {"kmin": "5kB", "kmax": "40kB", "pmax": 1.0}}}
ALONE = {"topology": star(2), "flows": [flow(0, 1, "200kB")]}


def tuned(scenario, *search, objective="turnaround", cap=None, trials=8, dumps=(), observer=None):
    plan = Request(Goal(objective, None, cap), trials, 1, 3, list(search), list(dumps))
    found = tune(scenario, {}, plan, observer or Observer())
    tuning_page(json.loads(json.dumps(found, allow_nan=False)))
    return found


def knobs(scenario):
    return {knob.key: knob for knob in knobs_of(prepare(fabric.load(scenario)))}


@pytest.fixture
def cli(tmp_path):
    def call(scenario, *arguments):
        return fabricsim("tune", write(tmp_path, "s.toml", tomli_w.dumps(scenario)), *arguments)

    return call


def test_a_planted_bad_setting_is_found_and_what_is_printed_gives_the_gain(cli):
    status, out, _ = cli(PLANTED, "--trials=12", "--seeds=1", "--fresh-seeds=3")
    assert status == 0 and "The proposed settings help" in out and "that it was not tuned for" in out
    assert re.search(r"green_min_threshold \(B\) +4178 to \d+ +5000 ", out)
    settings = tomllib.loads(out[out.index("[variants.tuned]") :])["variants"]["tuned"]
    before, after = (fabric.run(PLANTED, seed=99, settings=each).summary["makespan_s"] for each in ({}, settings))
    assert before > 2.5 * FLOOR_S and FLOOR_S < after < 1.05 * FLOOR_S
    assert len(settings) <= 4  # of the 13 that the search moved


def test_it_is_repeatable_and_confirms_on_other_seeds():
    found = tuned(PLANTED, "ecn", trials=5)
    assert found == tuned(PLANTED, "ecn", trials=5)
    assert (found["seeds"], found["fresh_seeds"]) == ([1], [2, 3, 4])
    rerun = fabric.run(PLANTED, seed=3, settings=found["settings"]).summary["makespan_s"]
    assert found["confirmation"]["proposed"]["values_s"][1] == rerun


def test_nothing_helps_a_flow_that_is_alone(cli):
    status, out, _ = cli(ALONE, "--trials=6", "--seeds=1")
    assert status == 0 and "Settings will not help." in out and "variants.tuned" not in out


def test_a_win_that_owes_to_the_seed_is_not_proposed(monkeypatch):
    """The search's seed gains a third from any change, and other seeds gain or lose at random."""

    def run(scenario, settings, *_):
        factor = {1: 0.67, 2: 0.8, 3: 1.1, 4: 0.9}[settings["seed"]] if len(settings) > 1 else 1
        return type("Result", (), {"summary": summary | {"makespan_s": factor}})

    summary = fabric.run(ALONE).summary
    monkeypatch.setattr("fabric.tools.tune.measuring.load_run_and_save", run)
    found = tuned(ALONE, "rpg_ai_rate")
    assert (found["verdict"], found["settings"]) == ("no-help", {})
    assert found["confirmation"]["gain"]["mean"] == pytest.approx(1 - (0.8 * 1.1 * 0.9) ** (1 / 3))


def test_a_gain_that_is_large_but_unsure_is_not_ruled_out():
    found = tuned(ALONE, "rpg_ai_rate", trials=1)
    found["confirmation"] = found["search"] | {"gain": {"mean": 0.5, "low": -2.0, "high": 0.9}}
    shown = words(tuning_page(found))
    assert "No gain could be confirmed" in shown and "-50.0% (-90.0% to +200.0%" in shown


def test_the_interval_is_students():
    def runs(*values_s):
        return Runs(Goal("turnaround"), [{"jobs": [{"turnaround_s": value_s}]} for value_s in values_s], 0)

    e = 2.718281828459045
    gain = gain_of(runs(1, 2, 3), runs(e**-0.1, 2 * e**-0.2, 3 * e**-0.3))
    assert gain["low"] == pytest.approx(
        1 - e ** (-0.2 + 4.3027 * 0.1 / 3**0.5), abs=1e-4
    )  # t for 2 degrees, from tables


def test_a_cap_on_pauses_is_met_or_reported():
    paused = PAIR | {"policy": "pfc", "network": {"pfc": {"alpha": 1 / 64}}}
    found = tuned(paused, cap=0)
    assert found["verdict"] == "better" and found["confirmation"]["current"]["pauses"] > 0
    assert fabric.run(paused, settings=found["settings"]).summary["network"]["pauses"] == 0
    assert tuned(paused, "dynamic_th=-8..-5", cap=0, trials=4)["verdict"] == "over-cap"


def test_settings_that_harm_an_incast_are_flagged():
    """A floor of half the line rate suits two flows, and leaves sixteen to PFC."""
    two = {"topology": star(17), "flows": incast(2, "2MB"), "network": {"ecn": {"kmin": "20kB", "kmax": "80kB"}}}
    found = tuned(two, "rpg_min_rate=45000..50000", trials=3)
    assert found["verdict"] == "harms-incast" and "pauses rise from 0" in found["incast"]["harms"][0]


def test_a_run_of_set_duration_cannot_win_by_doing_less():
    probes = [flow(0, 4, 4096, start=f"{us}us") for us in range(200, 400, 20)]
    endless = {"topology": star(5), "duration": "600us", "flows": incast(4, None) + probes}
    with pytest.raises(fabric.InputError, match=r"every trial failed.*less done"):
        tuned(endless, "green_min_threshold=4000..5000", "green_max_threshold=6000..9000", objective="p99", trials=3)


def test_any_policy_is_tuned_by_its_own_parameters():
    slow = PAIR | {"policy": {"name": "timely", "timely": {"start_rate": "5Gbps"}}}
    found = tuned(slow, "policy", trials=12)
    assert float(found["settings"]["policy.timely.start_rate"].removesuffix("Mbps")) > 5000
    assert {each["device"] for each in found["parameters"]} == {None}


def test_every_running_policy_is_tuned_and_joins_the_incast():
    mixed = {"topology": star(3), "flows": [flow(0, 2, "1MB"), flow(1, 2, "1MB", policy="timely")]}
    assert {"policy.dcqcn.increase_period", "policy.timely.beta"} <= knobs(mixed).keys()
    assert prepare(incast_on(prepare(fabric.load(mixed)))).plan.mix.name == "dcqcn+timely"


def test_ctrl_c_keeps_the_best_so_far(request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has its background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))

    class Interrupting(Observer):
        title = ""

        def on_run(self, title):
            self.title = title

        def on_progress(self, share, now_s):
            if self.title.startswith("Trial 4"):
                self.title = ""
                signal.raise_signal(signal.SIGINT)

    found = tuned(PLANTED, observer=Interrupting())
    assert (found["status"], found["verdict"], found["trials"]) == ("interrupted", "unconfirmed", 3)
    kept, planted = (fabric.run(PLANTED, settings=each).summary["makespan_s"] for each in (found["settings"], {}))
    assert kept == found["search"]["proposed"]["values_s"][0] < planted


@pytest.mark.parametrize(
    "keys",
    [
        {"topology": SPINE_LEAF | {"link_rate": "2.5Gbps", "oversubscription": 3}},
        {"topology": SPINE_LEAF, "network": {"tiers": {"spine": {"ecn": {"kmin": "9kB"}, "pfc": {"xoff": "90kB"}}}}},
        {"topology": SPINE_LEAF, "network": {"rates": {"100G": {"pfc": {"xoff": "90kB", "xon": "9kB"}}}}},
        {"topology": {"kind": "rail", "servers": 2}},
        {"topology": {"kind": "torus", "shape": [3, 3]}},
    ],
)
def test_every_knob_takes_effect_and_reads_back(keys):
    scenario = fabric.load(keys | {"flows": [flow(0, 8, "1MB")]})
    found = knobs(scenario)
    values = {key: knob.legal(knob.high) for key, knob in found.items() if knob.is_searched}
    assert {found[key].family for key in values} == {"policy", "ecn", "pfc"}
    changed = knobs(fabric.run(scenario, settings=settings_of(list(found.values()), values)).scenario)
    assert {key: changed[key].current for key in values} == values


def test_device_values_go_in_and_legal_ones_come_out(tmp_path):
    nic = write(
        tmp_path,
        "nic.txt",
        """
        Configurations:                Default         Current         Next Boot
        *       RPG_TIME_RESET_P1      300             900             55
                RPG_AI_RATE_P1         5               5               5
                CLAMP_TGT_RATE_P1      False(0)        True(1)         False(0)
                DCE_TCP_G_P1           1019            1019            1019
                CNP_DSCP_P1            48              48              48
        /sys/class/net/eth2/ecn/roce_rp/rpg_gd:10
        """,
    )
    profiles = {"green_min_threshold": "5000", "green_max_threshold": "40000", "green_drop_probability": "100"}
    switch = write(tmp_path, "switch.json", json.dumps({"WRED": profiles, "BUFFER": {"dynamic_th": -2}}))
    found = tuned(PAIR, dumps=[tmp_path / nic, tmp_path / switch], trials=5)
    current = {each["device_name"]: each["current"] for each in found["parameters"]}
    assert [current[name] for name in ("rpg_time_reset", "rpg_ai_rate", "clamp_tgt_rate")] == [900, 5, 1]
    assert not {"dce_tcp_g", "rpg_byte_reset", None} & current.keys()
    assert all(each["proposed"] == round(each["proposed"]) for each in found["parameters"])
    by_hand = {"increase_period": "900us", "additive_rate": "5Mbps", "clamp_target": True}
    same = fabric.run(PLANTED, settings={"policy.dcqcn": by_hand, "network.pfc.alpha": 0.25})
    assert found["search"]["current"]["values_s"] == [same.summary["makespan_s"]]
    assert "dce_tcp_g is left out" in found["assumptions"][0] and "rpg_gd is 10" in found["assumptions"][1]
    # What is proposed must hold on the scenario as it is written, which has none of the devices' values.
    rerun = fabric.run(PAIR, settings=found["settings"])
    assert found["search"]["proposed"]["values_s"] == [rerun.summary["makespan_s"]]


@pytest.mark.parametrize(
    "text",
    [
        "rpg_ai_rate = 7.0  # was 5",
        "\x1b[35m\x1b[Krpg_ai_rate\x1b[m:7",
        "name,value\r\nRPG_AI_RATE,7\r\n",
        '"rpg_ai_rate";"7"',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_dump_is_read_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "dump").write_bytes(text.encode(encoding))
    assert read_dumps([tmp_path / "dump"]) == {"rpg_ai_rate": 7}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("hello", "has no NIC or switch setting"),
        ("\nrpg_time_rest = 3", "line 2.*did you mean 'rpg_time_reset'"),
        ("rpg_time_reset = 3 ms", "no unit"),
        ("green_min_threshold = 150,000", "whole number"),
        ("green_min_threshold = 150 000 000", "whole number"),
        ("rpg_threshold = 32", "0 to 31"),
        ("RPG_AI_RATE_P1 5\nRPG_AI_RATE_P2 50", "line 2.*but 5 in .*line 1"),
        ("static_th = 9\ndynamic_th = 0", "just one"),
    ],
)
def test_a_bad_dump_is_refused(tmp_path, text, words):
    (tmp_path / "dump").write_text(text)
    with pytest.raises(fabric.InputError, match=words):
        read_dumps([tmp_path / "dump"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--objective=p98"], "did you mean 'p99'"),
        (["--fresh-seeds=1"], "give 2 to"),
        (["--tag=x"], "no flow has that tag"),
        (["--search=rpg_time_rest"], "did you mean 'rpg_time_reset'"),
        (["--search=dce_tcp_g"], "left out"),
        (["--search=rpg_threshold=1..99"], "0 to 31"),
        (["--search=network.ecn.kmin=2MB..1MB"], "lower first"),
        (["--search=policy.dcqcn.byte_counter"], "LOW..HIGH"),
        (["--search=ecn", "--policy=timely"], "no ecn setting"),
        (["--policy=none", "--set=network.flow_control=none"], "nothing to tune"),
        (["--objective=turnaround", "--set=duration=2us"], "does not end"),
    ],
)
def test_bad_arguments_are_refused(cli, arguments, words):
    status, _, err = cli(ALONE, *arguments)
    assert status == 2 and words in err


def test_a_scenario_that_cannot_finish_says_why(cli):
    status, out, _ = cli(ALONE | {"faults": [{"at": "2us", "link": ["host0", "switch0"]}]}, "--json")
    assert (status, json.loads(out)["status"]) == (3, "stuck") and json.loads(out)["waiting"]


def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert cli(ALONE)[2].endswith(" -m pip install 'optuna>=4.0'\n")


def test_a_policy_whose_parameters_no_key_can_name_is_refused(tmp_path):
    path = write(tmp_path, "mine.v2.py", "class Params:\n    gain: float = 0.5\n")
    with pytest.raises(fabric.InputError, match="rename the file"):
        tuned(ALONE | {"policy": path})
