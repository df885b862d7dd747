"""The annotation loop on one studies folder: what a server does, less the HTTP."""

import logging
from pathlib import Path

from biatrial.annotation.access import Access
from biatrial.annotation.bases import Bases
from biatrial.annotation.clients import Clients
from biatrial.annotation.drafter import Drafter
from biatrial.annotation.editor import Editor
from biatrial.annotation.learning.training import Training
from biatrial.annotation.mirroring import Mirroring
from biatrial.annotation.models import Models
from biatrial.annotation.overview import Overview
from biatrial.annotation.prefetch import Prefetcher
from biatrial.annotation.rereading import Rereading
from biatrial.annotation.reviewing import Reviewing
from biatrial.annotation.settings import Settings
from biatrial.annotation.studies import Studies
from biatrial.annotation.submissions import Submissions
from biatrial.annotation.worker import Worker
from biatrial.annotation.worklist import Worklist
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.workspace import Workspace


class Loop:
    """Hands out scans and drafts, takes corrections, and learns from them.

    It works as soon as it is made. `start` adds what only a server needs.
    """

    def __init__(self, studies: str | Path, settings: Settings, create: bool = True) -> None:
        self.settings = settings
        self.workspace = workspace = Workspace(studies, settings.workspace, create)
        workspace.versions.begin(settings.model)
        workspace.scans.refresh()

        self.studies = Studies(workspace)
        self.drafter = drafter = Drafter(workspace, settings)
        self.bases = bases = Bases(workspace, drafter)
        self.submissions = submissions = Submissions(workspace)
        self.mirroring = mirroring = Mirroring(workspace, bases, submissions, settings.scheme)
        self.worklist = worklist = Worklist(workspace, drafter, mirroring, settings.lease_minutes)
        self.rereading = rereading = Rereading(workspace, drafter)
        self.editor = Editor(workspace, bases, submissions, mirroring, worklist, rereading, drafter)
        self.clients = Clients(workspace, drafter, bases, submissions, mirroring)
        self.training = Training(
            workspace, worklist, mirroring, settings, drafter.device, self.wake
        )
        self.reviewing = Reviewing(
            workspace, bases, submissions, mirroring, worklist, self.training.start_if_due
        )
        self.models = Models(workspace)
        self.overview = Overview(workspace)
        self.prefetcher = Prefetcher(
            workspace, self.studies, worklist, drafter, mirroring, settings.ahead
        )
        submissions.listeners.append(self._after_submission)

        self._workers = [Worker("Drafting ahead", self._prefetch)]
        if archive := workspace.archive:
            from biatrial.annotation.archiving import SegUploader  # slow to import

            self._workers.append(Worker("Archiving", SegUploader(workspace, archive).send_one))

    def start(self) -> None:
        """Claim the workspace, mend what a crash may have left, and begin drafting ahead."""
        self.workspace.claim()
        logging.getLogger("biatrial.choices").disabled = True  # it quotes a series' description
        self.workspace.scans.forget_errors()
        self.workspace.checkouts.prune()
        self.training.jobs.recover()
        for worker in self._workers:
            worker.start()

    def stop(self) -> None:
        """End training and background work, and give up the workspace."""
        self.training.jobs.stop()
        for worker in self._workers:
            worker.stop()
        self.workspace.release()

    def access_of(self, user: str) -> Access:
        """What a person may see."""
        return Access.of(self.workspace, user)

    def wake(self) -> None:
        """Look for background work now."""
        for worker in self._workers:
            worker.wake()

    def _after_submission(self, scan: ScanRecord) -> None:
        self.mirroring.synchronise(scan)
        self.training.start_if_due()
        self.wake()

    def _prefetch(self) -> bool:
        is_busy = self.training.jobs.running and self.drafter.device.type == "cpu"
        return not is_busy and self.prefetcher.step()
