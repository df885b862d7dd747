"""The training process that a server starts.

Its one argument is the descriptor of a connection. It receives a `Plan`, and sends `Progress` and
at last a `Verdict`, or the cause of its failure. It ends as soon as the connection is closed, so it
never outlives the server, and it does not touch the database.
"""

import logging
import os
import shutil
import sys
import threading
import time
from multiprocessing.connection import Connection

import torch

from biatrial.annotation.learning.gate import judge
from biatrial.annotation.learning.plan import Plan
from biatrial.errors import BiatrialError
from biatrial.training.progress import Budget, Progress, Reporter
from biatrial.training.recipe import load_recipe
from biatrial.training.run import Run
from biatrial.workspace.verdicts import Verdict

_REPORT_SECONDS = 0.5
_NICENESS = 10  # a person's request goes first


def fine_tune(plan: Plan, report: Reporter) -> Verdict:
    """Make a plan's candidate, and judge it."""
    shutil.rmtree(plan.out, ignore_errors=True)
    budget, device = Budget(seconds=plan.minutes * 60), torch.device(plan.device)
    run = Run(load_recipe("finetune"), budget, plan.out, device, plan.parent, report=report)
    run.learn([correction.example for correction in plan.training])
    report(Progress("comparing it with the served model", done=1))
    return judge(plan)


def main() -> None:
    """Serve one plan."""
    server = Connection(int(sys.argv[1]))
    plan, last = server.recv(), (0.0, "")
    threading.Thread(target=_exit_with, args=(server,), daemon=True).start()
    logging.getLogger("biatrial.choices").disabled = True  # it quotes a series' description
    os.nice(_NICENESS)

    def report(progress: Progress) -> None:
        nonlocal last
        if time.monotonic() - last[0] > _REPORT_SECONDS or progress.activity != last[1]:
            last = time.monotonic(), progress.activity
            server.send(progress)

    try:
        server.send(fine_tune(plan, report))
    except (BiatrialError, torch.OutOfMemoryError) as error:
        server.send(str(error))


def _exit_with(server: Connection) -> None:
    server.poll(None)
    os._exit(1)


if __name__ == "__main__":
    main()
