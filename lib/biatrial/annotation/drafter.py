"""Making drafts, one at a time, with the model that each scan's site is served."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from biatrial.annotation.settings import Settings
from biatrial.errors import LabelError, NoAtriaError, VolumeFileError
from biatrial.evaluation.plausibility import draft_warning
from biatrial.segmentation.devices import choose_device
from biatrial.segmentation.model import Model
from biatrial.segmentation.pipeline import Segmenter
from biatrial.segmentation.uncertainty import embedding_of, uncertainty_of
from biatrial.volumes.files import image_files
from biatrial.volumes.labels import read_label, read_own_label
from biatrial.volumes.volume import LabelMap, Scan
from biatrial.workspace.drafts import DraftRecord
from biatrial.workspace.scans import DEFAULT_SITE, ScanRecord
from biatrial.workspace.workspace import Workspace


def warning_about(draft: LabelMap, scan: Scan) -> str | None:
    """Why a draft should not be trusted, in sentences."""
    reasons = {"Check the scan": scan.caution, "The draft is implausible": draft_warning(draft)}
    return " ".join(f"{lead}: {why}." for lead, why in reasons.items() if why) or None


class Drafter:
    """Hands out stored drafts, and makes those that are missing."""

    def __init__(self, workspace: Workspace, settings: Settings) -> None:
        self._workspace = workspace
        self._scheme = settings.scheme
        self._own_name = f"folder {settings.drafts.resolve().name}" if settings.drafts else ""
        self._own_drafts = image_files(settings.drafts) if settings.drafts else {}
        self.device = choose_device(settings.device)
        self._segmenter = lru_cache(4)(self._load)
        self._networks = threading.Lock()
        self._people = threading.Condition()
        self._people_waiting = 0

    def origins(self, scans: list[ScanRecord]) -> dict[str, str]:
        """What drafts each scan now, by ID."""
        current, held = self._workspace.versions.serving()
        return {
            scan.id: self._own_name
            if scan.id in self._own_drafts
            else f"model {held.get(scan.site, current)}"
            for scan in scans
        }

    def draft(self, scan_id: str) -> DraftRecord:
        """The scan's draft, for a person who is waiting. It may record a failure."""
        with self._ahead_of_background():
            return self._stored_or_made(scan_id)

    def draft_when_idle(self, scan_id: str) -> None:
        """Make the scan's draft once no person is waiting for one."""
        with self._people:
            self._people.wait_for(lambda: not self._people_waiting)
        self._stored_or_made(scan_id)

    def hand_out(self, scan_id: str) -> DraftRecord:
        """The scan's draft, noted as what a correction will start from.

        Raises:
            NoAtriaError: if there is none.
        """
        draft = self.draft(scan_id)
        self._workspace.drafts.hand_out(_require_label(draft))
        return draft

    def last_given(self, scan_id: str) -> DraftRecord:
        """The draft that a person's label most likely began as, even if a newer model is served."""
        scan = self._workspace.scans.consenting(scan_id)
        return self._workspace.drafts.last_handed(scan) or self.draft(scan_id)

    def label_of(self, draft: DraftRecord) -> LabelMap:
        """A stored draft's voxels."""
        return read_own_label(self._workspace.drafts.file(_require_label(draft)))

    @contextmanager
    def segmenter(self, site: str = DEFAULT_SITE) -> Iterator[Segmenter]:
        """The sole use of a site's model, for a person who is waiting."""
        with self._ahead_of_background(), self._networks:
            yield self._segmenter(self._workspace.versions.served_at(site))

    def _stored_or_made(self, scan_id: str) -> DraftRecord:
        scans, drafts = self._workspace.scans, self._workspace.drafts
        record = scans.consenting(scan_id)
        if stored := drafts.get(record, self.origins([record])[scan_id]):
            return stored
        with self._networks:
            origin = self.origins([record])[scan_id]
            if stored := drafts.get(record, origin):
                return stored
            draft, label = DraftRecord(scan_id, origin, record.digest or ""), None
            try:
                draft, label = self._made(draft, scans.read(record), self._own_drafts.get(scan_id))
            except (NoAtriaError, LabelError, VolumeFileError) as error:
                draft = replace(draft, failure=str(error))
            drafts.put(record, draft, label)
            return draft

    def _made(
        self, draft: DraftRecord, scan: Scan, own: Path | None
    ) -> tuple[DraftRecord, LabelMap]:
        if own is not None:
            label = read_label(own, self._scheme).placed_on(scan.grid)
            return replace(draft, warning=warning_about(label, scan)), label
        made = self._segmenter(int(draft.origin.split()[-1])).draft(scan)
        doubt, where = uncertainty_of(made)
        # Always the first version's filters, so that appearances stay comparable as models change.
        appearance = embedding_of(scan, made.region, self._segmenter(1).model)
        return replace(
            draft,
            doubt=doubt,
            doubtful_slice=round(scan.reoriented("LPS").grid.to_indices(where)[2]),
            appearance=appearance.tobytes(),
            warning=warning_about(made.label, scan),
        ), made.label

    def _load(self, version: int) -> Segmenter:
        return Segmenter(Model.load(self._workspace.versions.folder(version)), self.device)

    @contextmanager
    def _ahead_of_background(self) -> Iterator[None]:
        with self._people:
            self._people_waiting += 1
        try:
            yield
        finally:
            with self._people:
                self._people_waiting -= 1
                self._people.notify_all()


def _require_label(draft: DraftRecord) -> DraftRecord:
    if draft.failure:
        raise NoAtriaError(draft.failure)
    return draft
