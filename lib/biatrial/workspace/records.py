"""What is stored about each scan."""

import json
import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from biatrial.datasets.manifest import Entry, Split
from biatrial.volumes.files import suffix_of
from biatrial.volumes.formats.stored import DETACHED
from biatrial.volumes.grid import Grid
from biatrial.volumes.volume import LabelMap

DEFAULT_SITE = "default"


@dataclass(frozen=True)
class ScanRecord:
    """A row of the `scans` table."""

    #: What its labels hang on. It never changes, and means nothing.
    key: str
    #: What people and clients call it. It follows the file's name.
    id: str
    former_id: str | None
    path: str
    stamp: str
    #: Its file is among the studies.
    present: bool
    #: The digest, checksum and geometry are those of the file as it is now.
    verified: bool
    #: Of the voxels alone, as in a model's lineage.
    digest: str | None
    #: Of the file.
    checksum: str | None
    geometry: str | None
    #: Why the file cannot be read.
    error: str | None
    #: Why it may not be the LGE of its study.
    doubt: str
    #: The key of its row in the manifest.
    table_row: str | None
    #: Empty where nobody has named the patient.
    patient_name: str
    site: str
    split: str
    details: str
    #: Its patient is kept for testing.
    locked: bool
    #: The side of the split that it was put on at its first submission.
    held_out: bool | None
    set_aside: str | None
    holder: str | None
    held_until: float

    @property
    def patient(self) -> str:
        """A scan whose patient has no name is a patient of its own."""
        return self.patient_name or self.id

    @property
    def entry(self) -> Entry:
        """Its row in a manifest."""
        split = Split.TEST if self.locked else Split(self.split)
        return Entry(self.patient, self.site, split, json.loads(self.details))

    @property
    def is_one_file(self) -> bool:
        """Whether clients can be given its file as it is."""
        return suffix_of(self.path) not in (None, *DETACHED)

    @property
    def awaits_pick(self) -> bool:
        """Whether it is offered to nobody, as it may be another series. A row settles that."""
        return bool(self.doubt) and self.table_row is None

    @property
    def taken_by(self) -> str | None:
        """Who holds the lease, if it has not expired."""
        return self.holder if self.held_until > time.time() else None

    @cached_property
    def blank(self) -> LabelMap:
        """An empty label on the grid of a scan that has been read. It takes no memory."""
        grid = Grid.from_json(self.geometry or "")
        return LabelMap(np.broadcast_to(np.uint8(0), grid.shape), grid.affine, self.id)
