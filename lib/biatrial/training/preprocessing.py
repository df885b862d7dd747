"""Turning a data set's scans into what each stage learns from."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from biatrial.datasets.folder import Example
from biatrial.errors import NoAtriaError
from biatrial.segmentation.model import Architecture
from biatrial.segmentation.pipeline import Segmenter
from biatrial.segmentation.regions import exceeds_region, region_around
from biatrial.training.cases import Case
from biatrial.training.progress import Progress, Reporter
from biatrial.training.targets import by_atrium, targets_of
from biatrial.volumes.files import read_scan
from biatrial.volumes.labels import read_own_label
from biatrial.volumes.rle import from_rle
from biatrial.volumes.volume import LabelMap


@dataclass(frozen=True)
class Sample:
    """One scan, for the members, for the localiser or for both."""

    region: Case | None = None
    whole: Case | None = None
    patient: str = ""
    #: Of the voxels, if the scan is real.
    digest: str | None = None
    #: It has a teacher's label and no person's, so it is never validated on.
    taught: bool = False


@dataclass(frozen=True)
class Preprocessor:
    """How scans are made ready."""

    architecture: Architecture
    work: Path
    #: It fills in the structures that a label leaves out, and labels scans that have no label.
    teacher: Segmenter | None
    #: A crop would teach a trained localiser that atria are always in the middle.
    localise_crops: bool

    def samples(self, examples: Sequence[Example], report: Reporter) -> list[Sample]:
        """Read the scans one at a time. One with no label, in which the teacher finds no atria,
        is passed over.
        """
        samples = []
        for number, example in enumerate(examples):
            report(Progress(f"reading scan {number + 1} of {len(examples)}"))
            scan, label = example.read() if example.label else (read_scan(example.scan), None)
            draft = None
            if self.teacher and (label is None or label.missing):
                with contextlib.suppress(NoAtriaError):
                    draft = self.teacher.segment(scan)
            if not (known := label or draft):
                continue
            targets = targets_of(known, draft)
            grid = region_around(targets.certain_atria(), scan.grid, self.architecture)
            edited, whole = _edited(example, known), None
            region = Case.write(self.work / f"region-{number}", scan, targets, grid, edited)
            if self.architecture.localiser and (
                self.localise_crops or exceeds_region(scan.grid, self.architecture)
            ):
                grid = scan.grid.axial(self.architecture.localiser_spacing_mm)
                whole = Case.write(self.work / f"whole-{number}", scan, by_atrium(targets), grid)
            samples.append(Sample(region, whole, example.patient, scan.digest(), label is None))
        return samples


def _edited(example: Example, label: LabelMap) -> LabelMap | None:
    """A mask of what a person changed or painted. The rest of a correction is the old draft."""
    if example.draft is None:
        return None
    mask = read_own_label(example.draft).placed_on(label.grid).voxels != label.voxels
    if example.painted:
        mask |= from_rle(example.painted, label).placed_on(label.grid).voxels > 0
    return label.with_voxels(mask.view(np.uint8))
