"""A team's corrections, for other programs."""

from collections.abc import Iterator

from biatrial.annotation.loop import Loop
from biatrial.datasets.exporting import Labelled
from biatrial.datasets.manifest import Entry, Split
from biatrial.volumes.labels import read_own_label


def corrected_scans(loop: Loop) -> Iterator[Labelled]:
    """Each scan with its newest label, but for those that are set aside or flagged."""
    scans, revisions, statuses = loop.workspace.scans, loop.workspace.revisions, loop.worklist()
    locked = {status.scan.patient for status in statuses if status.scan.split == Split.TEST}
    for listed in statuses:
        if listed.labelled and listed.scan.set_aside is None:
            loop.check(listed)
            status = loop.status(listed.scan.id)
            if status.revision and status.labelled and not status.revision.needs_confirmation:
                scan = status.scan
                split = Split.TEST if scan.patient in locked else Split(scan.split)
                label = read_own_label(revisions.file(status.revision))
                entry = Entry(scan.patient, scan.site, split)
                yield Labelled(scan.id, entry, scans.read(scan), label, status.revision.origin)
