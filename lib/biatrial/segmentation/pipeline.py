"""The two-stage pipeline: find the atria, then label the region around them."""

import contextlib
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from biatrial.errors import NoAtriaError, VolumeFileError
from biatrial.networks.unet import UNet
from biatrial.segmentation import anatomy
from biatrial.segmentation.devices import mixed_precision
from biatrial.segmentation.intensity import standardised, windowed
from biatrial.segmentation.model import Architecture, Model
from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.resample import as_tensor, resample, resample_tensor
from biatrial.volumes.structures import CAVITIES, WALLS
from biatrial.volumes.volume import LabelMap, Scan

# The least that can be atria: an adult's hold some 150 ml, and a scan may cut off much of that.
_LEAST_ATRIA_ML = 15
_LEAST_ATRIA_MM = 60
_MARGIN_MM = 12
_SLAB_VOXELS = 2**22


@dataclass(frozen=True)
class Location:
    """Where the localiser found the atria."""

    #: Each atrium, wall and all, under its cavity's value, on a coarse grid.
    atria: LabelMap
    #: The grid on which the members label them.
    region: Grid


@dataclass(frozen=True)
class Draft:
    """A label, and what the members said on the way to it."""

    label: LabelMap
    region: Grid
    #: Each member's probabilities on the region, shape (class, k, j, i).
    opinions: list[Tensor]


class Segmenter:
    """Runs a model on scans of any orientation, spacing, size and intensity scale.

    A GPU's memory is given back after each scan. If it runs out, that scan is done on the CPU.
    """

    def __init__(self, model: Model, device: torch.device) -> None:
        self.model = model
        self._device = device

    def locate(self, scan: Scan) -> Location:
        """Stage one.

        Raises:
            NoAtriaError: if the scan does not show the atria.
        """
        _require_true_spacing(scan)
        architecture = self.model.architecture
        grid = scan.grid.axial(architecture.localiser_spacing_mm)
        image = network_input(scan, grid)
        (probabilities,) = self._run([self.model.localiser], image)
        found = probabilities.max(0).indices * image.any()  # in a blank, it sees only its edges
        values = np.array([0, *CAVITIES], np.uint8)[found.numpy().T]
        atria = anatomy.largest_pair(LabelMap(values, grid.affine, scan.name))
        _require_atria(atria)
        return Location(atria, region_around(atria, scan.grid, architecture))

    def draft(self, scan: Scan) -> Draft:
        """Both stages: the four structures on the scan's own grid.

        Raises:
            NoAtriaError: if the scan does not show the atria.
        """
        location = self.locate(scan)
        region = location.region
        opinions = self._run(self.model.members.values(), network_input(scan, region))
        fused = sum(opinions[1:], opinions[0]) / len(opinions)
        raw = LabelMap(_most_likely(fused).numpy().T, region.affine, scan.name)
        label = anatomy.tidied(raw, resample(location.atria, region))
        _require_atria(label)
        return Draft(_on_scan_grid(label, fused, scan.grid), region, opinions)

    def segment(self, scan: Scan) -> LabelMap:
        """The label of `draft`."""
        return self.draft(scan).label

    def _run(self, networks: Collection[UNet], image: Tensor) -> list[Tensor]:
        try:
            with contextlib.suppress(torch.OutOfMemoryError):
                return [_probabilities(network, image, self._device) for network in networks]
            return [_probabilities(network, image, torch.device("cpu")) for network in networks]
        finally:
            torch.cuda.empty_cache()


def network_input(scan: Scan, grid: Grid) -> Tensor:
    """The part of a scan on a grid, as networks take it: shape (1, 1, k, j, i)."""
    return standardised(windowed(as_tensor(resample(scan, grid))))[None]


@torch.no_grad()
def _probabilities(network: UNet, image: Tensor, device: torch.device) -> Tensor:
    with mixed_precision(device):
        logits: Tensor = network.to(device)(image.to(device))[0]
    return logits.softmax(0, dtype=torch.float32).cpu()


def region_around(atria: LabelMap, scan: Grid, architecture: Architecture) -> Grid:
    """The part of a scan that the members see.

    It is the architecture's region around the atria's centre of mass, moved or cut to stay within
    the scan, and grown where the atria would not fit.
    """
    whole = scan.axial(architecture.spacing_mm)
    size = np.minimum(architecture.region, whole.shape)
    start = np.round(whole.to_indices(atria.centre()) - (size - 1) / 2).clip(0, whole.shape - size)
    needed = whole.box_around(atria.grid.cropped(atria.box).corners, _MARGIN_MM)
    bounds = zip(start.astype(int), size, needed, strict=True)
    return whole.cropped(tuple(slice(min(a, s.start), max(a + n, s.stop)) for a, n, s in bounds))


def _require_true_spacing(scan: Scan) -> None:
    """Converters write 1 mm where they have lost the spacing."""
    if (scan.grid.spacing == 1).all() and min(scan.grid.shape) < _LEAST_ATRIA_MM:
        raise VolumeFileError(
            f"{scan.name}: its header's spacing of 1 x 1 x 1 mm looks false, as it would be only "
            f"{min(scan.grid.shape)} mm deep. Give the true one to `biatrial import --spacing`."
        )


def _require_atria(label: LabelMap) -> None:
    if label.volume_ml(*CAVITIES) < _LEAST_ATRIA_ML:
        raise NoAtriaError(
            f"{label.name}: no atria were found. Check that it is a 3D LGE-MRI scan of the heart, "
            "and that its header has the true orientation and spacing."
        )


def _most_likely(probabilities: Tensor) -> Tensor:
    """Each voxel's class. The walls vote together, or the septum would lose to the cavities."""
    right, left = (probabilities[wall] for wall in WALLS)
    best, label = right + left, torch.where(right > left, *WALLS).byte()
    for value in (0, *CAVITIES):
        label.masked_fill_(probabilities[value] >= best, value)
        best = torch.maximum(best, probabilities[value])
    return label


def _on_scan_grid(label: LabelMap, probabilities: Tensor, scan: Grid) -> LabelMap:
    """Carry a tidied label to the scan's grid: by its probabilities, unless voxels coincide."""
    if label.reoriented(scan.axis_codes).grid.offset_in(scan) is not None:
        return resample(label, scan)

    near = bounding_box(label.voxels, 2)
    label, probabilities = label.cropped(near), probabilities[:, *near[::-1]]
    tidy = as_tensor(label)
    certain = torch.zeros_like(probabilities).scatter_(0, tidy.long(), 1)
    probabilities = torch.where(_most_likely(probabilities) == tidy, probabilities, certain)

    voxels = np.zeros(scan.shape, np.uint8, order="F")
    i, j, k = scan.box_around(label.grid.corners)
    slices = max(_SLAB_VOXELS // ((i.stop - i.start) * (j.stop - j.start)), 1)
    for first in range(k.start, k.stop, slices):
        slab = (i, j, slice(first, min(first + slices, k.stop)))
        moved = resample_tensor(probabilities, label.grid, scan.cropped(slab), "bilinear")
        moved[0] += 1e-6  # beyond the region every class is 0, and background must win
        voxels[slab] = _most_likely(moved).numpy().T
    return LabelMap(voxels, scan.affine, label.name)
