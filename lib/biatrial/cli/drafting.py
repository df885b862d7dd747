"""Commands that make labels and score them."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from biatrial.cli.options import Device, LabelScheme, ModelFolder, Seed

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
) -> None:
    """Label scans: 1 RA wall, 2 LA wall, 3 RA cavity, 4 LA cavity."""
    from biatrial.segmentation.batch import load_segmenter, plan_outputs, segment_files

    outputs = plan_outputs(scans, out, overwrite)
    failed = False
    for result in segment_files(load_segmenter(model, device), outputs, seg):
        failed |= isinstance(result, Exception)
        typer.echo(result, err=isinstance(result, Exception))
    raise typer.Exit(2 if failed else 0)


@commands.command()
def evaluate(
    predictions: Annotated[Path, Argument(help="A folder of predicted labels, or one file.")],
    labels: Annotated[Path, Argument(help="The true labels, under the same names.")],
    scheme: LabelScheme = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the means and every case as JSON.")
    ] = False,
) -> None:
    """Score labels: Dice, average surface distance and 95% Hausdorff distance."""
    from biatrial.analysis import evaluation

    result = evaluation.evaluate(predictions, labels, scheme)
    if as_json:
        typer.echo(json.dumps(result.as_json(), indent=2))
        return
    typer.echo(f"{f'mean of {len(result.cases)}':<14}{'Dice':>7}{'ASD mm':>9}{'HD95 mm':>9}")
    for name, scores in result.mean.items():
        typer.echo(f"{name:<14}{scores.dice:7.3f}{scores.asd_mm:9.2f}{scores.hd95_mm:9.2f}")


@commands.command()
def phantom(
    out: Annotated[Path, Option(help="The folder for images/ and labels/.")],
    count: Annotated[int, Option(min=1, max=10_000, help="How many.")] = 6,
    seed: Seed = 0,
) -> None:
    """Make synthetic scans from two imaginary sites, with their true labels."""
    from biatrial.datasets.phantoms import write_phantoms

    for path in write_phantoms(out, count, seed):
        typer.echo(path)
