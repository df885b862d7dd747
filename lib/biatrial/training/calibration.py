"""Learning a site's protocol: a few numbers, for which one correction is enough."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from biatrial.anatomy.description import VALVES
from biatrial.anatomy.openings import describe
from biatrial.anatomy.postprocessing import tidied
from biatrial.anatomy.protocol import SVC_RANGE_MM, Convention, Protocol
from biatrial.anatomy.shaping import COARSE_MM, Evidence, shaped
from biatrial.anatomy.walls import thickness_of
from biatrial.evaluation.metrics import dice
from biatrial.segmentation.intensity import standardised
from biatrial.segmentation.labelling import evidence_of, sampled_label
from biatrial.segmentation.pipeline import Segmenter
from biatrial.training.cases import Case
from biatrial.training.preprocessing import Sample
from biatrial.training.targets import ANYTHING, bits
from biatrial.volumes.grid import Grid, as_shape, bounding_box
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import CAVITIES, Atrium, Structure
from biatrial.volumes.volume import LabelMap

_MOST_TRIED, _MOST_MEASURED = 3, 9
# A parent's setting is kept unless another gains more than this, as it may on one scan by chance.
_CHANCE_GAIN, _CHANCE_GAIN_OF_REACH = 0.012, 0.018
# Standard deviations among one site's labels, also of one patient.
_WALL_SPREAD_MM, _SVC_SPREAD_MM = 0.4, 6
_VALVE_STEP_MM, _FARTHEST_VALVE_MM = 3, 12
_ODDS_FACTOR, _ODDS_RANGE = 1.5, (0.25, 4)


@dataclass(frozen=True)
class _Trial:
    """A corrected scan, ready to be drafted by any protocol."""

    evidence: Evidence
    label: LabelMap
    #: The label on the evidence's grid.
    near: LabelMap

    @classmethod
    def of(cls, case: Case, segmenter: Segmenter) -> Self | None:
        """None if the networks find nothing there."""
        label = _label_of(case)
        grid = label.grid
        image = standardised(torch.tensor(case.image, dtype=torch.float32, device=segmenter.device))
        fused = segmenter.fused(image[None, None])
        tidy = tidied(sampled_label(fused, grid, "", step=2), label)
        if tidy.is_empty:
            return None
        evidence = evidence_of(fused, image, grid, tidy, grid, roomy=True)
        return cls(evidence, label, resample(label, evidence.grid))

    def scores(self, protocol: Protocol) -> list[float]:
        """For each atrium, its cavity's Dice and a part of its wall's."""
        draft, true = shaped(self.evidence, protocol).voxels, self.near.voxels
        return [
            dice(draft == a.cavity, true == a.cavity)
            + dice(draft == a.wall, true == a.wall) / 2 * (a.wall not in self.label.missing)
            for a in Atrium
        ]


def calibrated(
    segmenter: Segmenter, samples: Sequence[Sample], deadline: float = math.inf
) -> Protocol:
    """The model's protocol, brought nearer to that of the last few samples.

    The walls' thickness and the SVC's end are read from the labels. Any other number changes only
    if that improves the drafts of those samples, since the networks may have learned the same
    already. Nothing more is tried after the `deadline`, which is by `time.monotonic`.
    """
    cases = [sample.region for sample in samples if sample.region]
    trials: list[_Trial] = []
    for case in reversed(cases[-_MOST_TRIED:]):
        if (not trials or time.monotonic() < deadline) and (trial := _Trial.of(case, segmenter)):
            trials.append(trial)
    parent = segmenter.model.protocol
    if not trials:
        return parent
    drawn = {atrium: _measured([trial.label for trial in trials], atrium) for atrium in Atrium}
    labels = list(map(_label_of, cases[-_MOST_MEASURED:]))
    svc_mm = _svc_mm(parent.svc_mm, labels)
    best = {a: _with(parent[a], wall_mm=_wall_mm(parent[a].wall_mm, labels, a)) for a in Atrium}
    top = dict.fromkeys(Atrium, -1.0)

    def attempt(name: str, value: Callable[[Atrium], Any], chance: float = _CHANCE_GAIN) -> None:
        """The two sides hardly affect each other, so both are tried at once."""
        tried = {atrium: _with(best[atrium], **{name: value(atrium)}) for atrium in Atrium}
        if time.monotonic() < deadline and (tried != best or min(top.values()) < 0):
            scores = np.mean([trial.scores(_protocol(tried, svc_mm)) for trial in trials], axis=0)
            for atrium, score in zip(Atrium, scores, strict=True):
                is_kept = getattr(best[atrium], name) == getattr(parent[atrium], name)
                if score > top[atrium] + is_kept * chance / math.sqrt(len(trials)):
                    best[atrium], top[atrium] = tried[atrium], score

    def valve(atrium: Atrium, steps: float) -> float:
        mm = parent[atrium].valve_mm + steps * _VALVE_STEP_MM
        return float(np.clip(mm, -_FARTHEST_VALVE_MM, _FARTHEST_VALVE_MM))

    def odds(atrium: Atrium, factor: float) -> float:
        return float(np.clip(parent[atrium].wall_odds * factor, *_ODDS_RANGE))

    def inset(atrium: Atrium) -> float:
        """As much more as the wall has grown."""
        old, new = parent[atrium].wall_mm, best[atrium].wall_mm
        return round(max(parent[atrium].inset_mm + (new - old if old and new else 0), 0), 1)

    def no_thinner(atrium: Atrium) -> float | None:
        old, new = parent[atrium].wall_mm, best[atrium].wall_mm
        return max(old, new) if old and new else new

    attempt("inset_mm", lambda _: 0.0)
    attempt("inset_mm", lambda a: parent[a].inset_mm)
    attempt("inset_mm", inset)
    # Around an unsure edge, a ring that is a little too thick can fit better than a true one.
    attempt("wall_mm", no_thinner)
    for steps in (-1, 1):
        attempt("valve_mm", partial(valve, steps=steps))
    attempt("valve_mm", lambda a: valve(a, 2 * np.sign(best[a].valve_mm - parent[a].valve_mm)))
    attempt("valve_normal", lambda a: drawn[a].valve_normal)
    attempt("reach_mm", lambda _: None)
    attempt("reach_mm", lambda a: drawn[a].reach_mm, _CHANCE_GAIN_OF_REACH)
    for factor in (1 / _ODDS_FACTOR, _ODDS_FACTOR):
        attempt("wall_odds", partial(odds, factor=factor))

    # What suits one patient may not suit the next, so few scans move these only part of the way.
    trust = len(trials) / (len(trials) + 1)
    for atrium in Atrium:
        old, new = parent[atrium], best[atrium]
        best[atrium] = _with(
            new,
            valve_mm=round(old.valve_mm + trust * (new.valve_mm - old.valve_mm), 1),
            wall_odds=round(old.wall_odds * (new.wall_odds / old.wall_odds) ** trust, 2),
        )
    return _protocol(best, svc_mm)


def _label_of(case: Case) -> LabelMap:
    grid = Grid.centred(as_shape(case.image.shape[::-1]), tuple(case.spacing[::-1]))
    values = np.zeros(256, np.uint8)
    # Structures that the person left out show as voxels with a choice of classes. A teacher's
    # cavity then holds that side's protocol where it was, but its wall may be a mere remnant.
    sets = np.flatnonzero(np.bincount(case.allowed.ravel())[:ANYTHING])
    left_out = np.bitwise_or.reduce(sets[np.bitwise_count(sets) > 1])
    known = [s for s in Structure if s in CAVITIES or not left_out & bits(s)]
    values[[bits(structure) for structure in known]] = known
    return LabelMap(values[case.allowed].T, grid.affine)


def _wall_mm(parent: float | None, labels: Sequence[LabelMap], atrium: Atrium) -> float | None:
    drawn = [thickness_of(label, atrium) for label in labels if label.counts[atrium.wall]]
    # A ring that is a little too thick costs far less than one that is a little too thin.
    is_thicker = bool(parent and drawn and np.median(drawn) > parent)
    return _typical(parent, drawn, 0 if is_thicker else _WALL_SPREAD_MM)


def _svc_mm(parent: float | None, labels: Sequence[LabelMap]) -> float | None:
    drawn = []
    for label in labels:
        right, left = (bounding_box(label.voxels == cavity)[2].stop for cavity in CAVITIES)
        if right and 0 < left < label.grid.shape[2]:
            drawn.append(np.clip((right - left) * label.grid.spacing[2], *SVC_RANGE_MM))
    return _typical(parent, drawn, _SVC_SPREAD_MM)


def _typical(parent: float | None, drawn: list[float], spread: float) -> float | None:
    """The labels' median, if it differs from the parent's by more than chance would have it."""
    if not drawn:
        return parent
    median = round(float(np.median(drawn)), 2)
    if parent is not None and abs(median - parent) < 2 * spread / math.sqrt(len(drawn)):
        return parent
    return median


def _measured(labels: Sequence[LabelMap], atrium: Atrium) -> Convention:
    """What the labels themselves show."""
    described = [describe(label, [atrium], COARSE_MM) for label in labels]
    normals = [
        valve.normal
        for label, each in zip(labels, described, strict=True)
        if (valve := each.openings.get(VALVES[atrium])) and not _is_cropped(label, atrium)
    ]
    lengths = [
        math.dist(end.centre, each.openings[vein].centre)
        for each in described
        for vein, end in each.ends.items()
    ]
    return Convention(
        valve_normal=tuple(np.mean(normals, axis=0).tolist()) if normals else None,
        reach_mm=min(round(float(np.mean(lengths)), 1), 60) if lengths else None,
    )


def _is_cropped(label: LabelMap, atrium: Atrium) -> bool:
    """Whether a cavity runs out of its slices. What is left of its valve may then face any way."""
    sides = (label.voxels[[0, -1]], label.voxels[:, [0, -1]])
    return any((side == atrium.cavity).any() for side in sides)


def _with(convention: Convention, **changes: Any) -> Convention:
    return convention.model_copy(update=changes)


def _protocol(conventions: dict[Atrium, Convention], svc_mm: float | None) -> Protocol:
    return Protocol(RA=conventions[Atrium.RA], LA=conventions[Atrium.LA], svc_mm=svc_mm)
