"""Commands that run a server and look after its workspace. All work while the server runs."""

import time
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from biatrial.cli.options import Device, LabelScheme, Studies, WorkspaceFolder
from biatrial.errors import BiatrialError
from biatrial.text import counted, printable

if TYPE_CHECKING:
    from biatrial.workspace.workspace import Workspace

Password = Annotated[
    str, Option(prompt=True, hide_input=True, confirmation_prompt=True, envvar="BIATRIAL_PASSWORD")
]

commands = typer.Typer()
users = typer.Typer(help="Turn logins on, and manage them.", no_args_is_help=True)
commands.add_typer(users, name="users")


@commands.command()
def serve(
    context: typer.Context,
    studies: Studies,
    port: Annotated[int, Option(min=1, max=65535, help="The port to listen on.")] = 8000,
    host: Annotated[str, Option(help="Any address but loopback needs logins.")] = "127.0.0.1",
    tls: Annotated[
        tuple[Path, Path] | None, Option(exists=True, help="A certificate and its key, as PEM.")
    ] = None,
    workspace: WorkspaceFolder = None,
    model: Annotated[Path | None, Option(help="A model folder to go on from.")] = None,
    drafts: Annotated[
        Path | None, Option(help="Another model's labels, to serve as drafts.")
    ] = None,
    scheme: LabelScheme = None,
    device: Device = "auto",
    minutes: Annotated[float, Option(help="A limit on Train; 0 lets it stop by itself.")] = 0,
    train_every: Annotated[
        int, Option(help="Train after this many new corrections; 0 for never.")
    ] = 0,
    approved_only: Annotated[
        bool, Option("--approved-only", help="Learn only from approved labels.")
    ] = False,
    lease_minutes: Annotated[float, Option(help="How long a scan stays with its taker.")] = 60,
    ahead: Annotated[int, Option(help="How many scans to draft in the background.")] = 24,
) -> None:
    """Serve a folder of scans to the viewer, to 3D Slicer and to MONAI Label's client."""
    from biatrial.annotation.settings import Settings
    from biatrial.server import application

    settings = Settings.parse(**{name: context.params[name] for name in Settings.model_fields})
    application.serve(studies, settings, host, port, tls)


@commands.command()
def models(
    studies: Studies,
    version: Annotated[int | None, Option("--serve", help="Serve this version.")] = None,
    site: Annotated[str | None, Option(help="With --serve: at this site alone.")] = None,
    freeze: Annotated[
        bool | None, Option(help="Keep one version at every site, whatever is trained later.")
    ] = None,
    export: Annotated[
        tuple[int, Path] | None, Option(help="Copy a version to a new folder.")
    ] = None,
    workspace: WorkspaceFolder = None,
) -> None:
    """List the model versions with their scores; serve or export one."""
    from biatrial.annotation.models import Models

    if site is not None and (version is None or freeze):
        raise BiatrialError("--site goes with --serve alone. A frozen model is for every site.")
    opened = _open(studies, workspace)
    opened.versions.begin()
    versions = Models(opened)
    if freeze is False:
        versions.unfreeze()
    if version is not None:
        versions.serve(version, site)
    if freeze:
        versions.freeze()
    for warning in versions.export(*export) if export else ():
        typer.echo(warning, err=True)
    current, held = versions.serving()
    for model in versions.all():
        each = model.version
        places = ["every other site" if held else "every site"] * (each.number == current)
        places += [name for name, number in held.items() if number == each.number]
        made = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.created))
        parent = f"from model {each.parent}" if each.parent else "not trained here"
        served = f"; served at {', '.join(places)}" if places else ""
        served += ", frozen" * (bool(places) and versions.is_frozen)
        learned = counted(model.learned, "scan")
        typer.echo(f"Model {each.number}: {made}, {parent}, learned from {learned}{served}")
        for sentence in model.notes:
            typer.echo(f"  {sentence}")


@commands.command()
def scans(studies: Studies, workspace: WorkspaceFolder = None) -> None:
    """Show each scan's patient, site and split, as scans.csv was understood."""
    from biatrial.annotation.overview import Overview

    opened = _open(studies, workspace)
    typer.echo("id\tpatient\tsite\tsplit")
    for scan in opened.scans.all():
        typer.echo(f"{scan.id}\t{scan.patient}\t{scan.site}\t{scan.entry.split}")
    reading = Overview(opened).table()
    for name, heading in reading.headings.items():
        typer.echo(f"The {name} is the column {heading!r}.", err=True)
    if reading.strays:
        typer.echo(f"No scan is called {', '.join(reading.strays)}.", err=True)
    if reading.fault:
        raise BiatrialError(reading.fault)


