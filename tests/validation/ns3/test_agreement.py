"""The small cases of validation/ns3 agree with the model's results."""

from dataclasses import replace

import pytest

from validation.ns3.agreement import all_cases, check

pytestmark = pytest.mark.slow

SMALL = ["lone_25g", "lone_40g_1452", "lone_200g_4096", "lone_400g", "lone_window", "incast16_short", "incast8_25g"]


@pytest.mark.parametrize(("case", "policy"), [pair for pair in all_cases() if pair[0] in SMALL])
def test_a_small_case_is_within_its_tolerance(case, policy):
    found = check(case, policy)
    assert found.passes, found.errors


def test_timely_follows_the_models_pacing():
    """The model's own spread under TIMELY is 0.4%; moving the next packet when the rate changes is over 1% off."""
    assert abs(check("incast12_40g_1452", "timely").errors).max() < 0.004


def test_an_all_to_all_follows_the_models_order_of_flows():
    assert check("a2a8_200g", "timely").passes


@pytest.mark.parametrize(("case", "factor"), [("lone_25g", 1.002), ("incast16_short", 1.03)])
def test_a_run_beyond_the_tolerance_is_a_miss(case, factor):
    found = check(case, "pfc")
    assert not replace(found, runs=[replace(found.reference, fct_ns=found.reference.fct_ns * factor)]).passes
