"""Train, as MONAI Label's `TrainTask`."""

from typing import Any

from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.train import TrainTask

from biatrial.annotation.learning.jobs import JobStatus
from biatrial.annotation.loop import Loop
from biatrial.errors import BiatrialError
from biatrial.server.tasks.trainers import FineTuning, describe


class BiatrialTrain(TrainTask):  # type: ignore[misc]
    """Fine-tunes on the corrections, and serves the result where it passes the gate."""

    def __init__(self, loop: Loop) -> None:
        self.task = FineTuning(loop)
        self._jobs = loop.training.jobs
        super().__init__(self.task.info()["description"])

    def config(self) -> dict[str, Any]:
        """Its options, with their defaults."""
        return self.task.info()["config"]

    def stats(self) -> dict[str, Any]:
        """How far its latest run has come."""
        return self.task.stats()

    def __call__(self, request: dict[str, Any], datastore: Datastore) -> dict[str, Any]:
        """Train, and return the finished job."""
        job = self._jobs.wait(self.task.start(request))
        if job.status is not JobStatus.DONE:
            raise BiatrialError(" ".join(job.outcome))
        return describe(job)
