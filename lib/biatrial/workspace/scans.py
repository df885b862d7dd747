"""A team's scans: finding them by ID, and reading them."""

import shutil
import threading
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from biatrial.datasets.manifest import Entry, Manifest, read_tables, tables_in
from biatrial.errors import (
    ArchiveError,
    BiatrialError,
    ConflictError,
    NotFoundError,
    TableError,
    VolumeFileError,
)
from biatrial.storage import file_digest, stamp_of
from biatrial.text import printable
from biatrial.volumes.files import read_scan
from biatrial.volumes.volume import Scan
from biatrial.workspace.catalogue import Catalogue, Content, id_for
from biatrial.workspace.database import Database
from biatrial.workspace.patients import describe_all, described
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.sources import Folder, Found, ScanSource, id_of_upload
from biatrial.workspace.withdrawals import Withdrawals

# Listing a large folder may take up to a twentieth of the time.
_REFRESH_PAUSE_FACTOR = 20
_LONGEST_PAUSE_SECONDS = 5
# More changed files than this are a copy of the whole folder, and are checked as they are needed.
_VERIFIED_AT_ONCE = 8


class Scans:
    """The scans of a source. Those of patients who have withdrawn are not among them."""

    def __init__(self, database: Database, source: ScanSource, home: Path) -> None:
        self._database = database
        self._catalogue = Catalogue(database)
        self._source = source
        self._home = home
        self._listing = threading.RLock()
        self._fresh_until = 0.0
        self._withdrawn: set[str] = set()
        self._manifest = lru_cache(1)(lambda tables, stamps: read_tables(source.root, tables))
        self._read = lru_cache(3)(self._read_file)

    def refresh(self) -> None:
        """Catch up with the source and its manifest.

        While an archive is down, or the manifest cannot be read, what they last said stands.
        """
        if not (suspects := self._list()) or len(suspects) > _VERIFIED_AT_ONCE:
            return
        for record in suspects if isinstance(self._source, Folder) else ():
            with suppress(VolumeFileError):
                self._verify(record)

    def manifest(self) -> Manifest:
        """The team's table.

        Raises:
            TableError: if it cannot be read, or could be read in two ways.
        """
        tables = tuple(tables_in(self._source.root))
        return self._manifest(tables, tuple(map(stamp_of, tables)))

    def all(self) -> list[ScanRecord]:
        """The scans that are there, in order of ID."""
        if time.monotonic() > self._fresh_until:
            self._fresh_until = time.monotonic() + _LONGEST_PAUSE_SECONDS  # one thread is enough
            self.refresh()
        return self._catalogue.where("present ORDER BY id")

    def gone(self, labelled: bool = False) -> list[ScanRecord]:
        """The scans whose files have been deleted, moved away or replaced."""
        condition = "AND EXISTS (SELECT 1 FROM revisions WHERE scan = key)" * labelled
        return self._catalogue.where(f"NOT present {condition}")

    def stored(self, key: str) -> ScanRecord:
        """What was last known of a scan, whatever has become of its file."""
        for record in self._catalogue.where("key = ?", key):
            return record
        raise NotFoundError("There is no such scan any more.")

    def get(self, scan_id: str) -> ScanRecord:
        """One scan. Its file may not have been read, so its labels are not yet certain."""
        named = "id IN (?1, ?2) AND present ORDER BY id != ?1", scan_id, id_of_upload(scan_id)
        found = self._catalogue.where(*named)
        if not found or not self._source.is_current(found[0].path, found[0].stamp):
            self.refresh()
            found = self._catalogue.where(*named)
        if found:
            return found[0]
        if scan_id in self._withdrawn:
            raise _withdrawn(scan_id)
        for renamed in self._catalogue.where("former_id = ? AND present", scan_id):
            raise NotFoundError(f"{scan_id} is now called {renamed.id}. Use that name.")
        raise NotFoundError(f"There is no scan {scan_id!r}. Ask for the next sample, or upload it.")

    def called(self, name: str) -> list[ScanRecord]:
        """Every scan that a name could lead to: the one that has it, and any that had it."""
        try:
            found = [self.verified(name)]
        except VolumeFileError:
            found = [self.get(name)]
        except NotFoundError, ConflictError:
            found = []
        return found or self._catalogue.where("former_id = ? AND present", name)

    def verified(self, scan_id: str) -> ScanRecord:
        """One scan, known by its content.

        Raises:
            VolumeFileError: if its file cannot be read.
        """
        while not (record := self.get(scan_id)).verified:
            self._verify(record)
        return record

    def by_key(self, key: str) -> ScanRecord:
        """The scan that some work belongs to, known by its content, under whatever name it has.

        Raises:
            ConflictError: if its file has gone, or now holds another scan.
        """
        for _ in range(2):  # a move shows in the first try
            record = self.stored(key)
            with suppress(NotFoundError):
                if (found := self.verified(record.id)).key == key:
                    return found
        raise ConflictError(
            f"{record.id}: its file has gone, or now holds another scan. Put it back under any "
            "name, and its labels and edits return."
        )

    def file(self, record: ScanRecord) -> Path:
        """The scan's own file, or its folder of DICOM."""
        return self._source.file(record.path, record.stamp)

    def folder(self, key: str) -> Path:
        """Where the workspace keeps a scan's files."""
        return self._home / "scans" / key

    def read(self, record: ScanRecord) -> Scan:
        """The scan's voxels. Three stay in memory: one in work, the next, and one being drafted."""
        return self._read(record.path, record.stamp)

    def add(self, name: str, upload: Path) -> ScanRecord:
        """Give the source a new scan. The same voxels under their existing ID change nothing."""
        scan_id = id_of_upload(name)
        digest, withdrawals = read_scan(upload, name).digest(), Withdrawals(self._database)
        if withdrawals.covers_voxels(digest):
            raise _withdrawn(scan_id)
        with self._listing:
            self._list()
            if not self._catalogue.where("id = ? AND present", scan_id):
                self._source.add(scan_id, upload)
        if (record := self.verified(scan_id)).digest != digest:
            raise ConflictError(f"Another scan is already called {scan_id!r}. Rename this one.")
        return record

    def set_aside(self, record: ScanRecord, reason: str | None) -> None:
        """Store why a scan is out of the work; with no reason, that it is in it."""
        self._database.update("scans", {"key": record.key}, set_aside=reason)

    def set_side(self, record: ScanRecord, held_out: bool) -> None:
        """Store the side of the split that a scan is on."""
        self._database.update("scans", {"key": record.key}, held_out=held_out)

    def forget_errors(self) -> None:
        """Let the files that could not be read be tried again."""
        self._database.run("UPDATE scans SET error = NULL WHERE error IS NOT NULL")

    def _list(self) -> list[ScanRecord]:
        """Returns the scans that should be read soon, to be sure of whose they are."""
        with self._listing:
            began = time.monotonic()
            listing = self._listed()
            try:
                manifest = self.manifest()
            except TableError:  # the worklist and Train name the cause
                manifest = None
            with self._database.transaction():
                withdrawals = Withdrawals(self._database)
                listing = self._without(withdrawals, listing, manifest or Manifest())
                self._catalogue.update({path: found.stamp for path, found in listing.items()})
                records = self._catalogue.where("1")
                for record in (r for r in records if r.present):
                    if (doubt := listing[record.path].doubt) != record.doubt:
                        self._database.update("scans", {"key": record.key}, doubt=doubt)
                tags = {path: found.tags for path, found in listing.items()}
                known = records if manifest else [r for r in records if not r.site]
                if known:
                    describe_all(self._database, known, tags, manifest or Manifest())
            ended = time.monotonic()
            pause = min((ended - began) * _REFRESH_PAUSE_FACTOR, _LONGEST_PAUSE_SECONDS)
            self._fresh_until = ended + pause
        unread = (r for r in records if r.present and not r.verified and not r.error)
        moved = [record for record in unread if withdrawals.resembles(record.stamp)]
        return [*moved, *self._catalogue.to_verify()]

    def _listed(self) -> dict[str, Found]:
        try:
            return self._source.listing()
        except ArchiveError:
            if not (known := self._catalogue.where("present")):
                raise
            return {
                r.path: Found(r.stamp, r.entry if r.patient_name else Entry(), r.doubt)
                for r in known
            }

    def _without(
        self, withdrawals: Withdrawals, listing: dict[str, Found], manifest: Manifest
    ) -> dict[str, Found]:
        ids = {path: id_for(path) for path in listing}
        keys, refused = manifest.match({ids[path]: path for path in listing}), set()
        for path, found in listing.items():
            row = manifest.rows[keys[ids[path]]].entry if ids[path] in keys else Entry()
            entry = described(path, row, found.tags)
            if withdrawals.covers_file(path, found.stamp, entry.patient or ids[path], entry.site):
                refused.add(path)
        self._withdrawn = {ids[path] for path in refused}
        for record in self._catalogue.where("present") if refused else ():
            if record.path in refused and not self._catalogue.has_work(record):
                self._database.run("DELETE FROM scans WHERE key = ?", record.key)
                shutil.rmtree(self.folder(record.key), ignore_errors=True)
        return {path: found for path, found in listing.items() if path not in refused}

    def _verify(self, record: ScanRecord) -> None:
        try:
            content = self._content_of(record)
        except VolumeFileError as error:
            where = {"key": record.key, "stamp": record.stamp}
            self._database.update("scans", where, error=printable(str(error)))
            raise
        if (withdrawals := Withdrawals(self._database)).covers_voxels(content.digest):
            withdrawals.add_scan(record.path, record.stamp, content.digest)
            self._list()
            return
        # Where two files have swapped names, each one's row is still on the other.
        rivals = self._catalogue.where("digest = ? AND present AND NOT verified", content.digest)
        has_moved = self._catalogue.identify(record, content)
        for rival in rivals if has_moved else ():
            with suppress(BiatrialError):
                self._verify(rival)
        if has_moved and (again := self._catalogue.where("id = ? AND present", record.id)):
            self._catalogue.identify(again[0], content)
            self._list()

    def _content_of(self, record: ScanRecord) -> Content:
        checksum = None
        with suppress(OSError):  # the reader names the cause
            checksum = file_digest(self.file(record)) if record.is_one_file else None
        if checksum and checksum == record.checksum and record.digest and record.geometry:
            return Content(record.digest, checksum, record.geometry)
        scan = self.read(record)
        return Content(scan.digest(), checksum, scan.grid.to_json())

    def _read_file(self, path: str, stamp: str) -> Scan:
        return read_scan(self._source.file(path, stamp), printable(path))


def _withdrawn(scan_id: str) -> ConflictError:
    return ConflictError(
        f"{scan_id}: its patient has withdrawn consent. Delete its file or, if it is somebody "
        "else's, give it another patient in scans.csv."
    )
