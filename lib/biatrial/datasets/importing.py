"""Turning any layout into a DATASET: four-class labels, true spacing and a `scans.csv`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from biatrial.datasets.layouts import WALL, CaseFiles, class_named
from biatrial.datasets.manifest import MANIFEST, Entry, entries_of, write_manifest
from biatrial.datasets.repeats import NEARLY_CERTAIN, Signature
from biatrial.errors import BiatrialError, ConflictError, LabelError, VolumeFileError
from biatrial.volumes.files import (
    check_geometry,
    image_files,
    read_scan,
    read_unchecked,
    suffix_of,
    write_volume,
)
from biatrial.volumes.grid import Spacing
from biatrial.volumes.labels import from_values, has_thick_wall, paint, read_label, values_in
from biatrial.volumes.morphology import Mask, with_wall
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
    present = image_files(out / "images", missing_ok=True)
    names = [*present, *(case.name for case in cases)]
    for name in (name for name in names if names.count(name) > 1):
        raise ConflictError(f"{out}: two scans would be called {name}. Choose another --out.")
    entries, seen = entries_of(out, present), dict(_signatures(out, present))

    for case in cases:
        try:
            scan, label = _read(case, spacing)
        except BiatrialError as error:
            yield error
            continue
        signature = Signature.of(scan, label)
        entries[case.name] = replace(case.entry, patient=case.entry.patient or case.name.casefold())
        twins = [name for name, other in seen.items() if signature.matches(other, NEARLY_CERTAIN)]
        seen[case.name], entries = signature, _as_one_patient(entries, [*twins, case.name])
        if not dry_run:
            write_volume(scan, out / f"images/{case.name}.nii.gz")
            if label:
                write_volume(label, out / f"labels/{case.name}.nii.gz")
            write_manifest(out / "images" / MANIFEST, entries)
        structures = [s.title for s in Structure if label and s not in label.missing]
        yield Added(case.name, str(scan.grid), structures, twins[0] if twins else None)


def _signatures(dataset: Path, scans: Mapping[str, Path]) -> Iterator[tuple[str, Signature]]:
    labels = image_files(dataset / "labels", missing_ok=True)
    for name, path in scans.items():
        label = read_label(labels[name], Scheme.FOUR_CLASS) if name in labels else None
        yield name, Signature.of(read_scan(path), label)


def _as_one_patient(entries: dict[str, Entry], names: list[str]) -> dict[str, Entry]:
    patients = {entries[name].patient for name in names}
    first = entries[names[0]].patient
    return {
        n: replace(e, patient=first) if e.patient in patients else e for n, e in entries.items()
    }


def _read(case: CaseFiles, spacing: Spacing | None) -> tuple[Volume, LabelMap | None]:
    def volume(path: Path) -> Volume:
        stored = read_unchecked(path, str(path))
        if stored.layers.shape[3] > 1:
            raise VolumeFileError(f"{path}: it holds several volumes. Save each by itself.")
        found = Volume(stored.layers[..., 0], stored.affine, str(path))
        lost = case.spacings.get(found.grid.shape[2]) if (found.grid.spacing == 1).all() else None
        if true := spacing or lost:
            found = replace(found, affine=found.affine * (*(true / found.grid.spacing), 1))
        check_geometry(found.grid, str(path))
        return found

    scan = volume(case.scan)
    if case.label and suffix_of(case.label.name) == ".seg.nrrd":  # it names its own segments
        label = read_label(case.label)
    elif case.label and not case.values:
        label = from_values(volume(case.label), case.scheme)
    elif case.label and case.values:
        values = volume(case.label)
        if unknown := values_in(values.voxels) - {0, *case.values}:
            raise LabelError(f"{values.name}: {min(unknown):g} has no name. Give it a --value.")
        masks = [
            (name, values.with_voxels(np.rint(values.voxels) == v))
            for v, name in case.values.items()
        ]
        label = _from_masks(masks, scan)
    elif case.masks:
        label = _from_masks([(name, volume(path)) for name, path in case.masks.items()], scan)
    else:
        return scan, None
    if has_thick_wall(label):
        raise LabelError(f"{label.name}: a wall is as thick as a cavity. Check each --value.")
    return scan, label.placed_on(scan.grid)


def _from_masks(masks: Sequence[tuple[str, Volume]], scan: Volume) -> LabelMap:
    named: dict[str | None, Mask] = {}
    for name, mask in masks:
        if name.casefold() == "background":
            continue
        if (title := class_named(name)) is None:
            raise LabelError(
                f"{mask.name}: {name!r} is unknown. Call it background, {WALL}, or one of "
                f"{', '.join(structure.title for structure in Structure)}."
            )
        placed = LabelMap((mask.voxels != 0).view(np.uint8), mask.affine, mask.name).placed_on(
            scan.grid
        )
        named[title] = named.get(title, False) | (placed.voxels > 0)
    label = LabelMap(np.zeros(scan.grid.shape, np.uint8, order="F"), scan.affine, masks[0][1].name)
    paint(label.voxels, {s: named[s.title] for s in Structure if s.title in named})
    return with_wall(label, named[WALL]) if WALL in named else label
