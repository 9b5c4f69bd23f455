"""`run`."""

from pathlib import Path
from typing import Annotated

import typer

from fabric.cli.answer import Answer, respond
from fabric.cli.options import SCENARIO_HELP, Json, Policy, Settings, Threads, parsed

app = typer.Typer()


@app.command()
def run(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help=SCENARIO_HELP)],
    policy: Policy = None,
    engine: Annotated[str | None, typer.Option(metavar="NAME", help="auto, packet, flow or hybrid.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Use the hybrid engine, and report its error on a slice at packet level.")
    ] = False,
    explain_tail: Annotated[
        bool, typer.Option("--explain-tail", help="Say where the slowest messages' time went, and what held them up.")
    ] = False,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed of every random choice.")] = None,
    threads: Threads = 1,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write the summary and tables here.")] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Run a scenario, and print its times and its tail."""

    def work() -> Answer:
        from fabric.cli.progress import watching
        from fabric.inputs.errors import InputError
        from fabric.report.run import run_page
        from fabric.study.run import load_run_and_save, overrides
        from fabric.study.signals import UnsavedError, deferred

        changes = overrides(parsed(settings), policy, engine, seed)
        if check and changes.get("engine", "hybrid") != "hybrid":
            raise InputError("--check: it holds the hybrid engine to packets; give --engine hybrid, or leave it out")
        changes |= {"engine": "hybrid", "hybrid.check": True} if check else {}
        changes |= {"output.explain_tail": True} if explain_tail else {}
        with deferred(), watching() as observer:
            try:
                summary = load_run_and_save(scenario, changes, threads, out, observer).summary
            except UnsavedError as error:
                return Answer(error.result.summary, run_page, error=str(error))
        return Answer(summary, run_page, [f"Results: {out}"] if out else [])

    respond(work, as_json)
