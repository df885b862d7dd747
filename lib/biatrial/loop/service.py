"""The annotation loop on one studies folder: what a server does, less the HTTP."""

import contextlib
import itertools
import logging
from pathlib import Path

from biatrial.datasets.manifest import Split
from biatrial.errors import ArchiveError, BiatrialError, BusyError, VolumeFileError
from biatrial.loop.ahead import needing_work
from biatrial.loop.choosing import Strategy, ranked
from biatrial.loop.drafter import Drafter
from biatrial.loop.jobs import Job, Jobs
from biatrial.loop.plan import Plan, draw_up, require_corrections, usable
from biatrial.loop.settings import Settings
from biatrial.loop.submissions import Receipt, Submissions
from biatrial.loop.thumbnails import thumbnail
from biatrial.loop.worker import Worker
from biatrial.loop.worklist import Item, State, worklist
from biatrial.segmentation.editing.canvas import Canvas
from biatrial.training.refining import refine, warm_up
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
            from biatrial.loop.courier import Courier  # slow to import

            self._workers.append(Worker("Archiving", Courier(self.workspace, archive).send_one))

    def start(self) -> None:
        """Claim the workspace, mend what a crash may have left, and begin drafting ahead."""
        self.workspace.claim()
        if self.settings.model:
            self.workspace.versions.adopt(self.settings.model)
        for item in self.items():
            if (
                item.revision
                and not item.outside_label
                and self.workspace.finals.is_behind(item.revision)
            ):
                self.submissions.mirror(item.revision)
        for worker in self._workers:
            worker.start()

    def stop(self) -> None:
        """End training and background work."""
        self.jobs.stop()
        for worker in self._workers:
            worker.stop()

    def items(self) -> list[Item]:
        """Where every scan stands."""
        return worklist(self.workspace, self.drafter)

    def item(self, scan_id: str) -> Item:
        """Where one scan stands."""
        return worklist(self.workspace, self.drafter, self.workspace.scans.get(scan_id))[0]

    def next_scan(self, strategy: Strategy, holder: str) -> tuple[Item, str] | None:
        """Lease the best waiting scan, and say why. Files that cannot be read are passed over."""
        items, scans = self.items(), self.workspace.scans
        reasons = {item.scan.id: reason for item, reason in ranked(items, strategy)}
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
            return self.item(scan_id), reasons[scan_id]
        taken = sum(item.state is State.TAKEN for item in items)
        cause = (
            f"all are labelled or set aside, but for {taken} taken"
            if items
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
                sum(bool(i.revision and i.revision.created > since) for i in usable(self.items()))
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
        require_corrections(self.items())
        job = Job(minutes or self.settings.minutes, str(self.drafter.device))
        return self.jobs.start(job, lambda: self._plan(job))

    def check(self, item: Item) -> None:
        """Notice a changed scan file, and take in an outside label."""
        self.workspace.scans.hashed(item.scan.id)
        if item.outside_label:
            self.submissions.adopt(item.scan.id)

    def _plan(self, job: Job) -> Plan:
        self.workspace.scans.refresh()  # raises if scans.csv is broken, as it may lock a patient
        for item in self.items():
            locked = item.scan.split == Split.TEST and item.scan.set_aside != WITHDRAWN
            if item.outside_label or item.revision or locked:
                self.check(item)
        return draw_up(self.workspace, self.items(), job.minutes, job.device)

    def _wake(self) -> None:
        for worker in self._workers:
            worker.wake()

    def _do_one_chore(self) -> bool:
        if self.jobs.running and self.drafter.device.type == "cpu":
            return False
        for item in needing_work(items := self.items(), self.settings.ahead):
            if (file := (item.scan.id, item.scan.stamp)) in self._unreadable:
                continue
            try:
                self.check(item)
                thumbnail(self.workspace.scans, item.scan.id)
                if not item.labelled:
                    self.drafter.draft_when_idle(item.scan.id)
            except ArchiveError:
                return False
            except BiatrialError as error:
                logger.warning("%s", error)
                self._unreadable.add(file)
            return True
        self._read_ahead(items)
        warm_up()
        return False

    def _read_ahead(self, items: list[Item]) -> None:
        """Have the likeliest next scan in memory; only once, or it would push out those in work."""
        for item, _ in itertools.islice(ranked(items, Strategy.RECOMMENDED), 1):
            if item.draft and item.scan.id != self._last_read_ahead:
                self._last_read_ahead = item.scan.id
                with contextlib.suppress(BiatrialError):  # whoever opens it is told
                    self.workspace.scans.read(item.scan)
