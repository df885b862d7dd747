"""The gate: a model is served because it is better, not because it is newer."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from biatrial.annotation.learning.plan import Plan, SitePlan
from biatrial.datasets.folder import Example
from biatrial.datasets.repeats import Signature
from biatrial.errors import NoAtriaError, VolumeFileError
from biatrial.segmentation.model import Model, identity
from biatrial.segmentation.pipeline import Segmenter
from biatrial.storage import file_digest, write_bytes
from biatrial.volumes.files import read_scan
from biatrial.volumes.labels import read_own_label
from biatrial.volumes.structures import Structure
from biatrial.workspace.verdicts import Evidence, SiteResult, Verdict

_LARGEST_CLASS_LOSS = 0.02
# No person's own outline agrees this well with a model's, and two sound models differ by less.
_UNTOUCHED_DICE, _RUINOUS_LOSS = 0.97, 0.15
_VALIDATING_PATIENTS = 3
_FITTED_SCANS = 2

type Dices = dict[str, float]
#: For each structure, the voxels that a draft shares with a label, and the two's voxels together.
type Counts = dict[str, tuple[int, int]]


class Gate:
    """Compares a plan's candidate with what each site is served."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._segmenter = cache(lambda at: Segmenter(Model.load(at), torch.device(plan.device)))
        self._held_out = _without_repeats(plan)

    @property
    def drafts(self) -> int:
        """How many the candidate will have to make."""
        sites = self._plan.sites
        return sum(len(self._scored_on(name)) + len(self._watched(name)) for name in sites)

    def score_served(self) -> None:
        """Do the half of the work that needs no candidate."""
        for name, site in self._plan.sites.items():
            for example in self._scored_on(name):
                self._counts(site.served, example)

    def judge(self) -> Verdict:
        """Once the candidate is finished."""
        return Verdict(
            sites={name: self._at(name, site) for name, site in self._plan.sites.items()}
        )

    def _scored_on(self, name: str) -> list[Example]:
        """With nobody held out, all that can be checked is the fit to the newest corrections."""
        site = self._plan.sites[name]
        return self._held_out[name] or (site.training or site.held_out)[-_FITTED_SCANS:]

    def _watched(self, name: str) -> list[Path]:
        """The scans whose drafts must stay plausible."""
        return [] if self._held_out[name] else self._plan.sites[name].unlabelled

    def _at(self, name: str, site: SitePlan) -> SiteResult:
        held_out, examples = self._held_out[name], self._scored_on(name)
        before, after = without_untouched(*self._mean_dices(site.served, examples))
        repeats = len(site.held_out) - len(held_out)
        if held_out and before:
            patients = len({example.patient for example in held_out})
            is_enough = patients >= _VALIDATING_PATIENTS
            return SiteResult(
                passed=is_no_worse(before, after),
                evidence=Evidence.VALIDATED if is_enough else Evidence.PROVISIONAL,
                held_out_patients=patients,
                repeats=repeats,
                before=before,
                after=after,
            )
        fits_better = sum(after.values()) > sum(before.values()) if before else None
        spoils = fits_better is not False and any(
            self._is_spoilt(site.served, scan) for scan in self._watched(name)
        )
        return SiteResult(
            passed=fits_better is not False and not spoils,
            evidence=Evidence.UNVALIDATED,
            held_out_patients=0,
            repeats=repeats,
            has_corrections=bool(before),
            spoils=spoils,
        )

    def _mean_dices(self, served: Path, examples: Sequence[Example]) -> tuple[Dices, Dices]:
        """The served model's and the candidate's, averaged within patients and then over them.

        A structure counts wherever the label or either draft has it, so a false one counts too.
        """
        scores: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
        for example in examples:
            both = [self._counts(model, example) for model in (served, self._plan.out)]
            for name in both[0]:
                if any(counts[name][1] for counts in both):
                    pair = [2 * c[name][0] / c[name][1] if c[name][1] else 1.0 for c in both]
                    scores[name][example.patient].append(pair)
        before, after = (
            {
                name: fmean(fmean(pair[side] for pair in pairs) for pairs in patients.values())
                for name, patients in scores.items()
            }
            for side in range(2)
        )
        return before, after

    def _counts(self, model: Path, example: Example) -> Counts:
        """They are kept, since this job's candidate is the next one's served model."""
        label = file_digest(example.label or example.scan)[:24]
        kept = self._plan.out.with_name("scores") / f"{identity(model)}-{label}.json"
        if not kept.exists():
            write_bytes(
                kept, json.dumps(_counts_where_edited(self._segmenter(model), example)).encode()
            )
        return json.loads(kept.read_bytes())

    def _is_spoilt(self, served: Path, file: Path) -> bool:
        def is_plausible(model: Path) -> bool:
            try:
                return self._segmenter(model).draft(read_scan(file)).warning is None
            except NoAtriaError, VolumeFileError:
                return False

        return not is_plausible(self._plan.out) and is_plausible(served)


def without_untouched(before: Dices, after: Dices) -> tuple[Dices, Dices]:
    """Both models' scores, less the structures that people left as the served model drew them.

    Any other model must lose on those, so they count only if they are ruined or there is no other.
    """
    kept = [
        name
        for name, dice in before.items()
        if dice < _UNTOUCHED_DICE or after[name] < dice - _RUINOUS_LOSS
    ] or list(before)
    return {name: before[name] for name in kept}, {name: after[name] for name in kept}


def is_no_worse(before: Dices, after: Dices) -> bool:
    """Whether the mean has not fallen, and no structure has fallen far."""
    changes = [after[name] - before[name] for name in before]
    return sum(changes) >= 0 and min(changes) >= -_LARGEST_CLASS_LOSS


def _without_repeats(plan: Plan) -> dict[str, list[Example]]:
    """Each site's held-out corrections, less those that seem to be of a training patient."""

    def signature(example: Example) -> Signature:
        return Signature.of(None, read_own_label(example.label) if example.label else None)

    is_needed = any(site.held_out for site in plan.sites.values())
    learned = list(map(signature, plan.training)) if is_needed else []
    return {
        name: [each for each in site.held_out if not any(map(signature(each).matches, learned))]
        for name, site in plan.sites.items()
    }


def _counts_where_edited(model: Segmenter, example: Example) -> Counts:
    """Slices that a person left alone are the served model's own work, and would flatter it."""
    scan, label = example.read()
    labelled = [structure for structure in Structure if structure not in label.missing]
    true, guess = (each.reoriented("LPS").voxels for each in (label, model.segment_or_empty(scan)))
    draft = read_own_label(example.draft).reoriented("LPS").voxels if example.draft else true * 0
    edited = np.any([((true == s) != (draft == s)).any(axis=(0, 1)) for s in labelled], axis=0)
    true, guess = true[:, :, edited], guess[:, :, edited]
    masks = {structure.title: (true == structure, guess == structure) for structure in labelled}
    return {name: (int((a & b).sum()), int(a.sum() + b.sum())) for name, (a, b) in masks.items()}
