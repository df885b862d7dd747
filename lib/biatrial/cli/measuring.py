"""Commands that measure labels."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from biatrial.cli.options import LabelScheme, WorkspaceFolder
from biatrial.errors import ConflictError
from biatrial.storage import write_bytes
from biatrial.volumes.schemes import Scheme

if TYPE_CHECKING:
    from biatrial.measurement.enhancement import Thresholds

Ratio = Annotated[float, Option(help="Enhanced is above this multiple of the blood pool's mean.")]
Deviations = Annotated[float, Option(help="Or this many standard deviations above that mean.")]
Inward = Annotated[float, Option(help="How far a projection looks into the cavity.")]
Depth = Annotated[float, Option(help="How far a projection looks out of the cavity.")]

commands = typer.Typer()


@commands.command()
def measure(
    scan: Annotated[Path, Argument(help="The scan; or, for shape alone, just the label.")],
    label: Annotated[Path | None, Argument(help="Its label.")] = None,
    scheme: LabelScheme = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    report: Annotated[Path | None, Option(help="Write a report, as one HTML file.")] = None,
    meshes: Annotated[Path | None, Option(help="Write VTK, PLY and STL to this folder.")] = None,
    iir: Ratio = 1.2,
    sd: Deviations = 3.3,
    inward_mm: Inward = 1,
    depth_mm: Depth = 3,
) -> None:
    """Measure both atria: size, shape, wall thickness and enhancement."""
    from biatrial.measurement import report as reporting
    from biatrial.measurement.enhancement import Thresholds
    from biatrial.measurement.measurement import Measurement
    from biatrial.measurement.meshes import write_meshes

    thresholds = Thresholds.parse(iir=iir, sd=sd, inward_mm=inward_mm, depth_mm=depth_mm)
    if report:
        _require_ours(report, b'<meta name="generator" content="biatrial">')
    measurement = Measurement.read(scan if label else None, label or scan, scheme, thresholds)
    if meshes:
        write_meshes(measurement, meshes)
    if report:
        write_bytes(report, reporting.report(measurement).encode())
    typer.echo(
        json.dumps(measurement.as_json(), indent=2) if as_json else reporting.as_text(measurement)
    )


@commands.command()
def cohort(
    folder: Annotated[
        str, Argument(help="A studies folder or archive, a DATASET, or a folder of labels.")
    ],
    out: Annotated[Path, Option(help="The new CSV file.")],
    scheme: LabelScheme = None,
    workspace: WorkspaceFolder = None,
    iir: Ratio = 1.2,
    sd: Deviations = 3.3,
    inward_mm: Inward = 1,
    depth_mm: Depth = 3,
) -> None:
    """Measure many scans into one table, a row for each."""
    from biatrial.measurement.enhancement import Thresholds
    from biatrial.tables import as_csv

    thresholds = Thresholds.parse(iir=iir, sd=sd, inward_mm=inward_mm, depth_mm=depth_mm)
    if out.exists():
        raise ConflictError(f"{out}: it already exists. Choose a new file for the table.")
    if workspace or Path(folder, ".biatrial").is_dir():
        from biatrial.annotation.loop import Loop
        from biatrial.annotation.measuring import cohort_of
        from biatrial.annotation.settings import Settings

        rows = list(
            cohort_of(Loop(folder, Settings(workspace=workspace, scheme=scheme)), thresholds)
        )
    else:
        rows = list(_folder_rows(Path(folder), scheme, thresholds))
    write_bytes(out, as_csv(rows))
    errors = [row["error"] for row in rows if row["error"]]
    for error in errors:
        typer.echo(error, err=True)
    typer.echo(f"{out}: {len(rows) - len(errors)} of {len(rows)} scans measured.")
    raise typer.Exit(2 if errors else 0)


def _folder_rows(
    folder: Path, scheme: Scheme | None, thresholds: Thresholds
) -> Iterator[dict[str, object]]:
    from biatrial.datasets.folder import labels_in
    from biatrial.datasets.manifest import entries_of
    from biatrial.measurement.cohort import cohort_row
    from biatrial.measurement.measurement import Measurement

    labelled = labels_in(folder)
    for name, entry in entries_of(folder, labelled).items():
        load = partial(Measurement.read, *labelled[name], scheme, thresholds)
        yield cohort_row(name, entry.patient, entry.site, load)


def _require_ours(path: Path, mark: bytes) -> None:
    if path.exists():
        with path.open("rb") as file:
            if mark not in file.read(1000):
                raise ConflictError(f"{path}: it exists, and is not a report. Choose a new file.")
