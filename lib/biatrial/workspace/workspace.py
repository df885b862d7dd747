"""All that a team stores about one studies folder."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from biatrial.errors import BiatrialError, ConflictError, NotFoundError
from biatrial.workspace.assignments import Assignments
from biatrial.workspace.checkouts import Checkouts
from biatrial.workspace.database import Database
from biatrial.workspace.drafts import Drafts
from biatrial.workspace.label_files import LabelFiles
from biatrial.workspace.leases import Leases
from biatrial.workspace.migrations import migrate
from biatrial.workspace.mirror import Mirror
from biatrial.workspace.readings import SecondReadings
from biatrial.workspace.reviews import Reviews
from biatrial.workspace.revisions import Revisions
from biatrial.workspace.scans import Scans
from biatrial.workspace.sources import Folder
from biatrial.workspace.users import Users
from biatrial.workspace.versions import Versions

if TYPE_CHECKING:
    from biatrial.workspace.archive import Archive


class Workspace:
    """A folder with the database, the label revisions, the drafts and the model versions.

    No stored path is absolute, so a copy works from anywhere.
    """

    def __init__(self, studies: str | Path, home: Path | None = None, create: bool = True) -> None:
        """Open the workspace of some studies.

        Args:
            studies: the folder of scans, or a DICOMweb address.
            home: where the workspace is, if not `.biatrial` in that folder.
            create: whether to make it if there is none.
        """
        self.home = (home or Path(studies, ".biatrial")).resolve()
        self.is_new = not (self.home / "state.sqlite").exists()
        if self.is_new and not create:
            raise NotFoundError(
                f"{self.home}: there is no workspace. Give the --workspace that the server has."
            )
        #: Set if the scans are in a DICOMweb archive.
        self.archive = _archive_at(str(studies), home)
        source = self.archive or Folder(Path(studies), self.home)
        self.studies = source.root
        #: For uploads and other files that need not outlive the server.
        self.scratch = self.home / "scratch"
        #: For the run in progress, and what an interrupted one left to resume from.
        self.training = self.home / "training"
        #: Held by whichever program is training in it.
        self.training_lock = self.home / "training.lock"
        self.log = self.home / "server.log"
        self.scratch.mkdir(parents=True, exist_ok=True)
        self._server_lock = filelock.FileLock(self.home / "server.lock", thread_local=False)

        self.database = Database(self.home / "state.sqlite")
        migrate(self.database, self.studies)
        self.scans = Scans(self.database, source, self.home)
        files = LabelFiles(self.scans, self.scratch)
        self.leases = Leases(self.database)
        self.drafts = Drafts(self.database, files)
        self.revisions = Revisions(self.database, files)
        self.checkouts = Checkouts(self.database)
        self.assignments = Assignments(self.database)
        self.second_readings = SecondReadings(self.database, files)
        self.reviews = Reviews(self.database)
        self.mirror = Mirror(self.database, self.studies)
        self.versions = Versions(self.database, self.home)
        self.users = Users(self.database)

    @property
    def logs(self) -> list[Path]:
        """The server's log, and any earlier part of it."""
        return sorted(self.home.glob(f"{self.log.name}*"))

    def claim(self) -> None:
        """Become the one server of this workspace, until `release` or the end of this process."""
        try:
            self._server_lock.acquire(timeout=0)
        except filelock.Timeout:
            raise ConflictError(
                f"{self.studies}: a server is already running on it. Use that one, or stop it."
            ) from None
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(exist_ok=True)

    def release(self) -> None:
        """Let another server have it."""
        self._server_lock.release()


def _archive_at(studies: str, home: Path | None) -> Archive | None:
    if not studies.startswith(("http://", "https://")):
        return None
    if home is None:
        raise BiatrialError(
            "An archive needs a folder for the labels. Give the option `workspace`."
        )
    from biatrial.workspace.archive import Archive  # slow to import

    return Archive(studies, home)
