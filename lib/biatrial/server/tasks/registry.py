"""The tasks of one server: ours under `biatrial serve`, and an app's under MONAI Label."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Protocol, Self

from fastapi import Depends, Request

from biatrial.annotation.learning.jobs import Job
from biatrial.annotation.learning.training import TRAINER
from biatrial.annotation.loop import Loop
from biatrial.annotation.strategies import Strategy
from biatrial.errors import BiatrialError, NotFoundError
from biatrial.server.tasks.infers import INFERS
from biatrial.server.tasks.strategies import Choosing
from biatrial.server.tasks.trainers import FineTuning

type Json = dict[str, Any]

_PLAIN_TEXT = re.compile(r"\w[\w ,.-]{0,199}|")


class Infer(Protocol):
    """As MONAI Label's `InferTask`."""

    def info(self) -> Json:
        """For clients. Its `config` has the options that they may set."""

    def is_valid(self) -> bool:
        """Whether it can run."""

    def __call__(self, request: Json) -> tuple[Any, Json]:
        """The path of a new file with the label, which the caller deletes, and some facts."""


class Trainer(Protocol):
    """As MONAI Label's `TrainTask`, but it does not wait for the end."""

    def info(self) -> Json:
        """For clients. Its `config` has the options that they may set."""

    def stats(self) -> Json:
        """How far its latest run has come."""

    def start(self, options: Json) -> Job:
        """Begin a job."""


class Chooser(Protocol):
    """As MONAI Label's `Strategy`."""

    def info(self) -> Json:
        """For clients."""

    def __call__(self, request: Json) -> Json | None:
        """A waiting scan's `id`, and perhaps the `reason`."""


@dataclass(frozen=True)
class Tasks:
    """Each kind by name."""

    infers: Mapping[str, Infer]
    trainers: Mapping[str, Trainer]
    strategies: Mapping[str, Chooser]

    @classmethod
    def built_in(cls, loop: Loop) -> Self:
        """Ours."""
        return cls(
            {name: kind(loop) for name, kind in INFERS.items()},
            {TRAINER: FineTuning(loop)},
            {strategy.value: Choosing(loop, strategy) for strategy in Strategy},
        )


def named[Task](tasks: Mapping[str, Task], name: str, kind: str) -> Task:
    """One of some tasks."""
    if name not in tasks:
        raise NotFoundError(f"There is no {kind} {name!r}. Choose {', '.join(tasks)}.")
    return tasks[name]


def declared_options(task: Infer | Trainer | Chooser, given: Json) -> Json:
    """The options that a task declares, out of those that a client sent. None can name a path."""
    config = task.info().get("config") or {}
    options = {name: given[name] for name in config if given.get(name) is not None}
    for name, value in options.items():
        match config[name], value:
            case [*choices], _:
                is_allowed = value in choices or value == choices
            case bool(), _:
                is_allowed = isinstance(value, bool)
            case int() | float(), _:
                is_allowed = isinstance(value, int | float)
            case default, str():
                is_allowed = value == default or bool(_PLAIN_TEXT.fullmatch(value))
            case default, _:
                is_allowed = value == default
        if not is_allowed:
            raise BiatrialError(
                f"The option {name} cannot be that. Give one like {config[name]!r}."
            )
    return options


def _tasks(request: Request) -> Tasks:
    tasks: Tasks = request.app.state.tasks
    return tasks


TheTasks = Annotated[Tasks, Depends(_tasks)]
