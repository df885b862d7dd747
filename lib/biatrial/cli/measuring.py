"""Commands that measure labels."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import biatrial
from biatrial.cli.options import LabelScheme, WorkspaceFolder
from biatrial.errors import ConflictError, NotFoundError
from biatrial.measurement.choices import DENSE_IIR, DEPTH_MM, EDGE_MM, IIR, INWARD_MM, SD, Preset
from biatrial.storage import write_bytes

Ratio = Annotated[float, Option(help="Enhanced is above this multiple of the blood pool's mean.")]
DenseRatio = Annotated[float, Option(help="Dense scar is above this multiple of it.")]
Deviations = Annotated[
    float, Option(help="For `enhancement`: or this many standard deviations above that mean.")
]
Inward = Annotated[float, Option(help="How far a projection looks into the cavity.")]
Depth = Annotated[float, Option(help="How far a projection looks out of the cavity.")]
Presets = Annotated[
    list[Preset] | None,
    Option("--preset", case_sensitive=False, help="Also run a published method. It can repeat."),
]
Edge = Annotated[float, Option(help="The length of an edge in the meshes to simulate on.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]

commands = typer.Typer()


@commands.command()
def measure(
    scan: Annotated[Path, Argument(help="The scan; or, for shape alone, just the label.")],
    label: Annotated[Path | None, Argument(help="Its label.")] = None,
    scheme: LabelScheme = None,
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(help="Write a report, as one HTML file.")] = None,
    meshes: Annotated[
        Path | None, Option(help="Write meshes to view and to simulate on to this folder.")
    ] = None,
    edge_mm: Edge = EDGE_MM,
    scar: Annotated[Path | None, Option(help="Write the scar's mask to this .nii.gz file.")] = None,
    presets: Presets = None,
    iir: Ratio = IIR,
    dense_iir: DenseRatio = DENSE_IIR,
    sd: Deviations = SD,
    inward_mm: Inward = INWARD_MM,
    depth_mm: Depth = DEPTH_MM,
) -> None:
    """Measure both atria: fibrosis, gaps, size, shape and wall thickness."""
    from biatrial.measurement import exporting
    from biatrial.measurement.measurement import Measurement
    from biatrial.measurement.summary import as_text
    from biatrial.measurement.thresholds import Meshing, Thresholds

    meshing = Meshing.parse(edge_mm=edge_mm)
    thresholds = Thresholds.parse(
        iir=iir,
        dense_iir=dense_iir,
        sd=sd,
        inward_mm=inward_mm,
        depth_mm=depth_mm,
        presets=presets or (),
    )
    if report:
        _require_report(report)
    if scar:
        exporting.require_scar_file(scar)
    measurement = Measurement.read(scan if label else None, label or scan, scheme, thresholds)
    if meshes:
        exporting.write_meshes(measurement, meshes, meshing)
    if report:
        from biatrial.measurement.report import report as page_of

        write_bytes(report, page_of(measurement).encode())
    typer.echo(json.dumps(measurement.as_json(), indent=2) if as_json else as_text(measurement))
    if scar:  # last, since a scan that has no figure has no mask either
        exporting.write_scar(measurement, scar, like=scan)


@commands.command()
def compare(
    before_scan: Annotated[Path, Argument(help="The scan from before ablation.")],
    before_label: Annotated[Path, Argument(help="Its label.")],
    after_scan: Annotated[Path, Argument(help="The same patient's scan from after ablation.")],
    after_label: Annotated[Path, Argument(help="Its label.")],
    scheme: LabelScheme = None,
    as_json: AsJson = False,
    meshes: Annotated[
        Path | None, Option(help="Write the later surfaces, with what changed, to this folder.")
    ] = None,
    iir: Ratio = IIR,
    dense_iir: DenseRatio = DENSE_IIR,
) -> None:
    """Register a patient's atria before and after ablation: new scar, and residual fibrosis."""
    from biatrial.measurement.summary import changes_as_text

    before, after = (before_scan, before_label), (after_scan, after_label)
    changes = biatrial.compare(before, after, scheme, meshes, iir=iir, dense_iir=dense_iir)
    typer.echo(json.dumps(changes, indent=2) if as_json else changes_as_text(changes))


