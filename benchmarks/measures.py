"""How right the measures are: `python -m benchmarks.measures [PART]...`."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated

import numpy as np
import typer
from scipy import ndimage, spatial

from benchmarks import atria, data
from biatrial.measurement.comparison import compared
from biatrial.measurement.gaps import encirclements
from biatrial.measurement.measurement import Measurement
from biatrial.measurement.thresholds import Thresholds
from biatrial.volumes.files import image_files, read_scan
from biatrial.volumes.labels import read_label
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.origin import Origin
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap, Scan

_SEEDS = range(5)


def measurement(scan: Scan | None, label: LabelMap) -> Measurement:
    """With the default settings."""
    return Measurement.of("", scan, label, Origin.UNKNOWN, Thresholds())


def percent(scan: Scan, label: LabelMap) -> float:
    """The LA's headline figure; NaN where it is null."""
    fibrosis = measurement(scan, label).readings[Atrium.LA].fibrosis
    return fibrosis.percent if fibrosis else np.nan


def carma() -> tuple[Scan, Scan, LabelMap]:
    """A scan, its copy with a bias field, and their label."""
    names = "autoscar-data", "inhomogeneity-data", "autoscar-endo", "autoscar-wall"
    plain, shaded, cavity, wall = (read_scan(data.real(f"carma/{name}.nrrd")) for name in names)
    voxels = np.where(wall.voxels > 0, 2, 4 * (cavity.voxels > 0)).astype(np.uint8)
    return plain, shaded, LabelMap(voxels, plain.affine)


def variants(scan: Scan, label: LabelMap) -> dict[str, Scan]:
    """The scan as it might also have been stored or acquired."""
    voxels, blood = scan.voxels, scan.voxels[label.voxels == 4].mean()
    ramp = (atria.places(scan.grid) - label.centre()) @ atria.unit((0.6, -0.7, 0.4)) / 40
    noise = np.random.default_rng(0).normal(0, blood / 8, voxels.shape)
    changed = {
        "times 8, plus 2048": 8 * voxels + 2048,
        "standardised": (voxels - voxels.mean()) / voxels.std(),
        "shaded by 30% in 40 mm": voxels * np.exp(0.3 * ramp),
        "plus a ramp of 20% in 40 mm": voxels + 0.2 * blood * ramp,
        "plus noise at an SNR of 8": voxels + noise,
    }
    return {name: scan.with_voxels(each.astype(np.float32)) for name, each in changed.items()}


