"""A team's corrections, for other programs."""

from collections.abc import Iterator

from biatrial.datasets.manifest import Entry, Split
from biatrial.loop.service import Loop
from biatrial.volumes.labels import read_own_label
from biatrial.volumes.volume import LabelMap, Scan


def corrected_scans(loop: Loop) -> Iterator[tuple[str, Entry, Scan, LabelMap]]:
    """Each scan with its newest label, but for those that are set aside or flagged."""
    scans, revisions, items = loop.workspace.scans, loop.workspace.revisions, loop.items()
    locked = {item.scan.patient for item in items if item.scan.split == Split.TEST}
    for listed in items:
        if listed.labelled and listed.scan.set_aside is None:
            loop.check(listed)
            item = loop.item(listed.scan.id)
            if item.revision and item.labelled and not item.revision.in_doubt:
                scan = item.scan
                split = Split.TEST if scan.patient in locked else Split(scan.split)
                label = read_own_label(revisions.file(item.revision))
                yield scan.id, Entry(scan.patient, scan.site, split), scans.read(scan), label
