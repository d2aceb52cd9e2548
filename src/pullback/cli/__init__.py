"""The `pullback` command."""

from typing import Annotated

import typer

from pullback._version import __version__
from pullback.cli import train

__all__ = ["main"]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(train.train)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"pullback {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Automatic differentiation and deep learning for NumPy, compiled to native code."""


def main() -> None:
    """Runs the command line."""
    app(prog_name="pullback")
