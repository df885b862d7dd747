"""Train, and its jobs in MONAI Label's words."""

import time
from datetime import timedelta
from statistics import fmean
from typing import Any

from pydantic import Field

from biatrial.annotation.learning.jobs import Job, JobStatus
from biatrial.annotation.learning.training import TRAINER
from biatrial.annotation.loop import Loop
from biatrial.annotation.settings import MAX_MINUTES
from biatrial.server.context import Params, parse_params


class TrainParams(Params):
    """There is nothing to tune but the time."""

    minutes: float | None = Field(None, ge=0, le=MAX_MINUTES)


class FineTuning:
    """Our trainer."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def info(self) -> dict[str, Any]:
        """For clients."""
        config = {"minutes": float(self._loop.settings.minutes)}
        return {"description": "Learns from the corrections so far", "config": config}

    def stats(self) -> dict[str, Any]:
        """Slicer draws `epoch` out of `total_epochs`, so they are percent."""
        if (job := self._loop.training.jobs.latest) is None or job.trainer != TRAINER:
            return {}
        sites = job.verdict.sites.values() if job.verdict else ()
        held_out = [fmean(site.after.values()) for site in sites if site.after]
        stats = {
            "epoch": _percent(job),
            "total_epochs": 100,
            "best_metric": fmean(held_out) if held_out else 0.0,
            "device": job.device,
        }
        if job.ended:
            stats["total_time"] = str(timedelta(seconds=round(job.ended - job.started)))
        return stats

    def start(self, options: dict[str, Any]) -> Job:
        """Begin a job."""
        return self._loop.training.start(parse_params(TrainParams, options).minutes)


def describe(job: Job) -> dict[str, Any]:
    """A job as MONAI Label's task, with a few fields of our own."""
    running = job.status is JobStatus.RUNNING
    return {
        "id": job.id,
        "status": job.status,
        "request": {"model": job.trainer, **job.options},
        "start_ts": _timestamp(job.started),
        "end_ts": job.ended and _timestamp(job.ended),
        "details": [*([str(job.progress)] if running else job.outcome), *job.cautions],
        "cautions": job.cautions,
        "device": job.device,
        "activity": job.progress.activity,
        "percent": _percent(job),
        "seconds_left": job.progress.seconds_left if running else None,
        "version": job.version,
        "verdict": job.verdict and job.verdict.model_dump(),
    }


def _percent(job: Job) -> int:
    return 100 if job.status is JobStatus.DONE else min(int(job.progress.done * 100), 99)


def _timestamp(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
