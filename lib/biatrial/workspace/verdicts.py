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

    def summary(self) -> str:
        """The result, for a person."""
        if self.held_out_patients:
            before, after = fmean(self.before.values()), fmean(self.after.values())
            patients = (
                f"{self.held_out_patients} held-out patient{'s' * (self.held_out_patients != 1)}"
            )
            grounds = f"On {patients}, mean Dice went from {before:.3f} to {after:.3f}"
            worst = min(self.before, key=lambda name: self.after[name] - self.before[name])
            if not self.passed and after >= before:
                fall = f"from {self.before[worst]:.3f} to {self.after[worst]:.3f}"
                grounds += f", but the {worst}'s fell {fall}"
        elif self.passed:
            grounds = (
                "It fits the corrections better, but there is no held-out patient to score it on"
            )
        else:
            grounds = "It fits the corrections no better, or it spoils drafts of other scans"
        decision = (
            f"it is now served ({self.evidence})" if self.passed else "the earlier model stays"
        )
        repeats = f" Left out as likely repeats of training scans: {self.repeats}." * bool(
            self.repeats
        )
        return f"{decision}. {grounds}.{repeats}"


class Verdict(BaseModel):
    """The gate's finding on a candidate."""

    sites: dict[str, SiteResult]

    def summary(self) -> list[str]:
        """A few sentences for each site."""
        return [f"At site {site}, {result.summary()}" for site, result in self.sites.items()]
