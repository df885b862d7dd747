"""The patients who have withdrawn consent, as keyed hashes: enough to know them again, no more."""

import hmac
import os

from biatrial.datasets.manifest import patient_key
from biatrial.workspace.database import Database


class Withdrawals:
    """A view of them as they were when it was made."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._secret = database.setting("secret")
        self._hashes = {stored for (stored,) in database.run("SELECT hash FROM withdrawals")}

    def add_patient(self, patient: str, site: str | None = None) -> None:
        """Refuse a patient's scans from now on; with a `site`, only those from there."""
        self._add("patient", patient_key(patient), (site or "").casefold())

    def add_scan(self, path: str, stamp: str, digest: str | None) -> None:
        """Refuse a file from now on, and its voxels under any name."""
        self._add("file", path, stamp)
        self._add("stamp", stamp)
        if digest:
            self._add("voxels", digest)

    def covers_file(self, path: str, stamp: str, patient: str, site: str) -> bool:
        """Whether a file is known to be theirs without reading it."""
        return self._has("file", path, stamp) or any(
            self._has("patient", patient_key(patient), where) for where in ("", site.casefold())
        )

    def covers_voxels(self, digest: str) -> bool:
        """Whether a scan that has been read is theirs."""
        return self._has("voxels", digest)

    def resembles(self, stamp: str) -> bool:
        """Whether a file has the size and time of one of theirs, as it has after a move."""
        return self._has("stamp", stamp)

    def _add(self, *facts: str) -> None:
        self._database.put("withdrawals", hash=self._hashed(facts))

    def _has(self, *facts: str) -> bool:
        return bool(self._hashes) and self._hashed(facts) in self._hashes

    def _hashed(self, facts: tuple[str, ...]) -> str:
        return hmac.digest(self._secret, os.fsencode("\0".join(facts)), "sha256").hex()
