"""What routes are given: the loop, the caller and the parameters."""

from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from biatrial.annotation.loop import Loop
from biatrial.errors import BiatrialError, describe_invalid
from biatrial.workspace.users import ANONYMOUS, Role, User


class Params(BaseModel):
    """The JSON that clients send along. Only declared fields are read, so none can name a path."""

    client_id: str | None = Field(None, max_length=200)

    @property
    def user(self) -> str:
        """Who to record."""
        return self.client_id or ANONYMOUS


class Options(Params):
    """With the fields that only a task knows. See `declared_options`."""

    model_config = ConfigDict(extra="allow")


def parse_params[P: Params](
    kind: type[P], given: str | dict[str, Any] | None, caller: User | None = None
) -> P:
    """The `params` field of a form, or a dictionary. A login comes before any name in it."""
    try:
        parsed = (
            kind.model_validate_json(given)
            if isinstance(given, str) and given
            else kind.model_validate(given or {})
        )
    except ValidationError as error:
        raise BiatrialError(f"params: {describe_invalid(error)}") from error
    return parsed.model_copy(update={"client_id": caller.name}) if caller else parsed


def _loop(request: Request) -> Loop:
    loop: Loop = request.app.state.loop
    return loop


def _caller(request: Request) -> User | None:
    user: User | None = request.state.user
    return user


TheLoop = Annotated[Loop, Depends(_loop)]
#: None on a server without logins.
Caller = Annotated[User | None, Depends(_caller)]


def _name(caller: Caller) -> str:
    return caller.name if caller else ANONYMOUS


CallerName = Annotated[str, Depends(_name)]


def is_admin(caller: User | None) -> bool:
    """Without logins, whoever sits at the machine is its admin."""
    return caller is None or caller.role is Role.ADMIN


def require_admin(caller: Caller) -> None:
    """Refuse annotators."""
    if not is_admin(caller):
        raise HTTPException(403, "Only an admin may do this.")
