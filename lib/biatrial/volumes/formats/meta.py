"""ITK's MetaImage: `.mha`."""

import re
from pathlib import Path

import numpy as np
import SimpleITK
from nibabel import affines

from biatrial.volumes.formats.stored import MalformedError, Stored, check_room, check_size, reading
from biatrial.volumes.grid import FLIP_RAS_LPS

_HEADER_BYTES = 2**20


def read(path: Path, name: str) -> Stored:
    """Read a file."""
    with reading(name, "MetaImage"), path.open("rb") as file:
        place = re.search(rb"ElementDataFile[^=]*=\s*(\S+)", file.read(_HEADER_BYTES))
        if place is None or place[1].upper() != b"LOCAL":
            raise MalformedError("its data is not in the file")
        reader = SimpleITK.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(path)
        reader.ReadImageInformation()
        shape = (*reader.GetSize(), reader.GetNumberOfComponents())
        check_size(shape[:-1], name)
        check_room(path, shape)
        values = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(*shape[-2::-1], -1)
        directions = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))
        axes = (directions * reader.GetSpacing())[:3, :3]
        affine = FLIP_RAS_LPS @ affines.from_matvec(axes, reader.GetOrigin()[:3])
        return Stored(np.moveaxis(values.T, 0, -1).reshape(*shape[:3], -1, order="F"), affine)
