"""The two-stage pipeline: find the atria, then label the region around them."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from biatrial.anatomy import postprocessing
from biatrial.errors import NoAtriaError, VolumeFileError
from biatrial.segmentation.devices import CPU, placed, with_cpu_fallback
from biatrial.segmentation.intensity import standardised, windowed
from biatrial.segmentation.model import Architecture, Model
from biatrial.segmentation.runtime import Runner
from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.resample import as_tensor, as_voxels, resample, resample_tensor, sampled
from biatrial.volumes.structures import CAVITIES, WALLS
from biatrial.volumes.volume import LabelMap, Scan

# The least that can be atria: an adult's hold some 150 ml, and a scan may cut off much of that.
_LEAST_ATRIA_ML = 15
_LEAST_ATRIA_MM = 60
_LEAST_AGREEMENT = 0.75
# Unsure members leave too much as background, and most of all a thin wall.
_BACKGROUND_ODDS = 0.6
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
    #: Each member's probabilities on every other row and column of the region: (class, k, j, i).
    predictions: list[Tensor]


class Segmenter:
    """Runs a model on scans of any orientation, spacing, size and intensity scale.

    Each network is compiled when it is first needed, and must not be trained after that.
    """

    def __init__(self, model: Model, device: torch.device) -> None:
        self.model = model
        self.device = device
        self._runner = cache(Runner)

    def locate(self, scan: Scan) -> Location:
        """Stage one.

        Raises:
            NoAtriaError: if the scan does not show the atria.
        """
        if location := with_cpu_fallback(self.device, partial(self._located, scan)):
            return location
        draft = with_cpu_fallback(self.device, partial(self._drafted, scan, None))
        return Location(draft.label, draft.region)

    def draft(self, scan: Scan) -> Draft:
        """Both stages: the four structures on the scan's own grid.

        Raises:
            NoAtriaError: if the scan does not show the atria.
        """
        location = with_cpu_fallback(self.device, partial(self._located, scan))
        return with_cpu_fallback(self.device, partial(self._drafted, scan, location))

    def segment(self, scan: Scan) -> LabelMap:
        """The label of `draft`."""
        return self.draft(scan).label

    def segment_or_empty(self, scan: Scan) -> LabelMap:
        """The label, or an empty one where no atria are found, which scores a Dice of 0."""
        try:
            return self.segment(scan)
        except NoAtriaError:
            return LabelMap(np.zeros(scan.grid.shape, np.uint8, order="F"), scan.affine, scan.name)

    def alone(self, member: str) -> Self:
        """A segmenter with one of the members, which shares what this one compiles."""
        other = copy.copy(self)
        other.model = replace(self.model, members={member: self.model.members[member]}, fusion=None)
        return other

    def probabilities(self, network: nn.Module, image: Tensor) -> Tensor:
        """One network's, of shape (class, k, j, i), on the image's device."""
        return self._runner(network)(image)

    def _drafted(self, scan: Scan, location: Location | None, device: torch.device) -> Draft:
        region = (
            location.region if location else scan.grid.axial(self.model.architecture.spacing_mm)
        )
        fused, predictions = self._fused(network_input(scan, region, device))
        raw = LabelMap(as_voxels(most_likely(fused)), region.affine, scan.name)
        label = postprocessing.tidied(raw, location.atria if location else raw)
        # Where the localiser saw nothing, it takes all the members to overrule it.
        overruling = self.model.localiser and not location
        if not _has_atria(label) or (overruling and _agreement(predictions) < _LEAST_AGREEMENT):
            raise _no_atria(scan)
        return Draft(on_scan_grid(label, fused, scan.grid), region, predictions)

    def _located(self, scan: Scan, device: torch.device) -> Location | None:
        """None if the members should look at the whole scan: there is no localiser, or it finds
        nothing in a scan that is small enough.
        """
        _require_true_spacing(scan)
        architecture = self.model.architecture
        if np.ptp(scan.voxels[::3, ::3]) == 0:  # in a blank, networks see only its edges
            raise _no_atria(scan)
        if self.model.localiser is None:
            return None
        grid = scan.grid.axial(architecture.localiser_spacing_mm)
        found = self.probabilities(self.model.localiser, network_input(scan, grid, device))
        values = np.array([0, *CAVITIES], np.uint8)[as_voxels(found.max(0).indices)]
        atria = postprocessing.largest_pair(LabelMap(values, grid.affine, scan.name))
        if _has_atria(atria):
            return Location(atria, region_around(atria, scan.grid, architecture))
        if exceeds_region(scan.grid, architecture):
            raise _no_atria(scan)
        return None

    @torch.no_grad()
    def _fused(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The members' probabilities together, and a sample of each one's."""
        samples = []

        def predictions() -> Iterator[Tensor]:
            for network in self.model.members.values():
                prediction = self.probabilities(network, image)
                samples.append(prediction[..., ::2, ::2].to(CPU, copy=True))
                yield prediction

        if self.model.fusion:
            return placed(self.model.fusion, image.device)(predictions()).softmax(0), samples
        votes = [network.spec.votes for network in self.model.members.values()]
        mean = reduce(Tensor.add_, map(Tensor.mul_, predictions(), votes, strict=True)).div_(
            sum(votes)
        )
        mean[0] *= _BACKGROUND_ODDS
        return mean, samples


