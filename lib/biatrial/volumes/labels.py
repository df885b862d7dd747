"""Reading labels. Whatever a file's scheme or segment names, it becomes a four-class label."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biatrial.errors import LabelError, VolumeFileError
from biatrial.text import normalised_name
from biatrial.volumes.files import read_stored, read_unchecked
from biatrial.volumes.formats.stored import Segment, Stored
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.morphology import Mask, grown, is_thick, with_wall
from biatrial.volumes.origin import Origin
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import CAVITIES, WALLS, Atrium, Structure
from biatrial.volumes.volume import LabelMap, Volume

#: The segments that 3D Slicer adds for strokes.
SCRIBBLES = ("foreground_scribbles", "background_scribbles")
#: nnU-Net's name for voxels that are not labelled.
IGNORE = "ignore"

_NOT_ANATOMY = set(map(normalised_name, ("background", IGNORE, *SCRIBBLES)))
_BOTH_WALLS = {"wall", "walls", "atrial wall", "atrial walls", "bi atrial wall", "biatrial wall"}
_ROUNDING = 0.1  # scaling to 8 bits and back moves a value by less
_WALL_REACH_MM, _ATRIUM_REACH_MM = 10, 100
_SCHEME_REMEDY = (
    "Say what its values mean with the option --scheme (`scheme` over HTTP): " + ", ".join(Scheme)
)


@dataclass(frozen=True)
class Imported:
    """A label, and all else that its file says."""

    label: LabelMap
    #: The file's own layers, with the names that were given to their values.
    stored: Stored
    origin: Origin
    #: How many voxels lay in more than one segment.
    overlaps: int = 0

    def segment(self, name: str) -> Mask:
        """The voxels of any segment of the file, such as Slicer's scribbles."""
        mask = np.zeros(self.label.grid.shape, bool, order="F")
        for segment in self.stored.segments:
            if normalised_name(segment.name) == normalised_name(name):
                mask |= self.stored.layers[..., segment.layer] == segment.value
        return mask


def read_label(path: Path, scheme: Scheme | None = None) -> LabelMap:
    """Read a label file. See `import_label`."""
    return import_label(path, path.name, scheme).label


def read_own_label(path: Path) -> LabelMap:
    """Read a label that biatrial wrote, which needs no checking."""
    stored = read_unchecked(path, path.name)
    return LabelMap(stored.layers[..., 0], stored.affine, path.name)


def read_untouched_draft(path: Path, made_from: str | None = None) -> LabelMap | None:
    """The file's label if it is a draft that nobody has edited and, if asked, made from this."""
    try:
        stored = read_stored(path, path.name)
    except VolumeFileError:
        return None
    label = LabelMap(stored.layers[..., 0], stored.affine, path.name)
    return label if Origin.sealed(label, stored.note, made_from) is Origin.DRAFT else None


def import_label(
    path: Path, name: str, scheme: Scheme | None = None, names: Mapping[int, str] | None = None
) -> Imported:
    """Read a label file, by the names of its segments if it has any, else by its values.

    Args:
        path: the file.
        name: what messages call it.
        scheme: what the values mean. With none, the label must plainly be four-class. One that
            biatrial has sealed is four-class in any case.
        names: the name of each value. Those in a file of Slicer's or a DICOM-SEG come first.

    Raises:
        LabelError: if a value or a name cannot be mapped, or the scheme is in doubt.
    """
    return interpret(read_stored(path, name, segmentation=True), name, scheme, names)


def interpret(
    stored: Stored, name: str, scheme: Scheme | None = None, names: Mapping[int, str] | None = None
) -> Imported:
    """`import_label`, for a file that has been read."""
    segments = stored.segments or [Segment(n, v) for v, n in (names or {}).items()]
    stored = replace(stored, layers=whole_numbers(stored.layers), segments=segments)
    values = Volume(stored.layers[..., 0], stored.affine, name)
    origin = Origin.sealed(values, stored.note) if stored.note else stored.origin
    if segments:
        return _by_name(stored, name, origin)
    if (layers := stored.layers.shape[3]) > 1:
        raise LabelError(f"{name}: it has {layers} layers and no names. Export one label map.")
    known = scheme if origin is Origin.UNKNOWN else Scheme.FOUR_CLASS
    return Imported(_by_value(values, known), stored, origin)


def whole_numbers(values: NDArray[Any]) -> NDArray[Any]:
    """Put back values that rounding has moved off a whole number. Interpolated ones stay off."""
    if values.dtype.kind != "f":
        return values
    values = np.nan_to_num(values)
    nearest = np.rint(values)
    return np.where(abs(values - nearest) < _ROUNDING, nearest, values)


def has_thick_wall(label: LabelMap) -> bool:
    """Whether one of the walls looks like a cavity, as it does when the scheme is mistaken."""
    return any(is_thick(label.voxels[label.box] == wall, label.grid) for wall in WALLS)


