"""What a training job works from: a fixed list of files, drawn up before it starts."""

from pathlib import Path

from pydantic import BaseModel

from biatrial.annotation.worklist import ScanStatus
from biatrial.datasets.folder import Example
from biatrial.datasets.manifest import Split
from biatrial.errors import ConflictError
from biatrial.volumes.schemes import Scheme
from biatrial.workspace.workspace import Workspace

_UNLABELLED_PER_SITE = 3


class Correction(BaseModel):
    """A person's label, with its scan and the draft that it started from."""

    scan: Path
    label: Path
    draft: Path | None
    patient: str

    @property
    def example(self) -> Example:
        """The scan and the label, for reading."""
        return Example(self.scan, self.label, Scheme.FOUR_CLASS, self.patient)


class SitePlan(BaseModel):
    """One site's part."""

    served: Path
    training: list[Correction] = []
    held_out: list[Correction] = []
    unlabelled: list[Path] = []


class Plan(BaseModel):
    """A whole job."""

    parent: Path
    out: Path
    minutes: float
    device: str
    sites: dict[str, SitePlan]

    @property
    def training(self) -> list[Correction]:
        """The corrections of all sites that the candidate learns from."""
        return [correction for site in self.sites.values() for correction in site.training]


def usable(statuses: list[ScanStatus]) -> list[ScanStatus]:
    """The scans whose labels may train or judge a model."""
    locked = [status.scan for status in statuses if status.scan.split == Split.TEST]
    patients, digests = {scan.patient for scan in locked}, {scan.digest for scan in locked}
    return [
        status
        for status in statuses
        if status.revision
        and not (
            status.revision.accepted
            or status.revision.needs_confirmation
            or status.changed_under_label
        )
        and status.scan.set_aside is None
        and status.scan.patient not in patients
        and status.revision.scan_digest not in digests
    ]


def require_corrections(statuses: list[ScanStatus]) -> None:
    """Refuse to train on nothing."""
    if not usable(statuses) and not any(status.outside_label for status in statuses):
        raise ConflictError(
            "There is nothing to learn from yet. Correct a draft and submit it first. Drafts that "
            "were accepted unchanged, flagged labels and test patients do not count."
        )


def draw_up(workspace: Workspace, statuses: list[ScanStatus], minutes: float, device: str) -> Plan:
    """Sort the usable corrections into those to learn from and those to judge by."""
    versions, revisions = workspace.versions, workspace.revisions
    current, held = versions.serving()
    learned = set().union(*map(versions.learned_from, {current, *held.values()}))
    seen = {status.scan.patient for status in statuses if status.scan.digest in learned}

    sites: dict[str, SitePlan] = {}
    for status in usable(statuses):
        scan, revision = status.scan, revisions.get(status.scan.id)
        site = sites.setdefault(
            scan.site, SitePlan(served=versions.folder(versions.served_at(scan.site)))
        )
        correction = Correction(
            scan=workspace.scans.file(scan),
            label=revisions.file(revision),
            draft=revisions.draft_file(revision),
            patient=scan.patient,
        )
        if not revisions.settle_side(scan):
            site.training.append(correction)
        elif scan.patient not in seen:
            site.held_out.append(correction)
    for status in statuses:
        plain = (
            status.draft
            and not status.labelled
            and status.scan.split != Split.TEST
            and status.scan.set_aside is None
        )
        if (
            plain
            and (known := sites.get(status.scan.site))
            and len(known.unlabelled) < _UNLABELLED_PER_SITE
        ):
            known.unlabelled.append(workspace.scans.file(status.scan))

    plan = Plan(
        parent=versions.folder(current), out=workspace.training / "candidate",
        minutes=minutes, device=device, sites=sites,
    )  # fmt: skip
    if not plan.training:
        raise ConflictError(
            "Every usable label is held out for validation. Correct another patient's scan."
        )
    return plan
