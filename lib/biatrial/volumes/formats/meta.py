"""ITK's MetaImage: `.mha`, and a `.mhd` header with its data beside it."""

import os
import re
from pathlib import Path

import numpy as np
import SimpleITK
from nibabel import affines

from biatrial.errors import VolumeFileError
from biatrial.volumes.formats.stored import (
    MalformedError,
    Stored,
    beside_header,
    check_room,
    check_size,
    for_itk,
    reading,
)
from biatrial.volumes.grid import FLIP_RAS_LPS

_HEADER_BYTES = 2**20


def read(path: Path, name: str) -> Stored:
    """Read a file."""
    with reading(name, "MetaImage"), for_itk(path, data := data_file(path, name)) as header:
        reader = SimpleITK.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(header)
        reader.ReadImageInformation()
        shape = (*reader.GetSize(), reader.GetNumberOfComponents())
        check_size(shape[:-1], name)
        check_room(data, shape)
        values = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(*shape[-2::-1], -1)
        directions = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))
        axes = (directions * reader.GetSpacing())[:3, :3]
        affine = FLIP_RAS_LPS @ affines.from_matvec(axes, reader.GetOrigin()[:3])
        return Stored(np.moveaxis(values.T, 0, -1).reshape(*shape[:3], -1, order="F"), affine)


def data_file(path: Path, name: str) -> Path:
    """The file with the voxels."""
    with path.open("rb") as file:
        named = re.findall(rb"ElementDataFile[\s=:]*([^\r\n]*)", file.read(_HEADER_BYTES))
    if len(places := {os.fsdecode(place.strip()) for place in named}) != 1:
        raise MalformedError("its header does not say where its data is")
    (place,) = places
    if place.upper().startswith("LIST"):
        raise VolumeFileError(f"{name}: its data is a file for each slice. Save it as .mha.")
    return path if place in ("LOCAL", "Local", "local") else beside_header(path, place, name)
