"""`bench` and `calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from fabric.cli.answer import Answer, respond
from fabric.cli.options import Json, Machine, Policy, Settings, parsed
from fabric.inputs.errors import InputError

app = typer.Typer()


@app.command()
def bench(
    scenario: Machine,
    collective: Annotated[str, typer.Option(metavar="NAME", help="As in allgather or alltoall.")] = "allreduce",
    ranks: Annotated[int | None, typer.Option(metavar="N", help="By default, on all hosts up to 32.")] = None,
    algorithm: Annotated[
        str, typer.Option(metavar="NAME|FILE.py", help="A textbook form, or auto for the machine's library.")
    ] = "auto",
    smallest: Annotated[str, typer.Option("--min-size", "-b", metavar="SIZE", help="The first size.")] = "8",
    largest: Annotated[str, typer.Option("--max-size", "-e", metavar="SIZE", help="1M is 1MiB.")] = "64M",
    factor: Annotated[float, typer.Option("--factor", "-f", metavar="X", help="From each size to the next.")] = 2,
    policy: Policy = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Time a collective at each size, as nccl-tests does."""

    def work() -> Answer:
        from fabric.cli.progress import watching
        from fabric.study.run import overrides
        from fabric.tools.bench.options import run_bench, sizes_between
        from fabric.tools.bench.pages import bench_page

        sizes, changes = sizes_between(smallest, largest, factor), overrides(parsed(settings), policy)
        with watching() as observer:
            return Answer(run_bench(scenario, collective, ranks, algorithm, sizes, changes, observer), bench_page)

    respond(work, as_json)


@app.command()
def calibrate(
    scenario: Machine,
    measured: Annotated[
        Path | None, typer.Argument(metavar="[MEASURED]", help="What nccl-tests printed, or a CSV of it.")
    ] = None,
    step: Annotated[
        str | None, typer.Option(metavar="TIME", help="In place of MEASURED: a training step's time.")
    ] = None,
    collective: Annotated[str | None, typer.Option(metavar="NAME", help="If the file does not show it.")] = None,
    ranks: Annotated[int | None, typer.Option(metavar="N", help="If the file does not show them.")] = None,
    policy: Policy = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Fit a server's costs to your own nccl-tests output, or a model's compute to a measured step."""

    def work() -> Answer:
        from fabric.cli.progress import watching
        from fabric.study.run import overrides
        from fabric.tools.bench.options import run_calibrate
        from fabric.tools.bench.pages import calibration_page, step_page
        from fabric.tools.bench.step import calibrate_step

        changes = overrides(parsed(settings), policy)
        with watching() as observer:
            if measured and not step:
                return Answer(run_calibrate(scenario, measured, collective, ranks, changes, observer), calibration_page)
            if step and not (measured or collective or ranks):
                return Answer(calibrate_step(scenario, step, changes, observer), step_page)
        raise InputError("give either MEASURED, with --collective and --ranks if need be, or just --step")

    respond(work, as_json)
