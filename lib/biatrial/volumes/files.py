"""Where files become volumes, and volumes files."""

import importlib
import logging
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import numpy as np

from biatrial.errors import VolumeFileError
from biatrial.storage import atomic
from biatrial.volumes.formats import nifti
from biatrial.volumes.formats.stored import DETACHED, Stored, is_dicom, reading
from biatrial.volumes.grid import Grid
from biatrial.volumes.volume import Scan, Volume

#: The module that reads each suffix. It is imported when a file needs it, with its library.
_READERS = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".seg.nrrd": "nrrd",
    ".nrrd": "nrrd",
    ".nhdr": "nrrd",
    ".mha": "meta",
    ".mhd": "meta",
}
SUFFIXES = tuple(_READERS)

_SPACING_MM = (0.05, 20)
_MAX_EXTENT_MM = 1000
_WIDEST_FIELD_OF_VIEW_MM = 550

logger = logging.getLogger(__name__)


def suffix_of(name: str) -> str | None:
    """The image suffix that a file name ends in, in lower case. DICOM needs none."""
    return next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), None)


def stem_of(name: str) -> str:
    """A file name less its image suffix."""
    suffix = suffix_of(name) or (".dcm" if name.lower().endswith(".dcm") else "")
    return name[: len(name) - len(suffix)]


def files_of(image: Path) -> list[Path]:
    """An image file, and the file of its voxels if it is a header that has one."""
    if (suffix := suffix_of(image.name)) in DETACHED:
        with suppress(VolumeFileError), reading(image.name, "a header"):
            return [image, _format(_READERS[suffix]).data_file(image, image.name)]
    return [image]


def image_files(folder: Path, missing_ok: bool = False) -> dict[str, Path]:
    """The images directly in a folder, by name less suffix. Hidden files are passed over."""
    if not folder.is_dir():
        if missing_ok:
            return {}
        raise VolumeFileError(f"{folder}: there is no such folder. Check the path.")
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if suffix_of(path.name) and not path.name.startswith("."):
            first = found.setdefault(stem_of(path.name), path)
            if first != path:
                raise VolumeFileError(f"{path}: {first.name} has the same name. Rename one.")
    return found


def read_stored(path: Path, name: str, segmentation: bool = False) -> Stored:
    """Read any supported file or a folder of DICOM, and check that it makes sense.

    Args:
        path: what to read.
        name: what messages call it.
        segmentation: whether a DICOM file should be a SEG, or else an image.
    """
    return checked(read_unchecked(path, name, segmentation), name)


def checked(stored: Stored, name: str) -> Stored:
    """What a file holds, if a scanner could have made it."""
    if stored.layers.dtype.kind not in "biuf":
        raise VolumeFileError(f"{name}: its voxels are colours or complex. Export the magnitude.")
    _check_geometry(stored.grid, name)
    return stored


def _check_geometry(grid: Grid, name: str) -> None:
    """Refuse a grid that no scanner made. Converters write 1 mm where the spacing is lost."""
    spacing = grid.spacing
    extent = (spacing * grid.shape).max()
    if not (
        np.isfinite(grid.affine).all()
        and _SPACING_MM[0] <= spacing.min() <= spacing.max() <= _SPACING_MM[1]
        and extent <= (_WIDEST_FIELD_OF_VIEW_MM if (spacing == 1).all() else _MAX_EXTENT_MM)
        and abs(np.linalg.det(grid.affine[:3, :3] / spacing)) > 0.5
    ):
        raise VolumeFileError(
            f"{name}: its header's spacing of {' x '.join(f'{mm:.3g}' for mm in spacing)} mm "
            f"cannot be a chest scan's: it would be {extent:.0f} mm across. Correct the spacing "
            "and the axes, or give the true spacing to `biatrial import --spacing`."
        )


def read_unchecked(path: Path, name: str, segmentation: bool = False) -> Stored:
    """What a file holds, however unlikely its geometry."""
    if not path.exists():
        raise VolumeFileError(f"{name}: there is no such file. Check the path.")
    if path.is_file() and (suffix := suffix_of(path.name)):
        return _format(_READERS[suffix]).read(path, name)
    with reading(name, "DICOM"):
        known = is_dicom(path) or (path.is_dir() and not segmentation)
    if known:
        return _format("dicom_seg" if segmentation else "dicom").read(path, name)
    raise VolumeFileError(
        f"{name}: not an image. Give DICOM, or a file that ends in {', '.join(SUFFIXES)}."
    )


def read_scan(path: Path, name: str | None = None) -> Scan:
    """Read a 3D scan. Voxels that are not finite become 0.

    Raises:
        VolumeFileError: if the file is not one readable 3D image.
    """
    name = name or path.name
    stored = read_stored(path, name)
    voxels = only_volume(stored, name).voxels.astype(np.float32, copy=False)
    if stored.layers.dtype.kind == "f":
        voxels = np.where(np.isfinite(voxels), voxels, np.float32(0))
    return Scan(voxels, stored.affine, name, stored.caution)


def only_volume(stored: Stored, name: str) -> Volume:
    """A file's one volume, in its own data type. What had to be assumed about it is logged."""
    if (volumes := stored.layers.shape[3]) > 1:
        raise VolumeFileError(f"{name}: it holds {volumes} volumes. Save the LGE volume by itself.")
    if stored.caution:
        logger.warning("%s: %s.", name, stored.caution)
    return Volume(stored.layers[..., 0], stored.affine, name)


def write_volume(volume: Volume, path: Path, like: Path | None = None, note: str = "") -> None:
    """Write NIfTI or NRRD, as the suffix says, in one step.

    Args:
        volume: what to write.
        path: where.
        like: the file of the scan that the volume lies on, whose header it should agree with.
        note: up to 80 characters for a NIfTI header's description.
    """
    with atomic(path) as staged:
        if not _is_nifti(path):
            staged.write_bytes(_format("nrrd").encode(volume))
        else:
            nifti.write(volume, staged, like if like and _is_nifti(like) else None, note)


def _format(module: str) -> ModuleType:
    return importlib.import_module(f"biatrial.volumes.formats.{module}")


def _is_nifti(path: Path) -> bool:
    return suffix_of(path.name) in (".nii", ".nii.gz")
