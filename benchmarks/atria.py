"""An analytic left atrium, scans painted on a label, and what a mesh must be."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse, spatial

from biatrial.volumes.grid import Grid
from biatrial.volumes.volume import LabelMap, Scan

type Points = NDArray[np.float64]
type Mask = NDArray[np.bool_]


def unit(vectors: object) -> Points:
    """Of length 1."""
    return np.divide(vectors, np.linalg.norm(vectors, axis=-1, keepdims=True))


RADIUS_MM, WALL_MM = 30, 2.5
#: RAS directions from the middle of the body.
VEINS = {
    "right": unit([(0.85, 0, 0.45), (0.78, -0.58, -0.1)]),
    "left": unit([(-0.5, -0.35, 0.8), (-0.55, -0.8, 0.2)]),
}
APPENDAGE, VALVE = unit((-0.6, 0.42, 0.68)), unit((-0.7, 0.5, -0.5))
VALVE_MM = 23
GRID = Grid.centred((112, 112, 48), (1, 1, 2.5))


@lru_cache(1)
def places(grid: Grid = GRID) -> Points:
    """The position of each voxel."""
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def atrium(at: Points | None = None, vein_mm: float = 14) -> LabelMap:
    """A ball with four veins, an appendage and a flat valve. Warped places warp it."""
    at = places() if at is None else at
    depth, beyond = np.linalg.norm(at, axis=3) - RADIUS_MM, at @ VALVE > VALVE_MM
    for direction in (*VEINS["right"], *VEINS["left"], APPENDAGE):
        along = at @ direction
        if direction is APPENDAGE:
            tube = np.linalg.norm(at - along.clip(0, 42)[..., None] * direction, axis=3) - 6.5
        else:
            tube = np.linalg.norm(at - along.clip(0)[..., None] * direction, axis=3) - 5.5
            tube[along > RADIUS_MM + vein_mm] = np.inf
        depth = np.minimum(depth, tube)
    voxels = np.where(depth <= 0, 4, 2 * (depth <= WALL_MM)) * ~beyond
    return LabelMap(voxels.astype(np.uint8), GRID.affine)


def cap(direction: object, degrees: float, at: Points | None = None) -> Mask:
    """All within an angle of a direction."""
    return unit(places() if at is None else at) @ unit(direction) > np.cos(np.radians(degrees))


def ring(side: str, gaps: tuple[tuple[float, float], ...] = ()) -> Mask:
    """A band around a pair of veins, less each gap: its middle and its width, in degrees."""
    axis = unit(VEINS[side].sum(0))
    across = unit(np.cross(*VEINS[side]))
    turn = np.degrees(np.arctan2(places() @ np.cross(axis, across), places() @ across))
    band = cap(axis, 54) & ~cap(axis, 42)
    for middle, width in gaps:
        band &= abs((turn - middle + 180) % 360 - 180) > width / 2
    return band


def painted(
    label: LabelMap,
    scar: Mask | bool = False,
    snr: float = np.inf,
    grain_mm: float = 0,
    seed: int = 0,
    scar_level: float = 140,
) -> Scan:
    """Blood at 100, wall at 90 with scar in it, all else at 30, and noise smoothed to a grain."""
    wall = np.isin(label.voxels, (1, 2))
    image = np.select([wall & scar, wall, label.voxels > 0], [scar_level, 90, 100], 30)
    noise = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    noise = ndimage.gaussian_filter(noise, grain_mm / label.grid.spacing, mode="wrap")
    return Scan((image + 100 / snr * noise / noise.std()).astype(np.float32), label.affine)


def warp(seed: int, mm: float = 3) -> Callable[[Points], Points]:
    """A turn of about 10 degrees, a shift, a change of size and waves of this height."""
    rng = np.random.default_rng(seed)
    turn = spatial.transform.Rotation.from_rotvec(unit(rng.normal(size=3)) * 0.17).as_matrix()
    shift, scale = rng.uniform(-4, 4, 3), rng.uniform(0.98, 1.12, 3)
    waves, phases = unit(rng.normal(size=(3, 3))) / 16, rng.uniform(0, 7, 3)
    return lambda at: at @ turn * scale + shift + mm * np.sin(at @ waves + phases)


def quality(points: Points, triangles: NDArray[np.integer]) -> dict[str, float]:
    """A mesh's pieces, boundary loops, handles, smallest angle and median edge."""
    sides = triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    uses = Counter(map(tuple, np.sort(sides).tolist()))
    assert max(uses.values()) == 2

    def pieces(edges: NDArray[np.integer]) -> int:
        graph = sparse.coo_array((np.ones(len(edges)), edges.T), shape=(len(points),) * 2)
        return len(set(sparse.csgraph.connected_components(graph, False)[1][edges.ravel()]))

    loops = pieces(np.array([edge for edge, n in uses.items() if n == 1], int).reshape(-1, 2))
    a, b, c = np.sort(np.linalg.norm(np.subtract(*points[sides.T]), axis=1).reshape(-1, 3)).T
    return {
        "pieces": pieces(sides),
        "loops": loops,
        "handles": (2 - loops - len(points) + len(uses) - len(triangles)) / 2,
        "angle": np.degrees(np.arccos(((b**2 + c**2 - a**2) / (2 * b * c)).max())),
        "edge_mm": np.median([a, b, c]),
    }
