"""`/session/`: a scan that a client lends for an hour, without adding it to the studies."""

import re
import shutil
import time
import uuid
from typing import Any

from fastapi import APIRouter, UploadFile

from biatrial.annotation.loop import Loop
from biatrial.errors import NotFoundError
from biatrial.server.context import TheLoop
from biatrial.server.uploads import Received, receive_scan
from biatrial.storage import atomic
from biatrial.volumes.files import read_scan

_EXPIRY_SECONDS = 3600

router = APIRouter(prefix="/session")


def session_scan(loop: Loop, session_id: str) -> Received:
    """A live session's scan. Using a session renews it."""
    _drop_expired(loop)
    if re.fullmatch("[0-9a-f]{32}", session_id):
        for path in loop.studies.scratch.glob(f"session-{session_id}/*"):
            path.parent.touch()
            return Received(path, "The session's scan")
    raise NotFoundError("There is no such session, or it has expired. Send the scan again.")


@router.put("/")
def create(loop: TheLoop, files: list[UploadFile]) -> dict[str, Any]:
    """Hold one scan."""
    _drop_expired(loop)
    session_id = uuid.uuid4().hex
    with atomic(loop.studies.scratch / f"session-{session_id}") as folder:
        folder.mkdir()
        scan = receive_scan(files, folder)
        read_scan(scan.path, scan.name)
    return {"session_id": session_id, "session_info": describe(loop, session_id)}


@router.get("/{session_id}")
def describe(loop: TheLoop, session_id: str) -> dict[str, Any]:
    """A session's details."""
    session_scan(loop, session_id)
    return {"name": session_id, "expiry": _EXPIRY_SECONDS}


@router.delete("/{session_id}")
def remove(loop: TheLoop, session_id: str) -> dict[str, Any]:
    """End a session."""
    details = describe(loop, session_id)
    shutil.rmtree(session_scan(loop, session_id).path.parent)
    return details


def _drop_expired(loop: Loop) -> None:
    for folder in loop.studies.scratch.glob("session-*"):
        if folder.stat().st_mtime < time.time() - _EXPIRY_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
