"""`/info/`, the next sample, and the log."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.responses import PlainTextResponse

from biatrial.annotation.strategies import Strategy
from biatrial.server.context import Caller, Params, TheLoop, name_of, require_admin
from biatrial.server.logins import TheLogins
from biatrial.server.protocol import datastore, inference, training
from biatrial.version import VERSION
from biatrial.volumes.structures import Structure

router = APIRouter()


@router.get("/info/")
def info(loop: TheLoop) -> dict[str, Any]:
    """What the server offers."""
    current, held = loop.workspace.versions.serving()
    return {
        "name": "biatrial",
        "description": "Walls and cavities of both atria in LGE-MRI",
        "version": VERSION,
        "labels": [structure.title for structure in Structure],
        "models": inference.MODELS,
        "strategies": {s.value: {"description": s.description, "config": {}} for s in Strategy},
        "trainers": training.trainers(loop),
        "scoring": {},
        "train_stats": training.stats(loop),
        "datastore": datastore.counts(loop),
        "serving": {"version": current, "sites_on_other_versions": held},
    }


@router.post("/activelearning/{strategy}")
def next_sample(
    strategy: Strategy,
    request: Request,
    loop: TheLoop,
    caller: Caller,
    logins: TheLogins,
    params: Annotated[Params | None, Body()] = None,
) -> dict[str, Any]:
    """Lease the next scan. `{}` means that none is left."""
    chosen = loop.next_scan(strategy, name_of(caller, params.client_id if params else None))
    if chosen is None:
        return {}
    status, reason = chosen
    logins.allow_download(request, status.scan.id)
    return {"id": status.scan.id, "reason": reason} | datastore.image_info(status)


@router.get("/logs/", dependencies=[Depends(require_admin)], response_class=PlainTextResponse)
def logs(loop: TheLoop, lines: Annotated[int, Query(ge=1, le=10_000)] = 300) -> str:
    """The end of the workspace's log."""
    log = loop.workspace.log
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:]) if log.exists() else ""
