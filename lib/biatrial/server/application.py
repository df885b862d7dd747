"""Assembling the web application, and running it."""

import errno
import logging
import logging.handlers
import socket
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.telemetry import TelemetryConfig

from biatrial.annotation.loop import Loop
from biatrial.annotation.scribbles import Scribbles
from biatrial.annotation.settings import Settings
from biatrial.errors import (
    ArchiveError,
    BiatrialError,
    BusyError,
    ConflictError,
    NotFoundError,
    describe_invalid,
)
from biatrial.server import logins
from biatrial.server.guard import Guard, is_loopback
from biatrial.server.protocol import datastore, inference, overview, sessions, training
from biatrial.server.viewer import dicomweb, editor, pages, team, tools
from biatrial.version import VERSION

LOOPBACK = "127.0.0.1"

_NO_TELEMETRY = TelemetryConfig(tracing=False, metrics=False, logs=False, auto_configure=False)
_STATUS = {
    ArchiveError: 424,
    BusyError: 429,
    ConflictError: 409,
    NotFoundError: 404,
    BiatrialError: 422,
}


def serve(
    studies: str, settings: Settings, host: str, port: int, tls: tuple[Path, Path] | None
) -> None:
    """Run a server until it is interrupted. `tls` is a certificate's file and its key's."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    app = start(studies, settings, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise BiatrialError(
            f"{host} port {port}: {error.strerror}. Choose another --port or --host."
        ) from error
    # asyncio does this only for its own sockets. Without it, each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ssl_certfile=certificate, ssl_keyfile=key
    )
    config.load()
    announce(host, port, config.is_ssl)
    try:
        uvicorn.Server(config).run([listener])
    finally:
        app.state.loop.stop()


def start(studies: str, settings: Settings, host: str) -> FastAPI:
    """Open a studies folder, start its background work, and return the application for it.

    Raises:
        BiatrialError: if `host` can be reached from other machines and there are no logins.
    """
    loop = Loop(studies, settings)
    if not is_loopback(host) and not loop.workspace.users.all():
        raise BiatrialError(
            f"--host {host} would open the scans to the network with no login. Leave it out, or "
            f"turn logins on first: biatrial users add {studies} NAME"
        )
    loop.start()
    log = logging.handlers.RotatingFileHandler(loop.workspace.log, maxBytes=2**22, backupCount=1)
    log.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger("biatrial").addHandler(log)
    logging.getLogger("biatrial").setLevel(logging.INFO)
    return create_app(loop, public=not is_loopback(host))


def create_app(loop: Loop, public: bool) -> FastAPI:
    """All routes, behind the guard. A `public` server always asks for a login."""
    app = FastAPI(
        title="biatrial", version=VERSION, docs_url=None, redoc_url=None, telemetry=_NO_TELEMETRY
    )
    app.state.loop = loop
    app.state.logins = logins.Logins(loop.workspace.users, always=public)
    app.state.scribbles = Scribbles(loop)
    app.state.stacks = dicomweb.Stacks(loop.workspace.scans)
    for module in (
        overview,
        inference,
        datastore,
        sessions,
        training,
        logins,
        editor,
        team,
        tools,
        dicomweb,
        pages,
    ):
        app.include_router(module.router)
    app.add_middleware(Guard, logins=app.state.logins)
    for kind in (BiatrialError, RequestValidationError, OSError):
        app.add_exception_handler(kind, _explain)
    return app


def announce(host: str, port: int, secure: bool) -> None:
    """Print the addresses that people need."""
    address = f"http{'s' * secure}://{f'[{host}]' if ':' in host else host}:{port}"
    sys.stdout.write(f"Viewer: {address}/ohif/\n3D Slicer's server address: {address}\n")
    sys.stdout.flush()


def _explain(request: Request, error: Exception) -> JSONResponse:
    """Every refusal is `{"detail": a sentence}`, which the clients show."""
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": describe_invalid(error)}, 422)
    if isinstance(error, BiatrialError):
        status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
        return JSONResponse({"detail": str(error)}, status)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return JSONResponse(
            {"detail": "The server's disk is full, so nothing was saved. Make room."},
            507,
        )
    raise error
