"""What an edit begins from: a draft or a revision, with all that a person had done to it."""

from dataclasses import dataclass

import numpy as np

from biatrial.anatomy.description import Anatomy, Opening, Plane
from biatrial.anatomy.openings import describe
from biatrial.annotation.drafter import Drafter
from biatrial.errors import NoAtriaError
from biatrial.parsing import Strict
from biatrial.volumes.morphology import Mask
from biatrial.volumes.rle import from_rle, to_rle
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.checkouts import Base
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.revisions import Revision
from biatrial.workspace.workspace import Workspace


class Marks(Strict):
    """What a person has said of a label, besides its voxels."""

    #: The planes in which they have called it right.
    planes: tuple[Plane, ...] = ()
    #: Its openings, once they have moved one.
    anatomy: Anatomy | None = None
    #: Which of those they moved, added or closed themselves. None means all.
    placed: tuple[Opening, ...] | None = None

    def anatomy_of(self, label: LabelMap) -> Anatomy | None:
        """Theirs, and the others as the label has them now, since they may have edited it since."""
        if self.anatomy is None or self.placed is None:
            return self.anatomy
        fields = {}
        for field, found in describe(label):
            fields[field] = {name: at for name, at in found.items() if name not in self.placed}
            theirs = getattr(self.anatomy, field)
            fields[field] |= {name: theirs[name] for name in self.placed if name in theirs}
        return Anatomy(**fields)


@dataclass(frozen=True)
class Work:
    """A label under a person's hand. Both arrays are run-length encoded."""

    label: bytes
    #: 1 where they painted or erased, whether or not that changed the voxel.
    painted: bytes
    marks: Marks
    #: Set where they have restored another label in place of the one that they were given.
    restored: Base | None = None


class Bases:
    """Chooses and reads them."""

    def __init__(self, workspace: Workspace, drafter: Drafter) -> None:
        self._workspace = workspace
        self._drafter = drafter

    def fresh(self, scan: ScanRecord) -> Base:
        """The served model's draft, which is kept from now on.

        Raises:
            NoAtriaError: if there is none.
        """
        while not self._workspace.drafts.hand_out(draft := self._drafter.draft(scan)):
            pass  # a newer model's draft has just replaced it
        if draft.failure:
            raise NoAtriaError(draft.failure)
        return Base(draft=draft.id)

    def fresh_or_nothing(self, scan: ScanRecord) -> Base:
        """The served model's draft, if it can make one."""
        try:
            return self.fresh(scan)
        except NoAtriaError:
            return Base()

    def assumed(self, scan: ScanRecord) -> Base:
        """For a label from somebody who was given nothing: the last draft that anybody was."""
        drafts = [draft for draft in self._workspace.drafts.handed_out(scan) if draft.file]
        return Base(draft=drafts[0].id) if drafts else self.fresh_or_nothing(scan)

    def title(self, scan: ScanRecord, base: Base) -> str:
        """What it is, in a few words."""
        if base.revision:
            return self._workspace.revisions.get(scan, base.revision).title
        if base.draft:
            return f"Draft by {self._workspace.drafts.get(scan, base.draft).origin}"
        return "No draft"

    def label(self, scan: ScanRecord, base: Base) -> LabelMap:
        """Its voxels, on the scan's grid."""
        revisions, drafts = self._workspace.revisions, self._workspace.drafts
        if base.revision:
            return revisions.read(scan, revisions.get(scan, base.revision))
        return drafts.read(scan, drafts.get(scan, base.draft)) if base.draft else scan.blank

    def painted(self, scan: ScanRecord, base: Base, label: LabelMap) -> Mask:
        """What people had painted in it, given its `label`."""
        if not base.revision:
            return np.zeros_like(label.voxels, bool)
        revisions = self._workspace.revisions
        if stored := revisions.painted(revisions.get(scan, base.revision)):
            return from_rle(stored, label).placed_on(label.grid).voxels > 0
        return self.unlike_draft(scan, base, label)

    def unlike_draft(self, scan: ScanRecord, base: Base, label: LabelMap) -> Mask:
        """What counts as painted where nothing has said what was."""
        return label.voxels != self.label(scan, Base(draft=base.draft)).placed_on(label.grid).voxels

    def marks(self, scan: ScanRecord, base: Base) -> Marks:
        """They are places in the patient, so they do not outlive a correction of the header."""
        revision = base.revision and self._workspace.revisions.get(scan, base.revision)
        if revision and revision.geometry == scan.geometry:
            return Marks.model_validate_json(revision.marks)
        return Marks()

    def work(self, scan: ScanRecord, base: Base, label: LabelMap | None = None) -> Work:
        """All of it, for the editor. `label` spares reading it again."""
        label = label or self.label(scan, base)
        painted = mask_rle(self.painted(scan, base, label), label)
        return Work(to_rle(label), painted, self.marks(scan, base))


def base_of(revision: Revision) -> Base:
    """What an edit of a revision begins from."""
    return Base(revision.number, revision.draft)


def mask_rle(mask: Mask, like: LabelMap) -> bytes:
    """A mask on a label's grid, run-length encoded."""
    return to_rle(like.with_voxels(mask.view(np.uint8)))
