"""What a training job works from: a fixed list of files, drawn up before it starts."""

from dataclasses import dataclass, field
from pathlib import Path

from biatrial.annotation.splits import held_out_patients
from biatrial.annotation.worklist import ScanStatus, State
from biatrial.datasets.folder import Example
from biatrial.datasets.manifest import patient_key
from biatrial.errors import ConflictError
from biatrial.volumes.schemes import Scheme
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.revisions import Revision
from biatrial.workspace.workspace import Workspace

_UNLABELLED_PER_SITE = 3


@dataclass(frozen=True)
class Correction:
    """A person's label, with its scan and the draft that it started from."""

    scan: Path
    label: Path
    draft: Path | None
    patient: str

    @property
    def example(self) -> Example:
        """The scan and the label, for reading."""
        return Example(self.scan, self.label, Scheme.FOUR_CLASS, self.patient)


@dataclass(frozen=True)
class SitePlan:
    """One site's part."""

    served: Path
    training: list[Correction] = field(default_factory=list)
    held_out: list[Correction] = field(default_factory=list)
    unlabelled: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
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
    return [
        status
        for status in statuses
        if status.state is State.CORRECTED
        and not status.scan.locked
        and (revision := status.revision)
        and not (revision.accepted or revision.needs_confirmation)
    ]


def draw_up(
    workspace: Workspace,
    statuses: list[ScanStatus],
    minutes: float,
    device: str,
) -> Plan:
    """Sort the corrections into those to learn from and those to judge by."""
    versions, everybody = workspace.versions, [*(s.scan for s in statuses), *workspace.scans.gone()]
    current, held = versions.serving()
    learned = set().union(*map(versions.learned_from, {current, *held.values()}))
    seen = {patient_key(scan.patient) for scan in everybody if scan.digest in learned}
    held_out = held_out_patients(everybody)

    sites: dict[str, SitePlan] = {}
    for scan, revision in ((s.scan, s.revision) for s in usable(statuses) if s.revision):
        if scan.site not in sites:
            sites[scan.site] = SitePlan(versions.folder(held.get(scan.site, current)))
        correction = _correction(workspace, scan, revision)
        if not held_out.get(correction.patient):
            sites[scan.site].training.append(correction)
        elif correction.patient not in seen:
            sites[scan.site].held_out.append(correction)
    for status in statuses:
        is_plain = status.state in (State.DRAFTED, State.TAKEN) and not status.scan.locked
        site = sites.get(status.scan.site)
        if is_plain and status.draft and site and len(site.unlabelled) < _UNLABELLED_PER_SITE:
            site.unlabelled.append(workspace.scans.file(status.scan))

    plan = Plan(versions.folder(current), workspace.training / "candidate", minutes, device, sites)
    if not plan.training:
        raise ConflictError(
            "No label is left to learn from: each is held out for validation, locked or "
            "unreadable. Correct another patient's scan."
        )
    return plan


def _correction(workspace: Workspace, scan: ScanRecord, revision: Revision) -> Correction:
    drafts = workspace.drafts
    return Correction(
        workspace.scans.file(scan),
        workspace.revisions.file(scan, revision),
        drafts.file(scan, drafts.get(scan, revision.draft)) if revision.draft else None,
        patient_key(scan.patient),
    )
