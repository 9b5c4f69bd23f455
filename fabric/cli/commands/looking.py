"""`inspect` and `list`."""

from pathlib import Path
from typing import Annotated

import typer

from fabric.cli.answer import Answer, respond
from fabric.cli.options import Json, Settings, parsed

app = typer.Typer()


@app.command()
def inspect(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="A file, a trace's folder, a scenario or a preset.")
    ],
    draw: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the topology: .png, .svg or .pdf.")] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Show what a trace, a topology or a flow list holds."""

    def work() -> Answer:
        from fabric.cli.inspection import describe_all, inspection_page

        found = describe_all(paths, parsed(settings), draw)
        return Answer(found, inspection_page, [f"Drawing: {draw}"] if draw else [])

    respond(work, as_json)


@app.command("list")
def list_names(as_json: Json = False) -> None:
    """List the policies, scenarios and other choices."""

    def work() -> Answer:
        from fabric.cli.catalog import catalog, catalog_page

        return Answer(catalog(), catalog_page)

    respond(work, as_json)
