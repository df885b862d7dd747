"""A labelled data set: a folder with `images/` and `labels/`, holding files of the same name."""

from dataclasses import dataclass
from pathlib import Path

from biatrial.errors import LabelError
from biatrial.volumes.files import image_files, read_scan, stem_of
from biatrial.volumes.labels import read_label
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.volume import LabelMap, Scan


@dataclass(frozen=True)
class Example:
    """The files of one labelled scan."""

    scan: Path
    label: Path
    scheme: Scheme | None = None

    def read(self) -> tuple[Scan, LabelMap]:
        """The scan, and its label on the same grid."""
        scan = read_scan(self.scan)
        label = read_label(self.label, self.scheme).placed_on(scan.grid)
        if not label.counts.any():
            raise LabelError(
                f"{self.label.name}: the label is empty. Remove it, or label the atria."
            )
        return scan, label


def examples_in(folder: Path, scheme: Scheme | None = None) -> list[Example]:
    """The labelled scans of a data set. Scans with no label are left out."""
    scans, labels = image_files(folder / "images"), image_files(folder / "labels")
    if not labels:
        raise LabelError(f"{folder / 'labels'}: it holds no labels. Add one for each scan.")
    for name in sorted(labels.keys() - scans.keys()):
        raise LabelError(f"{labels[name]}: images/ has no scan called {name}. Give both one name.")
    return [Example(scans[name], label, scheme) for name, label in labels.items()]


def labels_in(folder: Path) -> dict[str, tuple[Path | None, Path]]:
    """The scan, if any, and the label of each name in a data set or a plain folder of labels."""
    if (folder / "images").is_dir():
        return {stem_of(e.label.name): (e.scan, e.label) for e in examples_in(folder)}
    labels = image_files(folder / "labels" if (folder / "labels").is_dir() else folder)
    if not labels:
        raise LabelError(f"{folder}: it holds no labels. Check the path.")
    return {name: (None, path) for name, path in labels.items()}
