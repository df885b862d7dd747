"""A patient's other scans, to be seen beside the one that is being labelled."""

from biatrial.annotation.access import Access
from biatrial.annotation.bases import base_of
from biatrial.annotation.loop import Loop
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.records import ScanRecord


def other_visits(loop: Loop, scan: ScanRecord, access: Access) -> list[ScanRecord]:
    """A blind reader gets none, since their labels would give the first reading away."""
    if not scan.patient_name or not access.sees_labels(scan):
        return []
    return [
        other
        for other in loop.studies.all()
        if other.patient_name.casefold() == scan.patient_name.casefold()
        and other.key != scan.key
        and access.sees_labels(other)
    ]


def as_it_stands(loop: Loop, scan_id: str) -> tuple[ScanRecord, LabelMap, str]:
    """A scan, with its newest label or else its draft, and what that is. Nothing is taken."""
    scan = loop.mirroring.synchronised(scan_id)
    newest = loop.workspace.revisions.latest(scan)
    base = base_of(newest) if newest else loop.bases.fresh_or_nothing(scan)
    return scan, loop.bases.label(scan, base), loop.bases.title(scan, base)
