"""A comparison's differences, in sentences."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fabric.inputs.units import format_time
from fabric.report.estimates import Setup
from fabric.report.labels import Summary, point_of, scenario_titles
from fabric.study.intervals import HIGHER, LOWER

POLICY = "policy.name"
_NEGLIGIBLE = 0.01
# Of each, the first that the runs support is told.
_HEADLINES = {"turnaround_s": "turnaround", "iteration_s": "iteration time", "makespan_s": "makespan"}
_TAILS = {"latency_p999_s": "p99.9 latency", "latency_p99_s": "p99 latency"}

_Difference = dict[str, Any]


def findings_of(summary: Summary, setups: list[Setup]) -> dict[str, list[str]]:
    """For each key that the setups differ in, a paragraph for each baseline."""
    groups: dict[tuple[str, int], list[_Difference]] = defaultdict(list)
    for difference in summary["differences"]:
        groups[difference["key"], difference["baseline"]].append(difference)
    places = places_of(setups)
    found = defaultdict(list)
    for (key, baseline), differences in groups.items():
        if sentences := list(_sentences(differences, setups, [place[key] for place in places])):
            rest = [
                name if other in ("scenario", POLICY) else f"{other}={name}"
                for other, name in places[baseline].items()
                if other != key and (other != POLICY or any(each == POLICY for each, _ in groups))
            ]
            found[key].append(" ".join([*[f"{', '.join(rest)}."] * bool(rest), *sentences]))
    return found


def places_of(setups: list[Setup]) -> list[dict[str, str]]:
    titles = scenario_titles([setup.runs[0] for setup in setups])
    return [
        {"scenario": title} | point_of(setup.runs[0]) | {POLICY: setup.policy}
        for title, setup in zip(titles, setups, strict=True)
    ]


def _sentences(differences: list[_Difference], setups: list[Setup], names: list[str]) -> Iterator[str]:
    baseline, others = differences[0]["baseline"], {difference["setup"] for difference in differences}
    opening = f"Against {names[baseline]}, the"
    for choices in (_HEADLINES, _TAILS):
        for measure, words in choices.items():
            told = [each for each in differences if each["measure"] == measure and each["relative"] is not None]
            if len(told) == len(others) and all(setups[at].has_samples_for(measure) for at in (baseline, *others)):
                *clauses, last = (_clause(each, names[each["setup"]]) for each in told)
                yield f"{opening} {words} is {', '.join(clauses)}{' and ' * bool(clauses)}{last}."
                opening = "The"
                break


def _clause(difference: _Difference, name: str) -> str:
    share, where = abs(difference["relative"]), "under" if difference["key"] == POLICY else "with"
    size = f"{share:,.0%} {'longer' if difference['relative'] > 0 else 'shorter'}"
    if share < _NEGLIGIBLE:
        size = f"the same within {_NEGLIGIBLE:.0%}" if share else "the same"
    return f"{size} {where} {name}{_doubt(difference)}"


def _doubt(difference: _Difference) -> str:
    if difference["seeds"] == 1:
        return ""  # a note under the table says it once for all
    if difference["verdict"] not in (HIGHER, LOWER):
        return f" ({difference['verdict']})"
    least, most = (format_time(bound) for bound in sorted([abs(difference["low"]), abs(difference["high"])]))
    side = (
        "by" if abs(difference["relative"]) >= _NEGLIGIBLE else "longer by" if difference["low"] > 0 else "shorter by"
    )
    return f" ({side} {least})" if least == most else f" ({side} {least} to {most})"
