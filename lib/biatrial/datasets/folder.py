"""A labelled data set: a folder with `images/` and `labels/`, holding files of the same name."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from biatrial.datasets.manifest import (
    Entry,
    Split,
    entries_of,
    find_manifest,
    locked_patients,
    patient_key,
    read_manifest,
)
from biatrial.errors import LabelError
from biatrial.storage import file_digest
from biatrial.volumes.files import files_of, image_files, read_scan
from biatrial.volumes.finding import first_frame, label_files, name_of, scans_in
from biatrial.volumes.formats.stored import visible_files
from biatrial.volumes.labels import read_label
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.volume import LabelMap, Scan


@dataclass(frozen=True)
class Example:
    """The files of one scan."""

    scan: Path
    label: Path | None
    scheme: Scheme | None = None
    patient: str = ""
    #: Its patient is kept for testing, and must not be learned from.
    locked: bool = False
    #: The draft that the label began as, and the run-length encoding of what was painted in it.
    draft: Path | None = None
    painted: bytes | None = None

    def fingerprint(self) -> str:
        """Text that changes when the example does."""
        paths = filter(None, (self.scan, self.label))
        files = [
            file_digest(file)
            for path in paths
            for file in (visible_files(path) if path.is_dir() else files_of(path))
        ]
        return repr((files, self.scheme, self.patient))

    def read(self) -> tuple[Scan, LabelMap]:
        """The scan, and its label on the same grid."""
        if self.label is None:
            raise LabelError(f"{self.scan.name}: it has no label. Add one of the same name.")
        scan = read_scan(self.scan)
        label = read_label(self.label, self.scheme).placed_on(scan.grid)
        if label.is_empty:
            raise LabelError(
                f"{self.label.name}: the label is empty. Remove it, or label the atria."
            )
        return scan, label


def examples_in(
    folder: Path, scheme: Scheme | None = None, unlabelled: bool = False, learning: bool = True
) -> list[Example]:
    """The labelled scans of a data set; with `unlabelled`, the others too.

    For `learning`, a table that may lock a scan by a wrong name is refused.
    """
    scans = scans_in(folder / "images")
    labels = label_files(folder / "labels")
    if not labels and not unlabelled:
        raise LabelError(f"{folder / 'labels'}: it holds no labels. Add one for each scan.")
    for name in sorted(labels.keys() - scans.keys()):
        raise LabelError(f"{labels[name]}: images/ has no scan called {name}. Give both one name.")
    return [
        Example(scans[name], labels.get(name), scheme, entry.patient, entry.split is Split.TEST)
        for name, entry in described(folder, scans, learning).items()
        if unlabelled or name in labels
    ]


def described(dataset: Path, scans: Mapping[str, Path], learning: bool) -> dict[str, Entry]:
    """`entries_of`, with DICOM tags for the patient and the site where no row gives them."""
    entries = entries_of(dataset, scans, learning)
    for name, entry in entries.items():
        if frame := first_frame(scans[name]):
            tags = Entry.from_tags(frame.header)
            patient = (entry.patient == name and tags.patient) or entry.patient
            entries[name] = replace(entry, patient=patient, site=entry.site or tags.site)
    tables = (read_manifest(find_manifest(at)) for at in (dataset, dataset / "images"))
    locked = set[str]().union(*(locked_patients(entries.values(), table) for table in tables))
    return {
        name: replace(entry, split=Split.TEST) if patient_key(entry.patient) in locked else entry
        for name, entry in entries.items()
    }


def labels_in(folder: Path) -> dict[str, tuple[Path | None, Path]]:
    """The scan, if any, and the label of each name in a data set or a plain folder of labels."""
    if (folder / "images").is_dir():
        return {
            name_of(e.scan): (e.scan, e.label)
            for e in examples_in(folder, learning=False)
            if e.label
        }
    labels = image_files(folder / "labels" if (folder / "labels").is_dir() else folder)
    if not labels:
        raise LabelError(f"{folder}: it holds no labels. Check the path.")
    return {name: (None, path) for name, path in labels.items()}
