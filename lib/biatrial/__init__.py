"""Drafts the walls and cavities of both atria in LGE-MRI, and learns from corrections."""

from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biatrial.errors import BiatrialError
from biatrial.measurement.choices import EDGE_MM
from biatrial.version import VERSION

if TYPE_CHECKING:
    from biatrial.measurement.measurement import Measurement
    from biatrial.measurement.simulating import SimulationMesh
    from biatrial.volumes.volume import LabelMap

__all__ = ["BiatrialError", "cohort", "compare", "measure", "meshes", "segment"]
__version__ = VERSION

type Location = str | PathLike[str]


def segment(scan: Location, model: Location | None = None, device: str = "auto") -> LabelMap:
    """Label a scan: 1 RA wall, 2 LA wall, 3 RA cavity, 4 LA cavity, on the scan's own grid.

    Args:
        scan: a NIfTI, NRRD or MetaImage file, or a folder of DICOM.
        model: a model folder, in place of the starter.
        device: "cpu", "cuda", "cuda:1", or "auto" for the GPU where there is one.

    Raises:
        BiatrialError: if a file is bad, or the scan does not show the atria.
    """
    # Imported here so that `import biatrial`, and with it `biatrial --help`, loads no torch.
    from biatrial.measurement.draft import Draft
    from biatrial.segmentation.batch import load_segmenter
    from biatrial.volumes.files import read_scan

    label = load_segmenter(Path(model) if model else None, device).segment(read_scan(Path(scan)))
    return Draft(label.voxels, label.affine, label.name)


def measure(
    scan: Location | None, label: Location | LabelMap, scheme: str | None = None, **thresholds: Any
) -> dict[str, dict[str, Any]]:
    """Measure both atria: `{"LA": {"fibrosis_percent": ..., ...}, "RA": {...}}`.

    Args:
        scan: the scan's file or folder; None for the measures of shape alone.
        label: its label's file, or what `segment` returned.
        scheme: what the values in the label's file mean, if they are not four-class.
        **thresholds: any of `iir`, `sd`, `inward_mm`, `depth_mm` and a list of `presets`.

    Raises:
        BiatrialError: if a file or a setting is bad.
    """
    return _measurement(scan, label, scheme, thresholds).as_json()


def meshes(
    scan: Location | None,
    label: Location | LabelMap,
    scheme: str | None = None,
    out: Location | None = None,
    edge_mm: float = EDGE_MM,
) -> dict[str, SimulationMesh]:
    """Each atrium's surface to simulate on, with its `points`, `triangles`, `tags` and `iir`.

    Args:
        scan: as for `measure`.
        label: as for `measure`.
        scheme: as for `measure`.
        out: a folder to write every kind of mesh to, as `--meshes` does.
        edge_mm: the length of an edge.

    Raises:
        BiatrialError: if a file or a setting is bad.
    """
    from biatrial.measurement.exporting import simulation_meshes, write_meshes
    from biatrial.measurement.thresholds import Meshing

    settings, measurement = Meshing.parse(edge_mm=edge_mm), _measurement(scan, label, scheme, {})
    if out:
        return write_meshes(measurement, Path(out), settings)
    return simulation_meshes(measurement, settings)


def compare(
    before: tuple[Location, Location | LabelMap],
    after: tuple[Location, Location | LabelMap],
    scheme: str | None = None,
    meshes: Location | None = None,
    **thresholds: float,
) -> dict[str, dict[str, Any]]:
    """One patient's new scar and residual fibrosis: `{"LA": {"new_scar_cm2": ...}, "RA": ...}`.

    Args:
        before: the scan and the label from before ablation.
        after: those from after it.
        scheme: as for `measure`.
        meshes: a folder for the later surfaces, with what changed on them.
        **thresholds: `iir` and `dense_iir`.

    Raises:
        BiatrialError: if a file or a setting is bad.
    """
    from dataclasses import asdict

    from biatrial.measurement.comparison import compared
    from biatrial.measurement.exporting import write_new

    result = compared(*(_measurement(*pair, scheme, thresholds) for pair in (before, after)))
    if meshes:
        files = {f"{name}-change.vtk": mesh.as_vtk() for name, mesh in result.meshes.items()}
        write_new(Path(meshes), files)
    return {name: asdict(change) for name, change in result.changes.items()}


def cohort(
    folder: Location,
    scheme: str | None = None,
    *,
    workspace: Location | None = None,
    drafts: bool = False,
    flagged: bool = False,
    meshes: Location | None = None,
    edge_mm: float = EDGE_MM,
    **thresholds: Any,
) -> list[dict[str, Any]]:
    """Measure many scans into a table, as rows that `pandas.DataFrame` takes.

    Every scan has a row, and every row has every column. A scan that is left out has the reason
    under "excluded", and one that cannot be measured under "error".

    Args:
        folder: a studies folder or archive, a data set, or a folder of labels.
        scheme: as for `measure`.
        workspace: the workspace, if it is not in the studies folder.
        drafts: in a studies folder, also measure the drafts of scans that have no label.
        flagged: there, also measure labels that are flagged, or that a reviewer has returned.
        meshes: a folder in which each scan gets a folder of meshes.
        edge_mm: the length of their edges.
        **thresholds: as for `measure`.

    Raises:
        BiatrialError: if the folder or a setting is bad.
    """
    from biatrial.datasets.cohort import folder_rows
    from biatrial.measurement.exporting import write_meshes
    from biatrial.measurement.thresholds import Meshing, Thresholds
    from biatrial.volumes.schemes import Scheme

    known, limits = Scheme(scheme) if scheme else None, Thresholds.parse(**thresholds)
    meshing = Meshing.parse(edge_mm=edge_mm)

    def save(measurement: Measurement) -> None:
        write_meshes(measurement, Path(meshes or "", measurement.name), meshing)

    saver = save if meshes else None
    if workspace or Path(folder, ".biatrial").is_dir():
        from biatrial.annotation.loop import Loop
        from biatrial.annotation.measuring import Inclusion, cohort_of
        from biatrial.annotation.settings import Settings

        settings = Settings(workspace=Path(workspace) if workspace else None, scheme=known)
        loop = Loop(fspath(folder), settings)
        rows = list(cohort_of(loop, limits, Inclusion(drafts, flagged), saver))
    else:
        rows = list(folder_rows(Path(folder), known, limits, saver))
    widest_first = sorted(rows, key=len, reverse=True)  # so that the columns are in their order
    blank = dict.fromkeys(column for row in widest_first for column in row)
    return [blank | row for row in rows]


def _measurement(
    scan: Location | None,
    label: Location | LabelMap,
    scheme: str | None,
    thresholds: dict[str, Any],
) -> Measurement:
    from biatrial.measurement.measurement import Measurement
    from biatrial.measurement.thresholds import Thresholds
    from biatrial.volumes.schemes import Scheme
    from biatrial.volumes.volume import LabelMap

    return Measurement.read(
        Path(scan) if scan else None,
        label if isinstance(label, LabelMap) else Path(label),
        Scheme(scheme) if scheme else None,
        Thresholds.parse(**thresholds),
    )
