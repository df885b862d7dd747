"""The viewer's files: OHIF's published build, and our mode and pages."""

import gzip
import mimetypes
from functools import cache
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from biatrial.errors import NotFoundError

BASE = "/ohif/"

_STATIC = Path(__file__).with_name("static")  # filled by apps/ohif/build.py
_PAGES = {"": "index.html", "label": "editor.html"}

router = APIRouter(include_in_schema=False)


@router.get("/")
@router.get(BASE.rstrip("/"))
def home() -> RedirectResponse:
    """Go to the worklist."""
    return RedirectResponse(BASE)


@router.get(BASE + "{name:path}")
def file(name: str) -> Response:
    """One of the files, compressed. OHIF's own have hashed names, so browsers may keep them."""
    path = _files().get(_PAGES.get(name, name))
    if path is None:
        raise NotFoundError("There is no such page. The viewer is at /ohif/.")
    keep = "public, max-age=604800" if path.is_relative_to(_STATIC / "ohif") else "no-cache"
    kind = mimetypes.guess_type(path.name)[0]
    return Response(
        _compressed(path),
        headers={"Content-Encoding": "gzip", "Cache-Control": keep},
        media_type=kind,
    )


@cache
def _files() -> dict[str, Path]:
    roots = (_STATIC / "ohif", _STATIC / "mode")
    return {
        path.relative_to(root).as_posix(): path
        for root in roots
        for path in root.rglob("*")
        if path.is_file()
    }


@cache
def _compressed(path: Path) -> bytes:
    return gzip.compress(path.read_bytes(), 4)
