"""`/session/`: a scan that a client lends for an hour, without adding it to the studies."""

import re
import shutil
import time
import uuid
from pathlib import Path
from typing import Any

from fastapi import APIRouter, UploadFile

from biatrial.errors import BiatrialError, NotFoundError
from biatrial.loop.service import Loop
from biatrial.volumes.files import read_scan
from biatrial_app.context import TheLoop, receive, scratch

_EXPIRY_SECONDS = 3600

router = APIRouter(prefix="/session")


def session_scan(loop: Loop, session_id: str) -> tuple[Path, str]:
    """A live session's file, and what to call it. Using a session renews it."""
    _drop_expired(loop)
    if re.fullmatch("[0-9a-f]{32}", session_id):
        for path in loop.workspace.scratch.glob(f"session-{session_id}.*"):
            path.touch()
            return path, "the session's scan"
    raise NotFoundError("There is no such session, or it has expired. Send the scan again.")


@router.put("/")
def create(loop: TheLoop, files: list[UploadFile]) -> dict[str, Any]:
    """Hold one scan."""
    if len(files) != 1:
        raise BiatrialError(f"A session holds one scan, not {len(files)}. Send one file.")
    _drop_expired(loop)
    session_id = uuid.uuid4().hex
    with scratch(loop) as folder:
        path, name = receive(files[0], folder)
        read_scan(path, name)
        shutil.move(
            path, loop.workspace.scratch / path.name.replace("upload", f"session-{session_id}")
        )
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
    session_scan(loop, session_id)[0].unlink()
    return details


def _drop_expired(loop: Loop) -> None:
    for path in loop.workspace.scratch.glob("session-*"):
        if path.stat().st_mtime < time.time() - _EXPIRY_SECONDS:
            path.unlink(missing_ok=True)
