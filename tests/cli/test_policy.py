"""`policy new` and `policy check`."""

import json

import numpy as np
import pytest

import fabric
from fabric.tools.check.scores import jain_index, settling_time_s

PACKET_S = 4178 * 8 / 100e9


def scores(summary, key="value"):
    return {(row["case"], row["score"]): row[key] for row in summary["scores"]}


@pytest.mark.slow
def test_a_new_policy_passes_the_battery(cli, folder):
    assert cli("policy", "new", "mine", "--json").json == {"path": "mine.py"}
    assert "policy.mine.gain" in (folder / "mine.py").read_text()
    reply = cli("policy", "check", "mine.py")
    assert reply.status == 0 and "mine (PFC) beside dcqcn (PFC)" in reply.out and "Warnings" not in reply.out
    out = folder / "out" / "check-mine"
    summary = json.loads((out / "summary.json").read_text())
    found = scores(summary)
    assert [row["passed"] for row in summary["competence"]] == [True] * 16 and "tofu" in reply.out
    assert min(found["alone", "speed_share"], found["fairness", "jain_index"], found["victim", "speed_share"]) > 0.98
    assert found["incast", "pauses"] == 0
    assert (out / "check.png").read_bytes().startswith(b"\x89PNG")
    assert fabric.load(out / "runs" / "incast-dcqcn").summary["policy"] == "dcqcn"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("kept", "exists, and is left as it is"),
        ("kept.py", "exists, and is left as it is"),
        ("DCQCN", "is a built-in policy"),
        ("my.policy", "use letters, digits"),
        ("", "use letters, digits"),
        ("debug", "is a scenario key"),
        ("queue", "would hide the module"),
        ("nowhere/mine", "cannot be written"),
    ],
)
def test_new_refuses_and_loses_nothing(cli, folder, name, message):
    (folder / "kept.py").write_text("# precious")
    reply = cli("policy", "new", name)
    assert reply.status == 2 and message in reply.err
    assert {path.name: path.read_text() for path in folder.glob("*.py")} == {"kept.py": "# precious"}


def test_the_scores_of_a_fixed_rate_follow_from_arithmetic(cli, unarranged, folder):
    (folder / "fifth.py").write_text("def on_start(conn):\n    conn.rate_bps /= 5\n")
    summary = cli("policy", "check", "fifth.py", "--json").json
    expected = {
        ("alone", "speed_share"): 0.2,
        ("fairness", "jain_index"): 1,
        ("fairness", "link_share"): 0.8,
        ("fairness", "converge_s"): 0.5e-3,
        ("incast", "time_s"): 64e6 / 4096 * PACKET_S,
        ("victim", "time_s"): 100e-6 + 5 * 20e6 / 4096 * PACKET_S,
        ("allreduce", "time_s"): 14 * 5 * 2e6 / 4096 * PACKET_S,
    }
    assert {key: scores(summary)[key] for key in expected} == pytest.approx(expected, rel=0.015)
    fifths = {"lone_share": 0.2, "apart_share": 1, "near_far_share": 0.2, "incast_floors": 2.5}
    assert [(row["value"], row["passed"]) for row in summary["competence"]] == 4 * [
        (pytest.approx(value, rel=0.015), test == "apart_share") for test, value in fifths.items()
    ]
    assert scores(summary)["fairness", "refill_s"] is None
    assert scores(summary, "verdict")["alone", "speed_share"] == "worse"
    assert [run["policy"] for run in summary["runs"]] == ["fifth", "dcqcn"] * 5
    assert len(summary["warnings"]) == 1 and "well below line rate" in summary["warnings"][0]


def test_the_battery_shows_what_pfc_alone_does(cli, unarranged):
    summary = cli("policy", "check", "pfc", "--case", "victim", "--case", "fairness", "--json").json
    assert scores(summary)["victim", "speed_share"] < 0.5 < scores(summary, "reference")["victim", "speed_share"]
    assert summary["warnings"] == ["Four steady flows never slow down enough for the pauses to stop."]


@pytest.mark.parametrize(("line", "warning"), [("rate_bps = 100", "not done after"), ("window_bytes = 0", "closed")])
def test_a_policy_that_crawls_or_stops_is_reported(cli, folder, line, warning):
    (folder / "slow.py").write_text(f"def on_start(conn):\n    print(f'{{conn.hops}} hops')\n    conn.{line}\n")
    reply = cli("policy", "check", "slow.py", "--debug", "--case", "alone", "--case", "allreduce", "--json")
    assert reply.status == 3 and "4 hops" in reply.err
    assert scores(reply.json)["allreduce", "time_s"] is None and warning in reply.json["warnings"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gone.py"], "no such file"),
        (["pfc", "--case", "incst"], "did you mean 'incast'"),
        (["pfc", "--set", "topology.hosts=3"], "use `fabricsim compare`"),
        (["pfc", "--set", "engine=flow"], "runs no policy"),
        (["pfc", "--out", "."], "which is not fabricsim's output"),
    ],
)
def test_check_refuses_bad_input(cli, arguments, message):
    reply = cli("policy", "check", *arguments)
    assert reply.status == 2 and message in reply.err


def test_a_mark_is_reached_only_once_it_holds():
    assert settling_time_s(np.array([0, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1], bool), 2.0) == 14
    assert settling_time_s(np.ones(4, bool), 2.0) is None
    assert jain_index(np.array([[3.0, 1, 0], [3, 0, 0]])).tolist() == [1, 0.5, 0]
