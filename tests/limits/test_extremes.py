"""Any small scenario gives a sane result or an `InputError`."""

import math

import pytest

import fabric
from tests.limits.extremes import extreme_scenario


def numbers_in(value):
    if isinstance(value, dict | list):
        return [each for item in (value.values() if isinstance(value, dict) else value) for each in numbers_in(item)]
    return [value] if isinstance(value, int | float) else []


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extreme_values_and_odd_mixes_run_or_are_refused():
    seeds, refused = range(60), 0
    for seed in seeds:
        try:
            summary = fabric.run(extreme_scenario(seed)).summary
        except fabric.InputError:
            refused += 1
            continue
        assert all(0 <= number < math.inf for number in numbers_in(summary)), seed
        assert summary["status"] == "completed" or summary["waiting"], seed
    assert refused < len(seeds) / 2
