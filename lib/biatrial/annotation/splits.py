"""Which patients a model learns from, and which are held out to judge it by."""

from collections import defaultdict
from collections.abc import Iterable

from biatrial.datasets.manifest import Split, patient_key
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.scans import Scans

_FIRST_HELD_OUT = 5
_HELD_OUT_EVERY = 4


def held_out_patients(scans: Iterable[ScanRecord]) -> dict[str, bool]:
    """Whether each patient who has a side is held out, by `patient_key`.

    The team's table comes first. If two patients turn out to be one, they train, since what was
    learned cannot be taken back.
    """
    splits, settled = defaultdict(set), defaultdict(list)
    for scan in scans:
        splits[patient := patient_key(scan.patient)].add(scan.split)
        if scan.held_out is not None:
            settled[patient].append(scan.held_out)
    sides = {patient: all(held_out) for patient, held_out in settled.items()}
    for patient, named in splits.items():
        if named & {Split.TRAIN, Split.VALIDATION}:
            sides[patient] = Split.VALIDATION in named
    return sides


def settle_side(scans: Scans, scan: ScanRecord) -> None:
    """Give a scan its side, for good. The fifth patient, and then every fourth, is held out."""
    everybody = [*scans.all(), *scans.gone()]
    (scan,) = [each for each in everybody if each.key == scan.key] or [scan]
    if scan.held_out is None and not scan.locked:
        labelled = {patient_key(each.patient) for each in everybody if each.held_out is not None}
        turn = len(labelled) + 1 - _FIRST_HELD_OUT
        is_due = turn >= 0 and turn % _HELD_OUT_EVERY == 0
        scans.set_side(scan, held_out_patients(everybody).get(patient_key(scan.patient), is_due))
