"""Whose work a label file is. A seal in its header says so, until one voxel is changed."""

from enum import StrEnum
from pathlib import Path

from biatrial.errors import VolumeFileError
from biatrial.volumes.files import read_stored
from biatrial.volumes.volume import Volume


class Origin(StrEnum):
    """Who made a label."""

    DRAFT = "draft"
    CORRECTION = "correction"
    #: Another program wrote it, or it was edited outside biatrial.
    UNKNOWN = "unknown"

    def seal(self, label: Volume) -> str:
        """The text for a NIfTI header."""
        return f"biatrial {self} {label.digest()[:32]}"


def origin_of(path: Path) -> Origin:
    """What a file's seal says, if it is unbroken."""
    try:
        stored = read_stored(path, path.name)
    except VolumeFileError:
        return Origin.UNKNOWN
    label = Volume(stored.layers[..., 0], stored.affine)
    claimed = (origin for origin in Origin if origin in stored.note)
    return next((o for o in claimed if o.seal(label) == stored.note), Origin.UNKNOWN)
