"""Meshes as VTK, PLY and STL. They are in LPS, which 3D Slicer assumes and ITK's readers use."""

from dataclasses import dataclass

import numpy as np

from biatrial.measurement.surface import Floats, Surface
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
