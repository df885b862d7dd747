"""Phantoms: wholly synthetic LGE scans, with their true labels. They show no patient."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from biatrial.datasets.manifest import MANIFEST, Entry, write_manifest
from biatrial.errors import ConflictError
from biatrial.simulation.drawing import draw_chambers
from biatrial.simulation.hearts import Heart
from biatrial.simulation.lge import Protocol, simulate_lge
from biatrial.simulation.posing import ATRIA_CENTRE, pose
from biatrial.simulation.rng import Rng
from biatrial.volumes.files import write_volume
from biatrial.volumes.grid import Grid, Shape, Spacing
from biatrial.volumes.volume import LabelMap, Scan

_GREY_LEVELS_OF_BLOOD = 60  # few levels keep the files small; the noise is coarser still


@dataclass(frozen=True)
class Site:
    """An imaginary hospital."""

    name: str
    shape: Shape
    spacing: Spacing
    protocol: Protocol


#: Both draw thicker walls than the starter model does, so there is something for it to learn.
SITES = (
    Site("site-a", (200, 184, 40), (0.9, 0.9, 2.5), Protocol(0.4, -0.4, 0.3, 0.07, (4.8, 4.5))),
    Site("site-b", (144, 128, 28), (1.3, 1.3, 4.0), Protocol(0.7, 0.1, 0.6, 0.11, (4.8, 4.5))),
)


def phantom(seed: int, site: Site = SITES[0]) -> tuple[Scan, LabelMap]:
    """One phantom and its label. The same seed gives the same heart at any site."""
    rng = Rng(seed)
    heart = Heart.from_chambers(draw_chambers(rng))
    grid = Grid.centred(site.shape, site.spacing, ATRIA_CENTRE + rng.numbers.normal(0, 4, 3))
    body = pose(heart, grid, rng, size=rng.between(0.85, 0.95))
    scan, label = simulate_lge(body, site.protocol, rng, f"phantom-{seed}")
    return scan.with_voxels(np.round(scan.voxels * _GREY_LEVELS_OF_BLOOD).clip(0, 255)), label


def write_phantoms(folder: Path, count: int, seed: int = 0) -> list[Path]:
    """Write a data set of phantoms, from each site in turn, and return the scans' paths."""
    table = folder / "images" / MANIFEST
    sites = {f"phantom-{n}": (n, SITES[n % len(SITES)]) for n in range(seed, seed + count)}
    paths = [folder / part / f"{name}.nii.gz" for name in sites for part in ("images", "labels")]
    for taken in filter(Path.exists, (*paths, table)):
        raise ConflictError(f"{taken}: it already exists. Choose another folder.")
    for (number, site), scan_path, label_path in zip(
        sites.values(), paths[::2], paths[1::2], strict=True
    ):
        scan, label = phantom(number, site)
        write_volume(scan.with_voxels(scan.voxels.astype(np.uint8)), scan_path)
        write_volume(label, label_path)
    write_manifest(table, {name: Entry(name, site.name) for name, (_, site) in sites.items()})
    return paths[::2]
