"""Where files become volumes, and volumes files."""

from pathlib import Path

import numpy as np

from biatrial.errors import VolumeFileError
from biatrial.storage import atomic
from biatrial.volumes import formats
from biatrial.volumes.formats import Stored
from biatrial.volumes.volume import Scan, Volume

_READERS = {
    ".nii.gz": formats.read_nifti,
    ".nii": formats.read_nifti,
    ".seg.nrrd": formats.read_nrrd,
    ".nrrd": formats.read_nrrd,
    ".nhdr": formats.read_nrrd,
}
SUFFIXES = tuple(_READERS)

_SPACING_MM = (0.05, 20)
_MAX_EXTENT_MM = 1000


def suffix_of(name: str) -> str | None:
    """The image suffix that a file name ends in, in lower case."""
    return next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), None)


def stem_of(name: str) -> str:
    """A file name less its image suffix."""
    return name[: len(name) - len(suffix_of(name) or "")]


def image_files(folder: Path) -> dict[str, Path]:
    """The images directly in a folder, by name less suffix. Hidden files are passed over."""
    if not folder.is_dir():
        raise VolumeFileError(f"{folder}: there is no such folder. Check the path.")
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if suffix_of(path.name) and not path.name.startswith("."):
            first = found.setdefault(stem_of(path.name), path)
            if first != path:
                raise VolumeFileError(f"{path}: {first.name} has the same name. Rename one.")
    return found


def read_stored(path: Path, name: str) -> Stored:
    """Read any supported file, and check that its values and geometry make sense."""
    if not path.is_file():
        raise VolumeFileError(f"{name}: there is no such file. Check the path.")
    if (suffix := suffix_of(path.name)) is None:
        raise VolumeFileError(f"{name}: not an image. Its name must end in {', '.join(SUFFIXES)}.")
    stored = _READERS[suffix](path, name)
    if stored.layers.dtype.kind not in "biuf":
        raise VolumeFileError(f"{name}: its voxels are colours or complex. Export the magnitude.")
    axes = stored.affine[:3, :3]
    spacing = np.linalg.norm(axes, axis=0)
    if not (
        np.isfinite(stored.affine).all()
        and _SPACING_MM[0] <= spacing.min() <= spacing.max() <= _SPACING_MM[1]
        and (spacing * stored.layers.shape[:3]).max() <= _MAX_EXTENT_MM
        and abs(np.linalg.det(axes / spacing)) > 0.5
    ):
        raise VolumeFileError(
            f"{name}: its header's geometry cannot be a chest's (voxels of "
            f"{' x '.join(f'{mm:.3g}' for mm in spacing)} mm). Correct the spacing and the axes."
        )
    return stored


def read_scan(path: Path, name: str | None = None) -> Scan:
    """Read a 3D scan. Voxels that are not finite become 0.

    Raises:
        VolumeFileError: if the file is not one readable 3D image.
    """
    name = name or path.name
    stored = read_stored(path, name)
    if (volumes := stored.layers.shape[3]) > 1:
        raise VolumeFileError(f"{name}: it holds {volumes} volumes. Save the LGE volume by itself.")
    voxels = stored.layers[..., 0].astype(np.float32, copy=False)
    if stored.layers.dtype.kind == "f":
        voxels = np.where(np.isfinite(voxels), voxels, np.float32(0))
    return Scan(voxels, stored.affine, name)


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
            formats.write_nrrd(volume, staged)
        else:
            formats.write_nifti(volume, staged, like if like and _is_nifti(like) else None, note)


def _is_nifti(path: Path) -> bool:
    return suffix_of(path.name) in (".nii", ".nii.gz")