@cache
def ablated() -> tuple[LabelMap, Callable[[atria.Points], atria.Mask]]:
    """The published atrium with gaps, given a wall, and whether its scar is at some places."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    (reader := vtkXMLPolyDataReader()).SetFileName(str(data.real("la-parts/b-scar.vtp")))
    reader.Update()
    tree = spatial.KDTree(vtk_to_numpy(reader.GetOutput().GetPoints().GetData()) * (-1, -1, 1))
    scar = vtk_to_numpy(reader.GetOutput().GetPointData().GetArray("scar")) > 0
    label = read_label(data.real("la-parts/b.nii.gz"), Scheme.LEFT_ATRIUM)
    near = distance_to(label.voxels > 0, label.grid) <= atria.WALL_MM
    walled = np.where(label.voxels > 0, 4, 2 * near).astype(np.uint8)
    return label.with_voxels(walled), lambda points: scar[tree.query(points)[1]]


def ablated_scan(level: float) -> Scan:
    """That atrium, with its scar painted at a multiple of the blood."""
    label, is_scar = ablated()
    scar = label.voxels == 2
    scar[scar] = is_scar(label.grid.to_world(np.argwhere(scar)))
    return atria.painted(label, scar, snr=20, scar_level=100 * level)


def lesion_areas(seed: int) -> tuple[float, float]:
    """The true and the found area of a lesion that a warped phantom gains, in cm²."""

    def old(at: atria.Points) -> atria.Mask:
        return atria.cap((0, 0, -1), 28, at) | atria.cap((0.2, 1, 0.3), 18, at)

    def new(at: atria.Points) -> atria.Mask:
        return atria.cap((0.2, -1, -0.55), 28, at) & ~old(at)

    at = atria.warp(seed)(atria.places())
    before, after = atria.atrium(), atria.atrium(at)
    result = compared(
        measurement(atria.painted(before, old(atria.places()), 10, seed=seed), before),
        measurement(atria.painted(after, old(at) | new(at), 10, seed=seed + 1), after),
    )
    surface = result.meshes["LA"].surface
    true = surface.areas[new(atria.warp(seed)(surface.vertices))].sum() / 100
    return true, result.changes["LA"].new_scar_cm2


def noise() -> None:
    """Phantoms at an SNR of 6, without scar and with it."""
    label, scar = atria.atrium(), atria.cap((0, -0.5, -1), 42)
    chamber = measurement(None, label).chambers[Atrium.LA]
    clouds = np.random.default_rng(0).normal(size=scar.shape)
    clouds = ndimage.gaussian_filter(clouds, 4 / label.grid.spacing)
    patches = clouds > np.quantile(clouds[chamber.box][chamber.body_wall], 0.85)
    data.show("the scar's true share", 100 * scar[chamber.box][chamber.body_wall].mean(), 1)
    for grain in (0, 1, 1.5, 2):
        for title, where in (("no scar", False), ("scar", scar), ("15% in patches", patches)):
            found = [percent(atria.painted(label, where, 6, grain, s), label) for s in _SEEDS]
            data.show(f"grain of {grain} mm, {title}: least / most", [min(found), max(found)], 1)


def real_scans() -> None:
    """How far the figure moves when a real scan is stored or shaded differently."""
    plain, shaded, label = carma()
    data.show("carma, and with its bias field", [percent(s, label) for s in (plain, shaded)], 1)
    moves: dict[str, list[float]] = {}
    for scan, label in data.pairs("biatrial/test") + data.pairs("left-atrium/test"):
        own = percent(scan, label)
        moves.setdefault("(the figure itself)", []).append(own)
        for name, variant in variants(scan, label).items():
            moves.setdefault(name, []).append(abs(percent(variant, label) - own))
    for name, each in moves.items():
        summary = np.nanmean(each), np.nanmax(each), np.isnan(each).sum()
        data.show(f"{name}: mean / most / nulls of {len(each)}", summary, 1)


def gaps() -> None:
    """A ring with a gap of 36 degrees, and the published example."""
    label = atria.atrium()
    for snr, grain in ((np.inf, 0), (6, 0), (6, 1)):
        found = [
            measurement(
                atria.painted(label, atria.ring(side, ((at, 36),)), snr, grain, at), label
            ).readings[Atrium.LA].encirclements[side].gaps
            for side in atria.VEINS
            for at in range(0, 360, 60)
        ]  # fmt: skip
        relative, single = [each.relative for each in found], sum(g.count == 1 for g in found)
        title = f"SNR {snr}, grain {grain}: least / most / with one gap, of 12"
        data.show(title, [min(relative), max(relative), single])
    label, is_scar = ablated()
    chamber = measurement(None, label).chambers[Atrium.LA]
    paths = {"its own": encirclements(chamber, chamber.mesh, is_scar(chamber.mesh.vertices) - 0.5)}
    for level in (1.4, 1.6, 2):
        reading = measurement(ablated_scan(level), label).readings[Atrium.LA]
        paths[f"painted at {level}"] = reading.encirclements
    for title, each in paths.items():
        relative = [path.gaps.relative for path in each.values()]
        data.show(f"published scar, {title}: right / left", relative, 3, "authors: 0.37 / 0.44")


def lesions() -> None:
    """A lesion on a warped phantom."""
    errors = [100 * (found / true - 1) for true, found in map(lesion_areas, range(10))]
    data.show("the error in its area, %: least / most", [min(errors), max(errors)], 1)


def meshes() -> None:
    """Every public label's surfaces."""

    def labels() -> Iterator[LabelMap]:
        for folder, scheme in {
            "atrial-masks": Scheme.THREE_CLASS,
            "left-atrium/pool/labels": Scheme.LEFT_ATRIUM,
            "left-atrium/test/labels": Scheme.LEFT_ATRIUM,
            "bright-blood/labels": Scheme.LEFT_ATRIUM,
            "la-parts": Scheme.LEFT_ATRIUM,
        }.items():
            yield from (read_label(p, scheme) for p in image_files(data.real(folder)).values())

    rows = []
    for label in labels():
        for chamber in measurement(None, label).chambers.values():
            if mesh := chamber.mesh:
                found = atria.quality(mesh.vertices, mesh.triangles)
                shape = found["pieces"], found["handles"], found["loops"]
                rows.append([shape == (1, 0, len(chamber.outlets)), found["angle"]])
                if not rows[-1][0] or found["angle"] < 20:
                    print(label.name, chamber.atrium.name, len(chamber.outlets), found)
    right, angles = np.transpose(rows)
    data.show(
        "surfaces / in one piece, with no handle and a loop for each outlet",
        [len(rows), right.sum()],
        0,
    )
    data.show("the smallest angle", angles.min(), 1)


def speed() -> None:
    """The whole scan with its draft, from the command line."""
    scan = str(data.real("full-scan/lge.nii.gz"))
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "biatrial"]
        subprocess.run([*command, "segment", scan, "--out", folder], check=True)
        measure = [*command, "measure", scan, f"{folder}/lge.nii.gz"]
        runs = {
            "shape alone": [*command, "measure", measure[-1]],
            "measure": measure,
            "with its report and meshes": [
                *measure,
                "--report",
                f"{folder}/r.html",
                "--meshes",
                folder,
            ],
        }
        for title, arguments in runs.items():
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL)
                seconds.append(time.perf_counter() - start)
            data.show(f"{title}, s", np.median(seconds), 1)


PARTS = {part.__name__: part for part in (noise, real_scans, gaps, lesions, meshes, speed)}


def main(parts: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run some parts, or all."""
    for name in parts or PARTS:
        print(f"\n{name}")
        PARTS[name]()


if __name__ == "__main__":
    typer.run(main)
