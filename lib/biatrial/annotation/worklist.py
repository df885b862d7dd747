"""Where each scan stands, and who has it."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

import numpy as np
from numpy.typing import NDArray

from biatrial.annotation.drafter import Drafter
from biatrial.annotation.embedding import UNFAMILIAR_DISTANCE, distance
from biatrial.annotation.mirroring import Mirroring
from biatrial.datasets.manifest import Split
from biatrial.errors import (
    ApprovedError,
    ArchiveError,
    BiatrialError,
    ConflictError,
    NotFoundError,
    VolumeFileError,
)
from biatrial.workspace.drafts import DraftRecord
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.reviews import Decision, Review
from biatrial.workspace.revisions import Revision
from biatrial.workspace.workspace import Workspace

_UNFAMILIAR = "Its resolution, noise or contrast is unlike any scan the model learned from."
_TO_PICK = "It is not offered as the next scan: open it yourself if it is the one."
_REPLACED = "The scan's file has changed since it was labelled, so that label is not used."
_LATE_VALIDATION = (
    "It is marked `validation`, and is no longer learned from. But the served model has learned "
    "from it already, so it cannot judge that model or its children."
)

logger = logging.getLogger(__name__)


class State(StrEnum):
    """A scan's place in the work."""

    NEW = "new"
    DRAFTED = "drafted"
    TAKEN = "taken"
    CORRECTED = "corrected"
    RETURNED = "returned"
    APPROVED = "approved"
    SET_ASIDE = "set aside"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class ScanStatus:
    """A scan with its newest revision and the served model's draft, where they exist."""

    scan: ScanRecord
    revision: Revision | None
    draft: DraftRecord | None
    #: It has a label in `labels/final` that has yet to be taken in.
    outside_label: bool
    #: What it looks like, from any draft of it.
    embedding: NDArray[np.float32] | None
    #: What a person should know that the rest does not show, in sentences.
    remarks: tuple[str, ...] = ()
    #: The last decision on its newest revision.
    review: Review | None = None

    @property
    def labelled(self) -> bool:
        """Whether it has a label."""
        return self.outside_label or self.revision is not None

    @property
    def state(self) -> State:
        """The one word for it."""
        if self.scan.set_aside is not None:
            return State.SET_ASIDE
        if self.scan.error is not None:
            return State.UNREADABLE
        if self.review and self.review.decision != Decision.REOPENED:
            return State(self.review.decision)
        if self.labelled:
            return State.CORRECTED
        if self.scan.taken_by is not None:
            return State.TAKEN
        return State.DRAFTED if self.draft and not self.draft.failure else State.NEW

    @property
    def pinned(self) -> tuple[int, int, int] | None:
        """The voxel, in LPS order, that a reviewer's comment is about."""
        return json.loads(self.review.place) if self.review and self.review.place else None

    @property
    def notes(self) -> list[str]:
        """All that a person should know about it, in sentences."""
        notes = [self.scan.error]
        if self.review and self.review.decision == Decision.RETURNED:
            where = f", at slice {place[2] + 1}" if (place := self.pinned) else ""
            notes.append(f"{self.review.reviewer} has returned it{where}: {self.review.comment}")
        if self.revision and self.revision.needs_confirmation:
            flag = self.revision.flag
            notes.append(f"The label is kept out of training until it is confirmed: {flag}.")
        if self.draft and not self.labelled:
            notes += [self.draft.failure, self.draft.warning]
        return [*filter(None, notes), *self.remarks]


@dataclass(frozen=True)
class Choice:
    """The scan that a strategy offers, and why."""

    scan_id: str
    reason: str = ""


