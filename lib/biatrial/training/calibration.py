"""Learning a site's protocol: a few numbers, for which one correction is enough."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from biatrial.anatomy.description import VALVES
from biatrial.anatomy.openings import describe
from biatrial.anatomy.postprocessing import tidied
from biatrial.anatomy.protocol import Convention, Protocol
from biatrial.anatomy.shaping import Evidence, shaped
from biatrial.anatomy.walls import thickness_of
from biatrial.evaluation.metrics import dice
from biatrial.segmentation.intensity import standardised
from biatrial.segmentation.labelling import evidence_of, sampled_label
from biatrial.segmentation.pipeline import Segmenter
from biatrial.training.preprocessing import Sample
from biatrial.training.targets import bits
from biatrial.volumes.grid import Grid, as_shape
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import CAVITIES, Atrium, Structure
from biatrial.volumes.volume import LabelMap

_MOST_SCANS = 4
_LEAST_GAIN = 0.002
_VALVE_STEPS_MM = (-6, -3, 3, 6)
_ODDS_FACTORS = (0.4, 0.65, 1.5)


@dataclass(frozen=True)
class _Trial:
    """A corrected scan, ready to be drafted by any protocol."""

    evidence: Evidence
    label: LabelMap
    #: The label on the evidence's grid.
    near: LabelMap

    @classmethod
    def of(cls, sample: Sample, segmenter: Segmenter) -> Self | None:
        """None if the networks find nothing there."""
        if (case := sample.region) is None:
            return None
        grid = Grid.centred(as_shape(case.image.shape[::-1]), tuple(case.spacing[::-1]))
        values = np.zeros(256, np.uint8)
        # A teacher's cavity holds that side's protocol where it was. Its wall, of which the
        # person's cavity may have left only a rim, says nothing.
        known = [s for s in Structure if s not in sample.missing or s in CAVITIES]
        values[[bits(structure) for structure in known]] = known
        label = LabelMap(values[case.allowed].T, grid.affine)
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


def calibrated(segmenter: Segmenter, samples: Sequence[Sample]) -> Protocol:
    """The model's protocol, brought nearer to that of the last few real scans.

    Walls take the thickness that the labels have. Any other number changes only if that makes the
    drafts of those scans better, since the networks may have learned the same thing already.
    """
    real = [sample for sample in samples if sample.digest]
    chosen = ([sample for sample in real if not sample.taught] or real)[-_MOST_SCANS:]
    trials = [trial for sample in chosen if (trial := _Trial.of(sample, segmenter))]
    if not trials:
        return segmenter.model.protocol
    drawn = {atrium: _measured([trial.label for trial in trials], atrium) for atrium in Atrium}
    best = {atrium: segmenter.model.protocol[atrium] for atrium in Atrium}
    best = {a: _with(best[a], wall_mm=drawn[a].wall_mm or best[a].wall_mm) for a in Atrium}

    def scored(conventions: dict[Atrium, Convention]) -> dict[Atrium, float]:
        means = np.mean([trial.scores(_protocol(conventions)) for trial in trials], axis=0)
        return dict(zip(Atrium, means.tolist(), strict=True))

    options: dict[str, Callable[[Atrium], Sequence[Any]]] = {
        "valve_mm": lambda a: [min(max(best[a].valve_mm + mm, -12), 12) for mm in _VALVE_STEPS_MM],
        "valve_normal": lambda a: [drawn[a].valve_normal],
        "reach_mm": lambda a: [drawn[a].reach_mm, *[None] * any(c.reach_mm for c in best.values())],
        "wall_odds": lambda a: [
            min(max(best[a].wall_odds * times, 0.2), 5) for times in _ODDS_FACTORS
        ],
    }
    top = scored(best)
    for name, values in options.items():
        # The two sides hardly affect each other, so both are tried at once.
        for pair in zip(*map(values, Atrium, strict=True), strict=True):
            tried = {a: _with(best[a], **{name: v}) for a, v in zip(Atrium, pair, strict=True)}
            for atrium, score in scored(tried).items():
                if score > top[atrium] + _LEAST_GAIN:
                    best[atrium], top[atrium] = tried[atrium], score
    return _protocol(best)


def _measured(labels: Sequence[LabelMap], atrium: Atrium) -> Convention:
    """What the labels themselves show."""
    described = [describe(label, [atrium]) for label in labels]
    normals = [v.normal for each in described if (v := each.openings.get(VALVES[atrium]))]
    lengths = [
        math.dist(end.centre, each.openings[vein].centre)
        for each in described
        for vein, end in each.ends.items()
    ]
    walls = [thickness_of(label, atrium) for label in labels if label.counts[atrium.wall]]
    return Convention(
        wall_mm=round(float(np.median(walls)), 2) if walls else None,
        valve_normal=tuple(np.mean(normals, axis=0).tolist()) if normals else None,
        reach_mm=min(round(float(np.mean(lengths)), 1), 60) if lengths else None,
    )


def _with(convention: Convention, **changes: Any) -> Convention:
    return convention.model_copy(update=changes)


def _protocol(conventions: dict[Atrium, Convention]) -> Protocol:
    return Protocol(RA=conventions[Atrium.RA], LA=conventions[Atrium.LA])
