"""Assembling the web application, and running it."""

import logging
import logging.handlers
import socket
import ssl
import sys
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI
from fastapi.telemetry import TelemetryConfig

from biatrial.annotation.loop import Loop
from biatrial.annotation.settings import Settings
from biatrial.errors import (
    BiatrialError,
)
from biatrial.server import logins
from biatrial.server.access import require_access
from biatrial.server.guard import Guard, is_loopback
from biatrial.server.protocol import datastore, inference, overview, sessions, training
from biatrial.server.refusals import explain_refusals
from biatrial.server.tasks.registry import Tasks
from biatrial.server.viewer import dicomweb, editor, pages, study, team
from biatrial.version import VERSION

LOOPBACK = "127.0.0.1"

_NO_TELEMETRY = TelemetryConfig(tracing=False, metrics=False, logs=False, auto_configure=False)


def serve(
    studies: str, settings: Settings, host: str, port: int, tls: tuple[Path, Path] | None
) -> None:
    """Run a server until it is interrupted. `tls` is a certificate's file and its key's."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if tls:
        _check_certificate(*tls)
    loop = Loop(studies, settings)
    app = start(loop, host)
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
        loop.stop()


def start(loop: Loop, host: str, tasks: Tasks | None = None) -> FastAPI:
    """Start a loop's background work, and return the application for it.

    Raises:
        BiatrialError: if `host` can be reached from other machines and there are no logins.
    """
    if not is_loopback(host) and not loop.workspace.users.logins_on:
        raise BiatrialError(
            f"--host {host} would open the scans to the network with no login. Leave it out, or "
            "turn logins on first: biatrial users add STUDIES NAME"
        )
    loop.start()
    log = logging.handlers.RotatingFileHandler(
        loop.workspace.log, maxBytes=2**22, backupCount=1, errors="replace"
    )
    log.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.getLogger("biatrial").addHandler(log)
    logging.getLogger("biatrial").setLevel(logging.INFO)
    return create_app(loop, not is_loopback(host), tasks)


def create_app(loop: Loop, public: bool, tasks: Tasks | None = None) -> FastAPI:
    """All routes, behind the guard. A `public` server always asks for a login.

    `tasks` are offered in the place of our own.
    """
    app = FastAPI(
        title="biatrial", version=VERSION, docs_url=None, redoc_url=None, telemetry=_NO_TELEMETRY
    )
    app.state.loop = loop
    app.state.logins = logins.Logins(loop.workspace.users, always=public)
    app.state.tasks = tasks or Tasks.built_in(loop)
    app.state.stacks = dicomweb.Stacks(loop.studies)
    for module in (
        overview,
        inference,
        datastore,
        sessions,
        training,
        logins,
        editor,
        team,
        study,
    ):
        app.include_router(module.router, dependencies=[Depends(require_access)])
    app.include_router(dicomweb.router)
    app.include_router(pages.router)
    app.add_middleware(Guard, logins=app.state.logins)
    explain_refusals(app)
    return app


def announce(host: str, port: int, secure: bool) -> None:
    """Print the addresses that people need."""
    address = f"http{'s' * secure}://{f'[{host}]' if ':' in host else host}:{port}"
    sys.stdout.write(f"Viewer: {address}/ohif/\n3D Slicer's server address: {address}\n")
    sys.stdout.flush()


def _check_certificate(certificate: Path, key: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError as error:
        raise BiatrialError(
            f"{certificate} and {key}: they are not a certificate and its key. Give them in that "
            "order, as PEM files with no passphrase."
        ) from error
