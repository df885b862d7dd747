"""Every refusal is `{"detail": a sentence}`, which the clients show."""

import errno

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from biatrial.errors import (
    ArchiveError,
    BiatrialError,
    BusyError,
    ConflictError,
    NotFoundError,
    WorkspaceError,
    describe_invalid,
)
from biatrial.server.uploads import PickSeriesError

_STATUS = {
    ArchiveError: 424,
    BusyError: 429,
    ConflictError: 409,
    WorkspaceError: 409,
    NotFoundError: 404,
    BiatrialError: 422,
}
_FULL = 507, "The server's disk is full, so nothing was saved. Make room."
_READ_ONLY = 409, "The server may not write to or read that folder. Mend its rights."
_BY_ERRNO = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EFBIG: _FULL,
    errno.EROFS: _READ_ONLY,
    errno.EACCES: _READ_ONLY,
    errno.EPERM: _READ_ONLY,
    errno.EIO: (507, "The server's disk failed, so nothing was saved. It may be full."),
    errno.ENAMETOOLONG: (422, "The name is too long for a file. Use a shorter one."),
}


def explain_refusals(app: FastAPI) -> None:
    """Turn the errors that a person can put right into replies."""
    for kind in (BiatrialError, RequestValidationError, HTTPException, OSError):
        app.add_exception_handler(kind, _explain)


def _explain(request: Request, error: Exception) -> JSONResponse:
    # FastAPI reports any failure to take in a body as a malformed request.
    cause = error.__cause__ if isinstance(error, HTTPException) else error
    if isinstance(cause, OSError) and cause.errno in _BY_ERRNO:
        status, sentence = _BY_ERRNO[cause.errno]
        return JSONResponse({"detail": sentence}, status)
    match error:
        case HTTPException():
            return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
        case RequestValidationError():
            return JSONResponse({"detail": describe_invalid(error)}, 422)
        case PickSeriesError():
            return JSONResponse({"detail": str(error), "series": error.series}, 422)
        case BiatrialError():
            status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
            return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status)
    raise error
