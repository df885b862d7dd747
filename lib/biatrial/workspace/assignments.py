"""Which sites and scans are whose to label."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from biatrial.errors import NotFoundError
from biatrial.workspace.database import Database
from biatrial.workspace.records import ScanRecord


@dataclass(frozen=True)
class Share:
    """One person's."""

    sites: set[str] = field(default_factory=set)
    #: The keys of single scans.
    scans: set[str] = field(default_factory=set)

    def __contains__(self, scan: ScanRecord) -> bool:
        return scan.key in self.scans or scan.site.casefold() in self.sites


class Assignments:
    """They end with their user."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, Share]:
        """By user."""
        shares: dict[str, Share] = defaultdict(Share)
        for user, site, scan in self._database.run("SELECT user, site, scan FROM assignments"):
            shares[user].sites.add(site.casefold()) if site else shares[user].scans.add(scan)
        return dict(shares)

    def is_limited(self, user: str) -> bool:
        """Whether a person may see only what is assigned to them."""
        return bool(self._database.value("SELECT limited FROM users WHERE name = ?", user))

    def add(self, user: str, sites: Iterable[str] = (), scans: Iterable[ScanRecord] = ()) -> None:
        """Give a person more."""
        with self._database.transaction():
            for site in sites:
                self._database.insert("assignments", user=user, site=site)
            for scan in scans:
                self._database.insert("assignments", user=user, scan=scan.key)

    def clear(self, user: str) -> None:
        """Take all of a person's away."""
        self._database.run("DELETE FROM assignments WHERE user = ?", user)

    def set_limited(self, user: str, is_limited: bool) -> None:
        """Store whether a person may see only what is theirs."""
        if not self._database.update("users", {"name": user}, limited=is_limited):
            raise NotFoundError(f"There is no user {user!r}. See `biatrial users list`.")