class Worklist:
    """The scans, their leases, and setting them aside."""

    def __init__(
        self, workspace: Workspace, drafter: Drafter, mirroring: Mirroring, lease_minutes: float
    ) -> None:
        self._workspace = workspace
        self._drafter = drafter
        self._mirroring = mirroring
        self._lease_seconds = lease_minutes * 60

    def all(self) -> list[ScanStatus]:
        """Every scan, in order of ID."""
        return self._statuses(self._workspace.scans.all(), self._workspace.revisions.newest())

    def one(self, scan_id: str) -> ScanStatus:
        """One scan."""
        scan = self._workspace.scans.get(scan_id)
        revision = self._workspace.revisions.latest(scan)
        return self._statuses([scan], {scan.key: revision} if revision else {}, only=scan)[0]

    def lease_next(
        self, choose: Callable[[], Choice | None], user: str
    ) -> tuple[ScanStatus, str] | None:
        """Lease the scan that a strategy chooses. It chooses again if that one cannot be had."""
        tried = set()
        while (choice := choose()) and choice.scan_id not in tried:
            tried.add(choice.scan_id)
            if self._lease(choice.scan_id, user):
                return self.one(choice.scan_id), choice.reason
        statuses = self.all()
        taken = sum(status.state is State.TAKEN for status in statuses)
        cause = f"all are labelled or set aside, but for {taken} taken"
        if doubted := sum(s.scan.awaits_pick and not s.labelled for s in statuses):
            cause += f" and {doubted} series to pick among on the worklist"
        logger.info("There is no scan to offer: %s.", cause if statuses else "the folder has none")
        return None

    def hold(self, scan: ScanRecord, user: str) -> None:
        """Take a scan that a person is working on, or renew their lease."""
        self._workspace.leases.take(scan, user, self._lease_seconds, renew=True)

    def release(self, scan_id: str, holder: str | None) -> None:
        """Give a scan back, which puts it behind the others; with no `holder`, whoever has it."""
        self._workspace.leases.release(self._workspace.scans.get(scan_id), holder)

    def set_aside(self, scan_id: str, reason: str | None) -> None:
        """Keep a scan from being offered or learned from; with no reason, bring it back."""
        scans = self._workspace.scans
        try:
            scan = scans.verified(scan_id)
        except VolumeFileError:
            scan = scans.get(scan_id)
        if reason is not None and self.one(scan.id).state is State.APPROVED:
            raise ApprovedError(f"{scan.id}: its label is approved. Ask a reviewer to reopen it.")
        scans.set_aside(scan, reason)
        self._workspace.leases.release(scan)

    def _lease(self, scan_id: str, user: str) -> bool:
        scans, leases = self._workspace.scans, self._workspace.leases
        try:
            if not leases.take(guess := scans.get(scan_id), user, self._lease_seconds):
                return False
        except NotFoundError, ConflictError:
            return False
        try:
            scan = self._mirroring.synchronised(scan_id)
        except BiatrialError as error:
            leases.release(guess, user)
            if isinstance(error, ArchiveError):
                raise
            return False
        # Reading it may show that it is a labelled scan under a new name.
        if scan.key != guess.key and self.one(scan_id).state is not State.TAKEN:
            leases.release(scan, user)
            return False
        return True

    def _statuses(
        self, scans: list[ScanRecord], newest: dict[str, Revision], only: ScanRecord | None = None
    ) -> list[ScanStatus]:
        workspace = self._workspace
        origins, drafts = self._drafter.origins(scans), workspace.drafts.current(only)
        embeddings, reviews = workspace.drafts.embeddings(only), workspace.reviews.standing(only)
        outside, refused = self._mirroring.outside(only.id if only else None)
        replaced = {scan.id for scan in workspace.scans.gone(labelled=True)}
        current, held = workspace.versions.serving()
        learned = cache(workspace.versions.learned_from)

        @cache
        def familiar(version: int) -> NDArray[np.float32]:
            known = workspace.drafts.embeddings_learned_by(version)
            return np.array([np.frombuffer(each, np.float32) for each in known])

        def status(scan: ScanRecord) -> ScanStatus:
            stored, version = embeddings.get(scan.key), held.get(scan.site, current)
            embedding = np.frombuffer(stored, np.float32) if stored else None
            remarks = [refused[scan.id]] if scan.id in refused else []
            if workspace.archive and (reason := workspace.archive.unsent.get(scan.key)):
                remarks.append(f"Its label has not reached the archive, and is kept. {reason}")
            if scan.key not in newest:
                if scan.awaits_pick:
                    remarks.append(f"{scan.doubt} {_TO_PICK}")
                if scan.id in replaced:
                    remarks.append(_REPLACED)
                if embedding is not None and _is_unfamiliar(embedding, familiar(version)):
                    remarks.append(_UNFAMILIAR)
            if scan.split == Split.VALIDATION and scan.digest in learned(version):
                remarks.append(_LATE_VALIDATION)
            draft = drafts.get((scan.key, origins[scan.id]))
            revision = newest.get(scan.key)
            return ScanStatus(
                scan,
                revision,
                draft,
                scan.id in outside,
                embedding,
                tuple(remarks),
                reviews.get(scan.key),
            )

        return list(map(status, scans))


def _is_unfamiliar(embedding: NDArray[np.float32], known: NDArray[np.float32]) -> bool:
    return len(known) > 0 and distance(embedding, known) > UNFAMILIAR_DISTANCE
