"""Annotating in 3D Slicer, or any client that sends a label and nothing of its history.

The server notes what each person was last given, and takes what differs from that as their work.
"""

import threading
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path

import numpy as np

from biatrial.annotation.bases import Bases, base_of, mask_rle
from biatrial.annotation.drafter import Drafter
from biatrial.annotation.mirroring import Mirroring
from biatrial.annotation.submissions import Receipt, Submission, Submissions
from biatrial.editing.history import History, Request
from biatrial.errors import NoAtriaError
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.checkouts import Base, Checkout
from biatrial.workspace.drafts import DraftRecord
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.users import ANONYMOUS
from biatrial.workspace.workspace import Workspace

_REMEMBERED = 4


class Clients:
    """Handing out labels, using the tools on them, and taking them back."""

    def __init__(
        self,
        workspace: Workspace,
        drafter: Drafter,
        bases: Bases,
        submissions: Submissions,
        mirroring: Mirroring,
    ) -> None:
        self._workspace = workspace
        self._drafter = drafter
        self._bases = bases
        self._submissions = submissions
        self._mirroring = mirroring
        self._lock = threading.Lock()
        self._histories: OrderedDict[tuple[str, Base, str | None], History] = OrderedDict()

    def draft(self, scan_id: str, user: str) -> tuple[DraftRecord, Path]:
        """Give a person the served model's draft, even of a scan that is labelled.

        Raises:
            NoAtriaError: if there is none.
        """
        scan, drafts = self._mirroring.synchronised(scan_id), self._workspace.drafts
        base = self._bases.fresh(scan)
        self._workspace.checkouts.add(scan, user, base, seen=0, in_viewer=False)
        draft = drafts.get(scan, base.draft or 0)
        return draft, drafts.file(scan, draft)

    def label(self, scan_id: str, user: str, or_draft: bool = False) -> Path:
        """Give a person the newest revision; with `or_draft`, the draft if there is none."""
        scan, revisions = self._mirroring.synchronised(scan_id), self._workspace.revisions
        if or_draft and not revisions.latest(scan):
            return self.draft(scan_id, user)[1]
        revision = revisions.get(scan)
        self._workspace.checkouts.add(scan, user, base_of(revision), revision.number, False)
        return revisions.file(scan, revision)

    def submit(
        self,
        scan_id: str,
        user: str,
        label: LabelMap,
        minutes: float | None = None,
        overrule: bool = False,
    ) -> Receipt:
        """Store a label as the scan's newest revision. See `Submissions.store`.

        Such a client cannot be asked to choose, so a revision that the person has not seen is
        replaced, and they are told.
        """
        scan = self._mirroring.synchronised(scan_id)
        label = label.placed_on(scan.blank.grid)
        checkout = self._checkout_of(scan, user, label)
        history = self._history(scan, checkout)
        painted = mask_rle(history.painted_in(label), label)
        given = Submission(label, user, checkout.base, painted, minutes=minutes)
        with self._submissions.lock:
            revision = earlier = self._workspace.revisions.latest(scan)
            if revision is None or not self._submissions.repeats(scan, given, revision):
                revision = self._submissions.store(scan, given, overrule)
            after = self._workspace.checkouts.add(
                scan, user, base_of(revision), revision.number, False
            )
        if lost := history.lost_from(label):  # so that the advice below can be followed
            self._remember(scan, after, history)
        receipt = self._submissions.acknowledge(scan, revision, label)
        notes = []
        if earlier and earlier.number not in (revision.number, checkout.seen):
            notes.append(
                f"{earlier.author} had already labelled this scan. "
                f"That is kept, as revision {earlier.number}."
            )
        if lost:
            counts = " and ".join(f"{count} voxels of the {s.title}" for s, count in lost.items())
            notes.append(
                f"Part of a tool's edit is not in this label: {counts}, which lay in another "
                "segment. To keep it, run that tool on every segment, from the last in the list "
                "to the first, and submit again."
            )
        return replace(receipt, notes=[*notes, *receipt.notes])

    def edit(self, scan_id: str, user: str, request: Request, refine: bool) -> LabelMap:
        """Refine a person's label, or else click on it."""
        scan = self._workspace.scans.verified(scan_id)
        checkout = self._checkout_of(scan, user, request.label)
        if checkout.base == Base():
            raise NoAtriaError(f"{scan.id}: it has no draft to correct. Submit a label first.")
        history = self._history(scan, checkout)
        if refine:
            history = history.refined(request, self._drafter.refiner(scan))
        else:
            history = history.clicked(request, self._workspace.scans.read(scan))
        self._remember(scan, checkout, history)
        return history.label

    def _remember(self, scan: ScanRecord, checkout: Checkout, history: History) -> None:
        with self._lock:
            self._histories[key := (checkout.id, checkout.base, scan.geometry)] = history
            self._histories.move_to_end(key)
            if len(self._histories) > _REMEMBERED:
                self._histories.popitem(last=False)

    def _checkout_of(self, scan: ScanRecord, user: str, label: LabelMap) -> Checkout:
        """Without logins, Slicer does not say who it is when it downloads a label.

        So a later download may be anybody's. It is taken as theirs if their label is nearer to it.
        """
        checkouts = self._workspace.checkouts
        names = (user,) if self._workspace.users.logins_on else (user, ANONYMOUS)
        given = [each for each in checkouts.outside_viewer(scan) if each.user in names]
        if not given:
            return checkouts.add(scan, user, self._bases.assumed(scan), 0, in_viewer=False)
        if given[-1].user == user:
            return given[-1]

        def unlike(checkout: Checkout) -> int:
            had = self._history(scan, checkout).label
            return int(np.count_nonzero(label.placed_on(had.grid).voxels != had.voxels))

        own = given[0] if given[0].user == user else None
        if own and unlike(own) <= unlike(given[-1]):
            return own
        return checkouts.add(scan, user, given[-1].base, own.seen if own else 0, in_viewer=False)

    def _history(self, scan: ScanRecord, checkout: Checkout) -> History:
        if history := self._histories.get((checkout.id, checkout.base, scan.geometry)):
            return history
        label = self._bases.label(scan, checkout.base)
        return History.begun(label, self._bases.painted(scan, checkout.base, label))
