"""The training process that a server starts.

Its one argument is the descriptor of a connection. It receives a `Plan` and when its job began, and
sends `Progress` and at last a `Verdict`, or the cause of its failure. It ends as soon as the
connection is closed, so it never outlives the server, and it does not touch the database.
"""

import logging
import os
import shutil
import sys
import threading
import time
from multiprocessing.connection import Connection

import torch

from biatrial.annotation.learning.gate import Gate
from biatrial.annotation.learning.plan import Plan
from biatrial.errors import BiatrialError
from biatrial.training.progress import Budget, Progress, Reporter
from biatrial.training.recipe import load_recipe
from biatrial.training.run import Run
from biatrial.workspace.verdicts import Verdict

_REPORT_SECONDS = 0.5
_SECONDS_PER_DRAFT = 1.5  # of a whole scan on two cores, with reading it
_NICENESS = 10  # a person's request goes first


class _Cautions(logging.Handler):
    """Tells the server that the work has moved to the CPU."""

    def __init__(self, server: Connection) -> None:
        super().__init__(logging.WARNING)
        self._server = server

    def emit(self, record: logging.LogRecord) -> None:
        self._server.send(Progress("moving to the CPU", caution=record.getMessage()))


def fine_tune(plan: Plan, report: Reporter, began: float) -> Verdict:
    """Make a plan's candidate and judge it, within the plan's minutes of when the job `began`."""
    shutil.rmtree(plan.out, ignore_errors=True)
    report(Progress("scoring the served model"))
    (gate := Gate(plan)).score_served()
    run = Run(
        load_recipe("finetune"),
        Budget(seconds=plan.minutes * 60) if plan.minutes else Budget(),
        plan.out,
        torch.device(plan.device),
        plan.parent,
        report=report,
        reserved=time.time() - began + (gate.drafts + 1) * _SECONDS_PER_DRAFT,
    )
    run.learn(plan.training)
    report(Progress("comparing it with the served model", done=1))
    return gate.judge()


def main() -> None:
    """Serve one plan."""
    server = Connection(int(sys.argv[1]))
    (plan, began), last = server.recv(), (0.0, "")
    threading.Thread(target=_exit_with, args=(server,), daemon=True).start()
    logging.getLogger("biatrial.choices").disabled = True  # it quotes a series' description
    os.nice(_NICENESS)

    def report(progress: Progress) -> None:
        nonlocal last
        is_news = progress.caution or progress.activity != last[1]
        if is_news or time.monotonic() - last[0] > _REPORT_SECONDS:
            last = time.monotonic(), progress.activity
            server.send(progress)

    logging.getLogger("biatrial.segmentation.devices").addHandler(_Cautions(server))
    try:
        server.send(fine_tune(plan, report, began))
    except (BiatrialError, torch.OutOfMemoryError) as error:
        server.send(str(error))


def _exit_with(server: Connection) -> None:
    server.poll(None)
    os._exit(1)


if __name__ == "__main__":
    main()
