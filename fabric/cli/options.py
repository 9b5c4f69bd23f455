"""Options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
Threads = Annotated[int, typer.Option(metavar="N", help="Threads for a run. They never change its result.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a dotted key, as in jobs.0.size=64MB. Repeatable."),
]
Policy = Annotated[str | None, typer.Option(metavar="NAME|FILE.py", help="The congestion policy.")]
Machine = Annotated[
    Path, typer.Argument(metavar="SCENARIO", help="A scenario, with or without traffic; a topology file; or a preset.")
]
SCENARIO_HELP = "A TOML file, or a name from `fabricsim list`."


def parsed(settings: list[str] | None) -> dict[str, Any]:
    from fabric.scenario.overrides import parse_setting

    return dict(map(parse_setting, settings or []))
