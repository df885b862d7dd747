"""Blind second readings, from which agreement between readers is measured."""

import hashlib
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import numpy as np

from biatrial.annotation.bases import Work
from biatrial.annotation.drafter import Drafter
from biatrial.datasets.manifest import patient_key
from biatrial.errors import ConflictError, LabelError, NotFoundError
from biatrial.volumes.rle import from_rle
from biatrial.workspace.checkouts import Base
from biatrial.workspace.readings import SecondReading
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.revisions import Revision
from biatrial.workspace.workspace import Workspace

_DAY_SECONDS = 24 * 3600


def ask_for(
    workspace: Workspace,
    reader: str,
    share: float,
    seed: int,
    from_draft: bool,
    own: bool,
    days: float,
) -> list[ScanRecord]:
    """Give a reader a seeded share of each site's labelled scans, and return those that are new.

    Asked again, it tops the share up from the scans that have been labelled since.

    Args:
        workspace: the team's.
        reader: a user, since only a login can keep a reader blind. One who is limited gets only
            scans that are assigned to them.
        share: from 0 to 1. It is rounded up.
        seed: of the choice.
        from_draft: whether they begin from a draft, or from nothing.
        own: whether to choose among the scans that they have labelled, or among the others.
        days: how long after their own label a person may read it again.
    """
    newest, assignments = workspace.revisions.newest(), workspace.assignments
    allowed = assignments.all().get(reader, ()) if assignments.is_limited(reader) else None
    asked = {each.scan for each in workspace.second_readings.all() if each.reader == reader}
    labelled_at = {r.scan: r.created for r in workspace.revisions.all() if r.author == reader}
    sites = defaultdict(list)
    for scan in workspace.scans.all():
        is_open = scan.set_aside is None and (allowed is None or scan in allowed)
        if is_open and scan.key in newest and (scan.key in labelled_at) == own:
            sites[scan.site].append(scan)
    if not newest:
        raise NotFoundError("No scan has a label yet, so there is none to read again.")
    if not sites:
        raise NotFoundError(
            f"{reader} has labelled no scan. Leave out --own to read other people's again."
            if own
            else f"No scan open to {reader} has been labelled by others alone. Give --own to have "
            "them read their own again."
        )

    def order(scan: ScanRecord) -> tuple[bool, bytes]:
        return scan.key not in asked, hashlib.sha256(f"{seed} {scan.digest}".encode()).digest()

    chosen = []
    for scans in sites.values():
        chosen += sorted(scans, key=order)[: math.ceil(round(share * len(scans), 6))]
    chosen = [scan for scan in chosen if scan.key not in asked]
    with workspace.database.transaction():
        for scan in chosen:
            due = labelled_at[scan.key] + days * _DAY_SECONDS if own else 0
            workspace.second_readings.ask(SecondReading(scan.key, reader, from_draft, due))
    return chosen


def pairs_in(
    workspace: Workspace, own: bool = False
) -> Iterator[tuple[ScanRecord, Revision, SecondReading]]:
    """Each second reading, with the first: the scan's label as it was when the second was made.

    A label that a reviewer has since made of both is no independent reading. People agree better
    with themselves than with others, so those pairs are kept apart: `own` gives them alone, each
    with that person's own last label.
    """
    done = {reading.scan for reading in workspace.second_readings.all() if reading.submitted}
    for scan in workspace.scans.all():
        if scan.key in done and scan.set_aside is None:
            revisions = workspace.revisions.of(scan)
            for reading in workspace.second_readings.done(scan):
                earlier = [r for r in revisions if r.created <= (reading.submitted or 0)]
                theirs = [r for r in earlier if r.author == reading.reader]
                if bool(theirs) == own:
                    yield scan, (theirs or earlier or revisions)[-1], reading


class Rereading:
    """What a second reader begins from, and where their label goes."""

    def __init__(self, workspace: Workspace, drafter: Drafter) -> None:
        self._workspace = workspace
        self._drafter = drafter

    def due(self, reader: str) -> list[ScanRecord]:
        """The scans that a person can now read again."""
        pending = self._workspace.second_readings.pending(reader)
        return [
            scan
            for scan in (self._workspace.scans.all() if pending else ())
            if scan.key in pending and pending[scan.key].due <= time.time() and not scan.set_aside
        ]

    def base_for(self, scan: ScanRecord, reading: SecondReading) -> Base:
        """The draft of a model that has not learned from the patient; or nothing."""
        if reading.due > time.time():
            day = date.fromtimestamp(reading.due).isoformat()
            raise ConflictError(f"{scan.id}: you labelled it, so read it again from {day} on.")
        if not reading.from_draft or (version := self.naive_version(scan)) is None:
            return Base()
        while not self._workspace.drafts.hand_out(draft := self._drafter.draft(scan, version)):
            pass  # another model's draft has just replaced it
        return Base() if draft.failure else Base(draft=draft.id)

    def naive_version(self, scan: ScanRecord) -> int | None:
        """The served model or, if that has learned from the patient, the newest before it."""
        scans, versions = self._workspace.scans, self._workspace.versions
        digests = {
            each.digest
            for each in (*scans.all(), *scans.gone())
            if patient_key(each.patient) == patient_key(scan.patient)
        }
        numbers = range(versions.served_at(scan.site), 0, -1)
        return next((n for n in numbers if not digests & versions.learned_from(n)), None)

    def store(self, scan: ScanRecord, reader: str, work: Work, base: Base, minutes: float) -> None:
        """Keep a second reading, once. The first label stays the scan's label."""
        if (label := from_rle(work.label, scan.blank)).is_empty:
            raise LabelError(f"{scan.id}: the label is empty. Draw the atria first.")
        origin = self._workspace.drafts.get(scan, base.draft).origin if base.draft else None
        placed, readings = label.placed_on(scan.blank.grid), self._workspace.second_readings
        marks = work.marks.model_dump_json()
        if readings.store(scan, reader, placed, work.painted, marks, minutes, origin):
            return
        done = next((each for each in readings.done(scan) if each.reader == reader), None)
        if done is None:
            raise ConflictError(f"{scan.id}: this second reading has been cancelled.")
        if not np.array_equal(readings.read(scan, done).voxels, placed.voxels):
            raise ConflictError(
                f"{scan.id}: your second reading is already submitted. It cannot be changed, "
                "since you can now see the first."
            )
