"""What the gate found of a model version, as it is stored with it."""

from enum import StrEnum
from statistics import fmean

from pydantic import BaseModel


class Evidence(StrEnum):
    """What a site's result rests on."""

    #: Three or more held-out patients.
    VALIDATED = "validated"
    #: One or two.
    PROVISIONAL = "provisional"
    #: None: only the fit to the corrections, which is not a measure of accuracy.
    UNVALIDATED = "not yet validated"


class SiteResult(BaseModel):
    """How a candidate compared, at one site, with the version that was served there."""

    passed: bool
    evidence: Evidence
    held_out_patients: int
    #: Held-out scans left out because they look like repeats of training scans.
    repeats: int = 0
    #: Dice by structure on the held-out patients; empty if there are none.
    before: dict[str, float] = {}
    after: dict[str, float] = {}
    #: With nobody held out: whether there was a fit to compare, and whether it spoils other drafts.
    has_corrections: bool = True
    spoils: bool = False

    def summary(self) -> str:
        """The result, for a person. It stays true whatever is served later."""
        decision = f"it passed ({self.evidence})" if self.passed else "it did not pass"
        repeats = f" Left out as likely repeats of training scans: {self.repeats}."
        return f"{decision}: {self._grounds()}.{repeats if self.repeats else ''}"

    def _grounds(self) -> str:
        if self.held_out_patients:
            before, after = fmean(self.before.values()), fmean(self.after.values())
            patients = (
                f"{self.held_out_patients} held-out patient{'s' * (self.held_out_patients != 1)}"
            )
            grounds = f"on {patients}, mean Dice went from {before:.3f} to {after:.3f}"
            if self.passed or after < before:
                return grounds
            worst = min(self.before, key=lambda name: self.after[name] - self.before[name])
            fall = f"from {self.before[worst]:.3f} to {self.after[worst]:.3f}"
            return f"{grounds}, but the {worst}'s fell {fall}"
        if self.spoils:
            return "it spoils the draft of an unlabelled scan"
        if not self.has_corrections:
            return "there is no correction to score it on, and it spoils no draft that was tried"
        if self.passed:
            return "it fits the corrections better, but there is no held-out patient to score it on"
        return "it fits the corrections no better"


class Verdict(BaseModel):
    """The gate's finding on a candidate."""

    sites: dict[str, SiteResult]

    @property
    def is_progress(self) -> bool:
        """Whether it passed at a site that has corrections to show that."""
        return any(site.passed and site.has_corrections for site in self.sites.values())

    def summary(self) -> list[str]:
        """A sentence for each site that had a say."""
        return [
            f"At site {site}, {result.summary()}"
            for site, result in self.sites.items()
            if self.is_progress or not result.passed
        ]
