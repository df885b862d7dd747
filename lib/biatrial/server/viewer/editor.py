"""The editor's routes. Labels travel as runs (see `biatrial.volumes.rle`)."""

import base64
from dataclasses import asdict
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, Query
from fastapi.responses import HTMLResponse

from biatrial.annotation.loop import Loop
from biatrial.annotation.measuring import measurement_of
from biatrial.annotation.worklist import ScanStatus
from biatrial.measurement.enhancement import Thresholds
from biatrial.measurement.report import report
from biatrial.server.context import Caller, TheLoop, name_of
from biatrial.server.protocol.datastore import acknowledge
from biatrial.server.viewer.dicomweb import TheStacks
from biatrial.volumes.labels import read_own_label
from biatrial.volumes.rle import from_rle, to_rle
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.autosaves import Edits
from biatrial.workspace.revisions import Revision

Runs = Annotated[bytes, Body(media_type="application/octet-stream")]
Minutes = Annotated[float, Query(ge=0, allow_inf_nan=False)]

# A report has its script inline, so it runs apart from the server's origin and can fetch nothing.
_REPORT_POLICY = "sandbox allow-scripts allow-modals; default-src 'unsafe-inline' data:"

router = APIRouter(prefix="/api")


@router.post("/open")
def open_scan(loop: TheLoop, caller: Caller, stacks: TheStacks, scan: str) -> dict[str, Any]:
    """Take a scan, and get all that the editor needs but its pixels."""
    workspace, user = loop.workspace, name_of(caller)
    record = loop.workspace.scans.consenting(scan)
    loop.submissions.adopt(scan)
    loop.hold(scan, user)
    label, source = _starting_label(loop, loop.status(scan))
    status, stack = loop.status(scan), stacks.of(record)

    box = (
        label.reoriented("LPS").box
        if not label.is_empty
        else tuple(map(slice, (0,) * 3, stack.grid.shape, strict=True))
    )
    window = np.percentile(stack.frames[box[::-1]][:, ::2, ::2], (0.5, 99.8)) * (1, 1.15)
    notes = status.notes
    if status.scan.taken_by not in (None, user):
        notes.append(f"{status.scan.taken_by} is working on this scan too.")
    if status.scan.set_aside is not None:
        notes.append(f"This scan is set aside: {status.scan.set_aside}")
    edits = workspace.autosaves.get(record, user)
    began_as = _began_as(loop, status, label)
    return {
        "id": scan,
        "site": record.site,
        "user": user,
        "digest": record.digest,
        "study": stack.uid,
        "shape": stack.grid.shape,
        "affine": stack.grid.affine.tolist(),
        "voxel_ml": stack.grid.voxel_ml,
        "box": [[int(part.start), int(part.stop)] for part in box],
        "window": window.tolist(),
        "structures": [{"value": s.value, "name": s.title, "colour": s.colour} for s in Structure],
        "label": _text(to_rle(label)),
        "began_as": began_as and _text(to_rle(began_as)),
        "source": source,
        "autosave": edits and {"label": _text(edits.runs), "minutes": edits.minutes},
        "uncertain_slice": status.draft.doubtful_slice
        if status.draft and status.draft.doubt
        else None,
        "revisions": [asdict(revision) for revision in workspace.revisions.of(scan)],
        "notes": notes,
    }


@router.get("/label")
def stored_label(loop: TheLoop, scan: str, revision: int | None = None) -> dict[str, str]:
    """An earlier revision; with no number, the served model's draft."""
    if revision is None:
        return {"label": _text(to_rle(loop.drafter.label_of(loop.drafter.hand_out(scan))))}
    label = _revision_label(loop, loop.workspace.revisions.get(scan, revision))
    grid = loop.workspace.scans.read(loop.workspace.scans.get(scan)).grid
    return {"label": _text(to_rle(label.placed_on(grid)))}


@router.put("/label")
def submit(
    loop: TheLoop, caller: Caller, scan: str, minutes: Minutes, runs: Runs, seen: int = 0
) -> dict[str, Any]:
    """Store the label as a new revision. Somebody who has `seen` one may go back to the draft."""
    workspace, user = loop.workspace, name_of(caller)
    record = workspace.scans.hashed(scan)
    receipt = loop.submit(
        scan, from_rle(runs, workspace.scans.read(record)), user, minutes, overrule=seen > 0
    )
    workspace.autosaves.discard(record, user)
    return acknowledge(receipt, seen) | {
        "revisions": [asdict(revision) for revision in workspace.revisions.of(scan)]
    }


@router.put("/autosave")
def keep_edits(loop: TheLoop, caller: Caller, scan: str, minutes: Minutes, runs: Runs) -> None:
    """Keep work in progress, and renew the lease."""
    loop.workspace.autosaves.put(
        loop.workspace.scans.consenting(scan), name_of(caller), Edits(runs, minutes)
    )
    loop.hold(scan, name_of(caller))


@router.post("/release")
def release(loop: TheLoop, caller: Caller, scan: str) -> None:
    """Give a scan back. It goes behind the others."""
    loop.workspace.scans.release(scan, name_of(caller))


@router.post("/set-aside")
def set_aside(
    loop: TheLoop,
    scan: str,
    reason: Annotated[str | None, Query(min_length=1, max_length=500)] = None,
) -> None:
    """Take a scan out of the work; with no reason, bring it back."""
    loop.workspace.scans.set_aside(loop.workspace.scans.consenting(scan).id, reason)


@router.post("/confirm")
def confirm(loop: TheLoop, scan: str, revision: int) -> None:
    """Say that a flagged label is right."""
    loop.workspace.revisions.confirm(loop.workspace.revisions.get(scan, revision))


@router.get("/report")
def scan_report(loop: TheLoop, scan: str) -> HTMLResponse:
    """The measurements of the scan's newest label, or of its draft."""
    page = report(measurement_of(loop, scan, Thresholds()))
    return HTMLResponse(page, headers={"Content-Security-Policy": _REPORT_POLICY})


def _starting_label(loop: Loop, status: ScanStatus) -> tuple[LabelMap, str]:
    """The newest correction, else the draft, else nothing; and which it is, in words."""
    if (revision := status.revision) and status.labelled:
        return _revision_label(loop, revision), f"Revision {revision.number}, by {revision.author}"
    if not (draft := loop.drafter.draft(status.scan.id)).failure:
        label = loop.drafter.label_of(loop.drafter.hand_out(status.scan.id))
        return label, f"Draft by {draft.origin}"
    grid = loop.workspace.scans.read(status.scan).grid
    return LabelMap(np.zeros(grid.shape, np.uint8), grid.affine), "No draft"


def _began_as(loop: Loop, status: ScanStatus, label: LabelMap) -> LabelMap | None:
    """The draft behind a correction. What differs from it is a person's work."""
    if not (status.revision and status.labelled):
        return None
    draft = loop.workspace.revisions.draft_file(status.revision)
    return read_own_label(draft) if draft else label.with_voxels(label.voxels * 0)


def _revision_label(loop: Loop, revision: Revision) -> LabelMap:
    return read_own_label(loop.workspace.revisions.file(revision))


def _text(runs: bytes) -> str:
    return base64.b64encode(runs).decode()
