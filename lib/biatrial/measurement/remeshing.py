"""Triangles of an even size, as a simulation needs."""

import threading

import numpy as np

from biatrial.measurement.surface import Surface

SMALLEST_ANGLE = 20

_PASSES = 6
# While it works, mmgpy diverts the process's standard error, and MMG keeps global state.
_ONE_AT_A_TIME = threading.Lock()


def remeshed(surface: Surface, edge_mm: float) -> Surface:
    """The same shape and rims in edges of about this length, by MMG.

    A pass can leave a sliver or two, so it is repeated until no angle is too small.
    """
    import mmgpy  # only meshes need it

    for _ in range(_PASSES):
        with _ONE_AT_A_TIME:
            mesh = mmgpy.MmgMeshS(surface.vertices, surface.triangles.astype(np.int32))
            # The surface is smooth, so no fold in it is a ridge to keep.
            mesh.remesh(hsiz=edge_mm, hausd=edge_mm, angle=0, verbose=-1)
        surface = Surface(mesh.get_vertices(), mesh.get_triangles())
        if surface.smallest_angle > SMALLEST_ANGLE + 1:
            break
    return surface
