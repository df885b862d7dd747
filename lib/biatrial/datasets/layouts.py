"""Public data sets as they are downloaded, and a lab's own labels: where each scan's files are."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from biatrial.datasets.folder import described
from biatrial.datasets.manifest import Entry, Split, entries_of, scan_key
from biatrial.datasets.spreadsheet import read_table
from biatrial.errors import BiatrialError, LabelError
from biatrial.text import normalised_name
from biatrial.volumes.files import SUFFIXES, files_of, stem_of, suffix_of
from biatrial.volumes.finding import label_files, scans_in
from biatrial.volumes.formats.stored import visible_files
from biatrial.volumes.grid import Spacing
from biatrial.volumes.schemes import Scheme

#: The 2018 challenge's files have lost their spacing. It is inferred from their number of slices.
_UTAH_SPACINGS: dict[int, Spacing] = {44: (0.625, 0.625, 2.5), 88: (0.625, 0.625, 1.25)}
_PAPERWORK = {".csv", ".db", ".docx", ".ini", ".json", ".md", ".pdf", ".tsv", ".txt", ".xlsx"}
_PAPERWORK_NAMES = {"DICOMDIR", "LICENSE", "README"}
_MOST_NAMED = 20
_CHANNEL = re.compile(r"(.+)_(\d{4})")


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
    #: Files that belong to it, and that biatrial has no use for.
    unused: Sequence[Path] = ()


def recognise(folder: Path) -> tuple[str, list[CaseFiles]]:
    """The name of a folder's layout, and its scans."""
    for name, find in _LAYOUTS.items():
        if cases := list(find(folder)):
            return name, cases
    raise BiatrialError(
        f"{folder}: it is in no known layout ({', '.join(_LAYOUTS)}). Unpack the download into "
        "it, or put your own files in images/ and labels/."
    )


def left_over(folder: Path, cases: Sequence[CaseFiles], out: Path) -> Iterator[str | BiatrialError]:
    """A word on each image that no case takes. Among the scans or the labels, it is an error."""
    paths = [p for c in cases for p in (c.scan, c.label, *c.masks.values(), *c.unused) if p]
    taken = {file for path in paths for file in files_of(path)}
    strays: dict[Path, list[Path]] = defaultdict(list)
    for file in visible_files(folder):
        is_taken = file in taken or (not suffix_of(file.name) and taken.intersection(file.parents))
        if not is_taken and _is_image(file) and not file.resolve().is_relative_to(out.resolve()):
            strays[file.parent].append(file)
    for parent, files in strays.items():
        more = f" and {len(files) - _MOST_NAMED} more" * (len(files) > _MOST_NAMED)
        names = ", ".join(map(str, files[:_MOST_NAMED])) + more
        if any(part.startswith(("images", "labels")) for part in parent.relative_to(folder).parts):
            yield BiatrialError(
                f"{names}: not imported. A scan is DICOM or ends in {', '.join(SUFFIXES)}, and has "
                "one label, of its own name. Rename, convert or remove it."
            )
        else:
            yield f"{names}: not imported, being no part of this layout."


def _is_image(file: Path) -> bool:
    """Whether it may be one, in any format."""
    return file.suffix.lower() not in _PAPERWORK and file.name.upper() not in _PAPERWORK_NAMES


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
    rows = {}
    for table in _files(folder, "patient_image_mapping.csv"):
        _, lines = read_table(table, _is_mapping, "patient_ID,image_ID,Split")
        for line in lines:
            row = {normalised_name(heading): cell for heading, cell in line.cells.items()}
            split = Split.TEST if row.get("split", "").casefold() == "test" else Split.ANY
            rows[scan_key(row.get("image id", ""))] = Entry(row.get("patient id", ""), "", split)
    for scan in _files(folder, "images/*_image_*.nii.gz") if rows else ():
        name, site = stem_of(scan.name), scan.parents[1]
        label = site / "labels" / scan.name.replace("_image_", "_label_")
        entry = replace(rows.get(scan_key(name), Entry()), site=site.name)
        yield CaseFiles(
            name, scan, label if label.is_file() else None, Scheme.FOUR_CLASS, entry=entry
        )


