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

_UNLABELLED_PER_SITE = 2


@dataclass(frozen=True)
class SitePlan:
    """One site's part."""

    served: Path
    training: list[Example] = field(default_factory=list)
    held_out: list[Example] = field(default_factory=list)
    unlabelled: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """A whole job."""

    parent: Path
    out: Path
    #: A limit on the whole job, or 0.
    minutes: float
    device: str
    sites: dict[str, SitePlan]

    @property
    def training(self) -> list[Example]:
        """The corrections of all sites that the candidate learns from."""
        return [correction for site in self.sites.values() for correction in site.training]


def usable(statuses: list[ScanStatus], approved_only: bool = False) -> list[ScanStatus]:
    """The scans whose labels may train or judge a model."""
    return [
        status
        for status in statuses
        if (
            status.state is State.APPROVED
            or (status.state is State.CORRECTED and not approved_only)
        )
        and not status.scan.locked
        and (revision := status.revision)
        and not (revision.accepted or revision.needs_confirmation)
    ]


def draw_up(
    workspace: Workspace,
    statuses: list[ScanStatus],
    minutes: float,
    device: str,
    approved_only: bool,
) -> Plan:
    """Sort the corrections into those to learn from and those to judge by."""
    versions, everybody = workspace.versions, [*(s.scan for s in statuses), *workspace.scans.gone()]
    current, held = versions.serving()
    learned = set().union(*map(versions.learned_from, {current, *held.values()}))
    seen = {patient_key(scan.patient) for scan in everybody if scan.digest in learned}
    held_out = held_out_patients(everybody)

    names = sorted({status.scan.site for status in statuses})
    sites = {name: SitePlan(versions.folder(held.get(name, current))) for name in names}
    corrected = [
        (status.scan, status.revision)
        for status in usable(statuses, approved_only)
        if status.revision
    ]
    for scan, revision in sorted(corrected, key=lambda pair: pair[1].created):
        correction = _correction(workspace, scan, revision)
        if not held_out.get(correction.patient):
            sites[scan.site].training.append(correction)
        elif correction.patient not in seen:
            sites[scan.site].held_out.append(correction)
    for status in sorted(statuses, key=lambda status: status.draft is None):
        scan, site = status.scan, sites[status.scan.site]
        is_waiting = status.state in (State.NEW, State.DRAFTED, State.TAKEN) and not scan.locked
        is_here = status.draft or not workspace.archive
        if is_waiting and is_here and len(site.unlabelled) < _UNLABELLED_PER_SITE:
            site.unlabelled.append(workspace.scans.file(scan))

    plan = Plan(versions.folder(current), workspace.training / "candidate", minutes, device, sites)
    if not plan.training:
        raise ConflictError(
            "No label is left to learn from: each is held out for validation, locked or "
            "unreadable. Correct another patient's scan."
        )
    return plan


def _correction(workspace: Workspace, scan: ScanRecord, revision: Revision) -> Example:
    drafts = workspace.drafts
    return Example(
        workspace.scans.file(scan),
        workspace.revisions.file(scan, revision),
        Scheme.FOUR_CLASS,
        patient_key(scan.patient),
        draft=drafts.file(scan, drafts.get(scan, revision.draft)) if revision.draft else None,
        painted=workspace.revisions.painted(revision),
    )
