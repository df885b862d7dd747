"""The errors that a user can put right. Each message names the file, the cause and the remedy."""

from collections.abc import Sequence
from typing import Any, Protocol


class BiatrialError(Exception):
    """Bad input: the command exits with status 2 and the server answers with a 4xx."""


class VolumeFileError(BiatrialError):
    """A file is not a readable 3D image."""


class LabelError(BiatrialError):
    """A label's values or names do not map to the atrial structures."""


class GridMismatchError(LabelError):
    """A label does not lie on its scan's grid."""


class TableError(BiatrialError):
    """A table cannot be read, or could be read in two ways."""


class NoAtriaError(BiatrialError):
    """A scan does not show the atria."""


class ModelError(BiatrialError):
    """A model folder is missing, damaged or unlike its description."""


class TrainingError(BiatrialError):
    """A run failed midway. Its checkpoints are kept."""


class WorkspaceError(BiatrialError):
    """A workspace is damaged, or a later release wrote it."""


class NotFoundError(BiatrialError):
    """A scan, revision or model version does not exist."""


class ConflictError(BiatrialError):
    """A request would overwrite something, or cannot be met in the present state."""


class ApprovedError(ConflictError):
    """A scan's label is approved, and so locked."""


class BusyError(ConflictError):
    """The request can be made again later."""


class ArchiveError(BiatrialError):
    """A DICOMweb archive cannot be reached, or refuses a request."""


class _Invalid(Protocol):
    """A validation error, pydantic's or FastAPI's."""

    def errors(self) -> Sequence[Any]: ...


def describe_invalid(error: _Invalid) -> str:
    """The keys that failed validation, and why, on one line."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'content'}: {fault['msg']}"
        for fault in error.errors()
    )
