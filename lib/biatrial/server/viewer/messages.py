"""What the editor and the server send one another. Labels are run-length encoded, in base64."""

import base64
from typing import Any, Self

from pydantic import Base64Bytes, BaseModel, Field

from biatrial.annotation.bases import Marks, Work
from biatrial.annotation.editor import Unsubmitted
from biatrial.annotation.reviewing import Pin
from biatrial.parsing import Strict
from biatrial.server.viewer.dicomweb import Stack
from biatrial.volumes.rle import to_rle
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.checkouts import Base
from biatrial.workspace.revisions import Revision

_LARGEST = 2**31


def encoded(label: LabelMap) -> str:
    """A label or a map, for the editor."""
    return base64.b64encode(to_rle(label)).decode()


class Restored(Strict):
    """The revision or draft that a person has put in place of the label that they were given."""

    revision: int | None = Field(None, gt=0, lt=_LARGEST)
    draft: int | None = Field(None, gt=0, lt=_LARGEST)


class WorkMessage(Strict):
    """A label, with what a person has done to it."""

    label: Base64Bytes
    #: 1 where they painted or erased.
    painted: Base64Bytes
    marks: Marks = Marks()
    restored: Restored | None = None

    @classmethod
    def of(cls, work: Work) -> Self:
        """For the editor."""
        return cls(
            label=base64.b64encode(work.label),
            painted=base64.b64encode(work.painted),
            marks=work.marks,
            restored=Restored(**vars(work.restored)) if work.restored else None,
        )

    @property
    def work(self) -> Work:
        """From the editor."""
        restored = Base(**vars(self.restored)) if self.restored else None
        return Work(self.label, self.painted, self.marks, restored)


class Edits(WorkMessage):
    """An autosave or a submission."""

    #: Of active editing, since the checkout was opened.
    minutes: float = Field(ge=0)
    #: One more than that of the checkout's last message.
    sequence: int = Field(gt=0, lt=_LARGEST)


class UnsubmittedMessage(BaseModel):
    """A person's edits in an earlier checkout."""

    checkout: str
    work: WorkMessage
    saved: float
    minutes: float
    #: What they began from, in a few words.
    source: str
    #: A revision has been submitted since, which going on with them would replace.
    is_stale: bool

    @classmethod
    def of(cls, edits: Unsubmitted) -> Self:
        """For the editor."""
        fields = vars(edits) | {"checkout": edits.checkout.id, "work": WorkMessage.of(edits.work)}
        return cls(**fields)


class RevisionMessage(BaseModel):
    """A submitted label."""

    number: int
    author: str
    created: float
    needs_confirmation: bool

    @classmethod
    def of(cls, revision: Revision) -> Self:
        """For the editor."""
        return cls.model_validate(revision, from_attributes=True)


class StructureMessage(BaseModel):
    """One of the four."""

    value: int
    name: str
    colour: tuple[int, int, int]


class ScanMessage(BaseModel):
    """All that a view needs of a scan but its pixels and its label."""

    id: str
    #: Its StudyInstanceUID under /dicomweb.
    study: str
    shape: tuple[int, int, int]
    #: From indices to DICOM's world, which is LPS.
    affine: list[list[float]]
    #: The first index of the label along each axis, and one past its last.
    box: list[tuple[int, int]]
    window: tuple[float, float]
    #: What its label is, in a few words.
    source: str

    @classmethod
    def of(cls, scan_id: str, stack: Stack, shown: LabelMap, /, **more: Any) -> Self:
        """Framed and windowed on a label."""
        box = stack.box_of(shown)
        return cls(
            id=scan_id,
            study=stack.uid,
            shape=stack.grid.shape,
            affine=stack.grid.affine.tolist(),
            box=[(part.start, part.stop) for part in box],
            window=stack.window_in(box),
            **more,
        )


class BesideMessage(ScanMessage):
    """A scan to look at, beside the one that is open."""

    label: str


class Visit(BaseModel):
    """Another scan of the patient."""

    id: str
    #: The manifest's other columns, such as `timepoint`.
    details: dict[str, str]


class OpenedMessage(ScanMessage):
    """A checkout."""

    site: str
    user: str
    checkout: str
    #: It is a second reading.
    is_blind: bool
    pin: Pin | None
    visits: list[Visit]
    voxel_ml: float
    uncertain_slice: int | None
    structures: list[StructureMessage]
    given: WorkMessage
    resumed: UnsubmittedMessage | None
    others: list[UnsubmittedMessage]
    revisions: list[RevisionMessage]
    notes: list[str]


class Submitted(BaseModel):
    """The reply to a submission."""

    revision: int
    source: str
    revisions: list[RevisionMessage]
    notes: list[str]


class NextScan(BaseModel):
    """The scan to open, and why. It has no ID if none is left."""

    id: str | None = None
    reason: str = ""
