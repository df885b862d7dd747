"""Writing labelled scans in the layouts that other programs train from."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from biatrial.datasets.manifest import MANIFEST, Entry, Split, patient_key, write_manifest
from biatrial.errors import ConflictError
from biatrial.storage import atomic, require_vacant
from biatrial.volumes.files import write_volume
from biatrial.volumes.labels import IGNORE, unlabelled
from biatrial.volumes.origin import Origin
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan

_ENDING = ".nii.gz"
_VALUES = {"background": 0} | {structure.title: structure.value for structure in Structure}
_IGNORE_VALUE = len(_VALUES)  # nnU-Net requires it to be the highest
_FOLDS = 5


class Layout(StrEnum):
    """An arrangement of scans and labels."""

    DATASET = "dataset"
    NNUNET = "nnunet"
    DECATHLON = "decathlon"


@dataclass(frozen=True)
class Labelled:
    """A scan to export. Its `entry` says `test` if any scan of its patient is locked."""

    name: str
    entry: Entry
    scan: Scan
    label: LabelMap
    origin: Origin


def export(cases: Iterable[Labelled], out: Path, layout: Layout) -> list[str]:
    """Write a new folder, whole or not at all, and return what to tell the user.

    In the other programs' layouts, locked test patients go to `imagesTs` and `labelsTs`.
    """
    require_vacant(out)
    entries: dict[str, Entry] = {}
    pairs: dict[str, list[dict[str, str]]] = {"Tr": [], "Ts": [], "": []}
    notes, missing = [], []
    with atomic(out) as staged:
        for case in cases:
            if reason := _why_left_out(case, layout):
                notes.append(f"{case.name} is left out: {reason}.")
                continue
            is_test = case.entry.split is Split.TEST
            part = "" if layout is Layout.DATASET else "Ts" if is_test else "Tr"
            channel = "_0000" if layout is Layout.NNUNET else ""
            image = f"./images{part}/{case.name}{channel}{_ENDING}"
            truth = f"./labels{part}/{case.name}{_ENDING}"
            label = case.label.placed_on(case.scan.grid)
            seal = case.origin.seal(label)
            if layout is Layout.NNUNET and label.missing:
                voxels = np.where(unlabelled(label), np.uint8(_IGNORE_VALUE), label.voxels)
                label, seal = label.with_voxels(voxels), ""
            write_volume(case.scan, staged / image)
            write_volume(label, staged / truth, note=seal)
            entries[case.name] = case.entry
            pairs[part].append({"image": image, "label": truth})
            missing.append(set(case.label.missing))
        if not entries:
            notes.append("There is no corrected scan to export. Submit one first.")
            raise ConflictError("\n".join(notes))
        write_manifest(staged / MANIFEST, entries)
        if layout is not Layout.DATASET:
            description = _description(layout, out.name, pairs["Tr"], pairs["Ts"], any(missing))
            (staged / "dataset.json").write_text(json.dumps(description, indent=2))
        if layout is Layout.NNUNET:
            folds = _folds(entries)
            (staged / "splits_final.json").write_text(json.dumps(folds, indent=2))
            if len(folds) < _FOLDS:
                notes.append(
                    f"There are patients for {len(folds)} folds only. For any other, nnU-Net makes "
                    "up a split that may have one patient on both sides."
                )
            if never_labelled := set.intersection(*missing):
                titles = ", ".join(structure.title for structure in sorted(never_labelled))
                notes.append(f"No label has these, so nnU-Net cannot learn their places: {titles}.")
    return [*notes, f"{out}: {len(entries)} scans."]


def _why_left_out(case: Labelled, layout: Layout) -> str | None:
    if case.entry.split is Split.TEST and case.origin is Origin.DRAFT:
        return "its test label is the model's own draft, unchanged, on which that would score 1.0"
    if layout is Layout.DECATHLON and (missing := case.label.missing):
        return f"this format would call its unlabelled {missing[0].title} background"
    return None


def _folds(entries: Mapping[str, Entry]) -> list[dict[str, list[str]]]:
    """Cross-validation by patient, with about as many scans in each fold. One patient has none."""
    patients = defaultdict(list)
    for name, entry in entries.items():
        if entry.split is not Split.TEST:
            patients[patient_key(entry.patient)].append(name)
    held_out: list[list[str]] = [[] for _ in range(min(len(patients), _FOLDS))]
    for names in sorted(patients.values(), key=len, reverse=True):
        min(held_out, key=len).extend(names)
    every = {name for names in held_out for name in names}
    folds = [{"train": sorted(every - set(names)), "val": sorted(names)} for names in held_out]
    return [fold for fold in folds if fold["train"]]


def _description(
    layout: Layout,
    name: str,
    training: list[dict[str, str]],
    test: list[dict[str, str]],
    partial: bool,
) -> dict[str, object]:
    if layout is Layout.NNUNET:
        labels = _VALUES | ({IGNORE: _IGNORE_VALUE} if partial else {})
        own = {"channel_names": {"0": "LGE"}, "labels": labels, "file_ending": _ENDING}
        return {**own, "numTraining": len(training)}
    return {
        "name": name,
        "tensorImageSize": "3D",
        "modality": {"0": "MRI"},
        "labels": {str(value): title for title, value in _VALUES.items()},
        "numTraining": len(training),
        "numTest": len(test),
        "training": training,
        "test": [pair["image"] for pair in test],
    }
