"""Logging in: MONAI Label's three `/auth` routes, with a cookie for the viewer."""

import threading
import time
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response

from biatrial.workspace.users import TOKEN_SECONDS, User, Users

_COOKIE = "biatrial"
_FREE_TRIES = 5
_LONGEST_WAIT_SECONDS = 900
_DOWNLOAD_SECONDS = 60

router = APIRouter(prefix="/auth")


class Logins:
    """Who is logged in, who must wait before another try, and who may download without a token."""

    def __init__(self, users: Users, always: bool) -> None:
        self.users = users
        self._always = always
        self._lock = threading.Lock()
        self._failures: dict[tuple[str, str], tuple[int, float]] = {}
        self._downloads: dict[tuple[str, str], float] = {}

    @property
    def required(self) -> bool:
        """Whether requests need a token."""
        return self._always or self.users.logins_on

    def user_of(self, request: Request) -> User | None:
        """The holder of the request's token."""
        return self.users.holder_of(_token_of(request))

    def log_in(self, request: Request, name: str, password: str) -> str:
        """A token. After a few wrong passwords for one name from one address, the wait doubles."""
        key, now = (_address_of(request), name), time.monotonic()
        with self._lock:
            self._failures = {
                k: v for k, v in self._failures.items() if now - v[1] < _LONGEST_WAIT_SECONDS
            }
            count, last = self._failures.get(key, (0, now))
            if count >= _FREE_TRIES and (wait := last + 2 ** (count - _FREE_TRIES + 1) - now) > 0:
                raise HTTPException(
                    429, f"Too many wrong passwords. Try again in {wait + 1:.0f} seconds."
                )
            self._failures[key] = count + 1, now
        if (token := self.users.log_in(name, password)) is None:
            raise HTTPException(401, "The name or the password is wrong.")
        with self._lock:
            self._failures.pop(key, None)
        return token

    def allow_download(self, request: Request, scan_id: str) -> None:
        """Let this address fetch this scan once, soon. Slicer's downloader sends no token."""
        now = time.monotonic()
        with self._lock:
            self._downloads = {key: end for key, end in self._downloads.items() if end > now}
            self._downloads[_address_of(request), scan_id] = now + _DOWNLOAD_SECONDS

    def redeem_download(self, request: Request, path: str) -> bool:
        """Whether the request is an allowed download, which it then uses up."""
        if (request.method, path) != ("GET", "/datastore/image"):
            return False
        key = _address_of(request), request.query_params.get("image", "")
        with self._lock:
            return self._downloads.pop(key, 0) > time.monotonic()


def _logins(request: Request) -> Logins:
    logins: Logins = request.app.state.logins
    return logins


TheLogins = Annotated[Logins, Depends(_logins)]


@dataclass(frozen=True)
class Standing:
    """Whether clients must log in, and who has. The last two are MONAI Label's."""

    enabled: bool
    user: User | None
    client_id: str = "biatrial"
    realm: str = ""


@router.get("/")
def enabled(request: Request, logins: TheLogins) -> Standing:
    """Whether clients must log in, and who has."""
    return Standing(logins.required, request.state.user)


@router.post("/token")
def token(
    request: Request,
    response: Response,
    logins: TheLogins,
    username: Annotated[str, Form(max_length=200)],
    password: Annotated[str, Form(max_length=1000)],
) -> dict[str, str]:
    """Exchange a password for a token."""
    issued = logins.log_in(request, username, password)
    secure = request.url.scheme == "https"
    response.set_cookie(
        _COOKIE, issued, TOKEN_SECONDS, secure=secure, httponly=True, samesite="strict"
    )
    return {"access_token": issued, "token_type": "Bearer"}


@router.put("/password")
def change_password(
    request: Request,
    response: Response,
    logins: TheLogins,
    username: Annotated[str, Form(max_length=200)],
    password: Annotated[str, Form(max_length=1000)],
    new_password: Annotated[str, Form(max_length=1000)],
) -> dict[str, str]:
    """Change one's own password. It ends every login but this one."""
    logins.log_in(request, username, password)
    logins.users.set_password(username, new_password)
    return token(request, response, logins, username, new_password)


@router.get("/token/valid")
def valid(request: Request) -> dict[str, bool]:
    """200 if the token is live."""
    if request.state.user is None:
        raise HTTPException(401, "Log in first.")
    return {"valid": True}


@router.delete("/token")
def log_out(request: Request, response: Response, logins: TheLogins) -> None:
    """End the token."""
    logins.users.log_out(_token_of(request))
    response.delete_cookie(_COOKIE)


def _token_of(request: Request) -> str:
    return request.headers.get("authorization", "").partition(" ")[2] or request.cookies.get(
        _COOKIE, ""
    )


def _address_of(request: Request) -> str:
    return request.client.host if request.client else ""
