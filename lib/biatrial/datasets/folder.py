"""A labelled data set: a folder with `images/` and `labels/`, holding files of the same name."""

from dataclasses import dataclass
from pathlib import Path

from biatrial.datasets.manifest import Split, entries_of
from biatrial.errors import LabelError
from biatrial.storage import file_digest
from biatrial.volumes.files import image_files, read_scan, stem_of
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

    def fingerprint(self) -> str:
        """Text that changes when the example does."""
        files = [file_digest(p) if p.is_file() else p for p in (self.scan, self.label) if p]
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
    folder: Path, scheme: Scheme | None = None, unlabelled: bool = False
) -> list[Example]:
    """The labelled scans of a data set; with `unlabelled`, the others too."""
    scans = image_files(folder / "images")
    labels = image_files(folder / "labels", missing_ok=True)
    if not labels and not unlabelled:
        raise LabelError(f"{folder / 'labels'}: it holds no labels. Add one for each scan.")
    for name in sorted(labels.keys() - scans.keys()):
        raise LabelError(f"{labels[name]}: images/ has no scan called {name}. Give both one name.")
    entries = entries_of(folder, scans)
    locked = {entry.patient for entry in entries.values() if entry.split is Split.TEST}
    return [
        Example(scans[name], labels.get(name), scheme, entry.patient, entry.patient in locked)
        for name, entry in entries.items()
        if unlabelled or name in labels
    ]


def labels_in(folder: Path) -> dict[str, tuple[Path | None, Path]]:
    """The scan, if any, and the label of each name in a data set or a plain folder of labels."""
    if (folder / "images").is_dir():
        return {stem_of(e.scan.name): (e.scan, e.label) for e in examples_in(folder) if e.label}
    labels = image_files(folder / "labels" if (folder / "labels").is_dir() else folder)
    if not labels:
        raise LabelError(f"{folder}: it holds no labels. Check the path.")
    return {name: (None, path) for name, path in labels.items()}
