"""Agreement between a study's first and second readings."""

from collections.abc import Callable, Iterator

from biatrial.annotation.loop import Loop
from biatrial.annotation.measuring import measurement_of_reading, measurement_of_revision
from biatrial.annotation.rereading import pairs_in
from biatrial.datasets.readers import Readings
from biatrial.measurement.measurement import Measurement
from biatrial.measurement.thresholds import Thresholds
from biatrial.workspace.records import ScanRecord


def readings_in(
    loop: Loop,
    include: Callable[[ScanRecord], bool] | None = None,
    reader: str | None = None,
    own: bool = False,
) -> Readings:
    """Of some scans, or all; and of one second reader, or all. See `pairs_in` for `own`."""
    workspace = loop.workspace

    def measured() -> Iterator[tuple[Measurement, Measurement]]:
        for listed, revision, reading in pairs_in(workspace, own):
            if (include and not include(listed)) or reader not in (None, reading.reader):
                continue
            scan = workspace.scans.by_key(listed.key)
            yield (
                measurement_of_revision(loop, scan, revision, Thresholds()),
                measurement_of_reading(loop, scan, reading, Thresholds()),
            )

    return Readings.of(measured(), scheme=None)
