"""The routes behind the worklist, progress and models pages."""

from dataclasses import asdict, dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import BaseModel

from biatrial.annotation.learning.jobs import JobStatus
from biatrial.annotation.offering import next_for
from biatrial.annotation.overview import Effort, TableReading
from biatrial.annotation.worklist import ScanStatus, State
from biatrial.server.access import TheAccess
from biatrial.server.context import Caller, CallerName, TheLoop, require_admin
from biatrial.server.tasks.trainers import describe
from biatrial.server.viewer.messages import NextScan
from biatrial.tables import as_csv
from biatrial.workspace.verdicts import Verdict

router = APIRouter(prefix="/api")


@dataclass(frozen=True)
class WorklistRow:
    """One scan."""

    id: str
    patient: str
    site: str
    #: `test` for every scan of a locked patient.
    split: str
    #: The manifest's other columns, and what an archive says of it.
    details: dict[str, str]
    state: State
    #: Who has labelled it, or else who has it.
    by: str | None
    #: Why it is set aside.
    reason: str | None
    notes: list[str]


@dataclass(frozen=True)
class ModelRow:
    """One version."""

    number: int
    parent: int | None
    created: float
    verdict: Verdict | None
    scans: list[str]
    summary: list[str]


@dataclass(frozen=True)
class ModelTable:
    """Every version, and the one that each site is served."""

    versions: list[ModelRow]
    sites: dict[str, int]
    is_frozen: bool


class JobMessage(BaseModel):
    """What the pages show of a training job."""

    id: str
    status: JobStatus
    activity: str
    percent: int
    seconds_left: float | None
    details: list[str]
    cautions: list[str]
    verdict: Verdict | None


@dataclass(frozen=True)
class Training:
    """The latest job, and the usual limit in minutes, which is 0 for none."""

    job: JobMessage | None
    minutes: float


@router.get("/worklist")
def worklist(loop: TheLoop, access: TheAccess) -> list[WorklistRow]:
    """Every scan."""
    return list(map(_row, access.shown(loop.worklist.all())))


@router.get("/table")
def table(loop: TheLoop, access: TheAccess) -> TableReading:
    """How scans.csv was understood."""
    return TableReading(None, {}, []) if access.is_limited else loop.overview.table()


@router.post("/next")
def next_scan(
    loop: TheLoop, user: CallerName, access: TheAccess, after: str | None = None
) -> NextScan:
    """The scan that a person should open next. `after` is the one that they are leaving."""
    choice = next_for(loop, user, access, after)
    return NextScan(id=choice.scan_id, reason=choice.reason) if choice else NextScan()


@router.post("/release")
def release(
    loop: TheLoop, caller: Caller, user: CallerName, scan: str, anyones: bool = False
) -> None:
    """Give a scan back. It goes behind the others. An admin may end anyone's lease."""
    if anyones:
        require_admin(caller)
    loop.worklist.release(scan, None if anyones else user)


@router.post("/set-aside")
def set_aside(
    loop: TheLoop,
    scan: str,
    reason: Annotated[str | None, Query(min_length=1, max_length=500)] = None,
) -> None:
    """Take a scan out of the work; with no reason, bring it back."""
    loop.worklist.set_aside(scan, reason)


@router.get("/thumbnail")
def picture(loop: TheLoop, scan: str) -> Response:
    """A small picture of the middle of a scan."""
    content, keep = loop.studies.thumbnail(scan).read_bytes(), "private, max-age=600"
    return Response(content, headers={"Cache-Control": keep}, media_type="image/png")


@router.get("/training")
def training_state(loop: TheLoop) -> Training:
    """The latest job, if any, and what a new one would start from."""
    job = loop.training.jobs.latest
    return Training(JobMessage(**describe(job)) if job else None, loop.settings.minutes)


@router.get("/models")
def models(loop: TheLoop, access: TheAccess) -> ModelTable:
    """Every version, and where each is served."""
    rows = [
        ModelRow(**vars(m.version), scans=m.scans, summary=m.notes)
        for m in loop.models.all(access.sees_labels)
    ]
    return ModelTable(rows, loop.models.by_site(), loop.models.is_frozen)


@router.post("/models/serve", dependencies=[Depends(require_admin)])
def serve_version(loop: TheLoop, version: int, site: str | None = None) -> None:
    """Serve a version at one site, or everywhere."""
    loop.models.serve(version, site)
    loop.wake()


@router.post("/models/freeze", dependencies=[Depends(require_admin)])
def freeze(loop: TheLoop, frozen: bool = True) -> None:
    """Keep the current version at every site, or stop doing so."""
    (loop.models.freeze if frozen else loop.models.unfreeze)()


@router.get("/progress")
def progress(loop: TheLoop, access: TheAccess) -> list[Effort]:
    """How much correction each scan has needed."""
    return loop.overview.progress(access.sees_labels)


@router.get("/progress.csv")
def progress_table(loop: TheLoop, access: TheAccess) -> Response:
    """The same, for a spreadsheet."""
    headers = {"Content-Disposition": 'attachment; filename="progress.csv"'}
    content = as_csv(list(map(asdict, loop.overview.progress(access.sees_labels))))
    return Response(content, headers=headers, media_type="text/csv")


def _row(status: ScanStatus) -> WorklistRow:
    scan, entry = status.scan, status.scan.entry
    by = status.revision.author if status.revision else scan.taken_by
    return WorklistRow(
        scan.id, scan.patient_name, entry.site, entry.split, dict(entry.columns),
        status.state, by, scan.set_aside, status.notes,
    )  # fmt: skip
