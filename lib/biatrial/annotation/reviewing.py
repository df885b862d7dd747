"""Review: seeing a scan's readings over one another, and approving or returning its label."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from biatrial.annotation.access import Access
from biatrial.annotation.bases import Bases
from biatrial.annotation.mirroring import Mirroring
from biatrial.annotation.submissions import Submissions
from biatrial.annotation.worklist import ScanStatus, State, Worklist
from biatrial.errors import BiatrialError, ConflictError, NotFoundError
from biatrial.evaluation.comparison import comparison_png, differing_slices
from biatrial.volumes.grid import Box, bounding_box
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.checkouts import Base
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.reviews import Decision, Review
from biatrial.workspace.revisions import Revision
from biatrial.workspace.workspace import Workspace

_MARGIN_MM = 15


@dataclass(frozen=True)
class Step:
    """Something that a person did to a scan."""

    time: float
    by: str
    what: str


@dataclass(frozen=True)
class Pin:
    """A reviewer's comment on a place."""

    #: A voxel, in LPS order.
    place: tuple[int, int, int]
    reviewer: str
    comment: str


@dataclass(frozen=True)
class Comparison:
    """A scan's newest label beside its other readings or, with none, beside its draft."""

    revision: int
    state: State
    #: What the label is, and then each of the others.
    titles: list[str]
    #: Every axial slice with a label, with the millilitres that differ in it, the most first.
    slices: list[tuple[int, float]]
    #: The columns and the rows that the pictures show, from first to one past the last.
    box: list[tuple[int, int]]
    history: list[Step]


class Reviewing:
    """A reviewer's work."""

    def __init__(
        self,
        workspace: Workspace,
        bases: Bases,
        submissions: Submissions,
        mirroring: Mirroring,
        worklist: Worklist,
        on_approval: Callable[[], None],
    ) -> None:
        self._workspace = workspace
        self._bases = bases
        self._submissions = submissions
        self._mirroring = mirroring
        self._worklist = worklist
        self._on_approval = on_approval

    def queue(self, access: Access) -> list[tuple[ScanStatus, int]]:
        """The labelled scans, each with its number of second readings.

        First come those that await a decision: the flagged, those read twice, and then the rest by
        how long they have waited.
        """
        readings = [r.scan for r in self._workspace.second_readings.all() if r.submitted]
        counts = {key: readings.count(key) for key in set(readings)}
        found = [
            (status, counts.get(status.scan.key, 0), status.revision)
            for status in self._worklist.all()
            if status.revision and status.scan.set_aside is None and access.sees_labels(status.scan)
        ]
        found.sort(
            key=lambda each: (
                each[0].state is not State.CORRECTED,
                not each[2].needs_confirmation,
                not each[1],
                each[2].created,
            )
        )
        return [(status, count) for status, count, _ in found]

    def comparison(self, scan_id: str) -> Comparison:
        """What a reviewer should look at."""
        scan = self._mirroring.synchronised(scan_id)
        revision, labels = self._readings(scan)
        return Comparison(
            revision.number,
            self._worklist.one(scan.id).state,
            list(labels),
            differing_slices(list(labels.values())),
            [(part.start, part.stop) for part in _box_around(list(labels.values()))],
            self._history(scan),
        )

    def picture(self, scan_id: str, k: int) -> bytes:
        """A PNG of the readings on an axial slice, counted from the feet."""
        scan = self._workspace.scans.verified(scan_id)
        labels = list(self._readings(scan)[1].values())
        if not 0 <= k < labels[0].grid.shape[2]:
            raise NotFoundError("There is no such slice.")
        image = self._workspace.scans.read(scan).reoriented("LPS")
        box = (*_box_around(labels), slice(k, k + 1))
        return comparison_png(image.cropped(box), [label.cropped(box) for label in labels])

    def pin_on(self, scan: ScanRecord) -> Pin | None:
        """Where a label that is returned should be looked at."""
        status = self._worklist.one(scan.id)
        if status.state is State.RETURNED and status.review and status.pinned:
            i, j, k = status.pinned
            return Pin((i, j, k), status.review.reviewer, status.review.comment)
        return None

    def decide(
        self,
        scan_id: str,
        number: int,
        decision: Decision,
        reviewer: str,
        comment: str = "",
        place: tuple[int, int, int] | None = None,
    ) -> None:
        """Approve a revision, return it to its author, or reopen it.

        Raises:
            ConflictError: if it is not the newest revision, or the decision does not fit its state.
        """
        if decision is Decision.RETURNED and not comment.strip():
            raise BiatrialError("Say in a comment what should be changed.")
        with self._submissions.lock:
            scan = self._mirroring.synchronised(scan_id)
            revision = self._submissions.require_newest(scan, number)
            standing = self._workspace.reviews.standing(scan).get(scan.key)
            if standing and (standing.decision, standing.comment) == (decision, comment):
                return  # it was sent twice
            is_approved = standing is not None and standing.decision == Decision.APPROVED
            if is_approved != (decision is Decision.REOPENED):
                cause = "is approved. Reopen it first" if is_approved else "is not approved"
                raise ConflictError(f"{scan.id}: its label {cause}.")
            if place and not all(
                0 <= n < size
                for n, size in zip(place, scan.blank.reoriented("LPS").grid.shape, strict=True)
            ):
                raise BiatrialError("That place is outside the scan. Click on a picture.")
            if decision is Decision.APPROVED and revision.needs_confirmation:
                self._workspace.revisions.confirm(revision)
            pinned = json.dumps(place) if place else None
            self._workspace.reviews.add(
                Review(scan.key, number, decision, reviewer, time.time(), comment, pinned)
            )
        if decision is Decision.APPROVED:
            self._on_approval()

    def _readings(self, scan: ScanRecord) -> tuple[Revision, dict[str, LabelMap]]:
        """In LPS order, by title."""
        revision, second = self._workspace.revisions.get(scan), self._workspace.second_readings
        labels = {revision.title: self._workspace.revisions.read(scan, revision)}
        for reading in second.done(scan):
            labels[f"Second reading, by {reading.reader}"] = second.read(scan, reading)
        if len(labels) == 1 and revision.draft:
            draft = Base(draft=revision.draft)
            labels[self._bases.title(scan, draft)] = self._bases.label(scan, draft)
        return revision, {title: label.reoriented("LPS") for title, label in labels.items()}

    def _history(self, scan: ScanRecord) -> list[Step]:
        workspace = self._workspace
        steps = [
            *(
                Step(r.created, r.author, f"submitted revision {r.number}")
                for r in workspace.revisions.of(scan)
            ),
            *(
                Step(r.submitted or 0, r.reader, "read it again")
                for r in workspace.second_readings.done(scan)
            ),
        ]
        for review in workspace.reviews.of(scan):
            comment = f": {review.comment}" if review.comment else ""
            what = f"{review.decision} revision {review.revision}{comment}"
            steps.append(Step(review.created, review.reviewer, what))
        return sorted(steps, key=lambda step: step.time)


def _box_around(labels: list[LabelMap]) -> Box:
    """In the plane of the slices."""
    anywhere = np.bitwise_or.reduce([label.voxels for label in labels])
    return bounding_box(anywhere, _MARGIN_MM / labels[0].grid.spacing)[:2]
