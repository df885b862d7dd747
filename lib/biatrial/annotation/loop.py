"""The annotation loop on one studies folder: what a server does, less the HTTP."""

import contextlib
import itertools
import logging
from pathlib import Path

from biatrial.annotation.drafter import Drafter
from biatrial.annotation.learning.jobs import Job, Jobs
from biatrial.annotation.learning.plan import Plan, draw_up, require_corrections, usable
from biatrial.annotation.prefetch import needing_work
from biatrial.annotation.settings import Settings
from biatrial.annotation.strategies import Strategy, ranked
from biatrial.annotation.submissions import Receipt, Submissions
from biatrial.annotation.thumbnails import thumbnail
from biatrial.annotation.worker import Worker
from biatrial.annotation.worklist import ScanStatus, State, worklist
from biatrial.datasets.manifest import Split
from biatrial.editing.canvas import Canvas
from biatrial.editing.refine import refine, warm_up
from biatrial.errors import ArchiveError, BiatrialError, BusyError, VolumeFileError
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.scans import WITHDRAWN
from biatrial.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


class Loop:
    """Hands out scans and drafts, takes corrections, and learns from them."""

    def __init__(self, studies: str | Path, settings: Settings) -> None:
        self.settings = settings
        self.workspace = Workspace(studies, settings.workspace)
        self.drafter = Drafter(self.workspace, settings)
        self.submissions = Submissions(self.workspace, self.drafter, settings.scheme)
        self.jobs = Jobs(self.workspace, on_end=self._wake)
        self._unreadable: set[tuple[str, str | None]] = set()
        self._last_read_ahead = ""
        self._workers = [Worker("Drafting ahead", self._do_one_chore)]
        if archive := self.workspace.archive:
            from biatrial.annotation.archiving import SegUploader  # slow to import

            self._workers.append(Worker("Archiving", SegUploader(self.workspace, archive).send_one))

    def start(self) -> None:
        """Claim the workspace, mend what a crash may have left, and begin drafting ahead."""
        self.workspace.claim()
        if self.settings.model:
            self.workspace.versions.adopt(self.settings.model)
        for status in self.worklist():
            if (
                status.revision
                and not status.outside_label
                and self.workspace.mirror.is_behind(status.revision)
            ):
                self.submissions.mirror(status.revision)
        for worker in self._workers:
            worker.start()

    def stop(self) -> None:
        """End training and background work."""
        self.jobs.stop()
        for worker in self._workers:
            worker.stop()

    def worklist(self) -> list[ScanStatus]:
        """Where every scan stands."""
        return worklist(self.workspace, self.drafter)

    def status(self, scan_id: str) -> ScanStatus:
        """Where one scan stands."""
        return worklist(self.workspace, self.drafter, self.workspace.scans.get(scan_id))[0]

    def next_scan(self, strategy: Strategy, holder: str) -> tuple[ScanStatus, str] | None:
        """Lease the best waiting scan, and say why. Files that cannot be read are passed over."""
        statuses, scans = self.worklist(), self.workspace.scans
        reasons = {status.scan.id: reason for status, reason in ranked(statuses, strategy)}
        candidates = iter(reasons)
        while scan_id := scans.lease(candidates, holder, self.settings.lease_minutes * 60):
            try:
                scans.hashed(scan_id)
            except VolumeFileError as error:
                logger.warning("%s", error)
                continue
            except ArchiveError:
                scans.release(scan_id, holder)
                raise
            self._wake()
            return self.status(scan_id), reasons[scan_id]
        taken = sum(status.state is State.TAKEN for status in statuses)
        cause = (
            f"all are labelled or set aside, but for {taken} taken"
            if statuses
            else "the folder has none"
        )
        logger.info("There is no scan to offer: %s.", cause)
        return None

    def hold(self, scan_id: str, holder: str) -> None:
        """Take a scan that a person has opened, or renew their lease."""
        self.workspace.scans.renew(scan_id, holder, self.settings.lease_minutes * 60)

    def submit(
        self,
        scan_id: str,
        label: LabelMap,
        author: str,
        minutes: float | None = None,
        overrule: bool = False,
    ) -> Receipt:
        """Store a label (see `Submissions.submit`), and start training if enough have come in."""
        receipt = self.submissions.submit(scan_id, label, author, minutes, overrule)
        if every := self.settings.train_every:
            since = (
                self.jobs.latest.started
                if self.jobs.latest
                else self.workspace.versions.all()[-1].created
            )
            if (
                sum(
                    bool(i.revision and i.revision.created > since) for i in usable(self.worklist())
                )
                >= every
            ):
                with contextlib.suppress(BusyError):
                    self.train()
        self._wake()
        return receipt

    def refine(self, scan_id: str, canvas: Canvas, before: LabelMap) -> LabelMap:
        """Carry a person's corrections through a scan, with its site's model."""
        scans = self.workspace.scans
        record = scans.consenting(scan_id)
        with self.drafter.segmenter(record.site) as segmenter:
            return refine(canvas, before, scans.read(record), segmenter, self.workspace.scratch)

    def train(self, minutes: float | None = None) -> Job:
        """Start fine-tuning on every usable correction, and return at once.

        Raises:
            ConflictError: if there is none, or training is running.
        """
        require_corrections(self.worklist())
        job = Job(minutes or self.settings.minutes, str(self.drafter.device))
        return self.jobs.start(job, lambda: self._plan(job))

    def check(self, status: ScanStatus) -> None:
        """Notice a changed scan file, and take in an outside label."""
        self.workspace.scans.hashed(status.scan.id)
        if status.outside_label:
            self.submissions.adopt(status.scan.id)

    def _plan(self, job: Job) -> Plan:
        self.workspace.scans.refresh()  # raises if scans.csv is broken, as it may lock a patient
        for status in self.worklist():
            locked = status.scan.split == Split.TEST and status.scan.set_aside != WITHDRAWN
            if status.outside_label or status.revision or locked:
                self.check(status)
        return draw_up(self.workspace, self.worklist(), job.minutes, job.device)

    def _wake(self) -> None:
        for worker in self._workers:
            worker.wake()

    def _do_one_chore(self) -> bool:
        if self.jobs.running and self.drafter.device.type == "cpu":
            return False
        for status in needing_work(statuses := self.worklist(), self.settings.ahead):
            if (file := (status.scan.id, status.scan.stamp)) in self._unreadable:
                continue
            try:
                self.check(status)
                thumbnail(self.workspace.scans, status.scan.id)
                if not status.labelled:
                    self.drafter.draft_when_idle(status.scan.id)
            except ArchiveError:
                return False
            except BiatrialError as error:
                logger.warning("%s", error)
                self._unreadable.add(file)
            return True
        self._read_ahead(statuses)
        warm_up()
        return False

    def _read_ahead(self, statuses: list[ScanStatus]) -> None:
        """Have the likeliest next scan in memory; only once, or it would push out those in work."""
        for status, _ in itertools.islice(ranked(statuses, Strategy.RECOMMENDED), 1):
            if status.draft and status.scan.id != self._last_read_ahead:
                self._last_read_ahead = status.scan.id
                with contextlib.suppress(BiatrialError):  # whoever opens it is told
                    self.workspace.scans.read(status.scan)
