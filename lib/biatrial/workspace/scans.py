"""The scans in a studies folder, and who is working on which. Scan files are only ever read."""

import hashlib
import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from biatrial.errors import BiatrialError, ConflictError, NotFoundError
from biatrial.storage import atomic, file_digest, stamp_of
from biatrial.volumes.files import read_scan, stem_of, suffix_of
from biatrial.volumes.volume import Scan
from biatrial.workspace.database import Database
from biatrial.workspace.manifest import Entry, read_manifest, scan_key

MANIFEST = "scans.csv"
DEFAULT_SITE = "default"
WITHDRAWN = "consent withdrawn"

_NEW_ID = re.compile(r"\w[^\x00-\x1f/\\:*?\"<>|]{0,99}")
# Listing a large folder may take up to a twentieth of the time.
_REFRESH_PAUSE_FACTOR = 20

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScanRecord:
    """A row of the `scans` table."""

    id: str
    path: str
    stamp: str | None
    digest: str | None
    checksum: str | None
    patient: str
    site: str
    split: str
    set_aside: str | None
    holder: str | None
    held_until: float

    @property
    def taken_by(self) -> str | None:
        """Who holds the lease, if it has not expired."""
        return self.holder if self.held_until > time.time() else None


class Scans:
    """The catalogue of a studies folder."""

    def __init__(self, database: Database, studies: Path, home: Path) -> None:
        self._database = database
        self._studies = studies
        self._home = home
        self._refreshing = threading.Lock()
        self._fresh_until = 0.0
        self._manifest = lru_cache(1)(lambda stamp: read_manifest(studies / MANIFEST))
        self._read = lru_cache(2)(self._read_file)

    def refresh(self) -> None:
        """Bring the catalogue up to date with the folder and its manifest.

        Raises:
            BiatrialError: if the manifest cannot be read. Nothing is changed.
        """
        with self._refreshing:
            began = time.monotonic()
            try:
                manifest = self._manifest(stamp_of(self._studies / MANIFEST))
                self._update(dict(self._files(self._studies, "")), manifest)
            finally:
                ended = time.monotonic()
                self._fresh_until = ended + min((ended - began) * _REFRESH_PAUSE_FACTOR, 5)

    def all(self) -> list[ScanRecord]:
        """The scans that are in the folder, in order of ID."""
        if time.monotonic() > self._fresh_until and not self._refreshing.locked():
            try:
                self.refresh()
            except BiatrialError as error:
                logger.warning("%s", error)
        rows = self._database.run("SELECT * FROM scans WHERE stamp IS NOT NULL ORDER BY id")
        return [ScanRecord(*row) for row in rows]

    def get(self, scan_id: str) -> ScanRecord:
        """One scan, as its file is now."""
        record = self._stored(scan_id)
        if record is None or record.stamp != stamp_of(self.file(record)):
            self.refresh()
            record = self._stored(scan_id)
        if record is None or record.stamp is None:
            raise NotFoundError(
                f"There is no scan {scan_id!r}. Ask for the next sample, or upload it."
            )
        return record

    def require_site(self, site: str) -> str:
        """The site's name, if any scan is from there."""
        if site not in (sites := sorted({scan.site for scan in self.all()})):
            raise NotFoundError(f"There is no site {site!r}. The sites are {', '.join(sites)}.")
        return site

    def of_patient(self, patient: str) -> list[ScanRecord]:
        """A patient's scans, including those whose files have gone."""
        rows = self._database.run("SELECT * FROM scans WHERE patient = ?", patient.casefold())
        return [ScanRecord(*row) for row in rows]

    def hashed(self, scan_id: str) -> ScanRecord:
        """One scan, with its digest and checksum filled in."""
        if (record := self.get(scan_id)).digest is not None:
            return record
        self._database.run(
            "UPDATE scans SET digest = ?, checksum = ? WHERE id = ? AND stamp = ?",
            self.read(record).digest(), file_digest(self.file(record)), scan_id, record.stamp,
        )  # fmt: skip
        return self.hashed(scan_id)

    def consenting(self, scan_id: str) -> ScanRecord:
        """One hashed scan, about which something is to be stored."""
        if self.get(scan_id).set_aside == WITHDRAWN:
            raise ConflictError(
                f"{scan_id}: its patient has withdrawn consent. Delete the scan's file."
            )
        return self.hashed(scan_id)

    def file(self, record: ScanRecord) -> Path:
        """The scan's own file."""
        return self._studies / record.path

    def folder(self, scan_id: str) -> Path:
        """Where the workspace keeps all that it has about a scan."""
        return self._home / "scans" / hashlib.sha256(scan_id.encode()).hexdigest()[:20]

    def read(self, record: ScanRecord) -> Scan:
        """The scan's voxels. The last two scans stay in memory."""
        return self._read(record.path, record.stamp)

    def add(self, scan_id: str, upload: Path) -> ScanRecord:
        """Copy a scan into the folder. The same voxels under their existing ID change nothing."""
        if not _NEW_ID.fullmatch(scan_id):
            raise BiatrialError(
                f"{scan_id!r} cannot name a file. Use up to 100 letters and digits."
            )
        scan = read_scan(upload, scan_id)
        target = self._studies / f"{scan_id}{suffix_of(upload.name)}"
        self.refresh()
        with self._refreshing:
            known = self._stored(scan_id)
            if is_new := known is None and not target.exists():
                with atomic(target) as staged:
                    shutil.copyfile(upload, staged)
        if not is_new and not (
            known and known.stamp and self.hashed(scan_id).digest == scan.digest()
        ):
            raise ConflictError(f"Another scan is already called {scan_id!r}. Rename this one.")
        return self.get(scan_id)

    def lease(self, candidates: Iterable[str], holder: str, seconds: float) -> str | None:
        """Give `holder` the first of the scans that nobody holds, and return its ID."""
        for scan_id in candidates:
            now = time.time()
            if self._database.run(
                "UPDATE scans SET holder = ?, held_until = ? "
                "WHERE id = ? AND held_until <= ? RETURNING 1",
                holder, now + seconds, scan_id, now,
            ):  # fmt: skip
                return scan_id
        return None

    def renew(self, scan_id: str, holder: str, seconds: float) -> None:
        """Take a scan, or keep it for longer, unless somebody else holds it."""
        now = time.time()
        self._database.run(
            "UPDATE scans SET holder = ?1, held_until = ?2 "
            "WHERE id = ?3 AND (holder = ?1 OR held_until <= ?4)",
            holder, now + seconds, scan_id, now,
        )  # fmt: skip

    def release(self, scan_id: str, holder: str) -> None:
        """End the lease, if it is the holder's. The time it ended puts the scan behind others."""
        self._database.run(
            "UPDATE scans SET held_until = ? WHERE id = ? AND holder = ?",
            time.time(),
            scan_id,
            holder,
        )

    def set_aside(self, scan_id: str, reason: str | None) -> None:
        """Keep a scan from being offered or learned from; with no reason, take it back."""
        self._database.run("UPDATE scans SET set_aside = ? WHERE id = ?", reason, scan_id)

    def _stored(self, scan_id: str) -> ScanRecord | None:
        rows = self._database.run("SELECT * FROM scans WHERE id = ?", scan_id)
        return ScanRecord(*rows[0]) if rows else None

    def _read_file(self, path: str, stamp: str | None) -> Scan:
        return read_scan(self._studies / path)

    def _files(self, folder: Path, prefix: str) -> Iterator[tuple[str, str]]:
        """Each scan's path and stamp. Hidden files, labels and the workspace are passed over."""
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith("."):
                continue
            if suffix_of(entry.name) not in (None, ".seg.nrrd") and (stamp := stamp_of(entry)):
                yield prefix + entry.name, stamp
            elif entry.is_dir() and entry.name not in ("labels", "__MACOSX"):
                real = Path(entry).resolve()
                loops = folder.resolve().is_relative_to(real)
                if real != self._home and not loops and os.access(real, os.R_OK | os.X_OK):
                    yield from self._files(Path(entry), f"{prefix}{entry.name}/")

    def _update(self, stamps: dict[str, str], manifest: dict[str, Entry]) -> None:
        with self._database.transaction():
            for path in sorted(
                stamps.keys() - {row[0] for row in self._database.run("SELECT path FROM scans")}
            ):
                self._admit(path, stamps)
            for row in self._database.run("SELECT * FROM scans"):
                record = ScanRecord(*row)
                path = record.path
                if record.stamp != stamps.get(path):
                    self._database.run(
                        "UPDATE scans SET stamp = ?, digest = NULL, checksum = NULL WHERE id = ?",
                        stamps.get(path), record.id,
                    )  # fmt: skip
                folder, _, name = path.rpartition("/")
                entry = manifest.get(scan_key(record.id)) or manifest.get(scan_key(name), Entry())
                given = (
                    entry.patient or record.id.casefold(),
                    entry.site or folder.split("/")[0] or DEFAULT_SITE,
                    entry.split,
                )
                if path in stamps and given != (record.patient, record.site, record.split):
                    self._database.run(
                        "UPDATE scans SET patient = ?, site = ?, split = ? WHERE id = ?",
                        *given,
                        record.id,
                    )

    def _admit(self, path: str, present: dict[str, str]) -> None:
        """Give a new file its ID. It takes over that of a file that has gone, as after a change of
        format; beside one that is still there, it keeps its suffix.
        """
        scan_id = stem_of(path).replace("/", "__")
        while (rival := self._stored(scan_id)) and rival.path in present:
            scan_id += (suffix_of(path) or "").replace(".", "_")
        self._database.run(
            "INSERT INTO scans (id, path, patient, site, split) VALUES (?1, ?2, '', '', '') "
            "ON CONFLICT (id) DO UPDATE SET path = ?2",
            scan_id, path,
        )  # fmt: skip
