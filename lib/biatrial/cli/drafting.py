"""Commands that make labels and score them."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from biatrial.cli.options import Device, LabelScheme, ModelFolder, RayAddress
from biatrial.errors import ConflictError
from biatrial.storage import require_vacant

commands = typer.Typer()


@commands.command()
def segment(
    scans: Annotated[
        list[Path], Argument(help="Image files, folders of them, or folders of DICOM.")
    ],
    out: Annotated[Path, Option(help="The folder for the labels, each NAME.nii.gz.")],
    model: ModelFolder = None,
    device: Device = "auto",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace labels that may have been edited.")
    ] = False,
    seg: Annotated[bool, Option("--seg", help="For DICOM, also write a DICOM-SEG.")] = False,
    ray: RayAddress = None,
) -> None:
    """Label scans: 1 RA wall, 2 LA wall, 3 RA cavity, 4 LA cavity."""
    from rich.console import Console
    from rich.progress import Progress

    from biatrial.cluster import Cluster
    from biatrial.segmentation.batch import plan_outputs, segment_file, segment_files

    outputs, failed = plan_outputs(scans, out, overwrite), False
    bar = Progress(
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )
    task = bar.add_task("Drafting", total=len(outputs))
    if ray:
        folder = model.absolute() if model else None
        calls = [(s.absolute(), t.absolute(), folder, device, seg) for s, t in outputs.items()]
        results = Cluster(ray, device).each(segment_file, calls)
    else:
        results = segment_files(
            outputs, model, device, seg, lambda done: bar.update(task, completed=done)
        )
    with bar:
        for done, result in enumerate(results, start=1):
            bar.update(task, completed=done)
            if isinstance(result, Exception):
                failed = True
                typer.echo(result, sys.stderr)
            else:
                typer.echo("\n".join(map(str, result.paths)), sys.stdout)
                if result.warning:
                    typer.echo(result.warning, sys.stderr)
    raise typer.Exit(2 if failed else 0)


@commands.command()
def parts(
    label: Annotated[Path, Argument(help="A label, a person's or a draft.")],
    out: Annotated[Path, Option(help="The new file for the parts, on the label's grid.")],
    scheme: LabelScheme = None,
) -> None:
    """Divide the cavities into bodies, appendages and veins, and print their openings as JSON.

    1 LA body, 2 left appendage, 3 right superior vein, 4 right inferior, 5 left superior or a
    common trunk, 6 left inferior, 7 RA body, 8 right appendage, 9 SVC, 10 IVC.
    """
    from biatrial.anatomy.openings import describe
    from biatrial.anatomy.parts import parts_of
    from biatrial.volumes.files import write_volume
    from biatrial.volumes.labels import read_label

    if out.exists() and out.samefile(label):
        raise ConflictError(f"{out}: it is the label itself. Choose another file for the parts.")
    whole = read_label(label, scheme)
    anatomy = describe(whole)
    write_volume(parts_of(whole, anatomy), out)
    typer.echo(anatomy.model_dump_json(indent=2))


@commands.command()
def evaluate(
    predictions: Annotated[Path, Argument(help="A folder of predicted labels, or one file.")],
    labels: Annotated[Path, Argument(help="The true labels, under the same names.")],
    scheme: LabelScheme = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the means and every case as JSON.")
    ] = False,
    against: Annotated[
        Path | None, Option(help="A second model's predictions, to compare with.")
    ] = None,
    table: Annotated[
        Path | None, Option(help="A new folder for the table, a box plot and overlays.")
    ] = None,
) -> None:
    """Score labels: Dice, average surface distance and 95% Hausdorff distance."""
    from biatrial.datasets.manifest import entries_of
    from biatrial.evaluation import scoring
    from biatrial.evaluation.results import Results

    if table:
        require_vacant(table)
    models = {
        str(path): scoring.evaluate(path, labels, scheme) for path in (predictions, against) if path
    }
    first = models[str(predictions)]
    entries = entries_of(labels.absolute().parent, first.cases)
    results = Results(models, {name: entry.patient for name, entry in entries.items()})
    if table:
        results.write(table, predictions, labels, scheme)
    typer.echo(json.dumps(first.as_json(), indent=2) if as_json else results.as_text())
