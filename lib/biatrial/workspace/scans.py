"""The catalogue of a team's scans, and who is working on which."""

import hashlib
import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from biatrial.datasets.manifest import MANIFEST, Entry, find_manifest, read_manifest, scan_key
from biatrial.errors import ArchiveError, BiatrialError, ConflictError, NotFoundError
from biatrial.storage import file_digest, stamp_of
from biatrial.volumes.files import read_scan, stem_of, suffix_of
from biatrial.volumes.volume import Scan
from biatrial.workspace.database import Database
from biatrial.workspace.sources import Found, ScanSource

DEFAULT_SITE = "default"
WITHDRAWN = "consent withdrawn"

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
    def is_one_file(self) -> bool:
        """Whether clients can be given its file as it is."""
        return suffix_of(self.path) not in (None, ".nhdr")

    @property
    def taken_by(self) -> str | None:
        """Who holds the lease, if it has not expired."""
        return self.holder if self.held_until > time.time() else None


class Scans:
    """The scans of a source, each with a lasting ID."""

    def __init__(self, database: Database, source: ScanSource, home: Path) -> None:
        self._database = database
        self._source = source
        self._home = home
        self._refreshing = threading.Lock()
        self._fresh_until = 0.0
        self._manifest = lru_cache(1)(
            lambda stamp: {
                key: row.entry
                for key, row in read_manifest(find_manifest(source.root)).rows.items()
            }
        )
        self._read = lru_cache(3)(self._read_file)

    def refresh(self) -> None:
        """Bring the catalogue up to date with the source and its manifest.

        While an archive is down, the scans that it last listed stand.

        Raises:
            BiatrialError: if the manifest cannot be read. Nothing is changed.
        """
        with self._refreshing:
            began = time.monotonic()
            try:
                manifest = self._manifest(stamp_of(self._source.root / MANIFEST))
                self._update(self._listing(), manifest)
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
        if record is None or not self._source.is_current(record.path, record.stamp):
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
        file = self.file(record)
        self._database.run(
            "UPDATE scans SET digest = ?, checksum = ? WHERE id = ? AND stamp = ?",
            self.read(record).digest(), file_digest(file) if record.is_one_file else None,
            scan_id, record.stamp,
        )  # fmt: skip
        return self.hashed(scan_id)

    def consenting(self, scan_id: str) -> ScanRecord:
        """One hashed scan, about which something is to be stored."""
        _require_consent(self.get(scan_id))
        return self.hashed(scan_id)

    def file(self, record: ScanRecord) -> Path:
        """The scan's own file, or its folder of DICOM."""
        _require_consent(record)
        return self._source.file(record.path, record.stamp)

    def folder(self, scan_id: str) -> Path:
        """Where the workspace keeps all that it has about a scan."""
        return self._home / "scans" / hashlib.sha256(scan_id.encode()).hexdigest()[:20]

    def read(self, record: ScanRecord) -> Scan:
        """The scan's voxels. Three stay in memory: one in work, the next, and one being drafted."""
        _require_consent(record)
        return self._read(record.path, record.stamp)

    def add(self, scan_id: str, upload: Path) -> ScanRecord:
        """Give the source a new scan. The same voxels under their existing ID change nothing."""
        scan = read_scan(upload, scan_id)
        self.refresh()
        with self._refreshing:
            if (known := self._stored(scan_id)) is None:
                self._source.add(scan_id, upload)
        if known and not (known.stamp and self.hashed(scan_id).digest == scan.digest()):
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
        return read_scan(self._source.file(path, stamp), path)

    def _listing(self) -> dict[str, Found]:
        try:
            return self._source.listing()
        except ArchiveError:
            rows = self._database.run("SELECT * FROM scans WHERE stamp IS NOT NULL")
            if not rows:
                raise
            return {r["path"]: Found(r["stamp"], Entry(r["patient"], r["site"])) for r in rows}

    def _update(self, listing: dict[str, Found], manifest: dict[str, Entry]) -> None:
        with self._database.transaction():
            known = {row[0] for row in self._database.run("SELECT path FROM scans")}
            for path in sorted(listing.keys() - known):
                self._admit(path, listing)
            names = Counter(scan_key(path.rpartition("/")[2]) for path in listing)
            for row in self._database.run("SELECT * FROM scans"):
                record, found = ScanRecord(*row), listing.get(row["path"])
                if record.stamp != (stamp := found.stamp if found else None):
                    self._database.run(
                        "UPDATE scans SET stamp = ?, digest = NULL, checksum = NULL WHERE id = ?",
                        stamp, record.id,
                    )  # fmt: skip
                if found:
                    # A row may leave out the subfolder, if no other scan has that file name.
                    name = scan_key(record.path.rpartition("/")[2])
                    by_name = manifest.get(name) if names[name] == 1 else None
                    entry = manifest.get(scan_key(record.id)) or by_name or Entry()
                    self._describe(record, entry, found.tags)

    def _describe(self, record: ScanRecord, entry: Entry, tags: Entry) -> None:
        """The manifest comes first, then the DICOM tags, then the scan's name and subfolder."""
        folder = record.path.rpartition("/")[0]
        given = (
            (entry.patient or tags.patient or record.id).casefold(),
            entry.site or tags.site or folder.split("/")[0] or DEFAULT_SITE,
            entry.split,
        )
        if given != (record.patient, record.site, record.split):
            self._database.run(
                "UPDATE scans SET patient = ?, site = ?, split = ? WHERE id = ?", *given, record.id
            )

    def _admit(self, path: str, present: dict[str, Found]) -> None:
        """Give a new file its ID. It takes over that of a file that has gone, as after a change of
        format; beside one that is still there, it keeps its suffix.
        """
        scan_id = "series" if path == "." else stem_of(path).replace("/", "__")
        while (rival := self._stored(scan_id)) and rival.path in present:
            scan_id += (suffix_of(path) or ".dicom").replace(".", "_")
        self._database.run(
            "INSERT INTO scans (id, path, patient, site, split) VALUES (?1, ?2, '', '', '') "
            "ON CONFLICT (id) DO UPDATE SET path = ?2",
            scan_id, path,
        )  # fmt: skip


def _require_consent(scan: ScanRecord) -> None:
    if scan.set_aside == WITHDRAWN:
        raise ConflictError(
            f"{scan.id}: its patient has withdrawn consent. Delete the scan's file."
        )
