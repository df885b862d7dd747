"""Taking in labels: from people, and from files that appear in `labels/final`."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from biatrial.annotation.drafter import Drafter
from biatrial.errors import BiatrialError, ConflictError, LabelError
from biatrial.evaluation.metrics import added_path_mm, dice
from biatrial.evaluation.plausibility import label_flag
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.labels import import_label
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.revisions import Review, Revision
from biatrial.workspace.workspace import Workspace

OUTSIDE_AUTHOR = "labels/final"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Receipt:
    """A stored revision, and what its author should be told."""

    revision: Revision
    notes: list[str]
    #: The revision that was the newest until now.
    replaced: Revision | None

    def told_to(self, seen: int = 0) -> list[str]:
        """The notes, for somebody who has seen the revisions up to a number."""
        if self.replaced is None or self.replaced.number == seen:
            return self.notes
        author, number = self.replaced.author, self.replaced.number
        return [
            f"{author} had already labelled this scan. That is kept, as revision {number}.",
            *self.notes,
        ]


class Submissions:
    """Checks labels, compares them with their drafts and stores them."""

    def __init__(self, workspace: Workspace, drafter: Drafter, scheme: Scheme | None) -> None:
        self._workspace = workspace
        self._drafter = drafter
        self._scheme = scheme

    def submit(
        self,
        scan_id: str,
        label: LabelMap,
        author: str,
        minutes: float | None = None,
        overrule: bool = False,
    ) -> Receipt:
        """Store a person's label as the scan's newest revision.

        Args:
            scan_id: the scan.
            label: on its grid, or on a cropped or reoriented part of it.
            author: who made it.
            minutes: how long they were editing.
            overrule: let an untouched draft take the place of a correction.

        Raises:
            LabelError: if the label is empty or not on the scan's grid. Nothing is stored.
            ConflictError: if it is an untouched draft, and the scan has been corrected.
        """
        workspace = self._workspace
        with workspace.editing:
            self.adopt(scan_id)
            earlier = workspace.revisions.of(scan_id)
            revision = self._store(scan_id, label, author, minutes, overrule)
            self.mirror(revision)
        workspace.scans.release(scan_id, author)

        notes = []
        if revision.accepted:
            notes.append("The draft was accepted unchanged, so the model will not learn from it.")
        if missing := [structure.title for structure in label.missing]:
            notes.append(f"Left empty, and so taken as not labelled: {', '.join(missing)}.")
        if revision.flag:
            notes.append(f"It is kept out of training until it is confirmed: {revision.flag}.")
        return Receipt(revision, notes, earlier[-1] if earlier else None)

    def adopt(self, scan_id: str) -> None:
        """Make a revision of whatever somebody has put in `labels/final` for a scan.

        A file that is not a valid label is only kept, in the workspace.
        """
        mirror = self._workspace.mirror
        with self._workspace.editing:
            for path in mirror.unseen().get(scan_id, []):
                if kept := mirror.keep(scan_id, path):
                    names = (
                        {} if self._workspace.revisions.of(scan_id) else mirror.stock_names(scan_id)
                    )
                    try:
                        label = import_label(path, path.name, self._scheme, names).label
                        self._store(scan_id, label, OUTSIDE_AUTHOR, minutes=None, overrule=True)
                    except BiatrialError as error:
                        logger.warning("labels/final: %s A copy is kept at %s.", error, kept)
                mirror.mark_seen(path)

    def mirror(self, revision: Revision) -> None:
        """Copy a revision to `labels/final`. It is safe already, so a failure is only logged."""
        try:
            self._workspace.mirror.write(revision)
        except OSError as error:
            logger.warning("labels/final could not be written: %s", error.strerror)

    def _store(
        self, scan_id: str, label: LabelMap, author: str, minutes: float | None, overrule: bool
    ) -> Revision:
        workspace = self._workspace
        scan = workspace.scans.consenting(scan_id)
        draft = self._drafter.last_given(scan_id)
        drafted = None if draft.failure else self._drafter.label_of(draft)
        label = label.placed_on((drafted or workspace.scans.read(scan)).grid)
        if label.is_empty:
            raise LabelError(
                f"{label.name}: the label is empty. Draw the atria, or set the scan aside."
            )

        review = replace(_compared(label, drafted), draft_origin=draft.origin if drafted else None)
        earlier = workspace.revisions.of(scan_id)[-1:]
        corrected = any(not r.accepted and r.scan_digest == scan.digest for r in earlier)
        if review.accepted and corrected and not overrule:
            raise ConflictError(
                f"{scan_id}: this is the model's draft, unchanged, and {earlier[0].author} has "
                "already corrected the scan. Load that label and edit it, or set `overrule`."
            )
        source = workspace.drafts.file(draft) if drafted else None
        return workspace.revisions.add(scan, label, author, review, source, minutes)


def _compared(label: LabelMap, draft: LabelMap | None) -> Review:
    if draft is None:
        return Review(flag=label_flag(label, None))
    box = bounding_box(label.voxels | draft.voxels)
    drawn, drafted = label.voxels[box], draft.voxels[box]
    pairs = [(drafted == s, drawn == s) for s in Structure if s not in label.missing]
    accepted = all(np.array_equal(*pair) for pair in pairs)
    return Review(
        accepted=accepted,
        dice=float(np.mean([dice(*pair) for pair in pairs])),
        added_path_mm=sum(added_path_mm(*pair, label.grid) for pair in pairs),
        flag=None if accepted else label_flag(label, draft),
    )
