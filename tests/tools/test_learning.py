"""The Gymnasium environment."""

import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import fabric
from fabric import environment
from tests.docs.pages import example
from tests.support import SPINE_LEAF, flow, incast, star

BUSY, RATE, GOODPUT, INFLATION, ACKS, MARKED, LOSSES = range(7)
PAYLOAD_SHARE = 4096 / 4178
PAIR = {"topology": star(3), "flows": incast(2, "1MB")}
JOB = {"ranks": 8, "placement": "random", "size": "300kB", "compute": "1s", "iterations": 2}
MIXED = {
    "topology": SPINE_LEAF,
    "network": {"reroute_delay": "20us"},
    "jobs": [JOB],
    "background": [{"load": 0.3, "size": "50kB", "stop": "100us"}],
    "faults": [{"at": "35us", "link": ["leaf0", "spine0"]}, {"at": "70us", "link": ["leaf1", "spine1"], "rate": "50G"}],
}


def play(env, share=1.0, seed=None):
    env.reset(seed=seed)
    steps = [env.step(np.ones(env.action_space.shape) * share)]
    while not any(steps[-1][2:4]):
        steps.append(env.step(np.ones(env.action_space.shape) * share))
    return steps


@pytest.mark.parametrize("scenario", [PAIR, MIXED])
def test_it_passes_gymnasiums_checker_without_a_warning(scenario):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(environment(scenario))


@pytest.mark.parametrize(
    ("scenario", "step"),
    [
        (MIXED, "7us"),  # so that a step ends just as each fault begins
        (MIXED, "3333ns"),
        (MIXED, "1h"),
        (PAIR | {"duration": "50us"}, "10us"),
        (PAIR | {"network": {"technology": "infiniband", "queue_pairs": 2}}, "13us"),
        ({"topology": {"kind": "rail", "servers": 2}, "jobs": [{"ranks": 16, "size": "1MB"}]}, "10us"),
        ({"topology": {"kind": "torus", "shape": [3, 3]}, "jobs": [JOB | {"collective": "alltoall"}]}, "5us"),
    ],
)
def test_steps_at_line_rate_give_the_run_that_has_no_agent(scenario, step):
    settings = {"network.ecn": True}
    stepped = play(environment(scenario, step=step, settings=settings), seed=5)[-1][4]["summary"]
    plain = fabric.run(scenario, policy="none", seed=5, settings=settings).summary
    for job in (*stepped["jobs"], *plain["jobs"]):
        del job["policy"]
    for part in ("status", "makespan_s", "messages", "collectives", "jobs", "network"):
        assert stepped[part] == plain[part], part


def test_each_action_paces_its_own_flow():
    env = environment(
        {"topology": star(4), "flows": [flow(2, 3, None), flow(0, 1, None)], "duration": "1ms"}, step="100us"
    )
    steps = play(env, [0.5, 0.2])
    seen, reward, _, _, info = steps[5]
    assert info["hosts"].tolist() == [[2, 3], [0, 1]] and info["time_s"] == pytest.approx(600e-6)
    assert seen[:, GOODPUT] == pytest.approx(np.array([0.5, 0.2]) * PAYLOAD_SHARE, abs=0.004)  # a packet
    assert seen[:, [BUSY, RATE, INFLATION, MARKED, LOSSES]].ravel() == pytest.approx([1, 0.5, 1, 0, 0, 1, 0.2, 1, 0, 0])
    assert reward == pytest.approx((0.5**0.5 + 0.2**0.5) * PAYLOAD_SHARE**0.5 - 2, abs=0.01)
    assert steps[-1][2:4] == (False, True)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([1, 1])


def test_a_queue_shows_as_delay_and_marks():
    env = environment({"topology": star(3), "flows": incast(2, "1MB"), "network": {"ecn": {"kmin": 1, "kmax": 2}}})
    steps = play(env)
    # Two flows at line rate: a packet sent at t waits t, so one that is answered at 50 us has waited (50 - rtt) / 2.
    base_us = 4 + 2 * (4178 + 86) * 8e-5
    assert steps[4][0][:, INFLATION] == pytest.approx(1 + (50 - base_us) / 2 / base_us, abs=0.15)
    assert steps[4][0][:, MARKED].tolist() == [1, 1]
    assert sum(seen[:, GOODPUT].sum() for seen, *_ in steps) * 10e-6 * 100e9 / 8 == pytest.approx(2e6)
    assert steps[-1][2:4] == (True, False)


