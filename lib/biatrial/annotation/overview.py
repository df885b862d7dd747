"""What a team can look up about its work: revisions, progress, and its table as it was read."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from biatrial.errors import TableError
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.revisions import Revision
from biatrial.workspace.workspace import Workspace


@dataclass(frozen=True)
class Effort:
    """All the work on one scan: its newest label against its draft, and everybody's minutes."""

    time: str
    scan: str
    site: str
    revision: int
    author: str
    draft: str | None
    dice: float | None
    added_path_mm: float | None
    minutes: float | None


@dataclass(frozen=True)
class TableReading:
    """How the manifest was understood."""

    #: Why it cannot be used.
    fault: str | None
    #: The heading that was taken for each of `id`, `patient`, `site` and `split`.
    headings: dict[str, str]
    #: The IDs in it that no scan has.
    strays: list[str]


class Overview:
    """Read-only views."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def revisions(self, scan: ScanRecord) -> list[Revision]:
        """A scan's, oldest first."""
        return self._workspace.revisions.of(scan)

    def progress(self, include: Callable[[ScanRecord], bool]) -> list[Effort]:
        """A row for each labelled scan, in the order of their first labels."""
        scans = {s.key: s for s in (*self._workspace.scans.all(), *self._workspace.scans.gone())}
        by_scan = defaultdict(list)
        for revision in self._workspace.revisions.all():
            if include(scans[revision.scan]):
                by_scan[revision.scan].append(revision)
        rows = []
        for key, revisions in by_scan.items():
            newest, minutes = revisions[-1], [r.minutes for r in revisions if r.minutes is not None]
            began = datetime.fromtimestamp(revisions[0].created, UTC)
            rows.append(
                Effort(
                    began.isoformat(timespec="seconds"),
                    scans[key].id,
                    scans[key].site,
                    newest.number,
                    newest.author,
                    newest.draft_origin,
                    newest.dice,
                    newest.added_path_mm,
                    sum(minutes) if minutes else None,
                )
            )
        return rows

    def table(self) -> TableReading:
        """What came of reading the manifest."""
        scans = self._workspace.scans
        try:
            manifest = scans.manifest()
        except TableError as error:
            return TableReading(str(error), {}, [])
        matched = {scan.table_row for scan in scans.all()}
        strays = [row.scan for key, row in manifest.rows.items() if key not in matched]
        return TableReading(None, dict(manifest.headings), strays)

    def log(self, lines: int) -> str:
        """The end of the server's log."""
        log = self._workspace.log
        return (
            "\n".join(log.read_text(errors="replace").splitlines()[-lines:]) if log.exists() else ""
        )
