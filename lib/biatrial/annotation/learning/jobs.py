"""Running one training job at a time, in a child process, and serving what passes the gate."""

import logging
import shutil
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from biatrial.annotation.learning.plan import Plan
from biatrial.annotation.learning.process import Message
from biatrial.errors import BiatrialError, BusyError
from biatrial.training.progress import Progress
from biatrial.workspace.versions import Verdict
from biatrial.workspace.workspace import Workspace

logger = logging.getLogger(__name__)


class JobStatus(StrEnum):
    """MONAI Label's words for a job's state."""

    RUNNING = "RUNNING"
    DONE = "DONE"
    ERROR = "ERROR"
    STOPPED = "STOPPED"


@dataclass
class Job:
    """One press of Train."""

    minutes: float
    device: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    started: float = field(default_factory=time.time)
    ended: float | None = None
    status: JobStatus = JobStatus.RUNNING
    progress: Progress = field(default_factory=lambda: Progress("checking the labels"))
    version: int | None = None
    verdict: Verdict | None = None
    #: How it ended, in sentences.
    outcome: list[str] = field(default_factory=list)


class Jobs:
    """Starts, watches and stops training."""

    def __init__(self, workspace: Workspace, on_end: Callable[[], None]) -> None:
        self.latest: Job | None = None
        self._workspace = workspace
        self._on_end = on_end
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    @property
    def running(self) -> bool:
        """Whether a job is under way."""
        return self.latest is not None and self.latest.status is JobStatus.RUNNING

    def start(self, job: Job, make_plan: Callable[[], Plan]) -> Job:
        """Begin a job and return at once.

        Raises:
            BusyError: if one is running.
        """
        with self._lock:
            if self.running:
                raise BusyError("Training is already running. Wait for it, or stop it.")
            self.latest = job
        threading.Thread(target=self._supervise, args=(job, make_plan), daemon=True).start()
        return job

    def stop(self) -> Job | None:
        """End the running job, if there is one, and return it."""
        with self._lock:
            if self.latest is None or not self.running:
                return None
            if self._process is not None:
                self._process.kill()
                self._process.wait()
            self._end(
                self.latest,
                JobStatus.STOPPED,
                "Training was stopped. The served model is unchanged.",
                "Train again with the same labels and minutes to go on from here.",
            )
            return self.latest

    def _supervise(self, job: Job, make_plan: Callable[[], Plan]) -> None:
        try:
            plan = make_plan()
            last = self._run(job, plan)
            with self._lock:
                if job.status is JobStatus.RUNNING:
                    self._conclude(job, plan, last)
        except Exception as error:
            if not isinstance(error, BiatrialError):
                logger.exception("Training failed")
            cause = error if isinstance(error, BiatrialError) else "See the server's log."
            with self._lock:
                if job.status is JobStatus.RUNNING:
                    self._end(
                        job,
                        JobStatus.ERROR,
                        f"Training failed, and the served model is unchanged. {cause}",
                    )

    def _run(self, job: Job, plan: Plan) -> Message:
        command = [sys.executable, "-P", "-m", "biatrial.annotation.learning.process"]
        last = Message()
        with self._lock:
            if job.status is not JobStatus.RUNNING:
                return last
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
            )
            self._process = process
        with process:
            print(plan.model_dump_json(), file=process.stdin, flush=True)
            for line in process.stdout or ():
                last = Message.model_validate_json(line)
                job.progress = last.progress or job.progress
        return last

    def _conclude(self, job: Job, plan: Plan, last: Message) -> None:
        if last.verdict is None:
            raise BiatrialError(last.error or "Its process ended early; see the server's log.")
        job.verdict = last.verdict
        job.version = self._workspace.versions.add(plan.out, int(plan.parent.name), last.verdict)
        shutil.rmtree(plan.out)
        learned = len(plan.training)
        self._end(
            job,
            JobStatus.DONE,
            f"Model {job.version} learned from {learned} corrected scan{'s' * (learned != 1)}.",
            *last.verdict.summary(),
        )

    def _end(self, job: Job, status: JobStatus, *outcome: str) -> None:
        job.outcome, job.ended, job.status = list(outcome), time.time(), status
        logger.info(" ".join(outcome))
        self._on_end()
