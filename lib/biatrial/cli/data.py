"""Commands that bring data in, and take it out."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from biatrial.cli.options import LabelScheme, Seed, WorkspaceFolder
from biatrial.cli.team import say_if_new
from biatrial.errors import BiatrialError

commands = typer.Typer()


@commands.command()
def fetch(
    name: Annotated[str | None, Argument(help="The data set. With none, they are listed.")] = None,
    out: Annotated[Path, Option(help="The folder to put it in.")] = Path(),
    accept_terms: Annotated[bool, Option("--accept-terms", help="Do not ask.")] = False,
    mirror: Annotated[str | None, Option(help="The address of a folder with a copy.")] = None,
) -> None:
    """Download a public data set. If it is interrupted, the same command goes on."""
    from rich.progress import DownloadColumn, Progress

    from biatrial.datasets import fetching

    known = fetching.catalogue()
    if name is None:
        typer.echo("\n".join(f"{key:<11}{each.title}" for key, each in known.items()))
        return
    if (chosen := known.get(name.casefold())) is None:
        raise BiatrialError(f"There is no data set {name!r}. Choose {', '.join(known)}.")
    typer.echo(f"{chosen.title}\nTerms: {chosen.terms}\n{chosen.page}")
    if not chosen.downloads:
        raise BiatrialError("It has no direct address. Get it from that page, then import it.")
    if not accept_terms:
        typer.confirm("Do you accept these terms?", abort=True)
    for download in chosen.downloads:
        with Progress(download.name, DownloadColumn(), transient=True) as bar:
            task = bar.add_task("", total=None)
            for size in fetching.fetch(download, out, mirror):
                bar.update(task, completed=size)
        typer.echo(out / download.stem)


@commands.command("import")
def import_(
    folder: Annotated[Path, Argument(help="A download, unpacked; or images/ and labels/.")],
    out: Annotated[Path, Option(help="The DATASET to make, or to add to.")],
    scheme: LabelScheme = None,
    value: Annotated[
        list[str] | None, Option(help='What a value means, such as "255=LA cavity" or "1=wall".')
    ] = None,
    spacing: Annotated[
        tuple[float, float, float] | None, Option(help="The true spacing in mm, along each axis.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check it all, and write nothing.")] = False,
) -> None:
    """Make a DATASET of a public data set or of your own labels, and find repeated patients."""
    from biatrial.datasets.importing import import_cases
    from biatrial.datasets.layouts import left_over, recognise

    values = dict(map(_named_value, value or ()))
    layout, cases = recognise(folder)
    if values or scheme:
        cases = [replace(case, values=values, scheme=scheme) for case in cases]
    typer.echo(f"{layout}: {len(cases)} scans")
    failed = False
    for result in chain(import_cases(cases, out, spacing, dry_run), left_over(folder, cases, out)):
        failed |= isinstance(result, Exception)
        typer.echo(result, err=isinstance(result, Exception))
    raise typer.Exit(2 if failed else 0)


@commands.command()
def export(
    source: Annotated[str, Argument(help="A studies folder or archive; for onnx, a model folder.")],
    out: Annotated[Path, Option(help="The new folder.")],
    layout: Annotated[
        Literal["dataset", "nnunet", "decathlon", "onnx"],
        Option("--format", case_sensitive=False, help="For biatrial, or for another program."),
    ] = "dataset",
    workspace: WorkspaceFolder = None,
) -> None:
    """Write a team's corrected scans as a data set, or a model as ONNX."""
    if layout == "onnx" or Path(source, "model.json").is_file():
        from biatrial.segmentation.onnx import export_onnx

        export_onnx(Path(source), out)
        typer.echo(out)
        return
    from biatrial.annotation.exporting import export_labels
    from biatrial.annotation.loop import Loop
    from biatrial.annotation.settings import Settings
    from biatrial.datasets.exporting import Layout

    loop = Loop(source, Settings(workspace=workspace))
    say_if_new(loop.workspace)
    typer.echo("\n".join(export_labels(loop, out, Layout(layout))))


@commands.command()
def phantom(
    out: Annotated[Path, Option(help="The folder for images/ and labels/.")],
    count: Annotated[int, Option(min=1, max=10_000, help="How many.")] = 6,
    seed: Seed = 0,
) -> None:
    """Make synthetic scans from two imaginary sites, with their true labels."""
    from biatrial.simulation.phantoms import write_phantoms

    for path in write_phantoms(out, count, seed):
        typer.echo(path)


def _named_value(text: str) -> tuple[int, str]:
    number, _, name = (part.strip() for part in text.partition("="))
    if not (number.isdecimal() and name):
        raise BiatrialError(f'--value {text}: write a number and a name, such as "255=LA cavity".')
    return int(number), name
