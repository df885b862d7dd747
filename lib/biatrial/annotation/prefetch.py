"""Working in the background, so that drafts are ready before anybody asks."""

import hashlib
import itertools
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from biatrial.annotation.drafter import Drafter
from biatrial.annotation.mirroring import Mirroring
from biatrial.annotation.strategies import Strategy, ranked, waiting
from biatrial.annotation.studies import Studies
from biatrial.annotation.worklist import ScanStatus, State, Worklist
from biatrial.editing.refine import warm_up
from biatrial.errors import (
    ArchiveError,
    BiatrialError,
    ConflictError,
    NotFoundError,
    VolumeFileError,
)
from biatrial.workspace.workspace import Workspace

_FIRST_BY_NAME = 2
_CHECKED_AT_ONCE = 25

logger = logging.getLogger(__name__)


class Prefetcher:
    """Drafts the likeliest scans, and reads those whose labels or locks are not yet certain."""

    def __init__(
        self,
        workspace: Workspace,
        studies: Studies,
        worklist: Worklist,
        drafter: Drafter,
        mirroring: Mirroring,
        ahead: int,
    ) -> None:
        self._workspace = workspace
        self._studies = studies
        self._worklist = worklist
        self._drafter = drafter
        self._mirroring = mirroring
        self._ahead = ahead
        self._mirrored: set[tuple[str, str]] = set()
        self.last_read = ""

    def step(self) -> bool:
        """Do the most urgent thing, and return whether there was any."""
        statuses = self._worklist.all()
        readable = [status for status in statuses if not status.scan.error]
        undrafted, unchecked = self._to_draft(readable)[:1], self._to_check(readable)
        for status in undrafted or unchecked[:_CHECKED_AT_ONCE]:
            try:
                scan = self._mirroring.synchronised(status.scan.id)
                self._mirrored.add((scan.id, scan.stamp))
                if undrafted:
                    self._studies.thumbnail(scan.id)
                    self._drafter.draft_when_idle(scan)
            except ArchiveError:
                return False
            except VolumeFileError as error:
                logger.warning("%s", error)
            except NotFoundError, ConflictError:  # it has gone, or its patient has withdrawn
                continue
        if undrafted or unchecked:
            return True
        self._read_next(statuses)
        warm_up()
        return False

    def _to_draft(self, statuses: list[ScanStatus]) -> list[ScanStatus]:
        free = waiting(statuses)
        taken = [status for status in statuses if status.state is State.TAKEN]
        wanted = [*taken, *free[:_FIRST_BY_NAME], *itertools.islice(_sample(free), self._ahead)]
        return [status for status in wanted if status.draft is None] if self._ahead else []

    def _to_check(self, statuses: list[ScanStatus]) -> list[ScanStatus]:
        """While a labelled scan's file is missing, any unread file may be it."""
        is_local = self._workspace.archive is None
        searching = is_local and bool(self._workspace.scans.gone(labelled=True))
        newest = {status.scan.key: status.revision for status in statuses if status.revision}
        scans = [s.scan for s in statuses if (s.scan.id, s.scan.stamp) not in self._mirrored]
        behind = {scan.key for scan in self._mirroring.behind(scans, newest)}

        def is_unsure(status: ScanStatus) -> bool:
            matters = status.revision or searching or (is_local and status.scan.locked)
            return bool(matters) and not status.scan.verified

        return [s for s in statuses if s.outside_label or is_unsure(s) or s.scan.key in behind]

    def _read_next(self, statuses: list[ScanStatus]) -> None:
        """Have the likeliest next scan in memory; only once, or it would push out those in work."""
        for status, _ in ranked(statuses, Strategy.RECOMMENDED)[:1]:
            if status.draft and status.scan.id != self.last_read:
                with suppress(BiatrialError):  # whoever opens it is told
                    self._studies.read(status.scan)
                self.last_read = status.scan.id


def _sample(statuses: list[ScanStatus]) -> Iterator[ScanStatus]:
    """A shuffle that stays the same as scans come and go, taking from each site in turn."""
    sites = defaultdict(list)
    for status in sorted(statuses, key=lambda s: hashlib.sha256(s.scan.id.encode()).digest()):
        sites[status.scan.site].append(status)
    return (status for turn in itertools.zip_longest(*sites.values()) for status in turn if status)
