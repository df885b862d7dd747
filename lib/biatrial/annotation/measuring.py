"""Measuring the labels that a workspace holds, and the table of a study."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from biatrial.annotation.bases import Marks, base_of
from biatrial.annotation.loop import Loop
from biatrial.datasets.cohort import Numbers, Row, Saver, cohort_row, entry_cells, numbers_of
from biatrial.errors import BiatrialError
from biatrial.measurement.measurement import Measurement
from biatrial.measurement.thresholds import Thresholds
from biatrial.storage import write_bytes
from biatrial.version import VERSION
from biatrial.volumes.morphology import Mask, grown
from biatrial.volumes.origin import Origin
from biatrial.volumes.rle import from_rle
from biatrial.volumes.structures import WALLS
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.readings import SecondReading
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.reviews import Decision, Review
from biatrial.workspace.revisions import Revision

# A wall counts as drawn once a person has painted or erased this much of it, in it or beside it.
_DRAWN_SHARE = 0.25
_BESIDE_WALL_MM = 1


@dataclass(frozen=True)
class Inclusion:
    """What a study's table measures besides the labels that people stand by."""

    drafts: bool = False
    flagged: bool = False


def measurement_of(loop: Loop, scan_id: str, thresholds: Thresholds) -> Measurement:
    """A scan with its newest label; with its draft if it has none."""
    record = loop.mirroring.synchronised(scan_id)
    return _measurement(loop, record, loop.workspace.revisions.latest(record), thresholds)


def cohort_of(
    loop: Loop, thresholds: Thresholds, inclusion: Inclusion, save: Saver | None = None
) -> Iterator[Row]:
    """A row for each scan. One that is not measured says why, under `excluded` or `error`."""
    workspace = loop.workspace
    waiting, refused = loop.mirroring.outside()
    newest, reviews = workspace.revisions.newest(), workspace.reviews.standing()
    for scan in workspace.scans.all():
        revision = newest.get(scan.key)
        if scan.id in waiting or (not scan.verified and (revision or inclusion.drafts)):
            try:
                scan = loop.mirroring.synchronised(scan.id)
            except BiatrialError as error:
                yield entry_cells(scan.id, scan.entry) | {"error": str(error)}
                continue
            revision = workspace.revisions.latest(scan)
            if not revision:
                refused |= loop.mirroring.outside(scan.id)[1]
        review = reviews.get(scan.key) if revision == newest.get(scan.key) else None
        row = entry_cells(scan.id, scan.entry) | _provenance(revision, review)
        if reason := exclusion(scan, revision, review, inclusion, refused.get(scan.id)):
            yield row | {"excluded": reason, "error": None}
            continue
        load = partial(_measurement, loop, scan, revision, thresholds)
        if revision and not save:
            numbers = partial(_remembered, loop, scan, revision, thresholds)
        else:
            numbers = partial(numbers_of, load, save)
        row |= {"excluded": None} | cohort_row(scan.id, scan.entry, numbers)
        if not revision and not row["error"]:
            row["drafted by"] = loop.drafter.draft(scan).origin
        yield row


def _provenance(revision: Revision | None, review: Review | None) -> Row:
    if revision is None:
        return {"state": "draft"} | dict.fromkeys(
            ("reviewer", "reader", "revision", "date", "drafted by")
        )
    state = "accepted draft" if revision.accepted else "corrected"
    if review and review.decision != Decision.REOPENED:
        state = review.decision
    elif revision.needs_confirmation:
        state = f"flagged: {revision.flag}"
    return {
        "state": state,
        "reviewer": review and review.reviewer,
        "reader": revision.author,
        "revision": revision.number,
        "date": _date(revision),
        "drafted by": revision.draft_origin,
    }


