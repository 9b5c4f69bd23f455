"""What runs are called, in tables and in figures. Names come from users' files, and must stay mere text."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

Summary = dict[str, Any]

_FLOW_CONTROLS = {"pfc": "PFC", "credit": "credits", "none": "lossy"}


def printable(text: object) -> str:
    """Control characters are spelled out, so that they cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def policy_names(runs: Sequence[Summary]) -> list[str]:
    """Each run's policy. Two files of one name, such as an edited copy of a built-in, go by their paths."""
    given = [run.get("settings", {}).get("policy.name", run["policy"]) for run in runs]
    sources = defaultdict(set)
    for run, source in zip(runs, given, strict=True):
        sources[run["policy"]].add(source)
    return [
        _apart(run["policy"], source) if len(sources[run["policy"]]) > 1 else run["policy"]
        for run, source in zip(runs, given, strict=True)
    ]


def _apart(policy: str, source: str) -> str:
    """A notebook's cell goes by its version, as its file is only a copy in the cache."""
    from fabric.scenario.cells import version_of

    return f"{policy} {version}" if (version := version_of(source)) else source


def policy_label(policy: str, run: Summary) -> str:
    """With the flow control that was really in force, unless the run failed."""
    return f"{policy} ({_FLOW_CONTROLS[run['flow_control']]})" if "flow_control" in run else policy


def value_text(value: Any) -> str:
    """As it would be typed after --set."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def point_of(run: Summary) -> dict[str, str]:
    """A sweep's values, but for those that have a place of their own in titles and legends."""
    varied = run.get("varied", {})
    return {key: value_text(value) for key, value in varied.items() if key not in ("variant", "policy.name", "seed")}


def scenario_titles(runs: Sequence[Summary]) -> list[str]:
    """Each run's scenario, with its variant if any run of that scenario has one."""
    names = [(run.get("scenario", run["name"]) or "", run.get("variant")) for run in runs]
    varied = {scenario for scenario, variant in names if variant is not None}
    return [f"{scenario}: {variant or 'as written'}" if scenario in varied else scenario for scenario, variant in names]


def panels(runs: Sequence[Summary]) -> list[tuple[str, list[list[int]]]]:
    """A title for each scenario, variant and point of a sweep; and for each of its policies, the indices of the runs.

    Runs that no comparison made may differ in any way, so each stands alone.
    """
    found: dict[tuple[str, str | None], dict[Any, list[int]]] = {}
    for index, (run, scenario) in enumerate(zip(runs, scenario_titles(runs), strict=True)):
        title = ", ".join([scenario, *(f"{key}={value}" for key, value in point_of(run).items())])
        lines = found.setdefault((title, run.get("variant")), {})
        lines.setdefault(repr(run["settings"] | {"seed": None}) if "settings" in run else index, []).append(index)
    return [(title, list(lines.values())) for (title, _), lines in found.items()]
