"""The gate: a model is served because it is better, not because it is newer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch

from biatrial.annotation.learning.plan import Correction, Plan, SitePlan
from biatrial.datasets.repeats import Signature
from biatrial.errors import NoAtriaError
from biatrial.evaluation.metrics import dice
from biatrial.segmentation.model import Model
from biatrial.segmentation.pipeline import Segmenter
from biatrial.volumes.files import read_scan
from biatrial.volumes.labels import read_own_label
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import Scan
from biatrial.workspace.verdicts import Evidence, SiteResult, Verdict

_LARGEST_CLASS_LOSS = 0.02
_VALIDATING_PATIENTS = 3
_FITTED_SCANS = 4

Dices = dict[str, float]


def judge(plan: Plan) -> Verdict:
    """Compare the plan's finished candidate with what each site is served."""
    device = torch.device(plan.device)

    @cache
    def segmenter(folder: Path) -> Segmenter:
        return Segmenter(Model.load(folder), device)

    any_held_out = any(site.held_out for site in plan.sites.values())
    learned = [Signature.of(None, read_own_label(c.label)) for c in plan.training if any_held_out]

    def is_new(correction: Correction) -> bool:
        return not any(map(Signature.of(None, read_own_label(correction.label)).matches, learned))

    return Verdict(
        sites={
            name: _at_site(
                site,
                list(filter(is_new, site.held_out)),
                segmenter(site.served),
                segmenter(plan.out),
            )
            for name, site in plan.sites.items()
        }
    )


def is_no_worse(before: Dices, after: Dices) -> bool:
    """Whether the mean has not fallen, and no structure has fallen far."""
    changes = [after[name] - before[name] for name in before]
    return sum(changes) >= 0 and min(changes) >= -_LARGEST_CLASS_LOSS


def _at_site(
    site: SitePlan, held_out: list[Correction], served: Segmenter, candidate: Segmenter
) -> SiteResult:
    repeats = len(site.held_out) - len(held_out)
    if held_out:
        before, after = (_mean_dice(model, held_out) for model in (served, candidate))
        patients = len({correction.patient for correction in held_out})
        return SiteResult(
            passed=is_no_worse(before, after),
            evidence=Evidence.VALIDATED
            if patients >= _VALIDATING_PATIENTS
            else Evidence.PROVISIONAL,
            held_out_patients=patients,
            repeats=repeats,
            before=before,
            after=after,
        )
    fitted = (site.training or site.held_out)[-_FITTED_SCANS:]
    old_fit, new_fit = (sum(_mean_dice(model, fitted).values()) for model in (served, candidate))
    scans = map(read_scan, site.unlabelled)
    spoilt = any(
        not _is_plausible(candidate, scan) and _is_plausible(served, scan) for scan in scans
    )
    return SiteResult(
        passed=new_fit > old_fit and not spoilt,
        evidence=Evidence.UNVALIDATED,
        held_out_patients=0,
        repeats=repeats,
    )


def _mean_dice(model: Segmenter, corrections: Sequence[Correction]) -> Dices:
    """Each structure's Dice, averaged within patients and then over them."""
    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for correction in corrections:
        for name, value in _dice_where_edited(model, correction):
            scores[name][correction.patient].append(value)
    return {
        name: float(np.mean([np.mean(v) for v in patients.values()]))
        for name, patients in scores.items()
    }


def _dice_where_edited(model: Segmenter, correction: Correction) -> Iterator[tuple[str, float]]:
    """Slices that a person left alone are the served model's own work, and would flatter it."""
    scan, label = correction.example.read()
    predicted = model.segment_or_empty(scan)
    labelled = [structure for structure in Structure if structure not in label.missing]
    true, guess = (volume.reoriented("LPS").voxels for volume in (label, predicted))
    draft = (
        read_own_label(correction.draft).reoriented("LPS").voxels
        if correction.draft
        else np.zeros_like(true)
    )
    edited = np.any([((true == s) != (draft == s)).any(axis=(0, 1)) for s in labelled], axis=0)
    true, guess = true[:, :, edited], guess[:, :, edited]
    for structure in labelled:
        if (true == structure).any():
            yield structure.title, dice(guess == structure, true == structure)


def _is_plausible(model: Segmenter, scan: Scan) -> bool:
    try:
        return model.draft(scan).warning is None
    except NoAtriaError:
        return False
