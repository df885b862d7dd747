"""What a training job works from: a fixed list of files, drawn up before it starts."""

from pathlib import Path

from pydantic import BaseModel

from biatrial.datasets.folder import Example
from biatrial.datasets.manifest import Split
from biatrial.errors import ConflictError
from biatrial.loop.worklist import Item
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


def usable(items: list[Item]) -> list[Item]:
    """The scans whose labels may train or judge a model."""
    locked = [item.scan for item in items if item.scan.split == Split.TEST]
    patients, digests = {scan.patient for scan in locked}, {scan.digest for scan in locked}
    return [
        item
        for item in items
        if item.revision
        and not (item.revision.accepted or item.revision.in_doubt or item.changed_under_label)
        and item.scan.set_aside is None
        and item.scan.patient not in patients
        and item.revision.scan_digest not in digests
    ]


def require_corrections(items: list[Item]) -> None:
    """Refuse to train on nothing."""
    if not usable(items) and not any(item.outside_label for item in items):
        raise ConflictError(
            "There is nothing to learn from yet. Correct a draft and submit it first. Drafts that "
            "were accepted unchanged, flagged labels and test patients do not count."
        )


def draw_up(workspace: Workspace, items: list[Item], minutes: float, device: str) -> Plan:
    """Sort the usable corrections into those to learn from and those to judge by."""
    versions, revisions = workspace.versions, workspace.revisions
    current, held = versions.serving()
    learned = set().union(*map(versions.learned_from, {current, *held.values()}))
    seen = {item.scan.patient for item in items if item.scan.digest in learned}

    sites: dict[str, SitePlan] = {}
    for item in usable(items):
        scan, revision = item.scan, revisions.get(item.scan.id)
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
    for item in items:
        plain = (
            item.draft
            and not item.labelled
            and item.scan.split != Split.TEST
            and item.scan.set_aside is None
        )
        if (
            plain
            and (known := sites.get(item.scan.site))
            and len(known.unlabelled) < _UNLABELLED_PER_SITE
        ):
            known.unlabelled.append(workspace.scans.file(item.scan))

    plan = Plan(
        parent=versions.folder(current), out=workspace.training / "candidate",
        minutes=minutes, device=device, sites=sites,
    )  # fmt: skip
    if not plan.training:
        raise ConflictError(
            "Every usable label is held out for validation. Correct another patient's scan."
        )
    return plan
