"""NRRD: `.nrrd`, 3D Slicer's `.seg.nrrd`, and a `.nhdr` header with its data beside it."""

import bz2
import io
import itertools
import math
import os
from pathlib import Path
from typing import IO, Any

import nrrd
import numpy as np
from isal import igzip
from nibabel import affines, orientations
from numpy.typing import NDArray

from biatrial.volumes.formats.stored import (
    UNORIENTED,
    MalformedError,
    Segment,
    Stored,
    check_size,
    reading,
)
from biatrial.volumes.grid import FLIP_RAS_LPS
from biatrial.volumes.volume import Volume

Header = dict[str, Any]

_SPACES = {
    "right-anterior-superior": "RAS",
    "left-anterior-superior": "LAS",
    "left-posterior-superior": "LPS",
}
_UNPACKERS: dict[str, Any] = {
    "gzip": igzip.open,
    "gz": igzip.open,
    "bzip2": bz2.open,
    "bz2": bz2.open,
}
_PIECE_BYTES = 2**20


def read(path: Path, name: str) -> Stored:
    """Read a file."""
    with reading(name, "NRRD", nrrd.NRRDError), path.open("rb") as file:
        header = nrrd.read_header(file)
        check_size(header["sizes"].tolist(), name)
        if header.pop("data file", None) or header.pop("datafile", None):
            with _detached(path).open("rb") as data:
                values = _values(header, data)
        else:
            values = _values(header, file)

        if "space directions" in header:
            directions = np.asarray(header["space directions"], float)
            spatial = np.flatnonzero(np.isfinite(directions).all(axis=1))[:3]
            axes, origin = directions[spatial, :3].T, header.get("space origin", [0] * 3)[:3]
        else:
            spatial = np.flatnonzero(np.isfinite(header.get("spacings", [np.nan])))[:3]
            if len(spatial) < 3:
                raise MalformedError("its header gives no voxel spacing")
            axes = np.diag(header["spacings"][spatial])
            origin = header.get("axis mins", np.zeros(values.ndim))[spatial]
        space = header.get("space", "").lower()
        codes = _SPACES.get(space, space.upper())
        oriented = codes in _SPACES.values()
        to_ras = np.diag([*orientations.axcodes2ornt(codes if oriented else "LPS")[:, 1], 1])
        values = np.moveaxis(values, spatial.tolist(), (0, 1, 2))
        return Stored(
            values.reshape(*values.shape[:3], -1, order="F"),
            to_ras @ affines.from_matvec(axes, origin),
            _slicer_segments(header),
            caution=None if oriented else UNORIENTED,
        )


def write(volume: Volume, path: Path) -> None:
    """Write a file."""
    affine = FLIP_RAS_LPS @ volume.affine
    header = {
        "space": "left-posterior-superior",
        "space directions": affine[:3, :3].T,
        "space origin": affine[:3, 3],
        "kinds": ["domain"] * 3,
        "encoding": "gzip",
    }
    nrrd.write(str(path), volume.voxels, header, compression_level=1)


def _detached(path: Path) -> Path:
    """The data file that a header names. pynrrd drops the letters of it that are not ASCII."""
    with path.open("rb") as file:
        line = next(line for line in file if line.startswith((b"data file:", b"datafile:")))
    name = os.fsdecode(line.partition(b":")[2].strip()).removeprefix("./")
    if path.suffix.lower() != ".nhdr" or Path(name).name != name:
        raise MalformedError("its data is not in the file, or beside a .nhdr header")
    return path.with_name(name)


def _values(header: Header, file: IO[bytes]) -> NDArray[Any]:
    """The voxels. pynrrd would unpack without limit, so it is given no more than they can take."""
    if (unpacker := _UNPACKERS.get(header["encoding"])) is None:
        return nrrd.read_data(header, file)
    most = math.prod(header["sizes"].tolist()) * np.dtype(float).itemsize + _PIECE_BYTES
    stream, unpacked = unpacker(file), io.BytesIO()
    while piece := stream.read(_PIECE_BYTES):
        if unpacked.write(piece) and unpacked.tell() > most:
            raise MalformedError("it unpacks to more than the size in its header")
    unpacked.seek(0)
    return nrrd.read_data(header | {"encoding": "raw"}, unpacked)


def _slicer_segments(header: Header) -> list[Segment]:
    numbers = itertools.takewhile(lambda n: f"Segment{n}_Name" in header, itertools.count())
    # Before Slicer 4.11, each segment had a layer of its own and neither field.
    return [
        Segment(
            header[f"Segment{n}_Name"],
            int(header.get(f"Segment{n}_LabelValue", 1)),
            int(header.get(f"Segment{n}_Layer", n)),
        )
        for n in numbers
    ]
