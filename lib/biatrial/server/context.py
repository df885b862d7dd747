"""What routes are given: the loop, the caller and the parameters."""

from typing import Annotated

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, Field, ValidationError

from biatrial.annotation.loop import Loop
from biatrial.errors import BiatrialError, describe_invalid
from biatrial.workspace.users import Role, User

ANONYMOUS = "local"


class Params(BaseModel):
    """The JSON that clients send along. Only declared fields are read, so none can name a path."""

    client_id: str | None = Field(None, max_length=200)


def parse_params[P: Params](kind: type[P], text: str | None) -> P:
    """The `params` field of a form."""
    try:
        return kind.model_validate_json(text or "{}")
    except ValidationError as error:
        raise BiatrialError(f"params: {describe_invalid(error)}") from error


def _loop(request: Request) -> Loop:
    loop: Loop = request.app.state.loop
    return loop


def _user(request: Request) -> User | None:
    user: User | None = request.state.user
    return user


TheLoop = Annotated[Loop, Depends(_loop)]
#: None on a server without logins.
Caller = Annotated[User | None, Depends(_user)]


def name_of(caller: User | None, client_id: str | None = None) -> str:
    """Who to record: the login if there is one, else what the client calls itself."""
    return caller.name if caller else client_id or ANONYMOUS


def require_admin(caller: Caller) -> None:
    """Refuse annotators. Without logins, whoever sits at the machine is its admin."""
    if caller is not None and caller.role is not Role.ADMIN:
        raise HTTPException(403, "Only an admin may do this.")
