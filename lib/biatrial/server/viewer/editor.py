"""The editor's routes."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from biatrial.anatomy.description import Anatomy
from biatrial.annotation.measuring import measurement_of
from biatrial.annotation.overlays import Overlay, overlay_of
from biatrial.annotation.visits import as_it_stands, other_visits
from biatrial.editing.tools import Problem, Stroke, Tool, changes_by, next_problem, openings_in
from biatrial.measurement.report import report
from biatrial.measurement.thresholds import Thresholds
from biatrial.server.access import TheAccess
from biatrial.server.context import CallerName, TheLoop
from biatrial.server.viewer.dicomweb import TheStacks
from biatrial.server.viewer.messages import (
    BesideMessage,
    Edits,
    OpenedMessage,
    RevisionMessage,
    StructureMessage,
    Submitted,
    UnsubmittedMessage,
    Visit,
    WorkMessage,
    encoded,
)
from biatrial.volumes.structures import Structure

# A report has its script inline, so it runs apart from the server's origin and can fetch nothing.
_REPORT_POLICY = (
    "sandbox allow-scripts allow-modals allow-downloads; default-src 'unsafe-inline' data:"
)

router = APIRouter(prefix="/api")


@router.post("/open")
def open_scan(
    loop: TheLoop,
    user: CallerName,
    access: TheAccess,
    stacks: TheStacks,
    scan: str,
    resume: str | None = None,
    despite: int | None = None,
) -> OpenedMessage:
    """Make a checkout. See `Editor.open`."""
    opened = loop.editor.open(scan, user, resume, despite)
    stack, is_blind = stacks.of(opened.scan), opened.checkout.blind
    visits = other_visits(loop, opened.scan, access)
    return OpenedMessage.of(
        opened.scan.id,
        stack,
        opened.label,
        site=opened.scan.site,
        user=user,
        checkout=opened.checkout.id,
        is_blind=is_blind,
        pin=None if is_blind else loop.reviewing.pin_on(opened.scan),
        visits=[Visit(id=each.id, details=dict(each.entry.columns)) for each in visits],
        voxel_ml=stack.grid.voxel_ml,
        uncertain_slice=opened.uncertain_slice,
        structures=[StructureMessage(value=s, name=s.title, colour=s.colour) for s in Structure],
        source=opened.source,
        given=WorkMessage.of(opened.given),
        resumed=UnsubmittedMessage.of(opened.resumed) if opened.resumed else None,
        others=list(map(UnsubmittedMessage.of, opened.others)),
        revisions=list(map(RevisionMessage.of, opened.revisions)),
        notes=opened.notes,
    )


@router.get("/beside")
def beside(loop: TheLoop, stacks: TheStacks, scan: str) -> BesideMessage:
    """A scan with its label, only to be looked at."""
    record, label, source = as_it_stands(loop, scan)
    return BesideMessage.of(
        record.id, stacks.of(record), label, source=source, label=encoded(label)
    )


@router.put("/autosave")
def autosave(loop: TheLoop, user: CallerName, checkout: str, edits: Edits) -> None:
    """Keep work in progress, and renew the lease."""
    loop.editor.autosave(checkout, user, edits.work, edits.minutes, edits.sequence)


@router.delete("/autosave")
def drop(loop: TheLoop, user: CallerName, checkout: str) -> None:
    """Offer an earlier checkout's edits no more."""
    loop.editor.drop(checkout, user)


@router.put("/label")
def submit(loop: TheLoop, user: CallerName, checkout: str, edits: Edits) -> Submitted:
    """Store the label as a revision. Sent again, it is stored once."""
    saved = loop.editor.submit(checkout, user, edits.work, edits.minutes, edits.sequence)
    return Submitted(**vars(saved) | {"revisions": list(map(RevisionMessage.of, saved.revisions))})


@router.get("/label")
def earlier(loop: TheLoop, scan: str, revision: int | None = None) -> WorkMessage:
    """An earlier revision; with no number, the served model's draft."""
    return WorkMessage.of(loop.editor.earlier(scan, revision))


@router.put("/tools/{tool}")
def use_tool(
    loop: TheLoop, stacks: TheStacks, user: CallerName, scan: str, tool: Tool, stroke: Stroke
) -> list[int]:
    """The voxels that a tool changes, each as its index times 8 plus its new value."""
    record = loop.studies.get(scan)
    return changes_by(
        tool, stroke, stacks.of(record).volume, loop.editor.refiner(record, user)
    ).tolist()


@router.put("/openings")
def openings(loop: TheLoop, scan: str, stroke: Stroke) -> Anatomy:
    """The openings of a label."""
    return openings_in(stroke, loop.studies.get(scan).blank)


@router.put("/problem")
def problem(loop: TheLoop, stacks: TheStacks, scan: str, stroke: Stroke) -> Problem | None:
    """The place most likely to be grossly wrong, away from the stroke's points."""
    return next_problem(stroke, stacks.of(loop.studies.get(scan)).volume)


@router.get("/overlay")
def overlay(loop: TheLoop, scan: str, name: Overlay) -> str:
    """A map of 0, 1 and 2, encoded as a label is."""
    return encoded(overlay_of(loop, scan, name))


@router.post("/confirm")
def confirm(loop: TheLoop, scan: str, revision: int) -> None:
    """Say that a flagged label is right."""
    loop.submissions.confirm(scan, revision)


@router.get("/report")
def scan_report(loop: TheLoop, scan: str) -> HTMLResponse:
    """The measurements of the scan's newest label, or of its draft."""
    page = report(measurement_of(loop, scan, Thresholds()))
    return HTMLResponse(page, headers={"Content-Security-Policy": _REPORT_POLICY})