def test_traffic_with_its_own_policy_keeps_it_and_has_no_row():
    flows = [flow(0, 1, "1MB", policy="dcqcn", tag="own"), flow(2, 3, "1MB", tag="agent's")]
    *_, info = play(environment({"topology": star(4), "flows": flows}), 0.5)[-1]
    assert info["hosts"].tolist() == [[2, 3], [-1, -1]]
    own, halved = (tag["slowdown"]["max"] for tag in info["summary"]["tags"])
    assert own == pytest.approx(1) and halved == pytest.approx(2, rel=0.05)
    with pytest.raises(fabric.InputError, match="agent has none"):
        environment({"topology": star(4), "flows": flows[:1]})


def test_losses_are_counted():
    steps = play(environment(PAIR, settings={"network.loss_rate": 0.01}))
    assert (
        sum(seen[:, LOSSES].sum() for seen, *_ in steps)
        > 0
        == sum(s[:, LOSSES].sum() for s, *_ in play(environment(PAIR)))
    )


def test_a_crawling_connection_hears_of_a_new_rate_within_a_step():
    env = environment({"topology": star(2), "flows": [flow(0, 1, "1MB")]})
    env.reset()
    for _ in range(3):
        env.step([0.0])
    assert [env.step([1.0])[0][0, GOODPUT] for _ in range(3)][-1] > 0.9


def test_idle_time_takes_no_steps():
    steps = play(environment({"topology": star(8), "jobs": [JOB]}))
    assert len(steps) < 40 and steps[-1][4]["time_s"] > 2


def test_rows_are_reused_and_those_without_one_are_counted():
    flows = [flow(0, 1, "300kB"), flow(2, 3, "1MB")]
    env = environment({"topology": star(4), "flows": flows}, connections=1)
    assert env.reset()[1]["unseen"] == 1
    infos = [info for *_, info in play(env)]
    (taken,) = [index for index, info in enumerate(infos) if info["is_new"][0]]
    assert [info["hosts"][0, 0] for info in infos] == [0] * taken + [2] * (len(infos) - taken)
    assert [info["unseen"] for info in infos] == [1] * taken + [0] * (len(infos) - taken)


def test_a_run_that_cannot_finish_ends_the_episode():
    cut = {"faults": [{"at": "20us", "link": ["host0", "switch0"]}]}
    *_, terminated, truncated, info = play(environment(PAIR | cut, step="1ms"))[-1]
    assert (terminated, truncated, info["summary"]["status"]) == (True, False, "stuck")


def test_episodes_follow_the_seed():
    def ends(env):
        return [(env.reset()[1]["seed"], env.step(np.ones(env.action_space.shape))[1]) for _ in range(3)]

    first = ends(environment(MIXED | {"seed": 9}))
    assert first == ends(environment(MIXED | {"seed": 9}))
    assert first[0][0] == 9 and len({reward for _, reward in first}) == 3


def test_bad_input_is_refused(monkeypatch):
    for keys, words in [({"step": 10}, "no unit"), ({"step": "0s"}, "1ns"), ({"connections": 0}, "connections")]:
        with pytest.raises(fabric.InputError, match=words):
            environment(PAIR, **keys)
    env = environment(PAIR)
    env.reset()
    for action, words in [([1.0], "each row"), ([1.0, np.nan], "row 1 is NaN")]:
        with pytest.raises(fabric.InputError, match=words):
            env.step(action)
    monkeypatch.setitem(sys.modules, "gymnasium.envs.registration", None)
    with pytest.raises(fabric.InputError, match="pip install 'gymnasium"):
        environment(PAIR)


def test_the_manuals_example_runs(monkeypatch):
    names = {}
    exec(example("env.reset"), names)
    assert names["info"]["summary"]["messages"]["completed"] == 9
