"""Surfaces to simulate on, and their files for openCARP and atrialmtk."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from biatrial.anatomy.description import VALVES, Part
from biatrial.measurement.chamber import Chamber
from biatrial.measurement.fibrosis import Fibrosis
from biatrial.measurement.landmarks import landmarks_of
from biatrial.measurement.meshes import Mesh
from biatrial.measurement.remeshing import SMALLEST_ANGLE, remeshed
from biatrial.measurement.surface import Floats, Indices, Surface, as_lines
from biatrial.measurement.thresholds import Meshing
from biatrial.tables import as_csv
from biatrial.volumes.grid import FLIP_RAS_LPS

#: Each part's element tag. They are the ones that atrialmtk gives.
TAGS = {
    Part.LA_BODY: 11,
    Part.LEFT_APPENDAGE: 13,
    Part.LEFT_SUPERIOR_VEIN: 21,
    Part.LEFT_INFERIOR_VEIN: 23,
    Part.RIGHT_SUPERIOR_VEIN: 25,
    Part.RIGHT_INFERIOR_VEIN: 27,
    Part.RA_BODY: 1,
    Part.RIGHT_APPENDAGE: 2,
    Part.SVC: 6,
    Part.IVC: 7,
}

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SimulationMesh:
    """An atrium's endocardium, open at its valve and at the ends of its veins."""

    #: In LPS millimetres, shape (point, 3).
    points: Floats
    #: Indices of points, anticlockwise seen from outside, shape (triangle, 3).
    triangles: Indices
    #: Each triangle's part, as a value of `TAGS`.
    tags: NDArray[np.int64]
    #: Each triangle's corrected intensity ratio; None where there is no `fibrosis_percent`.
    iir: Floats | None
    #: For each of atrialmtk's two lists, its points in order; None for one left to the user.
    landmarks: dict[str, dict[str, Floats | None]]

    @classmethod
    def of(cls, chamber: Chamber, fibrosis: Fibrosis | None, meshing: Meshing) -> Self | None:
        """None if there is no cavity."""
        if (surface := chamber.mesh) is None:
            return None
        if meshing != Meshing():
            surface = remeshed(surface, meshing.edge_mm)
        for fault in _faults(chamber, surface):
            logger.warning("%s: its %s mesh %s.", chamber.label.name, chamber.atrium.name, fault)
        parts = chamber.parts_on(surface)
        tags = np.zeros(max(Part) + 1, int)
        tags[list(TAGS)] = list(TAGS.values())
        points = surface.vertices @ FLIP_RAS_LPS[:3, :3]
        return cls(
            points,
            surface.triangles,
            tags[np.median(parts[surface.triangles], 1).astype(int)],
            fibrosis.on(surface)[surface.triangles].mean(1) if fibrosis else None,
            {
                file: {name: None if at is None else points[at] for name, at in each.items()}
                for file, each in landmarks_of(chamber, surface, parts).items()
            },
        )

    def files(self, name: str) -> dict[str, bytes]:
        """The content of each file, by its path within a folder."""
        elements = np.column_stack([self.triangles, self.tags])
        files = {
            f"{name}.pts": as_lines(1000 * self.points, "%.1f %.1f %.1f", counted=True),
            f"{name}.elem": as_lines(elements, "Tr %d %d %d %d", counted=True),
        }
        if self.iir is not None:
            files[f"{name}-iir.dat"] = as_lines(self.iir, "%.4f")
        surface = Surface(self.points @ FLIP_RAS_LPS[:3, :3], self.triangles)
        files[f"atrialmtk/{name}/Clipped.stl"] = Mesh(surface, {}).as_stl()
        rows: list[dict[str, object]] = []
        for file, points in self.landmarks.items():
            if len(known := [at for at in points.values() if at is not None]) == len(points):
                files[f"atrialmtk/{name}/{file}"] = as_lines(np.array(known), "%.4f,%.4f,%.4f")
            for line, (title, at) in enumerate(points.items(), 1):
                place = [None] * 3 if at is None else at.round(4).tolist()
                row = {"file": file, "line": line, "landmark": title}
                rows.append(row | dict(zip("xyz", place, strict=True)))
        files[f"atrialmtk/{name}/landmarks.csv"] = as_csv(rows)
        return files


def _faults(chamber: Chamber, surface: Surface) -> Iterator[str]:
    """What a simulation would not expect."""
    if VALVES[chamber.atrium] not in chamber.outlets:
        yield "has no valve, as the label shows none"
    if len(surface.rims) != len(chamber.outlets):
        yield f"has {len(surface.rims)} openings for the label's {len(chamber.outlets)}"
    if chamber.label.is_cut_off(chamber.atrium.cavity):
        yield "ends where the scan does, short of the atrium's own wall"
    if surface.handles:
        yield "has a handle, where two parts of the label are joined"
    if (angle := surface.smallest_angles.min()) < SMALLEST_ANGLE:
        yield f"has an angle of {angle:.0f} degrees"
