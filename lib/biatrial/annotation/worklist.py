"""Where each scan stands."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from biatrial.annotation.drafter import Drafter
from biatrial.workspace.drafts import DraftRecord
from biatrial.workspace.revisions import Revision
from biatrial.workspace.scans import ScanRecord
from biatrial.workspace.workspace import Workspace

# Scans from one scanner lie closer than this to one another.
_UNFAMILIAR_DISTANCE = 0.15


class State(StrEnum):
    """A scan's place in the work."""

    NEW = "new"
    DRAFTED = "drafted"
    TAKEN = "taken"
    CORRECTED = "corrected"
    SET_ASIDE = "set aside"


@dataclass(frozen=True)
class ScanStatus:
    """A scan with its newest revision and the served model's draft, where they exist."""

    scan: ScanRecord
    revision: Revision | None
    draft: DraftRecord | None
    #: It has a label in `labels/final` that has yet to be taken in.
    outside_label: bool
    #: What it looks like to the network, from any draft of it.
    appearance: NDArray[np.float32] | None
    #: It looks unlike every scan that its site's model has learned from.
    unfamiliar: bool

    @property
    def changed_under_label(self) -> bool:
        """Whether the scan's voxels are no longer those that were labelled."""
        return self.revision is not None and self.scan.digest not in (
            None,
            self.revision.scan_digest,
        )

    @property
    def labelled(self) -> bool:
        """Whether it has a label of the scan as it is now."""
        return self.outside_label or (self.revision is not None and not self.changed_under_label)

    @property
    def state(self) -> State:
        """The one word for it."""
        if self.scan.set_aside is not None:
            return State.SET_ASIDE
        if self.labelled:
            return State.CORRECTED
        if self.scan.taken_by is not None:
            return State.TAKEN
        return State.DRAFTED if self.draft and not self.draft.failure else State.NEW

    @property
    def notes(self) -> list[str]:
        """What a person should know about it, in sentences."""
        notes = []
        if self.changed_under_label:
            notes.append(
                "The scan's file has changed since it was labelled, so that label is not used."
            )
        if self.revision and self.revision.needs_confirmation:
            notes.append(
                f"The label is kept out of training until it is confirmed: {self.revision.flag}."
            )
        if self.draft and not self.labelled:
            if self.draft.failure:
                notes.append(self.draft.failure)
            if self.draft.warning:
                notes.append(self.draft.warning)
            if self.unfamiliar:
                notes.append(
                    "Its resolution, noise or contrast is unlike any scan the model learned from."
                )
        return notes


def worklist(
    workspace: Workspace, drafter: Drafter, only: ScanRecord | None = None
) -> list[ScanStatus]:
    """Every scan in the folder, in order of ID; or just one."""
    scans = [only] if only else workspace.scans.all()
    origins, newest = drafter.origins(scans), workspace.revisions.newest()
    outside = workspace.mirror.unseen()
    stored = workspace.drafts.all()
    drafts = {(draft.scan, draft.origin, draft.scan_digest): draft for draft in stored}
    looks = {d.scan_digest: np.frombuffer(d.appearance, np.float32) for d in stored if d.appearance}
    current, held = workspace.versions.serving()
    learned = {
        version: np.array(
            [looks[d] for d in workspace.versions.learned_from(version) & looks.keys()]
        )
        for version in {current, *held.values()}
    }

    def status(scan: ScanRecord) -> ScanStatus:
        look, known = looks.get(scan.digest or ""), learned[held.get(scan.site, current)]
        return ScanStatus(
            scan=scan,
            revision=newest.get(scan.id),
            draft=drafts.get((scan.id, origins[scan.id], scan.digest or "")),
            outside_label=scan.id in outside,
            appearance=look,
            unfamiliar=look is not None
            and len(known) > 0
            and distance(look, known) > _UNFAMILIAR_DISTANCE,
        )

    return [status(scan) for scan in scans]


def distance(appearance: NDArray[np.float32], others: NDArray[np.float32]) -> float:
    """The root mean square difference from the nearest of other appearances."""
    return float(np.sqrt(((others - appearance) ** 2).mean(1).min()))
