"""Commands that run a reading study. All work while the server runs."""

import getpass
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from biatrial.cli.options import Seed, Studies, WorkspaceFolder
from biatrial.errors import BiatrialError
from biatrial.text import counted

commands = typer.Typer()


@commands.command()
def assign(
    studies: Studies,
    name: Annotated[str, Argument(help="A user.")],
    scans: Annotated[list[str] | None, Argument(help="The IDs of single scans.")] = None,
    site: Annotated[list[str] | None, Option(help="A whole site, with its later scans.")] = None,
    only: Annotated[
        bool | None, Option("--only/--not-only", help="Let them see nothing that is not theirs.")
    ] = None,
    clear: Annotated[bool, Option("--clear", help="First take away all that they have.")] = False,
    workspace: WorkspaceFolder = None,
) -> None:
    """Give scans or sites to a person, who alone is then offered them."""
    from biatrial.annotation.assigning import assign
    from biatrial.workspace.workspace import Workspace

    opened = Workspace(studies, workspace, create=False)
    theirs = assign(opened, name, site or (), scans or (), only, clear)
    limit = ", and sees no others" if opened.assignments.is_limited(name) else ""
    typer.echo(f"{name} has {counted(len(theirs), 'scan')}{limit}.")


@commands.command()
def reread(
    studies: Studies,
    name: Annotated[str, Argument(help="The second reader.")],
    share: Annotated[float, Option(min=0, max=1, help="Of each site's labelled scans.")] = 0.2,
    seed: Seed = 0,
    draft: Annotated[bool, Option(help="Begin from a model's draft, or from nothing.")] = True,
    own: Annotated[
        bool, Option("--own", help="Choose among the scans that they labelled themselves.")
    ] = False,
    after_days: Annotated[
        float, Option(min=0, max=3650, help="With --own: how long after their label.")
    ] = 14,
    cancel: Annotated[bool, Option("--cancel", help="Drop those not yet submitted.")] = False,
    workspace: WorkspaceFolder = None,
) -> None:
    """Have a share of the scans read again, blind, to measure agreement."""
    from biatrial.annotation.rereading import ask_for
    from biatrial.workspace.workspace import Workspace

    opened = Workspace(studies, workspace, create=False)
    opened.users.require(name)
    if cancel:
        opened.second_readings.cancel(name)
    for scan in () if cancel else ask_for(opened, name, share, seed, draft, own, after_days):
        typer.echo(f"{scan.id}\t{scan.site}")
    pending = counted(len(opened.second_readings.pending(name)), "scan")
    typer.echo(f"{name} has {pending} to read again.")


@commands.command()
def snapshot(
    studies: Studies,
    name: Annotated[str | None, Argument(help="With none, the snapshots are listed.")] = None,
    out: Annotated[
        Path | None, Option(help="Write that snapshot to a new folder, in place of taking it.")
    ] = None,
    workspace: WorkspaceFolder = None,
) -> None:
    """Freeze the labels, the table, the models and the settings under a name; or get them back."""
    from biatrial.annotation.loop import Loop
    from biatrial.annotation.settings import Settings
    from biatrial.annotation.snapshots import snapshots_in, take_snapshot, write_snapshot

    loop = Loop(studies, Settings(workspace=workspace), create=False)
    if out:
        if name is None:
            raise BiatrialError("Name the snapshot that --out should get.")
        if alteration := write_snapshot(loop, name, out):
            typer.echo(alteration, err=True)
        typer.echo(out)
        return
    if name is not None:
        take_snapshot(loop, name, getpass.getuser())
    for each, alteration in snapshots_in(loop):
        taken = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.created))
        scans = counted(each.enrolled, "scan")
        typer.echo(f"{each.name}: {taken}, {scans}. {alteration or ''}".rstrip())
