"""The fluid models against arithmetic and their paper."""

import pytest

from validation.papers.fluid import STEP_S, Dcqcn, Timely, integrate


def test_a_delay_equation_with_a_known_solution():
    """x' = -x(t - 1), from x = 1, is 1 - t and then 1 - t + (t - 1)^2 / 2. Time is in ms here."""
    (values,) = integrate(lambda time_s, state, past: [-1e3 * past(time_s - 1e-3, 0)], [1.0], lambda state: 1e-5, 2e-3)
    assert [values[round(ms * 1e-3 / STEP_S)] for ms in (0.5, 1.5)] == pytest.approx([0.5, -0.375], abs=1e-3)


@pytest.mark.parametrize(("flows", "queue_kb"), [(2, 20), (10, 120), (64, 1150)])
def test_dcqcn_has_the_published_fixed_points(flows, queue_kb):
    assert Dcqcn(flows).fixed_queue_kb() == pytest.approx(queue_kb, rel=0.05)


@pytest.mark.parametrize(("flows", "settles"), [(2, True), (10, False), (64, True)])
def test_dcqcn_at_a_long_delay_is_unstable_only_in_between(flows, settles):
    model = Dcqcn(flows, 85e-6, kmax=1955, pmax=0.1)
    queue = model.queue_kb(0.1)
    assert (queue.swing < queue.level / 4) == settles
    assert not settles or queue.level == pytest.approx(model.fixed_queue_kb(), rel=0.02)


def test_timely_oscillates_until_it_is_patched():
    original, patched = (Timely((1,), copies=10, patched=each).queue_and_rates(0.03)[0] for each in (False, True))
    assert (original.values.min(), original.values.max()) == pytest.approx((0, 70), rel=0.1)
    assert original.swing > original.level
    assert patched.late == pytest.approx(141, rel=0.01)
