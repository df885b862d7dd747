"""Public data sets as they are downloaded, and a lab's own labels: where each scan's files are."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from biatrial.datasets.manifest import Entry, Split, entries_of
from biatrial.errors import BiatrialError, LabelError
from biatrial.text import normalised_name
from biatrial.volumes.files import image_files, stem_of
from biatrial.volumes.grid import Spacing
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Structure

#: The name of a class that is both walls.
WALL = "wall"
#: The 2018 challenge's files have lost their spacing. It is inferred from their number of slices.
_UTAH_SPACINGS: dict[int, Spacing] = {44: (0.625, 0.625, 2.5), 88: (0.625, 0.625, 1.25)}
_SYNONYMS = {
    "la": "LA cavity", "left atrium": "LA cavity", "laendo": "LA cavity", "lawall": "LA wall",
    "ra": "RA cavity", "right atrium": "RA cavity", "walls": WALL, "atrial wall": WALL,
    "left atrium wall": "LA wall", "right atrium wall": "RA wall",
}  # fmt: skip


@dataclass(frozen=True)
class CaseFiles:
    """One scan in a layout. Its label is one file with a scheme or a map of values, or masks."""

    name: str
    scan: Path
    label: Path | None = None
    scheme: Scheme | None = None
    values: Mapping[int, str] | None = None
    masks: Mapping[str, Path] = field(default_factory=dict)
    entry: Entry = field(default_factory=Entry)
    #: The true spacing by number of slices, for headers that say 1 mm.
    spacings: Mapping[int, Spacing] = field(default_factory=dict)


def class_named(name: str) -> str | None:
    """A structure's title, or `WALL`, for the names that data sets use."""
    words = normalised_name(name)
    structure = Structure.named(_SYNONYMS.get(words, words))
    return structure.title if structure else WALL if _SYNONYMS.get(words, words) == WALL else None


def recognise(folder: Path) -> tuple[str, list[CaseFiles]]:
    """The name of a folder's layout, and its scans."""
    for name, find in _LAYOUTS.items():
        if cases := list(find(folder)):
            return name, cases
    raise BiatrialError(
        f"{folder}: it is in no known layout ({', '.join(_LAYOUTS)}). Unpack the download into "
        "it, or put your own files in images/ and labels/."
    )


def _files(folder: Path, pattern: str) -> list[Path]:
    found = folder.rglob(pattern)
    return sorted(path for path in found if not path.name.startswith("."))


def _beside(path: Path, name: str) -> Path | None:
    return other if (other := path.with_name(name)).is_file() else None


def _mbas(folder: Path) -> Iterator[CaseFiles]:
    """The label's name is the same in both releases; the image's tells them apart."""
    for ending, scheme in (
        ("_image.nii.gz", Scheme.FOUR_CLASS),
        ("_gt.nii.gz", Scheme.THREE_CLASS),
    ):
        for scan in _files(folder, f"MBAS_*{ending}"):
            name = scan.name.removesuffix(ending)
            yield CaseFiles(name, scan, _beside(scan, f"{name}_label.nii.gz"), scheme)


def _biatria(folder: Path) -> Iterator[CaseFiles]:
    rows = {
        row["image_ID"].strip(): row
        for table in _files(folder, "patient_image_mapping.csv")
        for row in csv.DictReader(table.read_text("utf-8-sig").splitlines())
    }
    for scan in _files(folder, "images/*_image_*.nii.gz") if rows else ():
        name, site = stem_of(scan.name), scan.parents[1].name
        row = rows.get(name, {})
        label = scan.parents[1] / "labels" / scan.name.replace("_image_", "_label_")
        split = Split.TEST if row.get("Split", "").strip().casefold() == "test" else Split.ANY
        entry = Entry(row.get("patient_ID", "").strip().casefold(), site, split)
        yield CaseFiles(
            name, scan, label if label.is_file() else None, Scheme.FOUR_CLASS, entry=entry
        )


def _left_atrium_2018(folder: Path) -> Iterator[CaseFiles]:
    for scan in _files(folder, "lgemri.nrrd"):
        files = {"LA cavity": _beside(scan, "laendo.nrrd"), "LA wall": _beside(scan, "lawall.nrrd")}
        masks = {name: path for name, path in files.items() if path}
        split = Split.TEST if scan.parents[1].name == "Testing Set" else Split.ANY
        entry = Entry(site="Utah", split=split)
        yield CaseFiles(scan.parent.name, scan, masks=masks, entry=entry, spacings=_UTAH_SPACINGS)


def _lascarqs(folder: Path) -> Iterator[CaseFiles]:
    """Its second mask is scar, not wall, and is left out."""
    for scan in _files(folder, "enhanced.nii.gz"):
        task = next(
            (part for part in scan.resolve().parts if re.fullmatch(r"task\d", part)), "task"
        )
        label = _beside(scan, "atriumSegImgMO.nii.gz")
        name = f"{task}_{scan.parent.name}"
        yield CaseFiles(name, scan, label, Scheme.LEFT_ATRIUM, spacings=_UTAH_SPACINGS)


def _described(folder: Path) -> Iterator[CaseFiles]:
    """The Decathlon maps values to names, and nnU-Net names to values."""
    for path in _files(folder, "dataset.json"):
        try:
            description = json.loads(path.read_bytes())
            is_nnunet = "channel_names" in description
            pairs = [pair[::-1] if is_nnunet else pair for pair in description["labels"].items()]
            values = {int(value): str(name) for value, name in pairs if int(value)}
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise LabelError(
                f"{path}: it gives no value for each of its `labels`. Mend it."
            ) from error
        labels = image_files(path.with_name("labelsTr"))
        for part in filter(Path.is_dir, map(path.with_name, ("imagesTr", "imagesTs"))):
            for stem, scan in image_files(part).items():
                if not is_nnunet or stem.endswith("_0000"):
                    name = stem.removesuffix("_0000") if is_nnunet else stem
                    yield CaseFiles(name, scan, labels.get(name), values=values)


def _own(folder: Path) -> Iterator[CaseFiles]:
    """`labels/NAME.suffix`, or a mask for each structure as `labels/NAME/STRUCTURE.suffix`."""
    if not (folder / "images").is_dir():
        return
    labels = image_files(folder / "labels", missing_ok=True)
    scans = image_files(folder / "images")
    for name, entry in entries_of(folder, scans).items():
        masks = image_files(folder / "labels" / name, missing_ok=True)
        yield CaseFiles(name, scans[name], labels.get(name), masks=masks, entry=entry)


_LAYOUTS: dict[str, Callable[[Path], Iterator[CaseFiles]]] = {
    "images/ and labels/": _own,
    "MBAS": _mbas,
    "BiAtria-LGE 100": _biatria,
    "2018 left-atrium challenge": _left_atrium_2018,
    "LAScarQS": _lascarqs,
    "nnU-Net or Decathlon": _described,
}