def _is_mapping(headings: list[str]) -> bool:
    return {"patient id", "image id", "split"} <= set(map(normalised_name, headings))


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
        scar = [scan.with_name("scarSegImgM.nii.gz")]
        yield CaseFiles(name, scan, label, Scheme.LEFT_ATRIUM, spacings=_UTAH_SPACINGS, unused=scar)


def _nnunet(folder: Path) -> Iterator[CaseFiles]:
    """Either version's layout, or the Decathlon's. Scans in `imagesTs` are locked for testing."""
    for path in _files(folder, "dataset.json"):
        parts = [part for part in ("Tr", "Ts") if path.with_name(f"images{part}").is_dir()]
        values, lge = _description(path) if parts else ({}, 0)
        cases = []
        for part in parts:
            labels = label_files(path.with_name(f"labels{part}"))
            for name, scans in _channels(scans_in(path.with_name(f"images{part}")), labels).items():
                if scan := scans.pop(lge, None) or scans.pop(None, None):
                    others = list(scans.values())
                    files = CaseFiles(name, scan, labels.get(name), values=values, unused=others)
                    cases.append((part, files))
        entries = entries_of(path.parent, [case.name for _, case in cases], learning=True)
        for part, case in cases:
            entry = entries[case.name]
            yield replace(case, entry=replace(entry, split=Split.TEST) if part == "Ts" else entry)


def _description(path: Path) -> tuple[dict[int, str], int]:
    """The name of each value, and the LGE's channel.

    Version 2 maps names to values; version 1 and the Decathlon map values to names.
    """
    try:
        description = json.loads(path.read_bytes())
        labels = description["labels"]
        if all(key.isdecimal() for key in labels):
            values = {int(key): str(name) for key, name in labels.items()}
        else:  # a region of several values names none of them
            single = {name: np.ravel(value) for name, value in labels.items()}
            values = {int(value[0]): name for name, value in single.items() if len(value) == 1}
        channels = description.get("channel_names") or description.get("modality") or {}
        lge = [int(n) for n, name in channels.items() if "lge" in normalised_name(name).split()]
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise LabelError(f"{path}: it is not JSON in UTF-8 ({error}). Mend it.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise LabelError(f"{path}: it gives no value for each of its `labels`. Mend it.") from error
    return values, min(lge, default=0)


def _channels(
    scans: Mapping[str, Path], labels: Mapping[str, Path]
) -> dict[str, dict[int | None, Path]]:
    """Each case's files by channel. The Decathlon's have none, though a name may end in digits."""
    found = {stem: _CHANNEL.fullmatch(stem) for stem in scans}
    numbered = not scans.keys() & labels.keys() and any(s.endswith("_0000") for s in scans)
    cases: dict[str, dict[int | None, Path]] = defaultdict(dict)
    for stem, match in found.items():
        name, channel = (match[1], int(match[2])) if numbered and match else (stem, None)
        cases[name][channel] = scans[stem]
    return cases


def _own(folder: Path) -> Iterator[CaseFiles]:
    """`labels/NAME.suffix`, or a mask for each structure as `labels/NAME/STRUCTURE.suffix`."""
    scans, labels = scans_in(folder / "images", missing_ok=True), label_files(folder / "labels")
    for name, entry in described(folder, scans, learning=True).items() if scans else ():
        masks = {} if name in labels else label_files(folder / "labels" / name)
        yield CaseFiles(name, scans[name], labels.get(name), masks=masks, entry=entry)


_LAYOUTS: dict[str, Callable[[Path], Iterator[CaseFiles]]] = {
    "images/ and labels/": _own,
    "MBAS": _mbas,
    "BiAtria-LGE 100": _biatria,
    "2018 left-atrium challenge": _left_atrium_2018,
    "LAScarQS": _lascarqs,
    "nnU-Net or Decathlon": _nnunet,
}
