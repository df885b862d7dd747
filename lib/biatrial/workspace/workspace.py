"""All that a team stores about one studies folder."""

import shutil
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from biatrial.errors import BiatrialError, ConflictError, NotFoundError
from biatrial.segmentation.model import STARTER
from biatrial.workspace.autosaves import Autosaves
from biatrial.workspace.database import Database
from biatrial.workspace.drafts import Drafts
from biatrial.workspace.mirror import Mirror
from biatrial.workspace.revisions import Revisions
from biatrial.workspace.scans import WITHDRAWN, Scans
from biatrial.workspace.sources import Folder
from biatrial.workspace.users import Users
from biatrial.workspace.versions import Versions

if TYPE_CHECKING:
    from biatrial.workspace.archive import Archive


@dataclass(frozen=True)
class Purged:
    """What became of a patient's data."""

    #: Their scan files, which are the team's to delete.
    scans: list[str]
    #: The model versions that learned from them.
    versions: list[int]


class Workspace:
    """A folder with the database, the label revisions, the drafts and the model versions.

    No stored path is absolute, so a copy works from anywhere.
    """

    def __init__(self, studies: str | Path, home: Path | None = None) -> None:
        """Open the workspace of some studies, making it if there is none.

        Args:
            studies: the folder of scans, or a DICOMweb address.
            home: where the workspace is, if not `.biatrial` in that folder.
        """
        #: Set if the scans are in a DICOMweb archive.
        self.archive = _archive_at(str(studies), home)
        self.home = (home or Path(studies, ".biatrial")).resolve()
        source = self.archive or Folder(Path(studies), self.home)
        self.studies = source.root
        self.home.mkdir(parents=True, exist_ok=True)
        self._database = Database(self.home / "state.sqlite")
        self._server_lock = filelock.FileLock(self.home / "server.lock", thread_local=False)
        #: Held while a scan's labels change.
        self.editing = threading.RLock()
        self.scans = Scans(self._database, source, self.home)
        self.revisions = Revisions(self._database, self.scans)
        self.mirror = Mirror(self._database, self.studies, self.scans, self.revisions)
        self.drafts = Drafts(self._database, self.scans)
        self.autosaves = Autosaves(self.scans)
        self.versions = Versions(self._database, self.home)
        self.users = Users(self._database)
        if not self.versions.all():
            self.versions.add(STARTER)
        self.scans.refresh()

    @property
    def scratch(self) -> Path:
        """For uploads and other files that need not outlive the server."""
        return self.home / "scratch"

    @property
    def log(self) -> Path:
        """The server's log."""
        return self.home / "server.log"

    @property
    def training(self) -> Path:
        """For the run in progress, and what an interrupted one left to resume from."""
        return self.home / "training"

    def claim(self) -> None:
        """Become the one server of this workspace, until this process ends in whatever way."""
        try:
            self._server_lock.acquire(timeout=0)
        except filelock.Timeout:
            raise ConflictError(
                f"{self.studies}: a server is already running on it. Use that one, or stop it."
            ) from None
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()

    def purge(self, patient: str) -> Purged:
        """Delete a patient's labels, drafts and caches, and set their scans aside for good."""
        scans = self.scans.of_patient(patient)
        if not scans:
            raise NotFoundError(
                f"There is no patient {patient!r}. Give a scan's ID if it has no row in scans.csv."
            )
        digests = {r.scan_digest for scan in scans for r in self.revisions.of(scan.id)}
        digests |= {scan.digest for scan in scans if scan.digest}
        numbers = [
            v.number for v in self.versions.all() if digests & self.versions.learned_from(v.number)
        ]
        with self.editing:
            for scan in scans:
                with self._database.transaction():
                    self.scans.set_aside(scan.id, WITHDRAWN)
                    for table in ("revisions", "drafts"):
                        self._database.run(f"DELETE FROM {table} WHERE scan = ?", scan.id)
                self.mirror.remove(scan.id)
                if self.archive:
                    self.archive.forget(scan.path)
                shutil.rmtree(self.scans.folder(scan.id), ignore_errors=True)
        shutil.rmtree(self.training, ignore_errors=True)
        return Purged([scan.path for scan in scans], numbers)


def _archive_at(studies: str, home: Path | None) -> Archive | None:
    if not studies.startswith(("http://", "https://")):
        return None
    if home is None:
        raise BiatrialError(
            "An archive needs a folder for the labels. Give the option `workspace`."
        )
    from biatrial.workspace.archive import Archive  # slow to import

    return Archive(studies, home)
