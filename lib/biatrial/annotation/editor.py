"""Annotating in the viewer. Every edit names its checkout, so nothing about it is guessed."""

import time
from dataclasses import dataclass, replace

from biatrial.annotation.access import BLIND, Access
from biatrial.annotation.bases import Bases, Marks, Work, base_of, mask_rle
from biatrial.annotation.drafter import Drafter
from biatrial.annotation.mirroring import Mirroring
from biatrial.annotation.rereading import Rereading
from biatrial.annotation.submissions import Submission, Submissions
from biatrial.annotation.worklist import State, Worklist
from biatrial.editing.history import Refiner
from biatrial.errors import ConflictError, NotFoundError
from biatrial.volumes.rle import check_rle, from_rle
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.checkouts import Autosave, Base, Checkout
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.revisions import Revision
from biatrial.workspace.workspace import Workspace

_SECOND_READING_KEPT = "Your second reading is kept beside the first, and does not replace it."


@dataclass(frozen=True)
class Unsubmitted:
    """Edits that a person has in another checkout."""

    checkout: Checkout
    work: Work
    saved: float
    minutes: float
    #: What they began from, in a few words.
    source: str
    #: Somebody has submitted a revision since.
    is_stale: bool


@dataclass(frozen=True)
class Opened:
    """A new checkout, and all that its person should see."""

    scan: ScanRecord
    checkout: Checkout
    source: str
    #: What they are given, as voxels and as work.
    label: LabelMap
    given: Work
    #: Their earlier edits of that, which this checkout goes on from.
    resumed: Unsubmitted | None
    others: list[Unsubmitted]
    revisions: list[Revision]
    notes: list[str]
    uncertain_slice: int | None


@dataclass(frozen=True)
class Saved:
    """What a person is told of their submission."""

    revision: int
    source: str
    revisions: list[Revision]
    notes: list[str]


