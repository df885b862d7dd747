"""What Train does: plan, fine-tune in a child process, and serve the result where it is better."""

import multiprocessing
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import filelock
import torch

from biatrial.annotation.learning import process
from biatrial.annotation.learning.jobs import Job, Jobs
from biatrial.annotation.learning.plan import Plan, draw_up, usable
from biatrial.annotation.mirroring import Mirroring
from biatrial.annotation.models import Models
from biatrial.annotation.settings import Settings
from biatrial.annotation.worklist import ScanStatus, Worklist
from biatrial.errors import BiatrialError, BusyError, ConflictError, VolumeFileError
from biatrial.training.progress import Progress
from biatrial.workspace.verdicts import Verdict
from biatrial.workspace.workspace import Workspace

TRAINER = "biatrial"

_NOT_SERVED = {
    False: "The earlier model stayed in service.",
    True: "The served model is frozen, so it stayed in service.",
}


class Training:
    """A workspace's training jobs."""

    def __init__(
        self,
        workspace: Workspace,
        worklist: Worklist,
        mirroring: Mirroring,
        settings: Settings,
        device: torch.device,
        on_end: Callable[[], None],
    ) -> None:
        self.jobs = Jobs(workspace.database, on_end)
        self._workspace = workspace
        self._worklist = worklist
        self._mirroring = mirroring
        self._settings = settings
        self._device = str(device)

    def start(self, minutes: float | None = None) -> Job:
        """Start fine-tuning on every usable correction, and return at once.

        `minutes` is a limit on the whole job. With 0, it stops when it stops improving.

        Raises:
            ConflictError: if there is none, or training is running.
            TableError: if the manifest may lock a patient in a way that cannot be read.
        """
        self._workspace.scans.refresh()
        statuses = self._worklist.all()
        if not self._learnable(statuses) and not any(s.outside_label for s in statuses):
            raise ConflictError(
                "There is nothing to learn from yet. Correct a draft and submit it first. Drafts "
                "that were accepted unchanged, flagged labels and test patients do not count."
                + " Nor do labels that no reviewer has approved."
                * self._settings.approved_only
            )
        job = Job(
            TRAINER,
            {"minutes": self._settings.minutes if minutes is None else minutes},
            self._device,
        )
        return self.jobs.start(job, self._fine_tune)

    def start_other(self, trainer: str, options: dict[str, Any], command: Sequence[str]) -> Job:
        """Run a trainer that is not ours, as a command."""

        def work(job: Job) -> Callable[[], list[str]]:
            job.progress = Progress(f"running {trainer}")
            if status := self.jobs.spawn(job, command).wait():
                raise BiatrialError(
                    f"{trainer} ended with status {status}; see the server's output."
                )
            return lambda: [f"{trainer} has finished."]

        return self.jobs.start(Job(trainer, options, self._device), work)

    def start_if_due(self) -> None:
        """Start, if as many corrections, or approvals, have come in as the settings ask for."""
        if every := self._settings.train_every:
            job = self.jobs.latest
            since = job.started if job else self._workspace.versions.all()[-1].created
            approved_only = self._settings.approved_only
            events = [
                status.review if approved_only else status.revision
                for status in usable(self._worklist.all(), approved_only)
            ]
            if sum(each.created > since for each in events if each) >= every:
                with suppress(BiatrialError):  # it is running, or the worklist names the cause
                    self.start()

    def plan(self, minutes: float) -> Plan:
        """What a job would work from now."""
        statuses = self.checked()
        return draw_up(
            self._workspace, statuses, minutes, self._device, self._settings.approved_only
        )

    def checked(self) -> list[ScanStatus]:
        """Every scan, once the files of those that are labelled or locked have been read.

        Raises:
            TableError: if the manifest may lock a patient in a way that cannot be read.
        """
        self._workspace.scans.refresh()
        for status in self._worklist.all():
            scan = status.scan
            is_unsure = not scan.verified and (status.revision or scan.locked)
            if (is_unsure or status.outside_label) and not scan.error:
                with suppress(VolumeFileError, ConflictError):  # it is left out
                    self._mirroring.synchronised(scan.id)
        self._workspace.scans.refresh()
        self._learnable(statuses := self._worklist.all())
        return statuses

    def _learnable(self, statuses: list[ScanStatus]) -> list[ScanStatus]:
        scans, found = self._workspace.scans, usable(statuses, self._settings.approved_only)
        known = [*(status.scan for status in statuses), *(s for s in scans.gone() if s.digest)]
        unlisted = [status.scan.id for status in found if status.scan.table_row is None]
        scans.manifest().require_locks_placed({scan.table_row or "" for scan in known}, unlisted)
        return found

    def _fine_tune(self, job: Job) -> Callable[[], list[str]]:
        plan = self.plan(job.options["minutes"])
        try:  # a script may train while a server runs
            with filelock.FileLock(self._workspace.training_lock, timeout=5):
                return partial(self._serve, job, plan, self._run(job, plan))
        except filelock.Timeout:
            raise BusyError("Another program is training in this workspace. Wait for it.") from None

    def _run(self, job: Job, plan: Plan) -> Verdict:
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            command = [sys.executable, "-P", "-m", process.__name__, str(theirs.fileno())]
            child = self.jobs.spawn(job, command, pass_fds=[theirs.fileno()])
        with child, ours:
            try:
                ours.send((plan, job.started))
                while isinstance(message := ours.recv(), Progress):
                    job.note(message)
            except EOFError, ConnectionError:
                raise BiatrialError("Its process ended early; see the server's output.") from None
        if isinstance(message, Verdict):
            return message
        raise BiatrialError(message)

    def _serve(self, job: Job, plan: Plan, verdict: Verdict) -> list[str]:
        job.verdict = verdict
        job.version = self._workspace.versions.add(plan.out, int(plan.parent.name), verdict)
        shutil.rmtree(plan.out)
        learned = len(plan.training)
        models = Models(self._workspace)
        sites = [site for site, number in models.by_site().items() if number == job.version]
        is_frozen = self._workspace.versions.is_frozen
        left_out = sum(bool(s.revision and s.scan.error) for s in self._worklist.all())
        return [
            f"Model {job.version} learned from {learned} corrected scan{'s' * (learned != 1)}.",
            *verdict.summary(),
            f"It went into service at {', '.join(sites)}." if sites else _NOT_SERVED[is_frozen],
            *([f"Labels left out, as their scans cannot be read: {left_out}."] if left_out else []),
            *models.warnings(job.version),
        ]
