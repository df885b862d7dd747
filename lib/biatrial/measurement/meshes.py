"""Meshes as VTK, PLY and STL. They are in LPS, which 3D Slicer assumes and ITK's readers use."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import spatial

from biatrial.errors import ConflictError
from biatrial.measurement.measurement import Measurement
from biatrial.measurement.surface import Floats, Surface
from biatrial.storage import write_bytes
from biatrial.volumes.grid import FLIP_RAS_LPS

_COMMENT = "biatrial SPACE=LPS"  # where Slicer looks for the coordinate system


@dataclass(frozen=True)
class Mesh:
    """A surface with named values at its vertices."""

    surface: Surface
    values: dict[str, Floats]

    @property
    def points(self) -> Floats:
        """The vertices in LPS."""
        return self.surface.vertices @ FLIP_RAS_LPS[:3, :3]

    def as_vtk(self) -> bytes:
        """Legacy binary polydata."""
        count, triangles = len(self.points), self.surface.triangles
        parts = [
            f"# vtk DataFile Version 4.2\n{_COMMENT}\nBINARY\nDATASET POLYDATA".encode(),
            f"POINTS {count} float".encode(),
            self.points.astype(">f4").tobytes(),
            f"POLYGONS {len(triangles)} {4 * len(triangles)}".encode(),
            np.insert(triangles, 0, 3, axis=1).astype(">i4").tobytes(),
            f"POINT_DATA {count}\nFIELD values {len(self.values)}".encode(),
        ]
        for name, values in self.values.items():
            parts += [f"{name} 1 {count} float".encode(), values.astype(">f4").tobytes()]
        return b"\n".join([*parts, b""])

    def as_ply(self) -> bytes:
        """Binary PLY."""
        faces = np.empty(len(self.surface.triangles), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"], faces["corners"] = 3, self.surface.triangles
        header = [
            f"ply\nformat binary_little_endian 1.0\ncomment {_COMMENT}",
            f"element vertex {len(self.points)}",
            *(f"property float {name}" for name in (*"xyz", *self.values)),
            f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n",
        ]
        vertices = np.column_stack([self.points, *self.values.values()]).astype("<f4")
        return "\n".join(header).encode() + vertices.tobytes() + faces.tobytes()

    def as_stl(self) -> bytes:
        """Binary STL, which has no room for values."""
        facets = self.surface.facets @ FLIP_RAS_LPS[:3, :3]
        rows = np.zeros(len(facets), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("", "u2")])
        rows["normal"] = facets / np.linalg.norm(facets, axis=1, keepdims=True).clip(min=1e-12)
        rows["corners"] = self.points[self.surface.triangles]
        return _COMMENT.encode().ljust(80) + len(rows).to_bytes(4, "little") + rows.tobytes()


def cavity_meshes(measurement: Measurement) -> dict[str, Mesh]:
    """Each cavity, with the wall's thickness and its projected intensity ratio."""
    meshes = {}
    for atrium, chamber in measurement.chambers.items():
        if surface := chamber.surface:
            values = {"thickness_mm": chamber.thickness_mm}
            if enhancement := measurement.enhancements[atrium]:
                values["iir"] = enhancement.projected(surface)
            meshes[atrium.name] = Mesh(surface, values)
    return meshes


def write_meshes(measurement: Measurement, folder: Path) -> None:
    """Write each cavity and wall in each format. A wall has the values of the cavity beneath it."""
    cavities, files = cavity_meshes(measurement), {}
    meshes = {f"{name}-cavity": mesh for name, mesh in cavities.items()}
    for atrium, chamber in measurement.chambers.items():
        if (wall := chamber.wall_surface) and (cavity := cavities.get(atrium.name)):
            nearest = spatial.KDTree(cavity.surface.vertices).query(wall.vertices)[1]
            values = {name: each[nearest] for name, each in cavity.values.items()}
            meshes[f"{atrium.name}-wall"] = Mesh(wall, values)
    for part, mesh in meshes.items():
        for suffix, encode in (("vtk", mesh.as_vtk), ("ply", mesh.as_ply), ("stl", mesh.as_stl)):
            files[folder / f"{measurement.name}-{part}.{suffix}"] = encode()
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise ConflictError(
                f"{path}: it exists, and may be somebody's work. Choose a new folder."
            )
    for path, content in files.items():
        write_bytes(path, content)
