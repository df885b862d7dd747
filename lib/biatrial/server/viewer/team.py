"""The routes behind the worklist, progress and models pages."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, Depends, Response
from fastapi.responses import JSONResponse

from biatrial.annotation.thumbnails import thumbnail
from biatrial.server.context import TheLoop, require_admin
from biatrial.server.protocol import training
from biatrial.tables import as_csv
from biatrial.workspace.scans import WITHDRAWN

router = APIRouter(prefix="/api")


@router.get("/worklist")
def worklist(loop: TheLoop) -> JSONResponse:
    """Every scan."""
    return JSONResponse(
        [
            {
                "id": status.scan.id,
                "site": status.scan.site,
                "state": status.state,
                "by": status.revision.author
                if status.revision and status.labelled
                else status.scan.taken_by,
                "reason": status.scan.set_aside,
                "withdrawn": status.scan.set_aside == WITHDRAWN,
                "notes": status.notes,
            }
            for status in loop.worklist()
        ]
    )


@router.get("/thumbnail")
def picture(loop: TheLoop, scan: str) -> Response:
    """A small picture of the middle of a scan."""
    path = thumbnail(loop.workspace.scans, scan)
    return Response(
        path.read_bytes(), headers={"Cache-Control": "private, max-age=600"}, media_type="image/png"
    )


@router.get("/training")
def training_state(loop: TheLoop) -> dict[str, Any]:
    """The latest job, if any, and what a new one would start from."""
    job = loop.jobs.latest
    return {"job": job and training.describe(job), "minutes": loop.settings.minutes}


@router.get("/models")
def models(loop: TheLoop) -> dict[str, Any]:
    """Every version, and where each is served."""
    versions, scans = loop.workspace.versions, loop.workspace.scans.all()
    listed = []
    for version in versions.all():
        learned = versions.learned_from(version.number)
        listed.append(
            asdict(version)
            | {
                "scans": [s.id for s in scans if s.digest in learned],
                "summary": version.verdict.summary() if version.verdict else [],
            }
        )
    return {
        "versions": listed,
        "sites": {site: versions.served_at(site) for site in sorted({s.site for s in scans})},
    }


@router.post("/models/serve", dependencies=[Depends(require_admin)])
def serve_version(loop: TheLoop, version: int, site: str | None = None) -> None:
    """Serve a version at one site, or everywhere."""
    loop.workspace.versions.serve(
        version, None if site is None else [loop.workspace.scans.require_site(site)]
    )


@router.get("/progress")
def progress(loop: TheLoop) -> list[dict[str, Any]]:
    """How much correction each submission needed, in the order they came."""
    sites = {scan.id: scan.site for scan in loop.workspace.scans.all()}
    return [
        {
            "time": datetime.fromtimestamp(revision.created, UTC).isoformat(timespec="seconds"),
            "scan": revision.scan,
            "site": sites.get(revision.scan, ""),
            "revision": revision.number,
            "author": revision.author,
            "draft": revision.draft_origin,
            "dice": revision.dice,
            "added_path_mm": revision.added_path_mm,
            "minutes": revision.minutes,
        }
        for revision in loop.workspace.revisions.all()
    ]


@router.get("/progress.csv")
def progress_table(loop: TheLoop) -> Response:
    """The same, for a spreadsheet."""
    headers = {"Content-Disposition": 'attachment; filename="progress.csv"'}
    return Response(as_csv(progress(loop)), headers=headers, media_type="text/csv")
