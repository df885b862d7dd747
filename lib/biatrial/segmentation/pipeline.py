"""The two-stage pipeline: find the atria, then label the region around them."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce

import numpy as np
import torch
from torch import Tensor, nn

from biatrial.anatomy import postprocessing
from biatrial.anatomy.description import Anatomy
from biatrial.anatomy.openings import describe
from biatrial.anatomy.shaping import shaped
from biatrial.errors import NoAtriaError, VolumeFileError
from biatrial.segmentation.devices import CPU, placed, with_cpu_fallback
from biatrial.segmentation.intensity import standardised, windowed
from biatrial.segmentation.labelling import evidence_of, on_scan_grid, sampled_label
from biatrial.segmentation.model import Model
from biatrial.segmentation.regions import exceeds_region, region_around
from biatrial.segmentation.runtime import Runner
from biatrial.segmentation.scouting import is_cut_off, is_worth_scouting, scouted
from biatrial.segmentation.warnings import confidence_of, draft_warning, mirrored_axis
from biatrial.volumes.grid import Grid
from biatrial.volumes.resample import as_voxels, sampled
from biatrial.volumes.structures import CAVITIES, Atrium
from biatrial.volumes.volume import LabelMap, Scan

# The least that can be atria: an adult's hold some 150 ml, and a scan may cut off much of that.
_LEAST_ATRIA_ML = 15
_LEAST_ATRIA_MM = 60
_LEAST_AGREEMENT = 0.75
# Unsure members leave too much as background, and most of all a thin wall.
_BACKGROUND_ODDS = 0.6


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
    #: Why it should not be trusted, as a clause. It is judged on what the networks said, since
    #: shaping makes a failure look like anatomy.
    warning: str | None

    @cached_property
    def anatomy(self) -> Anatomy:
        """The label's openings, found when they are first asked for."""
        return describe(self.label)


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

        def work(device: torch.device) -> Location:
            if location := self._located(scan, device):
                return location
            draft = self._drafted(scan, None, device)
            return Location(draft.label, draft.region)

        return with_cpu_fallback(self.device, work)

    def draft(self, scan: Scan, report: Callable[[float], None] | None = None) -> Draft:
        """Both stages: the four structures on the scan's own grid.

        `report` is told the share of the members that have had their turn.

        Raises:
            NoAtriaError: if the scan does not show the atria.
        """

        def work(device: torch.device) -> Draft:
            return self._drafted(scan, self._located(scan, device), device, report=report)

        return with_cpu_fallback(self.device, work)

    def segment(self, scan: Scan) -> LabelMap:
        """The label of `draft`."""
        return self.draft(scan).label

    def segment_or_empty(self, scan: Scan) -> LabelMap:
        """The label, or an empty one where no atria are found, which scores a Dice of 0."""
        try:
            return self.segment(scan)
        except NoAtriaError:
            return _empty(scan)

    def segment_by_member(self, scan: Scan) -> tuple[LabelMap, dict[str, LabelMap]]:
        """`segment_or_empty`, and what it would give with each member alone. Each runs once."""
        alone: dict[str, LabelMap] = {}

        def work(device: torch.device) -> LabelMap:
            return self._drafted(scan, self._located(scan, device), device, alone).label

        try:
            together = with_cpu_fallback(self.device, work)
        except NoAtriaError:
            together = _empty(scan)
        return together, {name: alone.get(name) or _empty(scan) for name in self.model.members}

    def probabilities(self, network: nn.Module, image: Tensor) -> Tensor:
        """One network's, of shape (class, k, j, i), on the image's device."""
        return self._runner(network)(image)

    @torch.no_grad()
    def fused(self, image: Tensor, watch: Callable[[str, Tensor], None] | None = None) -> Tensor:
        """The members' probabilities together. `watch` sees each one's, and may not keep them."""

        def predictions() -> Iterator[Tensor]:
            for name, network in self.model.members.items():
                prediction = self.probabilities(network, image)
                if watch:
                    watch(name, prediction)
                yield prediction

        if self.model.fusion:
            return placed(self.model.fusion, image.device)(predictions()).softmax(0)
        votes = [network.spec.votes for network in self.model.members.values()]
        total = reduce(Tensor.add_, map(Tensor.mul_, predictions(), votes, strict=True))
        return _less_background(total.div_(sum(votes)))

    def _drafted(
        self,
        scan: Scan,
        location: Location | None,
        device: torch.device,
        alone: dict[str, LabelMap] | None = None,
        report: Callable[[float], None] | None = None,
    ) -> Draft:
        """`alone` is filled with each member's own label."""
        region = (
            location.region if location else scan.grid.axial(self.model.architecture.spacing_mm)
        )
        image = network_input(scan, region, device)
        scout = partial(self.probabilities, next(iter(self.model.members.values())))
        if is_worth_scouting(self.model, region) and (box := scouted(scout, image, region)):
            with contextlib.suppress(NoAtriaError):
                near = image[:, :, *box[::-1]].contiguous()
                draft = self._drafted_from(near, region.cropped(box), scan, None, alone, report)
                if not is_cut_off(draft.label, box, region):
                    return draft
        return self._drafted_from(image, region, scan, location, alone, report)

    def _drafted_from(
        self,
        image: Tensor,
        region: Grid,
        scan: Scan,
        location: Location | None,
        alone: dict[str, LabelMap] | None,
        report: Callable[[float], None] | None,
    ) -> Draft:
        samples = []

        def watch(name: str, prediction: Tensor) -> None:
            samples.append(prediction[..., ::2, ::2].to(CPU, copy=True))
            if report:
                report(len(samples) / len(self.model.members))
            if alone is not None:
                with contextlib.suppress(NoAtriaError):
                    own = _less_background(prediction.clone())
                    alone[name], _ = self._labelled(own, image, region, scan, location)

        label, raw = self._labelled(self.fused(image, watch), image, region, scan, location)
        # Where the localiser saw nothing, it takes all the members to overrule it.
        if self.model.localiser and not location and _agreement(samples) < _LEAST_AGREEMENT:
            raise _no_atria(scan)
        if self.model.architecture.postprocessing == "anatomy" and _is_guesswork(samples):
            raise _no_atria(scan)
        warning = draft_warning(raw, label, samples, partial(self._mirrored_axis, scan, region))
        return Draft(label, region, samples, warning)

    def _labelled(
        self, fused: Tensor, image: Tensor, region: Grid, scan: Scan, location: Location | None
    ) -> tuple[LabelMap, LabelMap]:
        """The label on the scan's grid, and the members' own before anything was mended."""
        shaping = self.model.architecture.postprocessing == "anatomy"
        raw = sampled_label(fused, region, scan.name, step=2 if shaping else 1)
        if location:
            raw = postprocessing.near_located(raw, location.atria)
        tidy = postprocessing.tidied(raw, location.atria if location else None)
        if not _has_atria(tidy):
            raise _no_atria(scan)
        if not shaping:
            return on_scan_grid(tidy, fused, scan.grid), raw
        protocol, upright = self.model.protocol, scan.reoriented("LPS").grid
        roomy = any(protocol[atrium].reach_mm is not None for atrium in Atrium)
        evidence = evidence_of(fused, image[0, 0], region, tidy, upright, roomy)
        return shaped(evidence, protocol).placed_on(scan.grid), raw

    def _mirrored_axis(self, scan: Scan, region: Grid) -> int | None:
        if self.model.localiser is None:
            return None
        grid = region.axial(self.model.architecture.localiser_spacing_mm)
        return mirrored_axis(self.model.localiser, network_input(scan, grid))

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


