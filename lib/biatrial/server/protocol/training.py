"""`/train/`: start, watch and stop."""

import time
from datetime import timedelta
from statistics import fmean
from typing import Annotated, Any

from fastapi import APIRouter, Body
from pydantic import Field

from biatrial.annotation.learning.jobs import Job, JobStatus
from biatrial.annotation.loop import Loop
from biatrial.annotation.settings import MAX_MINUTES
from biatrial.errors import BiatrialError, NotFoundError
from biatrial.server.context import Params, TheLoop

TRAINER = "biatrial"

router = APIRouter(prefix="/train")


class TrainParams(Params):
    """There is nothing to tune but the time."""

    minutes: float | None = Field(None, gt=0, le=MAX_MINUTES)


class KeyedParams(TrainParams):
    """`POST /train/` takes options under each trainer's name."""

    biatrial: TrainParams = TrainParams()


def trainers(loop: Loop) -> dict[str, Any]:
    """For `/info/`."""
    config = {"minutes": float(loop.settings.minutes)}
    return {TRAINER: {"description": "Learns from the corrections so far", "config": config}}


def stats(loop: Loop) -> dict[str, Any]:
    """For `/info/`. Slicer draws `epoch` out of `total_epochs`, so they are percent."""
    if (job := loop.jobs.latest) is None:
        return {}
    held_out = (
        [fmean(site.after.values()) for site in job.verdict.sites.values() if site.after]
        if job.verdict
        else []
    )
    finished = (
        {"total_time": str(timedelta(seconds=round(job.ended - job.started)))} if job.ended else {}
    )
    return {
        TRAINER: {
            "epoch": _percent(job),
            "total_epochs": 100,
            "best_metric": fmean(held_out) if held_out else 0.0,
            "device": job.device,
            **finished,
        }
    }


def describe(job: Job) -> dict[str, Any]:
    """A job as MONAI Label's task, with a few fields of our own."""
    running = job.status is JobStatus.RUNNING
    return {
        "id": job.id,
        "status": job.status,
        "request": {"model": TRAINER, "minutes": job.minutes},
        "start_ts": _timestamp(job.started),
        "end_ts": job.ended and _timestamp(job.ended),
        "details": [str(job.progress)] if running else job.outcome,
        "device": job.device,
        "activity": job.progress.activity,
        "percent": _percent(job),
        "seconds_left": job.progress.seconds_left if running else None,
        "version": job.version,
        "verdict": job.verdict,
    }


@router.post("/{model}")
def start(
    model: str,
    loop: TheLoop,
    params: Annotated[TrainParams | None, Body()] = None,
    run_sync: bool = False,
) -> dict[str, Any]:
    """Start training."""
    if model != TRAINER:
        raise NotFoundError(f"There is no trainer {model!r}. Choose {TRAINER}.")
    if run_sync:
        raise BiatrialError("run_sync is not offered. Leave it out, and poll GET /train/.")
    return describe(loop.train(params.minutes if params else None))


@router.post("/")
def start_all(
    loop: TheLoop, params: Annotated[KeyedParams | None, Body()] = None, run_sync: bool = False
) -> dict[str, Any]:
    """Start every trainer, of which there is one."""
    own = params.biatrial if params and params.biatrial.minutes else params
    return {TRAINER: {"result": start(TRAINER, loop, own, run_sync), "detail": None}}


@router.get("/")
def status(loop: TheLoop, check_if_running: bool = False) -> dict[str, Any]:
    """The latest job."""
    if loop.jobs.latest is None or (check_if_running and not loop.jobs.running):
        raise NotFoundError("No training is running.")
    return describe(loop.jobs.latest)


@router.delete("/")
def stop(loop: TheLoop) -> dict[str, Any] | None:
    """Stop the running job."""
    return describe(job) if (job := loop.jobs.stop()) else None


def _percent(job: Job) -> int:
    return 100 if job.status is JobStatus.DONE else min(int(job.progress.done * 100), 99)


def _timestamp(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))
