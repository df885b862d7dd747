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

from biatrial.errors import VolumeFileError
from biatrial.volumes.formats.stored import (
    UNORIENTED,
    MalformedError,
    Segment,
    Stored,
    beside_header,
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
#: The fields that decide what is read.
_CASELESS = {"type", "encoding", "endian", "space"}
_NUMERIC = {"dimension", "sizes", "spacings", "space directions", "space origin"}


def read(path: Path, name: str) -> Stored:
    """Read a file."""
    with reading(name, "NRRD", nrrd.NRRDError), path.open("rb") as file:
        fields, pairs = _header(file, name)
        data = fields.pop("data file", None) or fields.pop("datafile", None)
        header = nrrd.read_header(["NRRD0005", *(f"{k}: {v}" for k, v in fields.items())])
        check_size(header["sizes"].tolist(), name)
        with beside_header(path, data, name).open("rb") if data else file as stream:
            values = _values(header, stream)

        if "space directions" in header:
            directions = np.asarray(header["space directions"], float)
            spatial = np.flatnonzero(np.isfinite(directions).all(axis=1))[:3]
            axes, origin = directions[spatial, :3].T, header.get("space origin", [0] * 3)[:3]
        else:
            spatial = np.flatnonzero(np.isfinite(header.get("spacings", [np.nan])))[:3]
            if len(spatial) < 3:
                raise VolumeFileError(
                    f"{name}: its header gives no voxel spacing. Convert it from DICOM again."
                )
            axes = np.diag(header["spacings"][spatial])
            origin = header.get("axis mins", np.zeros(values.ndim))[spatial]
        space = header.get("space", "").removesuffix("-time")
        codes = _SPACES.get(space, space.upper().removesuffix("T"))
        oriented = codes in _SPACES.values()
        to_ras = np.diag([*orientations.axcodes2ornt(codes if oriented else "LPS")[:, 1], 1])
        values = np.moveaxis(values, spatial.tolist(), (0, 1, 2))
        return Stored(
            values.reshape(*values.shape[:3], -1, order="F"),
            to_ras @ affines.from_matvec(axes, origin),
            _slicer_segments(pairs),
            caution=None if oriented else UNORIENTED,
        )


def encode(volume: Volume) -> bytes:
    """A file's content. pynrrd would stamp it with the time, and so change its checksum."""
    affine, kind = FLIP_RAS_LPS @ volume.affine, volume.voxels.dtype
    fields = {
        "type": {"float32": "float", "float64": "double"}.get(kind.name, kind.name),
        "dimension": 3,
        "space": "left-posterior-superior",
        "sizes": nrrd.format_number_list(volume.voxels.shape),
        "space directions": nrrd.format_matrix(affine[:3, :3].T),
        "kinds": "domain domain domain",
        "endian": "little",
        "encoding": "gzip",
        "space origin": nrrd.format_vector(affine[:3, 3]),
    }
    header = "".join(f"{key}: {value}\n" for key, value in fields.items())
    values = np.ascontiguousarray(volume.voxels.T, kind.newbyteorder("<"))
    return f"NRRD0005\n{header}\n".encode() + igzip.compress(values.data.cast("B"), 1, mtime=0)


def data_file(path: Path, name: str) -> Path:
    """The file with the voxels."""
    with path.open("rb") as file:
        fields, _ = _header(file, name)
    data = fields.get("data file") or fields.get("datafile")
    return beside_header(path, data, name) if data else path


def _header(file: IO[bytes], name: str) -> tuple[dict[str, str], dict[str, str]]:
    """The fields, and the `key:=value` pairs.

    pynrrd would mix the two, refuse a key that repeats, and drop letters that are not ASCII.
    """
    if not file.readline(64).startswith(b"NRRD"):
        raise MalformedError("it does not begin as one")
    fields: dict[str, str] = {}
    pairs: dict[str, str] = {}
    while line := os.fsdecode(file.readline(_PIECE_BYTES)).strip():
        key, _, value = line.partition(":")
        if line.startswith("#"):
            continue
        if value.startswith("="):
            pairs[key] = value[1:].strip()
            continue
        key = key.strip().lower()
        value = value.strip().lower() if key in _CASELESS else value.strip()
        if fields.setdefault(key, value) != value and key in _CASELESS | _NUMERIC:
            raise VolumeFileError(f"{name}: its header gives `{key}` two values. Remove one.")
    return fields, pairs


def _values(header: Header, file: IO[bytes]) -> NDArray[Any]:
    """The voxels. pynrrd would unpack without limit, so it is given no more than they can take."""
    most = math.prod(header["sizes"].tolist()) * np.dtype(float).itemsize + _PIECE_BYTES
    if (unpacker := _UNPACKERS.get(header["encoding"])) is None:
        return nrrd.read_data(header, io.BytesIO(file.read()))  # thus it allows a last newline
    stream, unpacked = unpacker(file), io.BytesIO()
    while piece := stream.read(_PIECE_BYTES):
        if unpacked.write(piece) and unpacked.tell() > most:
            raise MalformedError("it unpacks to more than the size in its header")
    unpacked.seek(0)
    return nrrd.read_data(header | {"encoding": "raw"}, unpacked)


def _slicer_segments(header: dict[str, str]) -> list[Segment]:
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
