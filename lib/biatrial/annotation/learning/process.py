"""The training process that a server starts: `python -m biatrial.annotation.learning.process`.

It reads a `Plan` from one line of standard input, writes a `Message` to each line of standard
output, and ends as soon as its input is closed, so it never outlives the server. It does not touch
the database.
"""

import os
import shutil
import sys
import threading
import time

import torch
from pydantic import BaseModel

from biatrial.annotation.learning.gate import judge
from biatrial.annotation.learning.plan import Plan
from biatrial.errors import BiatrialError
from biatrial.training.progress import Budget, Progress
from biatrial.training.recipe import load_recipe
from biatrial.training.run import Run
from biatrial.workspace.versions import Verdict

_REPORT_SECONDS = 0.5
_NICENESS = 10  # a person's request goes first


class Message(BaseModel):
    """One line of output. The last has a verdict or an error."""

    progress: Progress | None = None
    verdict: Verdict | None = None
    error: str | None = None


def main() -> None:
    """Fine-tune a candidate and judge it."""
    plan = Plan.model_validate_json(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.nice(_NICENESS)
    reported = 0.0

    def report(progress: Progress) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported = time.monotonic()
            _send(Message(progress=progress))

    try:
        shutil.rmtree(plan.out, ignore_errors=True)
        budget = Budget(seconds=plan.minutes * 60)
        run = Run(
            load_recipe("finetune"),
            budget,
            plan.out,
            torch.device(plan.device),
            plan.parent,
            report=report,
        )
        run.learn([correction.example for correction in plan.training])
        _send(Message(progress=Progress("comparing it with the served model", done=1)))
        _send(Message(verdict=judge(plan)))
    except (BiatrialError, torch.OutOfMemoryError) as error:
        _send(Message(error=str(error)))


def _send(message: Message) -> None:
    sys.stdout.write(message.model_dump_json() + "\n")
    sys.stdout.flush()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
