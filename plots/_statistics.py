"""Picks figures out of a comparison's summary, and words them."""

from typing import Any

import fabric

Entry = dict[str, Any]


def setup_number(comparison: fabric.Comparison, **which: Any) -> int:
    """Of the one setup with this `policy`, `variant` or `scenario`."""
    assert comparison.summary["status"] == "completed", "a run did not complete"
    setups = comparison.summary["setups"]
    (number,) = (number for number, setup in enumerate(setups) if which.items() <= setup.items())
    return number


def estimate(comparison: fabric.Comparison, measure: str, **which: Any) -> Entry:
    return comparison.summary["setups"][setup_number(comparison, **which)]["estimates"][measure]


def difference(comparison: fabric.Comparison, measure: str, key: str = "scenario", **which: Any) -> Entry:
    """From the first setup along `key`, seed by seed."""
    wanted = {"key": key, "measure": measure, "setup": setup_number(comparison, **which)}
    (entry,) = (entry for entry in comparison.summary["differences"] if wanted.items() <= entry.items())
    return entry


def is_clear(change: Entry) -> bool:
    return change["verdict"] in ("higher", "lower")


def in_words(change: Entry) -> str:
    return f"{change['relative']:+.0%}" + ("" if is_clear(change) else f" ({change['verdict']})")


def error_bar(entry: Entry) -> list[list[float]]:
    """As matplotlib takes it; of no length where there are too few seeds for an interval."""
    mean = entry["mean"]
    return [[0.0], [0.0]] if entry["low"] is None else [[max(mean - entry["low"], 0)], [max(entry["high"] - mean, 0)]]