def network_input(scan: Scan, grid: Grid, device: torch.device = CPU) -> Tensor:
    """The part of a scan on a grid, as networks take it: shape (1, 1, k, j, i)."""
    return standardised(windowed(sampled(scan, grid, device)))[None]


def region_around(atria: LabelMap, scan: Grid, architecture: Architecture) -> Grid:
    """The part of a scan that the members see.

    It is the architecture's region around the atria's centre of mass, moved or cut to stay within
    the scan, and grown where the atria would not fit.
    """
    whole = scan.axial(architecture.spacing_mm)
    if architecture.localiser is None:
        return whole
    size = np.minimum(architecture.region, whole.shape)
    start = np.round(whole.to_indices(atria.centre()) - (size - 1) / 2).clip(0, whole.shape - size)
    needed = whole.box_around(atria.grid.cropped(atria.box).corners, _MARGIN_MM)
    bounds = zip(start.astype(int), size, needed, strict=True)
    return whole.cropped(tuple(slice(min(a, s.start), max(a + n, s.stop)) for a, n, s in bounds))


def exceeds_region(scan: Grid, architecture: Architecture) -> bool:
    """Whether a scan's slices are larger than the region."""
    in_plane = np.array(scan.axial(architecture.spacing_mm).shape[:2])
    return bool((in_plane > architecture.region[:2]).any())


def _require_true_spacing(scan: Scan) -> None:
    """Converters write 1 mm where they have lost the spacing."""
    if (scan.grid.spacing == 1).all() and min(scan.grid.shape) < _LEAST_ATRIA_MM:
        raise VolumeFileError(
            f"{scan.name}: its header's spacing of 1 x 1 x 1 mm looks false, as it would be only "
            f"{min(scan.grid.shape)} mm deep. Give the true one to `biatrial import --spacing`."
        )


def _has_atria(label: LabelMap) -> bool:
    return label.volume_ml(*CAVITIES) >= _LEAST_ATRIA_ML


def _agreement(predictions: list[Tensor]) -> float:
    """The share of the members' LA cavities that is in all of them."""
    cavities = torch.stack([prediction[CAVITIES[1]] > 0.5 for prediction in predictions])
    return float(cavities.all(0).sum() * len(cavities) / cavities.sum().clamp(min=1))


def _no_atria(scan: Scan) -> NoAtriaError:
    return NoAtriaError(
        f"{scan.name}: no atria were found. Check that it is a 3D LGE-MRI scan of the heart, and "
        "that its header has the true orientation and spacing."
    )


def most_likely(probabilities: Tensor) -> Tensor:
    """Each voxel's class. The walls vote together, or the septum would lose to the cavities."""
    right, left = (probabilities[wall] for wall in WALLS)
    best, label = right + left, torch.where(right > left, *WALLS).byte()
    for value in (0, *CAVITIES):
        label.masked_fill_(probabilities[value] >= best, value)
        best = torch.maximum(best, probabilities[value])
    return label


def on_scan_grid(label: LabelMap, probabilities: Tensor, scan: Grid) -> LabelMap:
    """Carry a tidied label to the scan's grid: by its probabilities, unless voxels coincide."""
    if label.reoriented(scan.axis_codes).grid.offset_in(scan) is not None:
        return resample(label, scan)

    near = bounding_box(label.voxels, 2)
    label, probabilities = label.cropped(near), probabilities[:, *near[::-1]]
    tidy = as_tensor(label).to(probabilities.device)
    certain = torch.zeros_like(probabilities).scatter_(0, tidy.long(), 1)
    probabilities = torch.where(most_likely(probabilities) == tidy, probabilities, certain)

    voxels = np.zeros(scan.shape, np.uint8, order="F")
    i, j, k = scan.box_around(label.grid.corners)
    slices = max(_SLAB_VOXELS // ((i.stop - i.start) * (j.stop - j.start)), 1)
    for first in range(k.start, k.stop, slices):
        slab = (i, j, slice(first, min(first + slices, k.stop)))
        moved = resample_tensor(probabilities, label.grid, scan.cropped(slab), "bilinear")
        moved[0] += 1e-6  # beyond the region every class is 0, and background must win
        voxels[slab] = as_voxels(most_likely(moved))
    return LabelMap(voxels, scan.affine, label.name)