class Editor:
    """Opening, autosaving and submitting."""

    def __init__(
        self,
        workspace: Workspace,
        bases: Bases,
        submissions: Submissions,
        mirroring: Mirroring,
        worklist: Worklist,
        rereading: Rereading,
        drafter: Drafter,
    ) -> None:
        self._drafter = drafter
        self._rereading = rereading
        self._workspace = workspace
        self._checkouts = workspace.checkouts
        self._bases = bases
        self._submissions = submissions
        self._mirroring = mirroring
        self._worklist = worklist

    def open(
        self, scan_id: str, user: str, resume: str | None = None, despite: int | None = None
    ) -> Opened:
        """Take a scan, with the person's newest edits of it unless it has been labelled since.

        Args:
            scan_id: the scan.
            user: who opens it.
            resume: the checkout whose edits come first: the one that this tab had.
            despite: a newer revision that the person has seen, and means to replace with those.
        """
        earlier = self._checkouts.find(resume)
        earlier = earlier if earlier and earlier.user == user else None
        scan = self._mirroring.synchronise(self._scan_for(scan_id, earlier))
        if reading := self._workspace.second_readings.pending(user).get(scan.key):
            return self._opened_blind(scan, user, self._rereading.base_for(scan, reading), earlier)
        self._worklist.hold(scan, user)
        revisions = self._workspace.revisions.of(scan)
        newest = revisions[-1].number if revisions else 0
        found = self._unsubmitted(scan, user, newest, earlier)
        resumed = found[0] if found and (not found[0].is_stale or despite == newest) else None
        parent = resumed.checkout if resumed else None
        if parent:
            base = parent.base
        else:
            base = base_of(revisions[-1]) if revisions else self._bases.fresh_or_nothing(scan)
        checkout = self._checkouts.add(scan, user, base, newest, in_viewer=True, parent=parent)

        status, label = self._worklist.one(scan.id), self._bases.label(scan, base)
        notes, uncertain = status.notes, status.draft.uncertain_slice if status.draft else None
        if status.scan.taken_by not in (None, user):
            notes.append(f"{status.scan.taken_by} is working on this scan too.")
        if status.state is State.APPROVED:
            notes.append("This label is approved. It is locked until a reviewer reopens it.")
        if scan.set_aside is not None:
            notes.append(f"This scan is set aside: {scan.set_aside}")
        return Opened(
            scan,
            checkout,
            self._bases.title(scan, base),
            label,
            self._bases.work(scan, base, label),
            resumed,
            [each for each in found if each is not resumed],
            revisions,
            notes,
            status.pinned[2] if status.pinned else uncertain,
        )

    def autosave(
        self, checkout_id: str, user: str, work: Work, minutes: float, sequence: int
    ) -> None:
        """Keep work in progress, even if its scan's file has gone, and renew the lease."""
        checkout = self._own(checkout_id, user)
        scan = self._workspace.scans.stored(checkout.scan)
        self._check(scan, work)
        if work.restored and checkout.blind:
            raise ConflictError(f"{scan.id}: {BLIND}")
        restored = work.restored or Base()
        autosave = Autosave(
            checkout.id, time.time(), minutes, work.label, work.painted,
            work.marks.model_dump_json(), restored.revision, restored.draft,
        )  # fmt: skip
        if self._checkouts.save(autosave, sequence) and not checkout.blind:
            self._worklist.hold(scan, user)

    def drop(self, checkout_id: str, user: str) -> None:
        """Offer a checkout's edits no more."""
        self._checkouts.supersede(self._own(checkout_id, user))

    def submit(
        self, checkout_id: str, user: str, work: Work, minutes: float, sequence: int
    ) -> Saved:
        """Store the work as a revision, from which the checkout then goes on.

        Raises:
            ConflictError: if the scan has a revision that the person has not seen. Their edits are
                kept, and opening the scan again lets them choose.
        """
        self.autosave(checkout_id, user, work, minutes, sequence)
        scan = self._workspace.scans.by_key(self._own(checkout_id, user).scan)
        revisions, label = self._workspace.revisions, from_rle(work.label, scan.blank)
        if (checkout := self._own(checkout_id, user)).blind:
            self._rereading.store(scan, user, work, checkout.base, minutes)
            self._checkouts.submitted(checkout, checkout.base, sequence, 0)
            return Saved(1, f"Second reading, by {user}", [], [_SECOND_READING_KEPT])
        if scan.key in self._workspace.second_readings.pending(user):
            raise ConflictError(f"{scan.id}: {BLIND} Reload the page.")
        with self._submissions.lock:
            self._mirroring.synchronise(scan)
            checkout, newest = self._own(checkout_id, user), revisions.latest(scan)
            spent = max(minutes - checkout.submitted_minutes, 0)
            base = work.restored or checkout.base
            given = Submission(label, user, base, work.painted, work.marks, spent)
            own = (
                revisions.get(scan, checkout.revision)
                if checkout.revision == checkout.seen > 0
                else None
            )
            if own and self._is_stored_as(scan, given, own):
                revision = own
            elif newest and newest.number != checkout.seen:
                raise ConflictError(
                    f"{scan.id}: {newest.author} has submitted revision {newest.number} since you "
                    "opened it. Look at both, and choose."
                )
            else:
                revision = self._submissions.store(scan, given)
            self._checkouts.submitted(checkout, base_of(revision), sequence, minutes)
        notes = self._submissions.acknowledge(scan, revision, label).notes
        return Saved(revision.number, revision.title, revisions.of(scan), notes)

    def earlier(self, scan_id: str, revision: int | None) -> Work:
        """A revision or, with no number, the served model's draft, ready to be restored."""
        scan = self._workspace.scans.verified(scan_id)
        if revision is None:
            base = self._bases.fresh(scan)
        else:
            base = base_of(self._workspace.revisions.get(scan, revision))
        return replace(self._bases.work(scan, base), restored=base)

    def refiner(self, scan: ScanRecord, user: str) -> Refiner:
        """For a second reader, it has not learned the first label either."""
        is_blind = scan.key in self._workspace.second_readings.pending(user)
        return self._drafter.refiner(
            scan, (self._rereading.naive_version(scan) or 1) if is_blind else None
        )

    def _opened_blind(
        self, scan: ScanRecord, user: str, base: Base, earlier: Checkout | None
    ) -> Opened:
        found = self._unsubmitted(scan, user, 0, earlier, blind=True)
        resumed = found[0] if found else None
        parent = resumed.checkout if resumed else None
        base = parent.base if parent else base
        checkout = self._checkouts.add(scan, user, base, 0, True, parent, blind=True)
        label, source = self._bases.label(scan, base), self._bases.title(scan, base)
        work = self._bases.work(scan, base, label)
        return Opened(scan, checkout, source, label, work, resumed, found[1:], [], [BLIND], None)

    def _scan_for(self, scan_id: str, earlier: Checkout | None) -> ScanRecord:
        """A tab that is reloaded follows its scan to a new name."""
        scans = self._workspace.scans
        try:
            return scans.verified(scan_id)
        except NotFoundError:
            if earlier and scans.stored(earlier.scan).former_id == scan_id:
                return scans.by_key(earlier.scan)
            raise

    def _own(self, checkout_id: str, user: str) -> Checkout:
        checkout = self._checkouts.get(checkout_id)
        if checkout.user != user:
            raise ConflictError(
                f"{checkout.user} opened this scan, but {user} is now signed in to this browser. "
                f"Sign in as {checkout.user} again to go on."
            )
        if not Access.of(self._workspace, user).sees_scan(
            self._workspace.scans.stored(checkout.scan)
        ):
            raise NotFoundError("This scan is no longer among yours.")
        return checkout

    def _check(self, scan: ScanRecord, work: Work) -> None:
        check_rle(work.label, scan.blank)
        check_rle(work.painted, scan.blank)
        if work.restored and work.restored.revision:
            self._workspace.revisions.get(scan, work.restored.revision)
        if work.restored and work.restored.draft:
            self._workspace.drafts.get(scan, work.restored.draft)

    def _is_stored_as(self, scan: ScanRecord, given: Submission, revision: Revision) -> bool:
        painted = self._workspace.revisions.painted(revision)
        return (
            painted in (None, given.painted)
            and given.marks == Marks.model_validate_json(revision.marks)
            and self._submissions.repeats(scan, given, revision)
        )

    def _unsubmitted(
        self,
        scan: ScanRecord,
        user: str,
        newest: int,
        earlier: Checkout | None,
        blind: bool = False,
    ) -> list[Unsubmitted]:
        """A person's edits of a scan: this tab's first, and then the newest."""
        checkouts = self._checkouts.with_edits(scan, user, blind)
        if earlier and (earlier.scan, earlier.blind) == (scan.key, blind):
            if earlier.sequence == 0:  # it went on from another's edits, and has added nothing
                earlier = next((each for each in checkouts if each.id == earlier.parent), earlier)
            checkouts = [earlier, *(each for each in checkouts if each.id != earlier.id)]
        found = []
        for checkout in checkouts:
            if (autosave := self._checkouts.autosave_of(checkout)) is None:
                continue
            work, is_stale = self._work_in(scan, checkout, autosave), checkout.seen != newest
            given = self._bases.work(scan, checkout.base)
            if work == given or (is_stale and work.label == given.label):
                self._checkouts.supersede(checkout)
            else:
                minutes = max(autosave.minutes - checkout.submitted_minutes, 0)
                source = self._bases.title(scan, work.restored or checkout.base)
                found.append(Unsubmitted(checkout, work, autosave.saved, minutes, source, is_stale))
        return found

    def _work_in(self, scan: ScanRecord, checkout: Checkout, autosave: Autosave) -> Work:
        if (painted := autosave.painted) is None:
            label = from_rle(autosave.label, scan.blank)
            painted = mask_rle(self._bases.unlike_draft(scan, checkout.base, label), label)
        restored = Base(autosave.restored_revision, autosave.restored_draft)
        marks = Marks.model_validate_json(autosave.marks)
        return Work(autosave.label, painted, marks, restored if restored != Base() else None)