@commands.command()
def purge(
    studies: Studies,
    patient: Annotated[str, Argument(help="As in scans.csv; a scan's ID if it has no row there.")],
    site: Annotated[
        list[str] | None, Option(help="Their site, or each of them, if several have that ID.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    workspace: WorkspaceFolder = None,
) -> None:
    """Delete a patient's labels, drafts and caches, when they withdraw consent."""
    from biatrial.workspace.purge import Purge

    plan = Purge.of(_open(studies, workspace, create=False), patient, site or ())
    for scan in plan.scans:
        typer.echo(
            f"Scan {scan.id}, from {scan.site}{'' if scan.present else '; its file has gone'}"
        )
    typer.echo(f"This deletes their {counted(plan.revisions, 'label')}, the log, and:")
    for path in plan.paths:
        typer.echo(f"  {printable(str(path))}")
    if not yes:
        typer.confirm("Go on? It cannot be undone", abort=True)
    plan.run()
    files = ", ".join(sorted(printable(scan.path) for scan in plan.scans if scan.present))
    typer.echo(f"Purged. Their scan files are yours to delete: {files or 'none are here'}")
    typer.echo(f"Models that learned from them: {', '.join(map(str, plan.versions)) or 'none'}")


@commands.command()
def doctor(
    studies: Annotated[Path | None, Argument(help="A folder of scans to check as well.")] = None,
    workspace: WorkspaceFolder = None,
    device: Device = "auto",
) -> None:
    """Check the install, the device and a folder of scans, and say what to do about each fault."""
    from biatrial.cli.diagnostics import check_install, check_studies

    failed = False
    for finding in chain(
        check_install(device), check_studies(studies, workspace) if studies else ()
    ):
        failed |= finding.is_fault
        typer.echo(f"{'FAULT' if finding.is_fault else 'ok':<7}{finding.text}")
    raise typer.Exit(2 if failed else 0)


@users.command()
def add(
    studies: Studies,
    name: str,
    password: Password,
    reviewer: Annotated[bool, Option("--reviewer", help="They may approve labels.")] = False,
    admin: Annotated[
        bool, Option("--admin", help="The first user is an admin in any case.")
    ] = False,
    workspace: WorkspaceFolder = None,
) -> None:
    """Add a user. From then on, the server asks everybody to log in."""
    from biatrial.workspace.users import Role

    known = _open(studies, workspace).users
    lesser = Role.REVIEWER if reviewer else Role.ANNOTATOR
    role = Role.ADMIN if admin or not known.all() else lesser
    known.add(name, password, role)
    typer.echo(f"Added {name}, as {role}.")


@users.command("password")
def set_password(
    studies: Studies, name: str, password: Password, workspace: WorkspaceFolder = None
) -> None:
    """Give a user a new password. It ends their logins."""
    _open(studies, workspace, create=False).users.set_password(name, password)


@users.command("role")
def set_role(
    studies: Studies,
    name: str,
    role: Literal["annotator", "reviewer", "admin"],
    workspace: WorkspaceFolder = None,
) -> None:
    """Change what a user may do."""
    from biatrial.workspace.users import Role

    _open(studies, workspace, create=False).users.set_role(name, Role(role))


@users.command()
def remove(studies: Studies, name: str, workspace: WorkspaceFolder = None) -> None:
    """Remove a user. Their labels stay, and logins stay on."""
    _open(studies, workspace, create=False).users.remove(name)


@users.command()
def off(studies: Studies, workspace: WorkspaceFolder = None) -> None:
    """Remove every user, and turn logins off. The server can then answer this machine alone."""
    _open(studies, workspace, create=False).users.turn_off()


@users.command("list")
def list_users(studies: Studies, workspace: WorkspaceFolder = None) -> None:
    """List the users and their roles."""
    for user in _open(studies, workspace).users.all():
        typer.echo(f"{user.name}\t{user.role}")


def say_if_new(workspace: Workspace) -> None:
    """A forgotten --workspace must not pass unseen."""
    if workspace.is_new:
        typer.echo(
            f"Made a new workspace, {workspace.home}. If the server has another, give --workspace.",
            err=True,
        )


def _open(studies: str, home: Path | None, create: bool = True) -> Workspace:
    from biatrial.workspace.workspace import Workspace

    say_if_new(opened := Workspace(studies, home, create))
    return opened
