"""Published methods, each as its source describes it: on the body, with no correction."""

from collections.abc import Mapping

import numpy as np
from nibabel import affines
from scipy import ndimage
from skimage import morphology

from biatrial.measurement.blood import BloodPool
from biatrial.measurement.chamber import ASSUMED_WALL_MM
from biatrial.measurement.choices import Preset
from biatrial.measurement.surface import Floats, Surface
from biatrial.measurement.unsupported import UnsupportedError
from biatrial.volumes.grid import Grid, as_shape
from biatrial.volumes.structures import Atrium

#: The percentage above each threshold, such as "IIR 1.2".
Percents = dict[str, float]

_SECTORS = 20
_SD = 3.3
_CEMRG_STEPS = np.arange(-1, 4)
_CEMRG_EROSION_VOXELS = 3


def applies(preset: Preset, atrium: Atrium) -> bool:
    """Whether a method was published for this atrium."""
    return preset is Preset.SD or (atrium is Atrium.RA) == (preset is Preset.GUNTURIZ)


def percents_by(preset: Preset, atrium: Atrium, pools: Mapping[Atrium, BloodPool]) -> Percents:
    """Raises `UnsupportedError` if the label lacks what the method needs."""
    pool = pools[atrium]
    if not ((mesh := pool.chamber.mesh) and pool.chamber.body_wall.any()):
        raise UnsupportedError(f"It has no wall for the preset {preset}.")
    match preset:
        case Preset.KHURRAM:
            return _above(pool.ratio(_sector_means(pool)), None, (0.97, 1.61))
        case Preset.BENITO:
            intensities, areas = _mid_wall(pool, mesh)
            return _above(pool.ratio(intensities), areas, (1.2, 1.32))
        case Preset.GUNTURIZ:
            if Atrium.LA not in pools:
                raise UnsupportedError(f"The preset {preset} needs the LA's blood pool.")
            intensities, areas = _mid_wall(pool, mesh)
            return _above(pools[Atrium.LA].ratio(intensities), areas, (1.21, 1.29))
        case Preset.SD:
            return _above_sd(pool.scan.voxels[pool.chamber.body_wall].astype(float), pool.values)
        case Preset.CEMRG:
            maxima, blood = _cemrg_projection(pool, mesh)
            ratios = (maxima - pool.zero) / (blood.mean() - pool.zero)
            return _above(ratios, None, (0.97, 1.2, 1.32)) | _above_sd(maxima, blood)


def _above(ratios: Floats, weights: Floats | None, levels: tuple[float, ...]) -> Percents:
    return {f"IIR {x:g}": float(100 * np.average(ratios > x, weights=weights)) for x in levels}


def _above_sd(intensities: Floats, blood: Floats) -> Percents:
    return {
        f"mean + {_SD} SD": float(100 * np.mean(intensities > blood.mean() + _SD * blood.std()))
    }


def _sector_means(pool: BloodPool) -> Floats:
    """The wall's mean in equal sectors of each axial slice, about the middle of that slice."""
    wall = pool.chamber.body_wall
    where = np.argwhere(wall)
    slices = np.unique(where[:, 2], return_inverse=True)[1]
    whole = wall | pool.chamber.body
    middles = np.array([np.argwhere(whole[..., k]).mean(0) for k in np.unique(where[:, 2])])
    x, y = ((where[:, :2] - middles[slices]) * pool.scan.grid.spacing[:2]).T
    sectors = slices * _SECTORS + (np.arctan2(y, x) / (2 * np.pi) * _SECTORS // 1 % _SECTORS)
    sectors = np.unique(sectors, return_inverse=True)[1]
    return np.bincount(sectors, pool.scan.voxels[wall]) / np.bincount(sectors)


def _mid_wall(pool: BloodPool, mesh: Surface) -> tuple[Floats, Floats]:
    """The intensity halfway through the wall at each vertex of the body, and the area there."""
    chamber = pool.chamber
    on_body = chamber.body_on(mesh)
    thickness = chamber.thickness_on(mesh) if chamber.has_wall else ASSUMED_WALL_MM * on_body
    middle = pool.scan.grid.to_indices(mesh.vertices + mesh.normals * thickness[:, None] / 2)
    intensities = ndimage.map_coordinates(pool.scan.voxels, middle.T, order=1, mode="nearest")
    if not (walled := on_body & (thickness > 0)).any():
        raise UnsupportedError("Its wall does not lie on its body, so it has no middle to sample.")
    return intensities[walled], mesh.areas[walled]


def _cemrg_projection(pool: BloodPool, mesh: Surface) -> tuple[Floats, Floats]:
    """Each triangle's maximum, and the blood's intensities, on a copy of the scan in 1 mm cubes."""
    own = pool.scan.grid
    shape = as_shape((np.array(own.shape) - 1) * own.spacing + 1)
    cubes = Grid(shape, own.affine @ affines.from_matvec(np.diag(1 / own.spacing)))
    scan, cavity = (
        ndimage.affine_transform(voxels, 1 / own.spacing, 0, shape, order=order, mode="nearest")
        for voxels, order in ((pool.scan.voxels, 3), (pool.chamber.cavity.view(np.uint8), 0))
    )
    blood = scan[ndimage.binary_erosion(cavity, morphology.ball(_CEMRG_EROSION_VOXELS))]
    on_body = pool.chamber.body_on(mesh)[mesh.triangles].all(1)
    if not (len(blood) and on_body.any()):
        raise UnsupportedError(f"It is too small for the preset {Preset.CEMRG}.")
    body = mesh.keeping(on_body)
    centres = np.rint(cubes.to_indices(body.vertices))[body.triangles].mean(1)
    normals = body.facets @ cubes.inverse[:3, :3].T
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    steps = np.floor(centres.T[..., None] + normals.T[..., None] * _CEMRG_STEPS)
    blocks = ndimage.maximum_filter(scan, 3)
    maxima = ndimage.map_coordinates(blocks, steps, order=0, mode="nearest").max(1)
    return maxima.astype(float), blood.astype(float)
