"""Model versions, which never change, and which of them each site is served."""

import shutil
import time
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from biatrial.errors import NotFoundError
from biatrial.segmentation.model import Model, identity, read_description
from biatrial.workspace.database import Database

_OTHER_SITES = ""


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


@dataclass(frozen=True)
class Version:
    """A row of the `versions` table. One from elsewhere has no parent and no verdict."""

    number: int
    parent: int | None
    created: float
    verdict: Verdict | None


class Versions:
    """One line of models. Sites follow the current version unless they are held on another."""

    def __init__(self, database: Database, home: Path) -> None:
        self._database = database
        self._folder = home / "models"

    def add(self, source: Path, parent: int | None = None, verdict: Verdict | None = None) -> int:
        """Copy a model folder in as a new version, and serve it where it passed the gate."""
        model = Model.load(source)
        with self._database.transaction():
            number = len(self.all()) + 1
            shutil.rmtree(self.folder(number), ignore_errors=True)  # left by a crash just here
            model.save(self.folder(number))
            stored = verdict and verdict.model_dump_json()
            row = {"number": number, "parent": parent, "created": time.time(), "verdict": stored}
            self._database.put("versions", row)
            if verdict is None:
                self.serve(number)
            elif any(result.passed for result in verdict.sites.values()):
                held = {
                    s: self.served_at(s) for s, result in verdict.sites.items() if not result.passed
                }
                self.serve(number, [_OTHER_SITES, *verdict.sites])
                for site, version in held.items():
                    self.serve(version, [site])
                self._database.run(
                    "DELETE FROM serving WHERE site != ? AND version = ?", _OTHER_SITES, number
                )
        return number

    def adopt(self, source: Path) -> None:
        """Add and serve a model from elsewhere, unless it is already one of the versions."""
        if identity(source) not in {identity(self.folder(v.number)) for v in self.all()}:
            self.add(source)

    def all(self) -> list[Version]:
        """Every version, oldest first."""
        return [
            Version(number, parent, created, verdict and Verdict.model_validate_json(verdict))
            for number, parent, created, verdict in self._database.run(
                "SELECT * FROM versions ORDER BY number"
            )
        ]

    def folder(self, number: int) -> Path:
        """A version's model folder."""
        return self._folder / str(number)

    def learned_from(self, number: int) -> set[str]:
        """The digests of the scans that a version or its ancestors learned from."""
        return set(read_description(self.folder(number)).lineage.scans)

    def serving(self) -> tuple[int, dict[str, int]]:
        """The current version, and the sites that are held on another."""
        held = dict(map(tuple, self._database.run("SELECT * FROM serving")))
        return held.pop(_OTHER_SITES), held

    def served_at(self, site: str) -> int:
        """The version that drafts a site's scans."""
        current, held = self.serving()
        return held.get(site, current)

    def serve(self, number: int, sites: Iterable[str] | None = None) -> None:
        """Serve a version at some sites, or everywhere."""
        self._require(number)
        with self._database.transaction():
            if sites is None:
                self._database.run("DELETE FROM serving")
            for site in [_OTHER_SITES] if sites is None else sites:
                self._database.put("serving", {"site": site, "version": number})

    def export(self, number: int, target: Path) -> None:
        """Copy a version out. It holds weights and hashes: no scan, and no name."""
        self._require(number)
        Model.load(self.folder(number)).save(target)

    def _require(self, number: int) -> None:
        count = len(self.all())
        if not 1 <= number <= count:
            raise NotFoundError(f"There is no model version {number}. Choose from 1 to {count}.")
