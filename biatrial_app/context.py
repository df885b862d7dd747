"""What routes are given: the loop, the caller, and a place for uploaded files."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request, UploadFile
from pydantic import BaseModel, Field, ValidationError

from biatrial.errors import BiatrialError, VolumeFileError, describe_invalid
from biatrial.loop.service import Loop
from biatrial.volumes.files import suffix_of
from biatrial.workspace.users import Role, User

ANONYMOUS = "local"


class Params(BaseModel):
    """The JSON that clients send along. Only declared fields are read, so none can name a path."""

    client_id: str | None = Field(None, max_length=200)


AnyParams = TypeVar("AnyParams", bound=Params)


def parse_params(kind: type[AnyParams], text: str | None) -> AnyParams:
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


@contextmanager
def scratch(loop: Loop) -> Iterator[Path]:
    """A temporary folder in the workspace."""
    with tempfile.TemporaryDirectory(dir=loop.workspace.scratch) as folder:
        yield Path(folder)


def receive(upload: UploadFile, folder: Path) -> tuple[Path, str]:
    """Put an upload in a folder. Returns its path, and its name on the client less any folders."""
    name = PureWindowsPath(upload.filename or "").name
    if (suffix := suffix_of(name)) in (None, ".nhdr"):
        raise VolumeFileError(
            f"{name or 'The upload'}: not an image in one file. Send .nii.gz, .nii or .nrrd."
        )
    path = folder / f"upload{suffix}"
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return path, name
