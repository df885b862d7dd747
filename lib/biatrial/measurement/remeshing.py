"""Triangles of an even size, as a simulation needs."""

import importlib.metadata
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

from biatrial.measurement.surface import Surface, as_lines
from biatrial.volumes.morphology import Mask

SMALLEST_ANGLE = 20

_PASSES = 8
_RELAXING_STEPS = 3


def remeshed(surface: Surface, edge_mm: float) -> Surface:
    """The same shape and rims in edges of about this length.

    A pass can leave a sliver at a corner of a rim. Then the corner is rounded, and it is repeated.
    """
    for _ in range(_PASSES):
        surface = result = _by_mmg(surface, edge_mm)
        if not (slivers := surface.smallest_angles < SMALLEST_ANGLE + 0.5).any():
            break
        corners = np.isin(np.arange(len(surface.vertices)), surface.triangles[slivers])
        surface = _relaxed(surface, np.isfinite(surface.distance_to(corners, 2 * edge_mm)))
    return result


def _relaxed(surface: Surface, chosen: Mask) -> Surface:
    """With some vertices drawn towards their neighbours; on a rim, towards those on the rim."""
    rim = surface.sides[surface.twins < 0]
    edges = np.r_[surface.sides[~np.isin(surface.sides[:, 0], rim)], rim, rim[:, ::-1]]
    neighbours = sparse.csr_array((np.ones(len(edges)), edges.T), shape=(len(chosen),) * 2)
    vertices = surface.vertices.copy()
    for _ in range(_RELAXING_STEPS):
        middles = neighbours @ vertices / neighbours.sum(1)[:, None]
        vertices[chosen] = (vertices + middles)[chosen] / 2
    return Surface(vertices, surface.triangles)


def _by_mmg(surface: Surface, edge_mm: float) -> Surface:
    """One pass of MMG's own program; the surface as it was, if that fails.

    As a library, MMG would reset this process's signal handlers, and with them Ctrl-C.
    """
    program = importlib.metadata.distribution("mmgpy").locate_file("mmgpy/bin/mmgs_O3")
    with tempfile.TemporaryDirectory() as folder:
        given, made = Path(folder, "given.mesh"), Path(folder, "made.mesh")
        given.write_bytes(
            b"MeshVersionFormatted 2\nDimension 3\nVertices\n"
            + as_lines(surface.vertices, "%.5f %.5f %.5f 0", counted=True)
            + b"Triangles\n"
            + as_lines(surface.triangles + 1, "%d %d %d 0", counted=True)
            + b"End\n"
        )
        # The surface is smooth, so no fold in it is a ridge to keep.
        options = f"-hsiz {edge_mm} -hausd {edge_mm} -nr -v -1".split()
        if subprocess.run([str(program), *options, given, made], capture_output=True).returncode:
            return surface
        lines = [line.strip() for line in made.read_text().splitlines()]

    def section(name: str, kind: type) -> np.ndarray:
        start = lines.index(name) + 2
        rows = lines[start : start + int(lines[start - 1])]
        return np.loadtxt(rows, kind, usecols=range(3), ndmin=2)

    return Surface(section("Vertices", float), section("Triangles", int) - 1)
