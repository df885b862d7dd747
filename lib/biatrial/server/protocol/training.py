"""`/train/`: start, watch and stop."""

from typing import Annotated, Any

from fastapi import APIRouter, Body

from biatrial.errors import BiatrialError, NotFoundError
from biatrial.server.context import TheLoop
from biatrial.server.tasks.registry import TheTasks, declared_options, named
from biatrial.server.tasks.trainers import describe

Given = Annotated[dict[str, Any] | None, Body()]

router = APIRouter(prefix="/train")


@router.post("/{model}")
def start(
    model: str, tasks: TheTasks, params: Given = None, run_sync: bool = False
) -> dict[str, Any]:
    """Start training."""
    task = named(tasks.trainers, model, "trainer")
    if run_sync:
        raise BiatrialError("run_sync is not offered. Leave it out, and poll GET /train/.")
    return describe(task.start(declared_options(task, params or {})))


@router.post("/")
def start_first(tasks: TheTasks, params: Given = None, run_sync: bool = False) -> dict[str, Any]:
    """One job runs at a time: the first trainer that has options under its name, or the first."""
    given = params or {}
    keyed = [name for name in tasks.trainers if isinstance(given.get(name), dict)]
    name = next(iter(keyed or tasks.trainers), "")
    options = given | given[name] if keyed else given
    return {name: {"result": start(name, tasks, options, run_sync), "detail": None}}


@router.get("/")
def status(loop: TheLoop, check_if_running: bool = False) -> dict[str, Any]:
    """The latest job."""
    jobs = loop.training.jobs
    if (job := jobs.latest) is None or (check_if_running and not jobs.running):
        raise NotFoundError("No training is running.")
    return describe(job)


@router.delete("/")
def stop(loop: TheLoop) -> dict[str, Any] | None:
    """Stop the running job."""
    return describe(job) if (job := loop.training.jobs.stop()) else None
