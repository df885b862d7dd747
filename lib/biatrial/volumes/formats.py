"""NIfTI and NRRD. Geometry is read as ITK reads it, so that results overlay in 3D Slicer."""

import logging
import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import nibabel
import nrrd
import numpy as np
from nibabel import affines, orientations
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from biatrial.errors import VolumeFileError
from biatrial.volumes.grid import FLIP_RAS_LPS, Affine
from biatrial.volumes.volume import Volume

#: A 640 x 640 x 640 volume fits; an atrial scan is about a fifteenth of that.
MAX_VOXELS = 2**28

_SCANNER_CODE = 1
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_NRRD_SPACES = {
    "right-anterior-superior": "RAS",
    "left-anterior-superior": "LAS",
    "left-posterior-superior": "LPS",
}
_UNREADABLE = (
    OSError, EOFError, ValueError, LookupError, StopIteration, OverflowError,
    zlib.error, nrrd.NRRDError, ImageFileError, HeaderDataError,
)  # fmt: skip

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stored:
    """What a file holds. `layers` has shape (i, j, k, layer); most files have one layer."""

    layers: NDArray[Any]
    affine: Affine
    fields: dict[str, Any] = field(default_factory=dict)


def read_nifti(path: Path, name: str) -> Stored:
    """Read a `.nii` or `.nii.gz` file."""
    with _reading(name, "NIfTI"):
        image = nibabel.load(path, mmap=False)
        if not isinstance(image, nibabel.Nifti1Image):
            raise ImageFileError("it holds no volume")
        _check_size(image.shape, name)
        values = np.asanyarray(image.dataobj)
        affine = _nifti_affine(image.header, name)
        affine[:3] *= _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1)
        note = image.header["descrip"].item().decode("latin-1")
        return Stored(values.reshape(*values.shape[:3], -1, order="F"), affine, {"note": note})


def read_nrrd(path: Path, name: str) -> Stored:
    """Read a `.nrrd` file, or a `.nhdr` header with its data beside it."""
    with _reading(name, "NRRD"), path.open("rb") as file:
        header = nrrd.read_header(file)
        _check_size(header["sizes"].tolist(), name)
        detached = header.get("data file", header.get("datafile"))
        if detached and (path.suffix.lower() != ".nhdr" or Path(detached).name != detached):
            raise ValueError("its data is not in the file, or beside a .nhdr header")
        values = nrrd.read_data(header, file, str(path))
        if "space directions" in header:
            directions = np.asarray(header["space directions"], float)
            spatial = np.flatnonzero(np.isfinite(directions).all(axis=1))[:3]
            affine = affines.from_matvec(
                directions[spatial, :3].T, header.get("space origin", [0] * 3)[:3]
            )
        else:
            spatial = np.flatnonzero(np.isfinite(header.get("spacings", [np.nan])))[:3]
            if len(spatial) < 3:
                raise ValueError("its header gives no voxel spacing")
            affine = affines.from_matvec(
                np.diag(header["spacings"][spatial]),
                header.get("axis mins", np.zeros(values.ndim))[spatial],
            )
        space = header.get("space", "").lower()
        codes = _NRRD_SPACES.get(space, space.upper())
        if codes not in _NRRD_SPACES.values():
            _warn_unoriented(name)
            codes = "LPS"
        to_ras = np.diag([*orientations.axcodes2ornt(codes)[:, 1], 1])
        values = np.moveaxis(values, spatial.tolist(), (0, 1, 2))
        return Stored(values.reshape(*values.shape[:3], -1, order="F"), to_ras @ affine, header)


def write_nifti(volume: Volume, path: Path, like: Path | None, note: str) -> None:
    """Write NIfTI. With `like`, that file's geometry is copied as it is stored, faults and all,
    so that whichever way a program reads the one, it reads the other.
    """
    image = nibabel.Nifti1Image(volume.voxels, None)
    image.header["descrip"] = note
    if like is None:
        image.set_qform(volume.affine, _SCANNER_CODE)
        image.set_sform(volume.affine, _SCANNER_CODE)
        image.header.set_xyzt_units("mm")
    else:
        source = nibabel.load(like).header
        quaternion = [f"quatern_{c}" for c in "bcd"] + [f"qoffset_{c}" for c in "xyz"]
        rows = [f"srow_{c}" for c in "xyz"]
        for key in ("pixdim", "xyzt_units", "qform_code", "sform_code", *quaternion, *rows):
            image.header[key] = source[key]  # type: ignore[index]
    image.to_filename(path)


def write_nrrd(volume: Volume, path: Path) -> None:
    """Write NRRD."""
    affine = FLIP_RAS_LPS @ volume.affine
    header = {
        "space": "left-posterior-superior",
        "space directions": affine[:3, :3].T,
        "space origin": affine[:3, 3],
        "kinds": ["domain"] * 3,
        "encoding": "gzip",
    }
    nrrd.write(str(path), volume.voxels, header, compression_level=1)


def _nifti_affine(header: Any, name: str) -> Affine:
    qform, qform_code = header.get_qform(coded=True)
    sform, sform_code = header.get_sform(coded=True)
    if not qform_code and not sform_code:
        _warn_unoriented(name)
        return FLIP_RAS_LPS @ np.diag([*header.get_zooms()[:3], 1])
    use_sform = not qform_code or sform_code == _SCANNER_CODE
    if qform_code and sform_code and not np.allclose(qform, sform, atol=0.01):
        if orientations.aff2axcodes(qform) != orientations.aff2axcodes(sform):
            raise VolumeFileError(
                f"{name}: its qform and sform disagree about which way the patient faces. Convert "
                "it from DICOM again, or copy the right one over the other."
            )
        used = "sform" if use_sform else "qform"
        logger.warning("%s: its qform and sform differ; using the %s, as Slicer does.", name, used)
    return np.array(sform if use_sform else qform, float)


def _warn_unoriented(name: str) -> None:
    logger.warning("%s: its header gives no orientation; taking it as axial LPS.", name)


def _check_size(shape: Sequence[int], name: str) -> None:
    described = " x ".join(map(str, shape))
    if len(shape) < 3 or min(shape) < 1:
        raise VolumeFileError(f"{name}: it is {described} voxels, not 3D. Give the whole volume.")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise VolumeFileError(
            f"{name}: it is {described} voxels, and the limit is {MAX_VOXELS:,}. "
            "Crop it to the chest."
        )


@contextmanager
def _reading(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        # The libraries' own messages quote the path, which a server must not hand out.
        cause = f" ({error})" if type(error) in (ValueError, nrrd.NRRDError) else ""
        raise VolumeFileError(
            f"{name}: it cannot be read as a {kind} image{cause}. It may be damaged or "
            "incomplete: copy or export it again."
        ) from error
