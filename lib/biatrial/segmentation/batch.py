"""Segmenting files into a folder."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from biatrial.errors import BiatrialError, ConflictError, VolumeFileError
from biatrial.segmentation.devices import choose_device
from biatrial.segmentation.model import STARTER, Model, identity
from biatrial.segmentation.pipeline import Segmenter
from biatrial.volumes.files import image_files, read_scan, read_stored, stem_of, write_volume
from biatrial.volumes.volume import Volume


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
    scans = [
        s for path in inputs for s in (image_files(path).values() if path.is_dir() else [path])
    ]
    if not scans:
        raise VolumeFileError(
            f"{inputs[0]}: it holds no NIfTI or NRRD file. Give the scans' folder."
        )
    if out.is_file():
        raise ConflictError(f"{out}: it is a file. Give a folder for the labels.")
    sources = {_file_id(scan) for scan in scans if scan.exists()}
    outputs: dict[Path, Path] = {}
    by_name: dict[str, Path] = {}
    for scan in scans:
        target = outputs[scan] = out / f"{stem_of(scan.name)}.nii.gz"
        if (rival := by_name.setdefault(target.name.casefold(), scan)) != scan:
            raise ConflictError(f"{scan}: it and {rival} would both become {target}. Rename one.")
        if target.exists() and _file_id(target) in sources:
            raise ConflictError(
                f"{target}: the label would replace this scan. Choose another --out."
            )
        if target.exists() and not overwrite and not _is_untouched_draft(target):
            raise ConflictError(
                f"{target}: it exists, and may be somebody's work. "
                "Choose another --out, or pass --overwrite."
            )
    return outputs


def segment_files(
    segmenter: Segmenter, outputs: dict[Path, Path]
) -> Iterator[Path | BiatrialError]:
    """Write each scan's label, and yield its path; or yield what was wrong and go on."""
    for scan, target in outputs.items():
        try:
            label = segmenter.segment(read_scan(scan, str(scan)))
        except BiatrialError as error:
            yield error
        else:
            write_volume(label, target, like=scan, note=_seal(label))
            yield target


@lru_cache(1)
def _loaded(folder: Path, weights: str, device: str) -> Segmenter:
    return Segmenter(Model.load(folder), choose_device(device))


def _seal(label: Volume) -> str:
    return f"biatrial draft {label.digest()[:32]}"


def _is_untouched_draft(path: Path) -> bool:
    try:
        stored = read_stored(path, path.name)
    except VolumeFileError:
        return False
    return stored.fields.get("note") == _seal(Volume(stored.layers[..., 0], stored.affine))


def _file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
