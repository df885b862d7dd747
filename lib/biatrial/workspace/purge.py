"""Deleting all that a workspace holds of a patient who has withdrawn consent."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from biatrial.datasets.manifest import patient_key
from biatrial.errors import BiatrialError, BusyError, ConflictError, NotFoundError
from biatrial.text import printable
from biatrial.volumes.files import stem_of
from biatrial.workspace.migrations import BACKUPS
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.withdrawals import Withdrawals
from biatrial.workspace.workspace import Workspace

_DOOMED = ".purging-"


@dataclass(frozen=True)
class Purge:
    """What purging a patient will do."""

    workspace: Workspace
    scans: list[ScanRecord]
    #: Somebody at another site has the same name, and stays.
    has_namesake: bool
    revisions: int
    #: The files and folders to delete.
    paths: list[Path]
    #: The model versions that learned from them.
    versions: list[int]

    @classmethod
    def of(cls, workspace: Workspace, patient: str, sites: Collection[str] = ()) -> Purge:
        """Find a patient by their name, or by the ID of one of their scans.

        Raises:
            ConflictError: if the name is used at several sites, and no `sites` are given.
        """
        workspace.scans.manifest()  # a table that cannot be read may name more of their scans
        scans = _scans_of(workspace, patient, sites)
        for record in (record for record in scans if record.present and not workspace.archive):
            with suppress(BiatrialError):  # its digest is what it will be known again by
                workspace.scans.verified(record.id)
        everybody = [*workspace.scans.all(), *workspace.scans.gone()]
        keys = {record.key for record in (*scans, *_scans_of(workspace, patient, sites))}
        digests = {record.digest for record in everybody if record.key in keys} - {None}
        scans = [r for r in everybody if r.key in keys or r.digest in digests]
        names = {patient_key(record.patient) for record in scans}
        versions = workspace.versions
        return cls(
            workspace,
            scans,
            sum(patient_key(record.patient) in names for record in everybody) > len(scans),
            sum(len(workspace.revisions.of(record)) for record in scans),
            _paths_of(workspace, scans, everybody),
            [v.number for v in versions.all() if digests & versions.learned_from(v.number)],
        )

    def run(self) -> None:
        """Delete all of it or, if any of it cannot be deleted, none."""
        database = self.workspace.database
        with _no_training(self.workspace), ExitStack() as stack, database.transaction():
            logs = [stack.enter_context(path.open("r+b")) for path in self.workspace.logs]
            withdrawals = Withdrawals(database)
            for scan in self.scans:
                withdrawals.add_patient(scan.patient, scan.site if self.has_namesake else None)
                withdrawals.add_scan(scan.path, scan.stamp, scan.digest)
                database.run("DELETE FROM scans WHERE key = ?", scan.key)
                if not self.has_namesake:
                    query = "DELETE FROM locked_patients WHERE patient = ?"
                    database.run(query, patient_key(scan.patient))
            database.run("DELETE FROM jobs")  # an outcome may name a scan
            with _moved_aside(self.paths) as doomed:
                for log in logs:
                    log.truncate()
            for path in doomed:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        database.run("VACUUM")


def _scans_of(workspace: Workspace, patient: str, sites: Collection[str]) -> list[ScanRecord]:
    records, key = [*workspace.scans.all(), *workspace.scans.gone()], patient_key(patient)
    found = [record for record in records if patient_key(record.patient) == key]
    for attribute in ("id", "former_id"):
        named = [r for r in records if patient_key(getattr(r, attribute) or "") == key]
        if named and not found:
            names = {patient_key(record.patient) for record in named}
            found = [record for record in records if patient_key(record.patient) in names]
    found = [r for r in found if not sites or r.site.casefold() in map(str.casefold, sites)]
    if not found:
        where = f" at {', '.join(sites)}" if sites else ""
        raise NotFoundError(
            f"There is no patient {patient!r}{where}, or they have been purged already. Give a "
            "scan's ID if it has no patient."
        )
    if not sites and len(places := sorted({record.site for record in found})) > 1:
        raise ConflictError(
            f"{patient} has scans from {' and '.join(places)}, and two sites may give two people "
            "one ID. Name each site that you mean with --site."
        )
    return found


def _paths_of(
    workspace: Workspace, scans: list[ScanRecord], everybody: list[ScanRecord]
) -> list[Path]:
    keys = {scan.key for scan in scans}
    ids = {name for scan in scans for name in (scan.id, scan.former_id)}
    ids -= {other.id for other in everybody if other.present and other.key not in keys}
    mirrored = {row.name for row in workspace.mirror.known() if row.scan in keys}
    paths = [workspace.scans.folder(key) for key in sorted(keys)]
    for path in sorted(workspace.mirror.folder.parent.glob("*/*")):  # under any of the tags
        name = path.name.removeprefix(_DOOMED)
        if printable(stem_of(name)) in ids or name in mirrored:
            paths.append(path.with_name(name))
    if workspace.archive:
        paths += [workspace.archive.root / scan.path for scan in scans]
    # These are of no one patient, but may hold anybody's voxels or name.
    paths += [workspace.training, workspace.home / BACKUPS, *workspace.scratch.glob("*")]
    return [path for path in paths if path.exists() or _aside(path).exists()]


@contextmanager
def _no_training(workspace: Workspace) -> Iterator[None]:
    """A run has the patient's voxels in memory, and its model would be served after the purge."""
    try:
        with filelock.FileLock(workspace.training_lock, timeout=0):
            yield
    except filelock.Timeout:
        raise BusyError(
            "Training is running, and may be learning from them, so nothing was purged. Stop it, "
            "or wait for it."
        ) from None


@contextmanager
def _moved_aside(paths: list[Path]) -> Iterator[list[Path]]:
    """Renaming takes the same rights as deleting, and can be undone."""
    with ExitStack() as undo:
        for path in filter(Path.exists, paths):
            for folder, _, _ in path.walk():
                if not os.access(folder, os.W_OK):
                    raise ConflictError(
                        f"{folder}: it is read-only, so nothing was purged. Mend that."
                    )
            undo.callback(path.rename(_aside(path)).rename, path)
        yield list(filter(Path.exists, map(_aside, paths)))
        undo.pop_all()


def _aside(path: Path) -> Path:
    return path.with_name(_DOOMED + path.name)
