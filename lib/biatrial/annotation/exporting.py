"""A team's corrections, for other programs."""

from collections.abc import Iterator

from biatrial.annotation.loop import Loop
from biatrial.datasets.exporting import Labelled


def corrected_scans(loop: Loop) -> Iterator[Labelled]:
    """Each scan with its newest label, but for those that are set aside or flagged."""
    scans, revisions = loop.workspace.scans, loop.workspace.revisions
    for status in loop.training.checked():
        scan, revision = status.scan, status.revision
        if scan.set_aside is None and revision and not revision.needs_confirmation:
            label = revisions.read(scan, revision)
            yield Labelled(scan.id, scan.entry, scans.read(scan), label, revision.origin)
