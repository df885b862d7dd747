"""Segmenting files into a folder."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from biatrial.errors import BiatrialError, ConflictError, VolumeFileError
from biatrial.segmentation.devices import choose_device
from biatrial.segmentation.model import STARTER, Model, identity
from biatrial.segmentation.pipeline import Segmenter
from biatrial.storage import atomic
from biatrial.version import VERSION
from biatrial.volumes.files import (
    read_scan,
    stem_of,
    suffix_of,
    write_volume,
)
from biatrial.volumes.finding import name_of, scans_at
from biatrial.volumes.labels import read_untouched_draft
from biatrial.volumes.origin import Origin
from biatrial.volumes.volume import LabelMap

_drafting = threading.Lock()  # two drafts at once would take twice the memory


@dataclass(frozen=True)
class Written:
    """The files that were made from a scan."""

    paths: list[Path]
    #: A sentence on why the label should not be trusted.
    warning: str | None


def load_segmenter(model: Path | None, device: str) -> Segmenter:
    """A segmenter for a model folder, or for the starter. The last one stays loaded."""
    folder = model or STARTER
    return _loaded(folder, identity(folder), device)


def plan_outputs(inputs: Sequence[Path], out: Path, overwrite: bool = False) -> dict[Path, Path]:
    """The label file for each scan among some files and folders.

    Raises:
        ConflictError: if one would replace an input or another output; or, without `overwrite`,
            any file but an earlier draft that nobody has edited.
    """
    scans = [scan for path in inputs for scan in scans_at(path)]
    if out.is_file():
        raise ConflictError(f"{out}: it is a file. Give a folder for the labels.")
    sources = {_file_id(scan) for scan in scans if scan.exists()}
    outputs: dict[Path, Path] = {}
    by_name: dict[str, Path] = {}
    for scan in scans:
        target = outputs[scan] = out / f"{name_of(scan)}.nii.gz"
        if (rival := by_name.setdefault(target.name.casefold(), scan)) != scan:
            raise ConflictError(f"{scan}: it and {rival} would both become {target}. Rename one.")
        if target.exists() and _file_id(target) in sources:
            raise ConflictError(
                f"{target}: the label would replace this scan. Choose another --out."
            )
        if target.exists() and not overwrite and not read_untouched_draft(target):
            raise ConflictError(
                f"{target}: it exists, and may be somebody's work. "
                "Choose another --out, or pass --overwrite."
            )
    return outputs


def segment_files(
    outputs: Mapping[Path, Path],
    model: Path | None,
    device: str,
    with_seg: bool,
    report: Callable[[float], None],
) -> Iterator[Written | BiatrialError]:
    """`segment_file` for each scan, in order. One is read or written while another is drafted.

    `report` is told how many scans have been drafted, with a fraction for the one under way.
    """
    load_segmenter(model, device)

    def work(number: int, scan: Path) -> Written | BiatrialError:
        return segment_file(
            scan, outputs[scan], model, device, with_seg, lambda part: report(number + part)
        )

    with ThreadPoolExecutor(2) as threads:
        yield from threads.map(work, range(len(outputs)), outputs)


def segment_file(
    scan: Path,
    target: Path,
    model: Path | None,
    device: str,
    with_seg: bool,
    report: Callable[[float], None] | None = None,
) -> Written | BiatrialError:
    """Write a scan's label; or return what was wrong, so that others can go on.

    A draft that this model has already made of this scan is kept, unless it came with a warning,
    which is then given again. `with_seg` also writes DICOM-SEG.
    """
    segmenter = load_segmenter(model, device)
    try:
        volume = read_scan(scan, str(scan))
        made_from = f"{VERSION} {identity(model or STARTER)} {volume.digest()} {volume.grid}"
        label, doubt = read_untouched_draft(target, made_from), None
        if label is None:
            with _drafting:
                draft = segmenter.draft(volume, report)
            label, doubt = draft.label, draft.warning
            seal = Origin.DRAFT.seal(label, "" if doubt else made_from)
            write_volume(label, target, like=scan, note=seal)
        stem = target.parent / stem_of(target.name)
        return Written(
            [target, _write_seg(label, scan, stem)] if with_seg else [target],
            doubt and f"{scan}: warning: the draft is implausible: {doubt}. Check it before use.",
        )
    except BiatrialError as error:
        return error


def _write_seg(label: LabelMap, scan: Path, stem: Path) -> Path:
    """The name holds the label's digest, so it is no other file's."""
    from biatrial.volumes.formats import dicom_seg  # slow to import

    if suffix_of(scan.name):
        raise VolumeFileError(f"{scan}: a DICOM-SEG needs a DICOM scan. Leave out --seg.")
    target = stem.with_name(f"{stem.name}-{label.digest()[:8]}.dcm")
    if not target.exists():
        with atomic(target) as staged:
            dicom_seg.encode(label, scan, label.digest(), corrected=False).save_as(staged)
    return target


@lru_cache(1)
def _loaded(folder: Path, weights: str, device: str) -> Segmenter:
    return Segmenter(Model.load(folder), choose_device(device))


def _file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
