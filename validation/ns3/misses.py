"""Why a case misses its tolerance. A cause is given only where the model's own reruns bear it out."""

import csv

import numpy as np

from fabric.inputs.files import read_text
from validation.markdown import table
from validation.ns3.agreement import CASES, METRICS, Check


def reruns(case: str, policy: str) -> np.ndarray:
    """A row of metrics for each run of the model with another random stream."""
    rows = csv.reader(read_text(CASES / "reruns.csv").splitlines())
    return np.array([row[2:] for row in rows if row[:2] == [case, policy]], float).reshape(-1, len(METRICS))


def explained(misses: list[Check]) -> str:
    if not misses:
        return "There are none."
    headings = ["Case", "Policy", "Measure", "Error", "Our seeds", "The model's reruns", "Error from its mean", "Cause"]
    return table(headings, [[f"`{miss.case}`", miss.policy, *row] for miss in misses for row in _rows(miss)])


def _rows(miss: Check) -> list[list[str]]:
    if not miss.has_same_flows:
        return [["flows", "", "", "", "", "**Not known**: the two FCT files list different flows"]]
    if miss.is_lone:
        return [["worst flow", f"{abs(miss.flow_errors).max():.2%}", "", "", "", "**Not known**"]]
    reference, again = miss.reference.metrics, reruns(miss.case, miss.policy)
    ours = np.array([run.metrics for run in miss.runs])
    from_mean = miss.ours / np.vstack([reference, again]).mean(axis=0) - 1
    return [
        [
            METRICS[at],
            f"{miss.errors[at]:+.1%}",
            _span(ours[:, at] / reference[at] - 1),
            f"{_span(again[:, at] / reference[at] - 1)} (n = {len(again)})" if len(again) else "none",
            f"{from_mean[at]:+.1%}",
            _cause(abs(from_mean[at]) <= miss.tolerances[at], ours[:, at], np.append(again[:, at], reference[at])),
        ]
        for at in np.flatnonzero(abs(miss.errors) > miss.tolerances).tolist()
    ]


def _cause(means_agree: bool, ours: np.ndarray, theirs: np.ndarray) -> str:
    if means_agree:
        return "Chance in the one reference run"
    if theirs.min() <= ours.mean() <= theirs.max():
        return "**Not settled**: we are within the range of the model's runs, which is wider than the tolerance"
    return "**Not known**"


def _span(errors: np.ndarray) -> str:
    return f"{errors.min():+.1%} to {errors.max():+.1%}"
