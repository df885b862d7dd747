"""Making a revision of a label: checking it, and comparing it with the draft that it began as."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from biatrial.annotation import splits
from biatrial.annotation.bases import Marks
from biatrial.errors import ApprovedError, ConflictError, LabelError
from biatrial.evaluation.metrics import added_path_mm, dice
from biatrial.evaluation.plausibility import label_flag
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.morphology import Mask
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.checkouts import Base
from biatrial.workspace.drafts import DraftRecord
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.reviews import Decision
from biatrial.workspace.revisions import Provenance, Revision
from biatrial.workspace.workspace import Workspace


@dataclass(frozen=True)
class Submission:
    """A label, and how it came to be."""

    #: On its scan's grid, or on a cropped or reoriented part of it.
    label: LabelMap
    author: str
    base: Base
    #: Run-length encoded; None where that is whatever differs from the draft.
    painted: bytes | None = None
    marks: Marks = Marks()  # noqa: RUF009  (it is frozen)
    minutes: float | None = None


@dataclass(frozen=True)
class Receipt:
    """A stored revision, and what its author should be told."""

    scan: ScanRecord
    revision: Revision
    notes: list[str]


class Submissions:
    """The one way by which a revision is made."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        #: Held from looking at a scan's revisions to adding one.
        self.lock = threading.RLock()
        #: Each is called with a scan after a person has labelled it.
        self.listeners: list[Callable[[ScanRecord], None]] = []

    def store(self, scan: ScanRecord, given: Submission, overrule: bool = True) -> Revision:
        """Add a revision.

        Raises:
            LabelError: if the label is empty or not on the scan's grid. Nothing is stored.
            ConflictError: if, without `overrule`, an untouched draft would replace a correction.
            ApprovedError: if the scan's label is approved.
        """
        label = given.label.placed_on(scan.blank.grid)
        if label.is_empty:
            raise LabelError(
                f"{label.name}: the label is empty. Draw the atria, or set the scan aside."
            )
        revisions = self._workspace.revisions
        provenance = self._compared(scan, replace(given, label=label))
        with self.lock:
            earlier, review = revisions.latest(scan), self._workspace.reviews.standing(scan)
            if scan.key in review and review[scan.key].decision == Decision.APPROVED:
                raise ApprovedError(
                    f"{scan.id}: {review[scan.key].reviewer} has approved its label, which is "
                    "locked. Ask a reviewer to reopen it."
                )
            if provenance.accepted and earlier and not earlier.accepted and not overrule:
                raise ConflictError(
                    f"{scan.id}: this is the model's draft, unchanged, and {earlier.author} has "
                    "already corrected the scan. Load that label and edit it, or set `overrule`."
                )
            splits.settle_side(self._workspace.scans, scan)
            return revisions.add(scan, label, provenance, given.painted)

    def repeats(self, scan: ScanRecord, given: Submission, revision: Revision | None) -> bool:
        """Whether a submission is a revision over again, as it is when the reply was lost."""
        if revision is None or revision.author != given.author:
            return False
        review = self._workspace.reviews.standing(scan).get(scan.key)
        if review and review.decision == Decision.RETURNED:  # they stand by it, which is an answer
            return False
        stored = self._workspace.revisions.read(scan, revision)
        return np.array_equal(stored.voxels, given.label.placed_on(stored.grid).voxels)

    def acknowledge(self, scan: ScanRecord, revision: Revision, label: LabelMap) -> Receipt:
        """End the author's lease, and say what will become of their label."""
        self._workspace.leases.release(scan, revision.author)
        for listener in self.listeners:
            listener(scan)
        notes = []
        if revision.accepted:
            notes.append("The draft was accepted unchanged, so the model will not learn from it.")
        if missing := [structure.title for structure in label.missing]:
            notes.append(f"Left empty, and so taken as not labelled: {', '.join(missing)}.")
        if revision.needs_confirmation:
            notes.append(f"It is kept out of training until it is confirmed: {revision.flag}.")
        return Receipt(scan, revision, notes)

    def confirm(self, scan_id: str, number: int) -> None:
        """Let a flagged label into training, if it is still the scan's newest."""
        scan = self._workspace.scans.verified(scan_id)
        with self.lock:
            self._workspace.revisions.confirm(self.require_newest(scan, number))

    def require_newest(self, scan: ScanRecord, number: int) -> Revision:
        """A revision that a person has looked at.

        Raises:
            ConflictError: if another has replaced it since.
        """
        revision, newest = (self._workspace.revisions.get(scan, n) for n in (number, None))
        if newest.number != number:
            raise ConflictError(
                f"{scan.id}: revision {newest.number}, by {newest.author}, has replaced this "
                "label, and is the one that counts. Reload to see it."
            )
        return revision

    def _compared(self, scan: ScanRecord, given: Submission) -> Provenance:
        """With its base's draft; but a label that is any draft, unchanged, came from that one."""
        drafts, label, base = self._workspace.drafts, given.label, given.base
        made = Provenance(
            given.author, given.minutes, base.revision, marks=given.marks.model_dump_json()
        )
        handed_out = [draft for draft in drafts.handed_out(scan) if draft.file]
        own: tuple[DraftRecord, LabelMap] | None = None
        for draft in sorted(handed_out, key=lambda draft: draft.id != base.draft):
            drafted = drafts.read(scan, draft)
            if all(np.array_equal(*pair) for pair in _masks(label, drafted)):
                made = replace(made, draft=draft.id, draft_origin=draft.origin)
                return replace(made, accepted=True, dice=1.0, added_path_mm=0.0)
            own = (draft, drafted) if draft.id == base.draft else own
        if own is None:
            return replace(made, flag=label_flag(label, None))
        draft, drafted = own
        pairs = _masks(label, drafted)
        return replace(
            made,
            draft=draft.id,
            draft_origin=draft.origin,
            dice=float(np.mean([dice(*pair) for pair in pairs])),
            added_path_mm=sum(added_path_mm(*pair, label.grid) for pair in pairs),
            flag=label_flag(label, drafted),
        )


def _masks(label: LabelMap, draft: LabelMap) -> list[tuple[Mask, Mask]]:
    """The draft's and the label's, for each structure that is labelled."""
    box = bounding_box(label.voxels | draft.voxels)
    drawn, drafted = label.voxels[box], draft.voxels[box]
    return [(drafted == s, drawn == s) for s in Structure if s not in label.missing]
