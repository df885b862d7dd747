"""Holding every route to what its caller may see."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request

from biatrial.annotation.access import BLIND, Access
from biatrial.errors import NotFoundError
from biatrial.server.context import Caller, CallerName, TheLoop

#: The query's names for a scan.
_NAMING = ("scan", "image", "label")
#: The routes that show a scan's image, or work on the caller's own label, and nothing of another.
_WHILE_BLIND = {
    *("/api/open", "/api/release", "/api/thumbnail", "/datastore/image"),
    *("/api/tools/{tool}", "/api/openings", "/api/problem"),
}


def _access(loop: TheLoop, user: CallerName) -> Access:
    return loop.access_of(user)


TheAccess = Annotated[Access, Depends(_access)]


def require_access(request: Request, loop: TheLoop, caller: Caller, access: TheAccess) -> None:
    """Answer of another site's scan as of one that does not exist."""
    if caller is None or access.is_whole:
        return
    for name in (value for key in _NAMING for value in request.query_params.getlist(key)):
        for scan in loop.studies.called(name):
            if not access.sees_scan(scan):
                raise NotFoundError(f"There is no scan {name!r}. Ask for the next sample.")
            if not access.sees_labels(scan) and request.scope["route"].path not in _WHILE_BLIND:
                raise HTTPException(403, f"{scan.id}: {BLIND}")
