"""Writing labelled scans in the layouts that other programs train from."""

import json
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

from biatrial.datasets.manifest import MANIFEST, Entry, Split, write_manifest
from biatrial.errors import ConflictError
from biatrial.storage import atomic, require_vacant
from biatrial.volumes.files import write_volume
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan

_ENDING = ".nii.gz"
_VALUES = {"background": 0} | {structure.title: structure.value for structure in Structure}


class Layout(StrEnum):
    """An arrangement of scans and labels."""

    DATASET = "dataset"
    NNUNET = "nnunet"
    DECATHLON = "decathlon"


def export(cases: Iterable[tuple[str, Entry, Scan, LabelMap]], out: Path, layout: Layout) -> int:
    """Write a new folder, whole or not at all, and return how many scans it has.

    In the other programs' layouts, locked test patients go to `imagesTs` and `labelsTs`.
    """
    require_vacant(out)
    entries: dict[str, Entry] = {}
    pairs: dict[str, list[dict[str, str]]] = {"Tr": [], "Ts": [], "": []}
    with atomic(out) as staged:
        for name, entry, scan, label in cases:
            part = "" if layout is Layout.DATASET else "Ts" if entry.split is Split.TEST else "Tr"
            channel = "_0000" if layout is Layout.NNUNET else ""
            image, truth = (
                f"./images{part}/{name}{channel}{_ENDING}",
                f"./labels{part}/{name}{_ENDING}",
            )
            write_volume(scan, staged / image)
            write_volume(label.placed_on(scan.grid), staged / truth)
            entries[name] = entry
            pairs[part].append({"image": image, "label": truth})
        if not entries:
            raise ConflictError("There is no corrected scan to export. Submit one first.")
        write_manifest(staged / MANIFEST, entries)
        if layout is not Layout.DATASET:
            description = _description(layout, out.name, pairs["Tr"], pairs["Ts"])
            (staged / "dataset.json").write_text(json.dumps(description, indent=2))
    return len(entries)


def _description(
    layout: Layout, name: str, training: list[dict[str, str]], test: list[dict[str, str]]
) -> dict[str, object]:
    if layout is Layout.NNUNET:
        own = {"channel_names": {"0": "LGE"}, "labels": _VALUES, "file_ending": _ENDING}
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
