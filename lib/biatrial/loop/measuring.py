"""Measuring the labels that a workspace holds."""

from collections.abc import Iterator
from functools import partial

from biatrial.analysis.measuring.cohort import cohort_row
from biatrial.analysis.measuring.enhancement import Thresholds
from biatrial.analysis.measuring.measurement import Study
from biatrial.loop.service import Loop
from biatrial.volumes.labels import read_own_label
from biatrial.volumes.origin import Origin


def study_of(loop: Loop, scan_id: str, thresholds: Thresholds) -> Study:
    """A scan with its newest label; with its draft if it has none."""
    workspace = loop.workspace
    record = workspace.scans.consenting(scan_id)
    loop.submissions.adopt(scan_id)
    if (item := loop.item(scan_id)).revision and item.labelled:
        label = read_own_label(workspace.revisions.file(item.revision))
        origin = item.revision.origin
    else:
        label, origin = loop.drafter.label_of(loop.drafter.draft(scan_id)), Origin.DRAFT
    return Study.of(scan_id, workspace.scans.read(record), label, origin, thresholds)


def cohort_of(loop: Loop, thresholds: Thresholds) -> Iterator[dict[str, object]]:
    """A row for each scan that is not set aside."""
    for scan in loop.workspace.scans.all():
        if scan.set_aside is None:
            load = partial(study_of, loop, scan.id, thresholds)
            yield cohort_row(scan.id, scan.patient, scan.site, load)
