"""Reading labels. Whatever a file's scheme or segment names, it becomes a four-class label."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from biatrial.errors import LabelError
from biatrial.volumes.files import read_stored, read_unchecked
from biatrial.volumes.formats.stored import Segment, Stored
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.morphology import Mask, is_thick, with_wall
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import CAVITIES, WALLS, Structure
from biatrial.volumes.volume import LabelMap, Volume

#: The segments that 3D Slicer adds for strokes.
SCRIBBLES = ("foreground_scribbles", "background_scribbles")

_NOT_ANATOMY = {"background", *SCRIBBLES}
_SCHEME_REMEDY = (
    "Say what its values mean with the option --scheme (`scheme` over HTTP): " + ", ".join(Scheme)
)


@dataclass(frozen=True)
class Imported:
    """A label, and how many of its voxels lay in more than one segment."""

    label: LabelMap
    overlaps: int = 0


def read_label(path: Path, scheme: Scheme | None = None) -> LabelMap:
    """Read a label file. See `import_label`."""
    return import_label(path, path.name, scheme).label


def read_own_label(path: Path) -> LabelMap:
    """Read a label that biatrial wrote, which needs no checking."""
    stored = read_unchecked(path, path.name)
    return LabelMap(stored.layers[..., 0], stored.affine, path.name)


def import_label(
    path: Path, name: str, scheme: Scheme | None = None, names: Mapping[int, str] | None = None
) -> Imported:
    """Read a label file, by the names of its segments if it has any, else by its values.

    Args:
        path: the file.
        name: what messages call it.
        scheme: what the values mean. With none, the label must plainly be four-class.
        names: the name of each value. Those in a `.seg.nrrd` or a DICOM-SEG come first.

    Raises:
        LabelError: if a value or a name cannot be mapped, or the scheme is in doubt.
    """
    stored = read_stored(path, name, segmentation=True)
    segments = stored.segments or [Segment(n, v) for v, n in (names or {}).items()]
    if segments:
        return _by_name(stored, segments, name)
    if (layers := stored.layers.shape[3]) > 1:
        raise LabelError(f"{name}: it has {layers} layers and no names. Export one label map.")
    return Imported(from_values(Volume(stored.layers[..., 0], stored.affine, name), scheme))


def from_values(values: Volume, scheme: Scheme | None) -> LabelMap:
    """Map a volume's values through a scheme. A merged wall is split by the nearer cavity."""
    if scheme is Scheme.LEFT_ATRIUM:
        cavity = (np.nan_to_num(values.voxels) != 0) * np.uint8(Structure.LA_CAVITY)
        return LabelMap(cavity, values.affine, values.name)

    highest = len((scheme or Scheme.FOUR_CLASS).classes)
    if unknown := values_in(values.voxels) - set(range(highest + 1)):
        raise LabelError(
            f"{values.name}: it holds the unknown values {_listed(unknown)}, and "
            f"{scheme or Scheme.FOUR_CLASS} labels hold 0 to {highest}. {_SCHEME_REMEDY}."
        )
    whole = np.rint(values.voxels) if values.voxels.dtype.kind == "f" else values.voxels
    label = LabelMap(whole.astype(np.uint8, order="F", copy=False), values.affine, values.name)
    if scheme is Scheme.THREE_CLASS:
        cavities = np.array([0, 0, *CAVITIES], np.uint8)[label.voxels]
        return with_wall(label.with_voxels(cavities), label.voxels == 1)
    if scheme is None and (Structure.LA_CAVITY in label.missing or has_thick_wall(label)):
        cause = "a wall is as thick as a cavity" if label.counts[4] else "it has no value 4"
        raise LabelError(f"{label.name}: it cannot be four-class, as {cause}. {_SCHEME_REMEDY}.")
    return label


def has_thick_wall(label: LabelMap) -> bool:
    """Whether one of the walls looks like a cavity, as it does when the scheme is mistaken."""
    return any(is_thick(label.voxels[label.box] == wall, label.grid) for wall in WALLS)


def _by_name(stored: Stored, segments: list[Segment], name: str) -> Imported:
    masks: dict[Structure, Mask] = {}
    box = bounding_box(
        stored.layers[..., 0] if stored.layers.shape[3] == 1 else stored.layers.any(3)
    )
    for layer, values in enumerate(np.moveaxis(stored.layers[box], 3, 0)):
        names = {segment.value: segment.name for segment in segments if segment.layer == layer}
        for value in values_in(values) - {0}:
            if value not in names:
                raise LabelError(f"{name}: the value {value:g} has no name. Name or delete it.")
            title = names[int(value)]
            if structure := Structure.named(title):
                masks[structure] = masks.get(structure, False) | (abs(values - value) < 0.5)
            elif title.casefold() not in _NOT_ANATOMY:
                raise LabelError(
                    f"{name}: the segment {title!r} is unknown. Delete it, or rename "
                    f"it to one of {', '.join(structure.title for structure in Structure)}."
                )
    voxels = np.zeros(stored.layers.shape[:3], np.uint8, order="F")
    overlaps = paint(voxels[box], masks)
    return Imported(LabelMap(voxels, stored.affine, name), overlaps)


def paint(voxels: NDArray[np.uint8], masks: Mapping[Structure, Mask]) -> int:
    """Fill empty voxels from masks, and return how many lay in several. There, a wall wins over a
    cavity, and the LA over the RA.
    """
    shared = np.zeros_like(voxels, bool)
    for structure in (*CAVITIES, *WALLS):
        if structure in masks:
            shared |= masks[structure] & (voxels > 0)
            np.copyto(voxels, np.uint8(structure), where=masks[structure])
    return int(np.count_nonzero(shared))


def values_in(voxels: NDArray[np.generic]) -> set[float]:
    """The distinct values; those that rounding has moved off a whole number are put back."""
    found = np.unique(voxels[bounding_box(voxels)]).astype(float)
    return set(np.where(abs(found - np.rint(found)) < 0.01, np.rint(found), found).tolist())


def _listed(values: set[float]) -> str:
    return ", ".join(f"{value:g}" for value in sorted(values)[:6]) + ", ..." * (len(values) > 6)
