"""Commands that make many runs."""

from pathlib import Path
from typing import Annotated

import typer

from fabric.cli.answer import Answer, respond
from fabric.cli.options import SCENARIO_HELP, Json, Settings, Threads, parsed

app = typer.Typer()


@app.command()
def compare(
    scenarios: Annotated[list[str], typer.Argument(metavar="SCENARIO...", help=SCENARIO_HELP)],
    policies: Annotated[
        list[str] | None,
        typer.Option("--policy", metavar="NAME|FILE.py", help="Repeatable. By default, each scenario's own."),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Run N consecutive seeds, from the scenario's.")] = 1,
    threads: Threads = 1,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the table, plot and runs here.")] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Run scenarios, variants and policies side by side."""

    def work() -> Answer:
        from fabric.cli.progress import watching
        from fabric.report.comparison import PLOT_FILE, compare_observed
        from fabric.report.comparison_page import comparison_page

        with watching() as observer:
            summary = compare_observed(scenarios, policies, seeds, parsed(settings), threads, out, observer).summary
        written = [f"Results: {out}", f"Tail-latency plot: {out / PLOT_FILE}"] if out else []
        return Answer(summary, comparison_page, written)

    respond(work, as_json)
