"""Commands for writing a policy."""

import typer

app = typer.Typer()
