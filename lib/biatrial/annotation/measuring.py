"""Measuring the labels that a workspace holds."""

from collections.abc import Iterator
from functools import partial

from biatrial.annotation.loop import Loop
from biatrial.datasets.cohort import Row, Saver, cohort_row
from biatrial.measurement.measurement import Measurement
from biatrial.measurement.thresholds import Thresholds
from biatrial.volumes.origin import Origin


def measurement_of(loop: Loop, scan_id: str, thresholds: Thresholds) -> Measurement:
    """A scan with its newest label; with its draft if it has none."""
    workspace, record = loop.workspace, loop.mirroring.synchronised(scan_id)
    if revision := workspace.revisions.latest(record):
        label, origin = workspace.revisions.read(record, revision), revision.origin
    else:
        label, origin = workspace.drafts.read(record, loop.drafter.draft(record)), Origin.DRAFT
    return Measurement.of(scan_id, workspace.scans.read(record), label, origin, thresholds)


def cohort_of(loop: Loop, thresholds: Thresholds, save: Saver | None = None) -> Iterator[Row]:
    """A row for each scan that is not set aside."""
    for scan in loop.workspace.scans.all():
        if scan.set_aside is None:
            load = partial(measurement_of, loop, scan.id, thresholds)
            yield cohort_row(scan.id, scan.entry, load, save)
