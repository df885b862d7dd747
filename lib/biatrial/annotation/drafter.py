"""Making drafts, one at a time, with the model that each scan's site is served."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from biatrial.anatomy.plausibility import implausibility
from biatrial.annotation.embedding import embedding_of
from biatrial.annotation.settings import Settings
from biatrial.editing.canvas import Canvas
from biatrial.editing.history import Refiner
from biatrial.editing.refine import refine
from biatrial.errors import LabelError, NoAtriaError, VolumeFileError
from biatrial.segmentation.devices import choose_device
from biatrial.segmentation.model import Model
from biatrial.segmentation.pipeline import Segmenter
from biatrial.segmentation.uncertainty import uncertainty_of
from biatrial.volumes.files import image_files
from biatrial.volumes.labels import read_label
from biatrial.volumes.volume import LabelMap, Scan
from biatrial.workspace.drafts import DraftRecord, Findings
from biatrial.workspace.records import DEFAULT_SITE, ScanRecord
from biatrial.workspace.workspace import Workspace


def warning_about(implausible: str | None, scan: Scan) -> str | None:
    """Why a draft should not be trusted, in sentences."""
    reasons = {"Check the scan": scan.caution, "The draft is implausible": implausible}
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

    def draft(self, scan: ScanRecord, version: int | None = None) -> DraftRecord:
        """A verified scan's draft, for a person who is waiting. It may record a failure.

        It is by `version`, or else by whatever its site is served.
        """
        with self._ahead_of_background():
            return self._stored_or_made(scan, version)

    def draft_when_idle(self, scan: ScanRecord) -> None:
        """Make the scan's draft once no person is waiting for one."""
        with self._people:
            self._people.wait_for(lambda: not self._people_waiting)
        self._stored_or_made(scan)

    def refiner(self, scan: ScanRecord, version: int | None = None) -> Refiner:
        """Carries a person's corrections through a scan, with `version` or its site's model."""

        def refined(canvas: Canvas, before: LabelMap) -> LabelMap:
            image = self._workspace.scans.read(scan)
            with self.segmenter(scan.site, version) as segmenter:
                return refine(canvas, before, image, segmenter, self._workspace.scratch)

        return refined

    @contextmanager
    def segmenter(
        self, site: str = DEFAULT_SITE, version: int | None = None
    ) -> Iterator[Segmenter]:
        """The sole use of a site's model, for a person who is waiting."""
        with self._ahead_of_background(), self._networks:
            yield self._segmenter(version or self._workspace.versions.served_at(site))

    def _stored_or_made(self, scan: ScanRecord, version: int | None = None) -> DraftRecord:
        def wanted() -> str:
            return f"model {version}" if version else self.origins([scan])[scan.id]

        drafts, own = self._workspace.drafts, None if version else self._own_drafts.get(scan.id)
        if stored := drafts.current(scan).get((scan.key, wanted())):
            return stored
        with self._networks:
            if stored := drafts.current(scan).get((scan.key, origin := wanted())):
                return stored
            image = self._workspace.scans.read(scan)
            try:
                findings, label = self._made(image, origin, own)
            except (NoAtriaError, LabelError, VolumeFileError) as error:
                findings, label = Findings(failure=str(error)), None
            return drafts.add(scan, origin, findings, label)

    def _made(self, scan: Scan, origin: str, own: Path | None) -> tuple[Findings, LabelMap]:
        if own is not None:
            label = read_label(own, self._scheme).placed_on(scan.grid)
            embedding = None if label.is_empty else embedding_of(scan, label).tobytes()
            warning = warning_about(implausibility(label), scan)
            return Findings(warning=warning, embedding=embedding), label
        made = self._segmenter(int(origin.split()[-1])).draft(scan)
        uncertainty, where = uncertainty_of(made)
        return Findings(
            warning=warning_about(made.warning, scan),
            uncertainty=uncertainty,
            uncertain_slice=round(scan.reoriented("LPS").grid.to_indices(where)[2]),
            embedding=embedding_of(scan, made.label).tobytes(),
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