def network_input(scan: Scan, grid: Grid, device: torch.device = CPU) -> Tensor:
    """The part of a scan on a grid, as networks take it: shape (1, 1, k, j, i)."""
    return standardised(windowed(sampled(scan, grid, device)))[None]


def _require_true_spacing(scan: Scan) -> None:
    """Converters write 1 mm where they have lost the spacing."""
    if (scan.grid.spacing == 1).all() and min(scan.grid.shape) < _LEAST_ATRIA_MM:
        raise VolumeFileError(
            f"{scan.name}: its header's spacing of 1 x 1 x 1 mm looks false, as it would be only "
            f"{min(scan.grid.shape)} mm deep. Give the true one to `biatrial import --spacing`."
        )


def _less_background(probabilities: Tensor) -> Tensor:
    probabilities[0] *= _BACKGROUND_ODDS
    return probabilities


def _empty(scan: Scan) -> LabelMap:
    return LabelMap(np.zeros(scan.grid.shape, np.uint8, order="F"), scan.affine, scan.name)


def _has_atria(label: LabelMap) -> bool:
    return label.volume_ml(*CAVITIES) >= _LEAST_ATRIA_ML


def _agreement(predictions: list[Tensor]) -> float:
    """The share of the members' LA cavities that is in all of them."""
    cavities = torch.stack([prediction[CAVITIES[1]] > 0.5 for prediction in predictions])
    return float(cavities.all(0).sum() * len(cavities) / cavities.sum().clamp(min=1))


def _is_guesswork(predictions: list[Tensor]) -> bool:
    """Whether the members neither believe in any cavity nor agree on one, as in pure noise."""
    return max(confidence_of(predictions).values()) < 0.5 and _agreement(predictions) < 0.3


def _no_atria(scan: Scan) -> NoAtriaError:
    return NoAtriaError(
        f"{scan.name}: no atria were found. Check that it is a 3D LGE-MRI scan of the heart, and "
        "that its header has the true orientation and spacing."
    )
