"""A few published steps that were not fitted to, and a victim of congestion."""

import pytest

from validation.training import dispatch, victims
from validation.training.runs import read_runs


@pytest.mark.parametrize(
    "row",
    [
        {"source": "vtrain", "model": "gpt-3.6b", "tp": "1", "pp": "2", "micro_batch": "4"},
        {"source": "vtrain", "model": "gpt-3.6b", "tp": "16", "micro_batch": "32"},
        {"source": "llm-foundry", "model": "mpt-13b", "gpu": "A100-40GB", "gpus": "16"},
    ],
)
def test_a_held_out_step_is_within_seven_per_cent(row):
    (run,) = (run for run in read_runs() if row.items() <= run.row.items())
    assert run.predict_s() == pytest.approx(run.measured_s, rel=0.07)


def test_dispatch_on_four_servers_is_near_deepeps():
    assert dispatch.rates_gb_per_s(32) == pytest.approx(dispatch.PER_SERVER[32], rel=0.15)


def test_control_keeps_a_victim_within_the_measured_range():
    size = victims.SIZES[1]
    assert victims.slowdown(16, size, "ibcc") < victims.MEASURED[size][16][1] < victims.slowdown(16, size, "none")