def exclusion(
    scan: ScanRecord,
    revision: Revision | None,
    review: Review | None,
    inclusion: Inclusion,
    refusal: str | None = None,
) -> str | None:
    """Why a scan is left out, as a sentence. `refusal` is why its outside label was not taken."""
    if scan.set_aside is not None:
        return f"It is set aside: {scan.set_aside}"
    if revision is None:
        return None if inclusion.drafts else refusal or "Nobody has submitted its label."
    if review and review.decision == Decision.RETURNED and not inclusion.flagged:
        return "A reviewer has returned its label."
    if revision.needs_confirmation and not inclusion.flagged:
        return "Its label is flagged, and nobody has confirmed it."
    return None


def measurement_of_revision(
    loop: Loop, scan: ScanRecord, revision: Revision, thresholds: Thresholds
) -> Measurement:
    """With the openings that people moved, and no thickness of a wall that they did not draw."""
    label, base = loop.workspace.revisions.read(scan, revision), base_of(revision)
    marks, painted = loop.bases.marks(scan, base), loop.bases.painted(scan, base, label)
    return replace(
        _of_work(loop, scan, label, revision.origin, marks, painted, thresholds),
        source=f"{revision.title}, on {_date(revision)}.",
        doubt=f"The label is flagged: {revision.flag}" if revision.needs_confirmation else None,
    )


def measurement_of_reading(
    loop: Loop, scan: ScanRecord, reading: SecondReading, thresholds: Thresholds
) -> Measurement:
    """A second reading, measured as a revision is."""
    label = loop.workspace.second_readings.read(scan, reading)
    painted = from_rle(reading.painted or b"", label).placed_on(label.grid).voxels > 0
    is_in_place = reading.geometry == scan.geometry
    marks = Marks.model_validate_json(reading.marks) if is_in_place else Marks()
    return _of_work(loop, scan, label, Origin.CORRECTION, marks, painted, thresholds)


def _measurement(
    loop: Loop, scan: ScanRecord, revision: Revision | None, thresholds: Thresholds
) -> Measurement:
    if revision:
        return measurement_of_revision(loop, scan, revision, thresholds)
    workspace, draft = loop.workspace, loop.drafter.draft(scan)
    image, label = workspace.scans.read(scan), workspace.drafts.read(scan, draft)
    found = Measurement.of(scan.id, image, label, Origin.DRAFT, thresholds)
    return replace(found, source=f"Drafted by {draft.origin}.", doubt=draft.warning)


def _of_work(
    loop: Loop,
    scan: ScanRecord,
    label: LabelMap,
    origin: Origin,
    marks: Marks,
    painted: Mask,
    thresholds: Thresholds,
) -> Measurement:
    wall = np.isin(label.voxels[label.box], WALLS)
    touched = painted[label.box] & grown(wall, label.grid, _BESIDE_WALL_MM) if wall.any() else wall
    return Measurement.of(
        scan.id,
        loop.workspace.scans.read(scan),
        label,
        origin,
        thresholds,
        anatomy=marks.anatomy_of(label),
        wall_drawn=bool(touched.sum() >= _DRAWN_SHARE * wall.sum()),
    )


def _remembered(
    loop: Loop, scan: ScanRecord, revision: Revision, thresholds: Thresholds
) -> Numbers:
    """A revision never changes, so its numbers are kept beside it, where a purge finds them."""
    workspace = loop.workspace
    about = VERSION, scan.digest, scan.geometry, revision.checksum, revision.confirmed, thresholds
    digest = hashlib.sha256(repr(about).encode()).hexdigest()[:16]
    path = workspace.scans.folder(scan.key) / f"measures-{revision.number}-{digest}.json"
    if not path.exists():
        content = json.dumps(_measurement(loop, scan, revision, thresholds).as_json()).encode()
        with workspace.database.transaction():
            workspace.scans.stored(scan.key)  # it may have been purged meanwhile
            write_bytes(path, content)
    return json.loads(path.read_bytes())


def _date(revision: Revision) -> str:
    return datetime.fromtimestamp(revision.created, UTC).date().isoformat()
