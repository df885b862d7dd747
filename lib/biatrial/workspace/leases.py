"""Who is working on which scan. The time at which a lease ended puts its scan behind the others."""

import time

from biatrial.workspace.database import Database
from biatrial.workspace.records import ScanRecord


class Leases:
    """At most one holder for each scan, until a time."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, scan: ScanRecord, holder: str, seconds: float, renew: bool = False) -> bool:
        """Lease a scan that nobody holds or, with `renew`, that the holder does."""
        now = time.time()
        return bool(
            self._database.run(
                "UPDATE scans SET holder = ?, held_until = ? "
                "WHERE key = ? AND (held_until <= ? OR holder = ?) RETURNING 1",
                holder, now + seconds, scan.key, now, holder if renew else None,
            )
        )  # fmt: skip

    def release(self, scan: ScanRecord | None = None, holder: str | None = None) -> None:
        """End the leases of a scan, of a holder, or of that holder on that scan."""
        now = time.time()
        self._database.run(
            "UPDATE scans SET held_until = ? "
            "WHERE held_until > ? AND key = ifnull(?, key) AND holder = ifnull(?, holder)",
            now, now, scan and scan.key, holder,
        )  # fmt: skip
