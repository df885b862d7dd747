"""What one person may see, and which scans are theirs to be offered."""

from dataclasses import dataclass, replace

from biatrial.annotation.worklist import ScanStatus
from biatrial.workspace.assignments import Share
from biatrial.workspace.readings import SecondReading
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.workspace import Workspace

BLIND = "It is yours to read again, blind: its label is hidden from you until you submit your own."


@dataclass(frozen=True)
class Access:
    """With no assignments and no second readings, everybody sees everything."""

    own: Share
    others: list[Share]
    is_limited: bool
    #: The second readings that they have yet to submit, by scan key.
    pending: dict[str, SecondReading]

    @classmethod
    def of(cls, workspace: Workspace, user: str) -> Access:
        """As things are now."""
        shares = workspace.assignments.all()
        return cls(
            shares.pop(user, Share()),
            list(shares.values()),
            workspace.assignments.is_limited(user),
            workspace.second_readings.pending(user),
        )

    @property
    def is_whole(self) -> bool:
        """Whether nothing is hidden from them."""
        return not (self.is_limited or self.pending)

    def sees_scan(self, scan: ScanRecord) -> bool:
        """Whether they may know of a scan, and see its image."""
        return not self.is_limited or scan in self.own or scan.key in self.pending

    def sees_labels(self, scan: ScanRecord) -> bool:
        """Whether they may also see its labels, and anything that comes of those."""
        return self.sees_scan(scan) and scan.key not in self.pending

    def shown(self, statuses: list[ScanStatus]) -> list[ScanStatus]:
        """The worklist, as they may see it."""
        return [
            ScanStatus(replace(status.scan, holder=None), None, None, False, None, (BLIND,))
            if status.scan.key in self.pending
            else status
            for status in statuses
            if self.sees_scan(status.scan)
        ]

    def may_take(self, scan: ScanRecord) -> bool:
        """Whether a scan may be offered to them: it is theirs, or nobody's."""
        is_nobodys = not any(scan in share for share in self.others)
        return self.sees_labels(scan) and (scan in self.own or is_nobodys)
