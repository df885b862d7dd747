"""Running one training job at a time, in a child process, and keeping its outcome."""

import logging
import subprocess
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from pydantic import TypeAdapter

from biatrial.errors import BiatrialError, BusyError
from biatrial.training.progress import Progress
from biatrial.workspace.database import Database
from biatrial.workspace.verdicts import Verdict

#: Does a job's work, and returns its last step, which Stop cannot come into and gives the outcome.
type Work = Callable[[Job], Callable[[], list[str]]]

_UNCHANGED = "The served model is unchanged."
_GO_ON = "Train again with the same labels and minutes to go on from here."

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

    trainer: str
    options: dict[str, Any]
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
    #: What has gone otherwise than was asked.
    cautions: list[str] = field(default_factory=list)

    def note(self, progress: Progress) -> None:
        """Take in a report."""
        self.progress = replace(progress, done=max(progress.done, self.progress.done))
        if progress.caution and progress.caution not in self.cautions:
            self.cautions.append(progress.caution)


_STORED = TypeAdapter(Job)


class Jobs:
    """Starts, watches and stops them."""

    def __init__(self, database: Database, on_end: Callable[[], None]) -> None:
        self._database = database
        self._on_end = on_end
        self._changed = threading.Condition()
        self._current: Job | None = None
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def latest(self) -> Job | None:
        """The one under way, or else the last, even from before a restart."""
        if job := self._current:
            return job
        stored = self._database.value("SELECT record FROM jobs ORDER BY started DESC LIMIT 1")
        return _STORED.validate_json(stored) if stored else None

    @property
    def running(self) -> bool:
        """Whether this process has a job under way."""
        return self._current is not None

    def start(self, job: Job, work: Work) -> Job:
        """Begin a job and return at once.

        Raises:
            BusyError: if one is running.
        """
        with self._changed:
            if self.running:
                raise BusyError("Training is already running. Wait for it, or stop it.")
            self._store(job)
            self._current, self._process = job, None
        threading.Thread(target=self._supervise, args=(job, work), daemon=True).start()
        return job

    def spawn(self, job: Job, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """Start a job's process, which Stop will end."""
        with self._changed:
            if job is not self._current:
                raise BiatrialError("It was stopped.")
            self._process = subprocess.Popen(command, **options)
            return self._process

    def wait(self, job: Job) -> Job:
        """Return once a job has ended."""
        with self._changed:
            self._changed.wait_for(lambda: job is not self._current)
        return job

    def stop(self) -> Job | None:
        """End the running job, if there is one, and return it."""
        with self._changed:
            if job := self._current:
                if self._process is not None:
                    self._process.kill()
                    self._process.wait()
                self._end(job, JobStatus.STOPPED, "Training was stopped. " + _UNCHANGED, _GO_ON)
            return job

    def recover(self) -> None:
        """Say of a job that the last server left running that it was cut off."""
        with self._changed:
            if not self.running and (job := self.latest) and job.status is JobStatus.RUNNING:
                cause = "Training was cut off when the server stopped. "
                self._end(job, JobStatus.ERROR, cause + _UNCHANGED, _GO_ON)

    def _supervise(self, job: Job, work: Work) -> None:
        try:
            conclude = work(job)
            with self._changed:
                if job is self._current:
                    self._end(job, JobStatus.DONE, *conclude())
        except Exception as error:
            with self._changed:
                if job is self._current:
                    if not isinstance(error, BiatrialError):
                        logger.exception("Training failed")
                    cause = error if isinstance(error, BiatrialError) else "See the server's log."
                    self._end(job, JobStatus.ERROR, f"Training failed. {_UNCHANGED} {cause}")

    def _end(self, job: Job, status: JobStatus, *outcome: str) -> None:
        job.outcome, job.ended, job.status = list(outcome), time.time(), status
        logger.info(" ".join(outcome))
        try:
            self._store(job)
        finally:
            self._current = None
            self._changed.notify_all()
            self._on_end()

    def _store(self, job: Job) -> None:
        record = _STORED.dump_json(job).decode()
        self._database.put("jobs", id=job.id, started=job.started, record=record)
