"""The routes behind the review, agreement and snapshots pages."""

import base64
import shutil
from dataclasses import dataclass
from pathlib import Path

from fastapi import APIRouter, Depends, HTTPException, Response
from pydantic import Field

from biatrial.annotation.agreement import readings_in
from biatrial.annotation.reviewing import Comparison
from biatrial.annotation.snapshots import snapshots_in, take_snapshot, write_snapshot
from biatrial.annotation.worklist import State
from biatrial.parsing import Strict
from biatrial.server.access import TheAccess
from biatrial.server.context import Caller, CallerName, TheLoop, require_admin
from biatrial.workspace.reviews import Decision
from biatrial.workspace.users import Role


def _require_reviewer(caller: Caller) -> None:
    if caller is not None and caller.role is Role.ANNOTATOR:
        raise HTTPException(403, "Only a reviewer or an admin may do this.")


router = APIRouter(prefix="/api", dependencies=[Depends(_require_reviewer)])


@dataclass(frozen=True)
class QueueRow:
    """A labelled scan."""

    id: str
    site: str
    state: State
    by: str
    second_readings: int
    notes: list[str]


class Decided(Strict):
    """A reviewer's decision on the revision that they have looked at."""

    revision: int
    decision: Decision
    comment: str = Field("", max_length=2000)
    #: A voxel, in LPS order.
    place: tuple[int, int, int] | None = None


@dataclass(frozen=True)
class AgreementTables:
    """Between first and second readings."""

    scans: int
    #: By class.
    dice: dict[str, float]
    hd95_mm: dict[str, float]
    #: By measure: n, the ICC with its interval, and the bias with its limits.
    measures: dict[str, dict[str, float | None]]
    #: The Bland-Altman plots, as a PNG in base64.
    plots: str


@dataclass(frozen=True)
class SnapshotRow:
    """The study, as it was frozen."""

    name: str
    created: float
    author: str
    scans: int
    #: What a purge has taken from it.
    alteration: str | None


@router.get("/review/queue")
def queue(loop: TheLoop, access: TheAccess) -> list[QueueRow]:
    """The labelled scans, those that await a decision first."""
    return [
        QueueRow(s.scan.id, s.scan.site, s.state, s.revision.author, count, s.notes)
        for s, count in loop.reviewing.queue(access)
        if s.revision
    ]


@router.get("/review")
def comparison(loop: TheLoop, scan: str) -> Comparison:
    """A scan's readings, with their largest differences first."""
    return loop.reviewing.comparison(scan)


@router.get("/review/picture")
def picture(loop: TheLoop, scan: str, k: int) -> Response:
    """The readings on one slice."""
    return Response(loop.reviewing.picture(scan, k), media_type="image/png")


@router.post("/review")
def decide(loop: TheLoop, user: CallerName, scan: str, given: Decided) -> None:
    """Approve, return or reopen a label."""
    loop.reviewing.decide(scan, given.revision, given.decision, user, given.comment, given.place)


@router.get("/agreement")
def agreement(loop: TheLoop, access: TheAccess, own: bool = False) -> AgreementTables:
    """How well the second readings agree with another person's first, or with their `own`."""
    readings = readings_in(loop, access.sees_labels, own=own)
    plots = base64.b64encode(readings.bland_altman_png()).decode() if readings.values else ""
    return AgreementTables(**readings.as_json(), plots=plots)


@router.get("/snapshots", dependencies=[Depends(require_admin)])
def snapshots(loop: TheLoop) -> list[SnapshotRow]:
    """Each, oldest first."""
    return [
        SnapshotRow(each.name, each.created, each.author, each.enrolled, alteration)
        for each, alteration in snapshots_in(loop)
    ]


@router.post("/snapshots", dependencies=[Depends(require_admin)])
def take(loop: TheLoop, user: CallerName, name: str) -> None:
    """Freeze the study as it is now."""
    take_snapshot(loop, name, user)


@router.get("/snapshots/zip", dependencies=[Depends(require_admin)])
def snapshot_zip(loop: TheLoop, access: TheAccess, name: str) -> Response:
    """A snapshot's labels, tables, models and settings."""
    if not access.is_whole:
        raise HTTPException(403, "It holds labels that you have yet to read again, blind.")
    with loop.studies.temporary_folder() as folder:
        write_snapshot(loop, name, folder / "snapshot")
        content = Path(
            shutil.make_archive(str(folder / "all"), "zip", folder / "snapshot")
        ).read_bytes()
    return Response(content, media_type="application/zip")
