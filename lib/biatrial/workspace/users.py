"""Logins. Passwords are kept as bcrypt hashes, and tokens as SHA-256 hashes."""

import base64
import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

import bcrypt

from biatrial.errors import BiatrialError, ConflictError, NotFoundError
from biatrial.workspace.assignments import Assignments
from biatrial.workspace.database import Database
from biatrial.workspace.leases import Leases

TOKEN_SECONDS = 7 * 24 * 3600
#: Who makes a request that names nobody, on a server without logins.
ANONYMOUS = "local"

_NAME = re.compile(r"\w[\w.@-]{0,63}")
_SHORTEST_PASSWORD = 8


class Role(StrEnum):
    """What a user may do."""

    #: Correct scans and train.
    ANNOTATOR = "annotator"
    #: Also approve, return and reopen labels.
    REVIEWER = "reviewer"
    #: Also choose the served model and read the log.
    ADMIN = "admin"


@dataclass(frozen=True)
class User:
    """Who is making a request."""

    name: str
    role: Role


class Users:
    """The people who may use a server. Without logins, it answers on loopback only."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def logins_on(self) -> bool:
        """They are on from the first user until `turn_off`, even while there is no user."""
        return bool(self._database.setting("logins"))

    def all(self) -> list[User]:
        """Every user, by name."""
        rows = self._database.run("SELECT name, role FROM users ORDER BY name")
        return [User(name, Role(role)) for name, role in rows]

    def require(self, name: str) -> None:
        """Refuse a name that is no user's."""
        if name not in {user.name for user in self.all()}:
            raise _unknown(name)

    def add(self, name: str, password: str, role: Role) -> None:
        """Make a login. The first goes on with the edits that were made without one."""
        if not _NAME.fullmatch(name):
            raise BiatrialError(
                f"{name!r} cannot be a user's name. Use letters, digits and . @ - _"
            )
        password_hash = _password_hash(password)
        with self._database.transaction():
            for twin in (u.name for u in self.all() if u.name.casefold() == name.casefold()):
                raise ConflictError(f"{twin} is already a user. See `biatrial users password`.")
            self._database.insert("users", name=name, role=role, password_hash=password_hash)
            if not self.logins_on:
                self._database.update(
                    "checkouts", {"user": ANONYMOUS, "in_viewer": True}, user=name
                )
                self._database.update("scans", {"holder": ANONYMOUS}, holder=name)
            self._database.put("settings", name="logins", value=True)

    def set_password(self, name: str, password: str) -> None:
        """Change a user's password, and end their tokens."""
        password_hash = _password_hash(password)
        with self._database.transaction():
            if not self._database.update("users", {"name": name}, password_hash=password_hash):
                raise _unknown(name)
            self._database.run("DELETE FROM tokens WHERE user = ?", name)

    def set_role(self, name: str, role: Role) -> None:
        """Change what a user may do. Their logins and assignments stay."""
        with self._database.transaction():
            if role is Role.ADMIN and Assignments(self._database).is_limited(name):
                raise ConflictError(
                    f"{name} sees only their own scans, and an admin cannot be limited. "
                    "Run `biatrial assign` with --not-only first."
                )
            if not self._database.update("users", {"name": name}, role=role):
                raise _unknown(name)

    def remove(self, name: str) -> None:
        """Delete a login, and end its tokens and leases. The person's labels stay."""
        with self._database.transaction():
            if not self._database.run("DELETE FROM users WHERE name = ? RETURNING 1", name):
                raise _unknown(name)
            Leases(self._database).release(holder=name)
            query = "DELETE FROM second_readings WHERE reader = ? AND submitted IS NULL"
            self._database.run(query, name)

    def turn_off(self) -> None:
        """Remove every user, and ask for no login."""
        with self._database.transaction():
            for user in self.all():
                self.remove(user.name)
            self._database.put("settings", name="logins", value=False)

    def log_in(self, name: str, password: str) -> str | None:
        """A new token, if the password is right. An unknown name takes as long as a known one."""
        rows = self._database.run("SELECT password_hash FROM users WHERE name = ?", name)
        if not bcrypt.checkpw(_condensed(password), rows[0][0] if rows else _decoy()) or not rows:
            return None
        token, now = secrets.token_urlsafe(32), time.time()
        self._database.run("DELETE FROM tokens WHERE expires < ?", now)
        self._database.insert("tokens", hash=_hashed(token), user=name, expires=now + TOKEN_SECONDS)
        return token

    def log_out(self, token: str) -> None:
        """End a token."""
        self._database.run("DELETE FROM tokens WHERE hash = ?", _hashed(token))

    def holder_of(self, token: str) -> User | None:
        """The user whose live token this is."""
        rows = self._database.run(
            "SELECT name, role FROM users JOIN tokens ON name = user "
            "WHERE hash = ? AND expires > ?",
            _hashed(token), time.time(),
        )  # fmt: skip
        return User(rows[0][0], Role(rows[0][1])) if rows else None


def _password_hash(password: str) -> bytes:
    if len(password) < _SHORTEST_PASSWORD:
        raise BiatrialError(
            f"The password is too short. Use {_SHORTEST_PASSWORD} characters or more."
        )
    return bcrypt.hashpw(_condensed(password), bcrypt.gensalt())


def _unknown(name: str) -> NotFoundError:
    return NotFoundError(f"There is no user {name!r}. See `biatrial users list` and `add`.")


def _condensed(password: str) -> bytes:
    """Bcrypt takes 72 bytes at most; this is its documented way to use all of a longer password."""
    return base64.b64encode(hashlib.sha256(password.encode()).digest())


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@cache
def _decoy() -> bytes:
    return bcrypt.hashpw(b"", bcrypt.gensalt())
