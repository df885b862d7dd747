"""The routes behind the review and agreement pages."""

import base64
from dataclasses import dataclass

from fastapi import APIRouter, Depends, HTTPException, Response
from pydantic import Field

from biatrial.annotation.agreement import readings_in
from biatrial.annotation.reviewing import Comparison
from biatrial.annotation.worklist import State
from biatrial.parsing import Strict
from biatrial.server.access import TheAccess
from biatrial.server.context import Caller, CallerName, TheLoop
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
def agreement(loop: TheLoop, access: TheAccess) -> AgreementTables:
    """How well the second readings agree with the first."""
    readings = readings_in(loop, access.sees_labels)
    plots = base64.b64encode(readings.bland_altman_png()).decode() if readings.values else ""
    return AgreementTables(**readings.as_json(), plots=plots)