@commands.command()
def cohort(
    folder: Annotated[
        str, Argument(help="A studies folder or archive, a DATASET, or a folder of labels.")
    ],
    out: Annotated[Path, Option(help="The new CSV file.")],
    scheme: LabelScheme = None,
    workspace: WorkspaceFolder = None,
    drafts: Annotated[
        bool, Option("--drafts", help="In a studies folder, also measure scans with no label.")
    ] = False,
    flagged: Annotated[
        bool, Option("--flagged", help="There, also measure flagged and returned labels.")
    ] = False,
    meshes: Annotated[
        Path | None, Option(help="Write each scan's meshes to a folder within this one.")
    ] = None,
    edge_mm: Edge = EDGE_MM,
    presets: Presets = None,
    iir: Ratio = IIR,
    sd: Deviations = SD,
    inward_mm: Inward = INWARD_MM,
    depth_mm: Depth = DEPTH_MM,
) -> None:
    """Measure many scans into one table, a row for each."""
    from biatrial.datasets.cohort import by_site
    from biatrial.datasets.timepoints import paired_differences
    from biatrial.tables import as_csv

    paired, sites = (out.with_stem(f"{out.stem}-{name}") for name in ("differences", "sites"))
    for taken in filter(Path.exists, (out, paired, sites)):
        raise ConflictError(f"{taken}: it already exists. Choose a new file for the table.")
    rows = biatrial.cohort(
        folder,
        scheme,
        workspace=workspace,
        drafts=drafts,
        flagged=flagged,
        meshes=meshes,
        edge_mm=edge_mm,
        presets=presets or (),
        iir=iir,
        sd=sd,
        inward_mm=inward_mm,
        depth_mm=depth_mm,
    )
    write_bytes(out, as_csv(rows))
    if pairs := paired_differences(rows):
        write_bytes(paired, as_csv(pairs))
        typer.echo(f"{paired}: {len(pairs)} differences from a patient's first time point.")
    if len(summary := by_site(rows)) > 1:
        write_bytes(sites, as_csv(summary))
        typer.echo(f"{sites}: a summary of {len(summary)} sites.")
    errors = [row["error"] for row in rows if row["error"]]
    for error in errors:
        typer.echo(error, err=True)
    for reason, count in Counter(row["excluded"] for row in rows if row.get("excluded")).items():
        typer.echo(f"Left out {count}: {reason}")
    typer.echo(f"{out}: {sum(site['measured'] for site in summary)} of {len(rows)} scans measured.")
    raise typer.Exit(2 if errors else 0)


@commands.command()
def agreement(
    first: Annotated[
        str, Argument(help="One reader's folder of labels or DATASET; or, alone, a studies folder.")
    ],
    second: Annotated[Path | None, Argument(help="Another's labels of the same scans.")] = None,
    scheme: LabelScheme = None,
    workspace: WorkspaceFolder = None,
    reader: Annotated[
        str | None, Option(help="In a studies folder, only this person's second readings.")
    ] = None,
    own: Annotated[
        bool, Option("--own", help="There, compare readers with their own earlier labels.")
    ] = False,
    as_json: AsJson = False,
    plot: Annotated[Path | None, Option(help="Draw Bland-Altman plots in a new PNG file.")] = None,
) -> None:
    """Compare two readers: Dice and HD95, and each measure's ICC and limits of agreement."""
    from biatrial.datasets.readers import Readings

    if plot and plot.exists():
        raise ConflictError(f"{plot}: it already exists. Choose a new file for the plots.")
    if second:
        readings = Readings.read(Path(first), second, scheme)
    else:
        from biatrial.annotation.agreement import readings_in
        from biatrial.annotation.loop import Loop
        from biatrial.annotation.settings import Settings

        loop = Loop(first, Settings(workspace=workspace), create=False)
        if not (readings := readings_in(loop, reader=reader, own=own)).scans:
            whose = f" by {reader}" if reader else ""
            kind = "the reader's own labels" if own else "other people's labels (see --own)"
            raise NotFoundError(
                f"{first}: it has no second readings{whose} of {kind}. "
                "Ask for some with `biatrial reread`."
            )
    if plot:
        write_bytes(plot, readings.bland_altman_png())
    typer.echo(json.dumps(readings.as_json(), indent=2) if as_json else readings.as_text())


def _require_report(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if b'<meta name="generator" content="biatrial">' not in file.read(1000):
                raise ConflictError(f"{path}: it exists, and is not a report. Choose a new file.")
