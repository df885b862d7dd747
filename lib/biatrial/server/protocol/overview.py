"""`/info/`, the next sample, and the log."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.responses import PlainTextResponse

from biatrial.server.access import TheAccess
from biatrial.server.context import Caller, Options, TheLoop, parse_params, require_admin
from biatrial.server.logins import TheLogins
from biatrial.server.tasks import datastore
from biatrial.server.tasks.infers import LABEL_NAMES
from biatrial.server.tasks.registry import TheTasks, declared_options, named
from biatrial.version import VERSION

router = APIRouter()


@router.get("/info/")
def info(loop: TheLoop, access: TheAccess, tasks: TheTasks) -> dict[str, Any]:
    """What the server offers."""
    current, held = loop.models.serving()
    return {
        "name": datastore.NAME,
        "description": datastore.DESCRIPTION,
        "version": VERSION,
        "labels": list(LABEL_NAMES),
        "models": {name: task.info() for name, task in tasks.infers.items() if task.is_valid()},
        "strategies": {name: task.info() for name, task in tasks.strategies.items()},
        "trainers": {name: task.info() for name, task in tasks.trainers.items()},
        "scoring": {},
        "train_stats": {n: stats for n, task in tasks.trainers.items() if (stats := task.stats())},
        "datastore": datastore.counts(access.shown(loop.worklist.all())),
        "serving": {"version": current, "sites_on_other_versions": held},
    }


@router.post("/activelearning/{strategy}")
def next_sample(
    strategy: str,
    request: Request,
    loop: TheLoop,
    tasks: TheTasks,
    caller: Caller,
    logins: TheLogins,
    params: Annotated[dict[str, Any] | None, Body()] = None,
) -> dict[str, Any]:
    """Lease the next scan. `{}` means that none is left."""
    task, user = (
        named(tasks.strategies, strategy, "strategy"),
        parse_params(Options, params, caller).user,
    )
    options = declared_options(task, params or {}) | {"strategy": strategy, "client_id": user}
    if sample := datastore.next_sample(loop, partial(task, options), user):
        logins.allow_download(request, sample["id"])
    return sample


@router.get("/logs/", dependencies=[Depends(require_admin)], response_class=PlainTextResponse)
def logs(loop: TheLoop, lines: Annotated[int, Query(ge=1, le=10_000)] = 300) -> str:
    """The end of the workspace's log."""
    return loop.overview.log(lines)
