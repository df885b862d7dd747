"""Turning any layout into a DATASET: four-class labels, true spacing and a `scans.csv`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from biatrial.datasets.layouts import CaseFiles
from biatrial.datasets.manifest import MANIFEST, Entry, entries_of, patient_key, write_manifest
from biatrial.datasets.repeats import NEARLY_CERTAIN, Signature
from biatrial.errors import BiatrialError, ConflictError, LabelError
from biatrial.volumes.files import checked, only_volume, read_scan, read_unchecked, write_volume
from biatrial.volumes.finding import label_files, scans_in
from biatrial.volumes.formats.stored import Segment, Stored
from biatrial.volumes.grid import Grid, Spacing
from biatrial.volumes.labels import has_thick_wall, interpret, read_label, whole_numbers
from biatrial.volumes.origin import Origin
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Volume


@dataclass(frozen=True)
class Added:
    """What became of one scan."""

    name: str
    grid: str
    structures: list[str]
    #: An earlier scan that seems to be of the same patient, who then has one name in `scans.csv`.
    repeats: str | None

    def __str__(self) -> str:
        repeats = f"; likely the patient of {self.repeats}" if self.repeats else ""
        return f"{self.name}: {self.grid}; {', '.join(self.structures) or 'no label'}{repeats}"


def import_cases(
    cases: Sequence[CaseFiles], out: Path, spacing: Spacing | None, dry_run: bool
) -> Iterator[Added | BiatrialError]:
    """Add scans to a data set, which may hold others already. A bad one does not stop the rest.

    Args:
        cases: the scans.
        out: the data set.
        spacing: the true one, in place of whatever the headers say.
        dry_run: read and check everything, and write nothing.
    """
    present = scans_in(out / "images", missing_ok=True)
    names = Counter(name.casefold() for name in (*present, *(case.name for case in cases)))
    for name in (case.name for case in cases if names[case.name.casefold()] > 1):
        raise ConflictError(f"{out}: two scans would be called {name}. Choose another --out.")
    entries, seen = entries_of(out, present), dict(_signatures(out, present))

    for case in cases:
        try:
            scan, label, origin = _read(case, spacing)
        except BiatrialError as error:
            yield error
            continue
        signature = Signature.of(scan, label)
        entries[case.name] = replace(case.entry, patient=case.entry.patient or case.name)
        twins = [name for name, other in seen.items() if signature.matches(other, NEARLY_CERTAIN)]
        seen[case.name], entries = signature, _as_one_patient(entries, [*twins, case.name])
        if not dry_run:
            write_volume(scan, out / f"images/{case.name}.nii.gz")
            if label:
                write_volume(label, out / f"labels/{case.name}.nii.gz", note=origin.seal(label))
            write_manifest(out / "images" / MANIFEST, entries)
        structures = [s.title for s in Structure if label and s not in label.missing]
        yield Added(case.name, str(scan.grid), structures, twins[0] if twins else None)


def _signatures(dataset: Path, scans: Mapping[str, Path]) -> Iterator[tuple[str, Signature]]:
    labels = label_files(dataset / "labels")
    for name, path in scans.items():
        label = read_label(labels[name], Scheme.FOUR_CLASS) if name in labels else None
        yield name, Signature.of(read_scan(path), label)


def _as_one_patient(entries: dict[str, Entry], names: list[str]) -> dict[str, Entry]:
    patients = {patient_key(entries[name].patient) for name in names}
    first = entries[names[0]].patient
    return {
        n: replace(e, patient=first) if patient_key(e.patient) in patients else e
        for n, e in entries.items()
    }


def _read(case: CaseFiles, spacing: Spacing | None) -> tuple[Volume, LabelMap | None, Origin]:
    def respaced(path: Path, segmentation: bool = True) -> Stored:
        stored = read_unchecked(path, str(path), segmentation)
        grid = stored.grid
        lost = case.spacings.get(grid.shape[2]) if (grid.spacing == 1).all() else None
        if true := spacing or lost:
            stored = replace(stored, affine=stored.affine * (*(true / grid.spacing), 1))
        return checked(stored, str(path))

    scan = only_volume(respaced(case.scan, segmentation=False), str(case.scan))
    files = {title: (str(path), respaced(path)) for title, path in case.masks.items()}
    if case.label:
        name, stored = str(case.label), respaced(case.label)
    elif len(files) == 1 and next(iter(files.values()))[1].segments:
        ((name, stored),) = files.values()
    elif files:
        name, stored = str(next(iter(case.masks.values())).parent), _stacked(files, scan.grid)
    else:
        return scan, None, Origin.UNKNOWN
    imported = interpret(stored, name, case.scheme, case.values)
    if has_thick_wall(imported.label):
        raise LabelError(f"{name}: a wall is as thick as a cavity. Check each --value.")
    return scan, imported.label.placed_on(scan.grid), imported.origin


def _stacked(masks: Mapping[str, tuple[str, Stored]], grid: Grid) -> Stored:
    """Files of one structure each, as one file with a layer for each."""
    layers = np.empty((*grid.shape, len(masks)), np.uint8, order="F")
    for layer, (name, stored) in enumerate(masks.values()):
        marked = whole_numbers(only_volume(stored, name).voxels) != 0
        mask = LabelMap(marked.view(np.uint8), stored.affine, name)
        layers[..., layer] = mask.placed_on(grid).voxels
    return Stored(layers, grid.affine, [Segment(title, 1, n) for n, title in enumerate(masks)])
