"""NIfTI: `.nii` and `.nii.gz`."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip
from nibabel import orientations
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from biatrial.errors import VolumeFileError
from biatrial.volumes.formats.stored import UNORIENTED, Stored, check_room, check_size, reading
from biatrial.volumes.grid import FLIP_RAS_LPS, Affine
from biatrial.volumes.volume import Volume

_SCANNER_CODE = 1
_SLAB_VOXELS = 2**19
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def read(path: Path, name: str) -> Stored:
    """Read a file."""
    with reading(name, "NIfTI", ImageFileError, HeaderDataError):
        image = nibabel.load(path, mmap=False)
        if not isinstance(image, nibabel.Nifti1Image):
            raise ImageFileError("it holds no volume")
        check_size(image.shape, name)
        check_room(path, image.shape)
        values = _values(image.dataobj, path).reshape(*image.shape[:3], -1, order="F")
        affine, caution = _geometry(image.header, name)
        affine[:3] *= _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1)
        note = image.header["descrip"].item().decode("latin-1")
        return Stored(values, affine, [], note, caution)


def write(volume: Volume, path: Path, like: Path | None, note: str) -> None:
    """Write a file. With `like`, that file's geometry is copied as it is stored, faults and all,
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


def _values(proxy: Any, path: Path) -> NDArray[Any]:
    """Shape (i, j, slices). Unpacked whole, a file would pass through two more buffers its size.

    Inflating with zlib would take a quarter of a draft's time. ISA-L halves that.
    """
    shape = (*proxy.shape[:2], math.prod(proxy.shape[2:]))
    step = max(_SLAB_VOXELS // (shape[0] * shape[1]), 1)
    with (igzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
        layout = (shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
        stored = ArrayProxy(stream, layout, mmap=False)
        values = np.empty(shape, stored[:1, :1, :1].dtype, order="F")
        for first in range(0, shape[2], step):
            values[:, :, first : first + step] = stored[:, :, first : first + step]
    return values


def _geometry(header: Any, name: str) -> tuple[Affine, str | None]:
    qform, qform_code = header.get_qform(coded=True)
    sform, sform_code = header.get_sform(coded=True)
    if not qform_code and not sform_code:
        return FLIP_RAS_LPS @ np.diag([*header.get_zooms()[:3], 1]), UNORIENTED
    used, affine = (
        ("sform", sform) if not qform_code or sform_code == _SCANNER_CODE else ("qform", qform)
    )
    if not (qform_code and sform_code) or np.allclose(qform, sform, atol=0.01):
        return affine, None
    if orientations.aff2axcodes(qform) != orientations.aff2axcodes(sform):
        raise VolumeFileError(
            f"{name}: its qform and sform disagree about which way the patient faces. Convert it "
            "from DICOM again, or copy the right one over the other."
        )
    return affine, (
        f"its qform and sform differ, and the {used} is used, as in 3D Slicer. If that is the "
        "wrong one, copy the other over it"
    )
