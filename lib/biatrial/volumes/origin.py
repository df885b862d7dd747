"""Whose work a label file is. A seal in its header says so, until one voxel is changed."""

import hashlib
from enum import StrEnum

from biatrial.volumes.volume import Volume


class Origin(StrEnum):
    """Who made a label."""

    DRAFT = "draft"
    CORRECTION = "correction"
    #: Another program wrote it, or it was edited outside biatrial.
    UNKNOWN = "unknown"

    def seal(self, label: Volume, made_from: str = "") -> str:
        """The text for a NIfTI header."""
        if self is Origin.UNKNOWN:
            return ""
        source = hashlib.sha256(made_from.encode()).hexdigest()
        return f"biatrial {self} {label.digest()[:24]} {source[:24]}"

    @classmethod
    def sealed(cls, label: Volume, note: str, made_from: str | None = None) -> Origin:
        """What a header's seal says, if it is unbroken and, where that is asked, of the same."""
        words = 3 if made_from is None else 4
        for origin in (cls.DRAFT, cls.CORRECTION):
            if origin in note:
                seal = origin.seal(label, made_from or "")
                if seal.split()[:words] == note.split()[:words]:
                    return origin
        return cls.UNKNOWN