def unlabelled(label: LabelMap) -> Mask:
    """The part of the background where a structure that the label leaves out may lie."""
    region = np.zeros_like(label.voxels, bool)
    for atrium in Atrium:
        if atrium.cavity in label.missing:
            region |= grown(label.voxels > 0, label.grid, _ATRIUM_REACH_MM)
        elif atrium.wall in label.missing:
            region |= grown(label.voxels == atrium.cavity, label.grid, _WALL_REACH_MM)
    return region & (label.voxels == 0)


def _by_value(values: Volume, scheme: Scheme | None) -> LabelMap:
    """A merged wall is split by the nearer cavity."""
    if scheme is Scheme.LEFT_ATRIUM:
        cavity = (values.voxels != 0) * np.uint8(Structure.LA_CAVITY)
        return LabelMap(cavity, values.affine, values.name)

    highest = len((scheme or Scheme.FOUR_CLASS).classes)
    if unknown := _values_in(values.voxels) - set(range(highest + 1)):
        _require_whole(unknown, values.name)
        raise LabelError(
            f"{values.name}: it holds the unknown values {_listed(unknown)}, and "
            f"{scheme or Scheme.FOUR_CLASS} labels hold 0 to {highest}. {_SCHEME_REMEDY}."
        )
    voxels = values.voxels.astype(np.uint8, order="F", copy=False)
    label = LabelMap(voxels, values.affine, values.name)
    if scheme is Scheme.THREE_CLASS:
        cavities = np.array([0, 0, *CAVITIES], np.uint8)[label.voxels]
        return with_wall(label.with_voxels(cavities), label.voxels == 1)
    if scheme is None and (Structure.LA_CAVITY in label.missing or has_thick_wall(label)):
        cause = "a wall is as thick as a cavity" if label.counts[4] else "it has no value 4"
        raise LabelError(f"{label.name}: it cannot be four-class, as {cause}. {_SCHEME_REMEDY}.")
    return label


def _by_name(stored: Stored, name: str, origin: Origin) -> Imported:
    """Where segments overlap, a wall wins over a cavity, and the LA over the RA."""
    layers = stored.layers
    box = bounding_box(layers[..., 0] if layers.shape[3] == 1 else layers.any(3))
    masks = _masks(replace(stored, layers=layers[box]), name)
    label = LabelMap(np.zeros(layers.shape[:3], np.uint8, order="F"), stored.affine, name)
    part = label.cropped(box)
    shared = np.zeros_like(part.voxels, bool)
    for structure in (*CAVITIES, *WALLS):
        if structure in masks:
            shared |= masks[structure] & (part.voxels > 0)
            np.copyto(part.voxels, np.uint8(structure), where=masks[structure])
    if None in masks:
        part.voxels[:] = with_wall(part, masks[None]).voxels

    imported = Imported(label, stored, origin, int(np.count_nonzero(shared)))
    ignored = imported.segment(IGNORE)
    if ignored.any() and not (label.missing and ignored[unlabelled(label)].all()):
        raise LabelError(
            f"{name}: part of it is marked {IGNORE!r}, which would be learned as background. "
            "Label each structure that it has on every slice."
        )
    return imported


def _masks(stored: Stored, name: str) -> dict[Structure | None, Mask]:
    """Each structure's voxels; under None, those of a segment that is both walls."""
    masks: dict[Structure | None, Mask] = {}
    for layer, values in enumerate(np.moveaxis(stored.layers, 3, 0)):
        names = {s.value: s.name for s in stored.segments if s.layer == layer}
        _require_whole(present := _values_in(values) - {0}, name)
        for value in sorted(present):
            if (title := names.get(int(value))) is None:
                raise LabelError(f"{name}: the value {value:g} has no name. Name or delete it.")
            if (structure := Structure.named(title)) or normalised_name(title) in _BOTH_WALLS:
                masks[structure] = masks.get(structure, False) | (values == value)
            elif normalised_name(title) not in _NOT_ANATOMY:
                raise LabelError(
                    f"{name}: the segment {title!r} is unknown. Delete it, or rename "
                    f"it to one of {', '.join(structure.title for structure in Structure)}."
                )
    return masks


def _require_whole(values: set[float], name: str) -> None:
    if between := {value for value in values if value % 1}:
        raise LabelError(
            f"{name}: it holds the values {_listed(between)}, as an interpolated label does. "
            "Resample it again, by the nearest neighbour."
        )


def _values_in(voxels: NDArray[np.generic]) -> set[float]:
    return set(np.unique(voxels[bounding_box(voxels)]).astype(float).tolist())


def _listed(values: set[float]) -> str:
    return ", ".join(f"{value:g}" for value in sorted(values)[:6]) + ", ..." * (len(values) > 6)
