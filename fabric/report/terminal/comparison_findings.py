"""A comparison's differences, in a short paragraph for each baseline."""

from collections import defaultdict
from collections.abc import Iterator

from fabric.inputs.words import listed
from fabric.report.cells import time_text
from fabric.report.differences import MEASURE_WORDS, Difference, Names, preposition
from fabric.report.estimates import HEADLINES, TAILS, Setup
from fabric.report.labels import Summary
from fabric.study.intervals import HIGHER, LOWER

_NEGLIGIBLE = 0.01


def findings_of(summary: Summary, setups: list[Setup]) -> dict[str, list[str]]:
    """Under a heading for each key that the setups differ in."""
    groups: dict[tuple[str, int], list[Difference]] = defaultdict(list)
    for difference in summary["differences"]:
        groups[difference["key"], difference["baseline"]].append(difference)
    found = defaultdict(list)
    names = Names(setups) if groups else None
    for (key, _), differences in groups.items():
        if names and (sentences := list(_sentences(differences, setups, names))):
            is_one_seed = differences[0]["seeds"] == 1
            heading = f"Does {names.subject(key)} matter?" + " One seed cannot tell, but with this one:" * is_one_seed
            found[heading].append(" ".join(sentences))
    return found


def _sentences(differences: list[Difference], setups: list[Setup], names: Names) -> Iterator[str]:
    """On the first headline and the first tail that all the runs support. A scheduler's tail is only its samples'."""
    key, baseline = differences[0]["key"], differences[0]["baseline"]
    others = {difference["setup"] for difference in differences}
    context = names.context(*differences)
    opening = f"{f'For {context}, against' if context else 'Against'} {names.value(key, baseline)}, the"
    is_scheduled = any(setups[at].is_scheduled for at in (baseline, *others))
    for measures in (HEADLINES, () if is_scheduled else TAILS):
        for measure in measures:
            told = [each for each in differences if each["measure"] == measure and each["relative"] is not None]
            if len(told) == len(others) and all(setups[at].has_samples_for(measure) for at in (baseline, *others)):
                clauses = listed(_clause(each, names.value(key, each["setup"])) for each in told)
                yield f"{opening} {MEASURE_WORDS[measure]} {'was' if told[0]['seeds'] == 1 else 'is'} {clauses}."
                opening = "The"
                break


def _clause(difference: Difference, name: str) -> str:
    share = abs(difference["relative"])
    size = f"{share:,.0%} {'longer' if difference['relative'] > 0 else 'shorter'}"
    if share < _NEGLIGIBLE:
        size = f"the same within {_NEGLIGIBLE:.0%}" if share else "the same"
    return f"{size} {preposition(difference['key'])} {name}{_doubt(difference)}"


def _doubt(difference: Difference) -> str:
    if difference["seeds"] == 1:
        return ""  # the heading says it once for all
    if difference["verdict"] not in (HIGHER, LOWER):
        return f" ({difference['verdict']})"
    least, most = (time_text(bound) for bound in sorted([abs(difference["low"]), abs(difference["high"])]))
    side = "longer " if difference["low"] > 0 else "shorter "
    opening = f"{side * (abs(difference['relative']) < _NEGLIGIBLE)}by {least}"
    return f" ({opening})" if least == most else f" ({opening} to {most})"
