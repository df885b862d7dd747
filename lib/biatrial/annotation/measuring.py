"""Measuring the labels that a workspace holds."""

from collections.abc import Iterator
from functools import partial

from biatrial.annotation.loop import Loop
from biatrial.datasets.cohort import Row, Saver, cohort_row
from biatrial.datasets.manifest import Entry
from biatrial.measurement.enhancement import Thresholds
from biatrial.measurement.measurement import Measurement
from biatrial.volumes.labels import read_own_label
from biatrial.volumes.origin import Origin


def measurement_of(loop: Loop, scan_id: str, thresholds: Thresholds) -> Measurement:
    """A scan with its newest label; with its draft if it has none."""
    workspace = loop.workspace
    record = workspace.scans.consenting(scan_id)
    loop.submissions.adopt(scan_id)
    if (status := loop.status(scan_id)).revision and status.labelled:
        label = read_own_label(workspace.revisions.file(status.revision))
        origin = status.revision.origin
    else:
        label, origin = loop.drafter.label_of(loop.drafter.draft(scan_id)), Origin.DRAFT
    return Measurement.of(scan_id, workspace.scans.read(record), label, origin, thresholds)


def cohort_of(loop: Loop, thresholds: Thresholds, save: Saver | None = None) -> Iterator[Row]:
    """A row for each scan that is not set aside."""
    for scan in loop.workspace.scans.all():
        if scan.set_aside is None:
            load = partial(measurement_of, loop, scan.id, thresholds)
            yield cohort_row(scan.id, Entry(scan.patient, scan.site), load, save)
