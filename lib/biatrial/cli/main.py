"""The entry point: it gathers the commands, and turns bad input into one message and status 2."""

import logging
import sys

import typer

from biatrial.cli import data, drafting, learning, measuring, study, team
from biatrial.errors import BiatrialError

app = typer.Typer(
    help="Draft the walls and cavities of both atria in LGE-MRI, and learn from corrections.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (
    drafting.commands,
    learning.commands,
    measuring.commands,
    data.commands,
    team.commands,
    study.commands,
):
    app.add_typer(commands)


def main() -> None:
    """Run the command line."""
    logging.basicConfig(format="%(message)s")
    try:
        app()
    except BiatrialError as error:
        typer.echo(error, err=True)
        sys.exit(2)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        typer.echo(
            f"{where}{error.strerror or error}. Check the path, its rights and the free space.",
            err=True,
        )
        sys.exit(2)
