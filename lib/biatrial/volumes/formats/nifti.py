"""NIfTI: `.nii` and `.nii.gz`."""

import math
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from isal import igzip
from nibabel import orientations
from nibabel.arrayproxy import ArrayProxy
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError
from numpy.typing import NDArray

from biatrial.errors import VolumeFileError
from biatrial.volumes.formats.stored import (
    UNORIENTED,
    MalformedError,
    Stored,
    check_room,
    check_size,
    reading,
)
from biatrial.volumes.grid import FLIP_RAS_LPS, Affine
from biatrial.volumes.volume import Volume

_SCANNER_CODE = 1
_SLAB_VOXELS = 2**19
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # the codes of metres and microns


def read(path: Path, name: str) -> Stored:
    """Read a file."""
    with reading(name, "NIfTI", HeaderDataError, WrapStructError), _opened(path) as stream:
        header = _header(stream)
        shape = header.get_data_shape()
        check_size(shape, name)
        check_room(path, shape)
        values = _values(header, stream).reshape(*shape[:3], -1, order="F")
        affine, caution = _geometry(header, name)
        affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1)
        return Stored(values, affine, [], header["descrip"].item().decode("latin-1"), caution)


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
        with _opened(like) as stream:
            source = _header(stream)
        quaternion = [f"quatern_{c}" for c in "bcd"] + [f"qoffset_{c}" for c in "xyz"]
        rows = [f"srow_{c}" for c in "xyz"]
        for key in ("pixdim", "xyzt_units", "qform_code", "sform_code", *quaternion, *rows):
            image.header[key] = source[key]
    with path.open("wb") as file:
        if path.suffix.lower() != ".gz":
            image.to_stream(file)
            return
        with igzip.IGzipFile("", "wb", 1, file, mtime=0) as packed:
            image.to_stream(packed)


def _opened(path: Path) -> IO[bytes]:
    """By its content: browsers unpack a download, or mail programs cut a suffix, and say nothing.

    Inflating with zlib would take a quarter of a draft's time. ISA-L halves that.
    """
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    return igzip.open(path, "rb") if is_packed else path.open("rb")


def _header(stream: IO[bytes]) -> Any:
    """Its extensions are left unread."""
    start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            return kind(start[: kind.sizeof_hdr])
    raise MalformedError("it does not begin as one")


def _values(header: Any, stream: IO[bytes]) -> NDArray[Any]:
    """Shape (i, j, slices). Unpacked whole, a file would pass through two more buffers its size."""
    width, height, *rest = header.get_data_shape()
    shape, step = (width, height, math.prod(rest)), max(_SLAB_VOXELS // (width * height), 1)
    slope, intercept = header.get_slope_inter()
    offset = header.get_data_offset() or header.single_vox_offset
    layout = (shape, header.get_data_dtype(), offset, slope or 1.0, intercept or 0.0)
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
