"""What every request passes first: where it comes from, who sends it, and how large it is."""

import ipaddress
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from biatrial.server.logins import Logins

MAX_UPLOAD_BYTES = 2**30
MAX_RLE_BYTES = 2**26
MAX_REQUEST_BYTES = 2**20

_UPLOAD_ROUTES = ("/datastore/", "/session/", "/infer/")
_HEADERS = {
    # The browser itself refuses every other origin. OHIF needs inline styles.
    "Content-Security-Policy": (
        "default-src 'self' blob: data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Refuses other web pages, strangers and oversized bodies before any route reads a byte."""

    def __init__(self, app: ASGIApp, logins: Logins) -> None:
        self._app = app
        self._logins = logins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request = Request(scope)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        try:
            await run_in_threadpool(self._admit, request, path)
        except HTTPException as refusal:
            await JSONResponse({"detail": refusal.detail}, refusal.status_code)(
                scope, receive, send
            )
            return
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, request, path)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        await self._app(scope, receive_within_limit, send_with_headers)

    def _admit(self, request: Request, path: str) -> None:
        headers, is_page = request.headers, path == "/" or path.startswith("/ohif")
        host = headers.get("host", "")
        foreign_origin = headers.get("origin", f"//{host}").partition("//")[2] != host
        if foreign_origin or (
            headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_page
        ):
            raise HTTPException(403, "Other web pages may not call this server.")
        user = None
        if not self._logins.required:
            # A page can point a name of its own at loopback, and is then its own origin.
            if not is_loopback(_host_name(host)) or "x-forwarded-for" in headers:
                raise HTTPException(
                    403, "This server has no logins, so it answers as localhost only."
                )
        else:
            user = self._logins.user_of(request)
            is_open = is_page or path.startswith("/auth/")
            if not (user or is_open or self._logins.redeem_download(request, path)):
                raise HTTPException(401, "Log in first.")
        request.state.user = user
        # MONAI Label's client repeats its last Content-Length on requests that have no body.
        if request.method in ("PUT", "POST"):
            _check_size(int(headers.get("content-length", 0)), request, path)


def is_loopback(host: str) -> bool:
    """Whether a host name or address is this machine alone."""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _check_size(size: int, request: Request, path: str) -> None:
    limit = MAX_REQUEST_BYTES
    if path.startswith(_UPLOAD_ROUTES):
        limit = MAX_UPLOAD_BYTES
    elif request.method == "PUT" and path.startswith("/api/"):
        limit = MAX_RLE_BYTES
    if size > limit:
        raise HTTPException(
            413, f"The request is over the limit of {limit >> 20} MB. Compress or crop the file."
        )
