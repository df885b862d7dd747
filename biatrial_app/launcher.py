"""Running under `monailabel start_server`.

The stock routes overwrite labels, block one another, take server paths from requests and let
anybody replace the model. So ours take their place, and offer the app's tasks.
"""

import gc
import json
import os
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.train import TrainTask
from monailabel.main import Main

from biatrial.annotation.learning.jobs import Job
from biatrial.annotation.loop import Loop
from biatrial.errors import BiatrialError
from biatrial.server import application
from biatrial.server.tasks.registry import Json, Tasks
from biatrial_app.strategies import Chooser
from biatrial_app.trainers import BiatrialTrain


@dataclass(frozen=True)
class _OtherTrainer:
    """Runs by MONAI Label's command, in a process of its own, so that it can be stopped."""

    name: str
    task: TrainTask
    app: MONAILabelApp
    loop: Loop

    def info(self) -> Json:
        return self.task.info()

    def stats(self) -> Json:
        return self.task.stats()

    def start(self, options: Json) -> Job:
        request = json.dumps(options | {"model": self.name})
        command = [sys.executable, "-m", "monailabel.interfaces.utils.app", "-m", "train"]
        command += ["-a", self.app.app_dir, "-s", self.app.studies, "-r", request]
        return self.loop.training.start_other(self.name, options, command)


def take_over(app: MONAILabelApp, loop: Loop) -> None:
    """Serve an app's tasks by our routes, and listen on loopback unless a host was given."""
    from monailabel.app import app as stock

    trainers = {
        name: task.task if isinstance(task, BiatrialTrain) else _OtherTrainer(name, task, app, loop)
        for name, task in app._trainers.items()
    }
    strategies = {name: Chooser(task, loop) for name, task in app._strategies.items()}
    host = _explicit_host() or application.LOOPBACK
    with plain_errors():
        stock.middleware_stack = application.start(
            loop, host, Tasks(app._infers, trainers, strategies)
        )
    # The launcher's default is every address, and it offers an app no way to change that.
    (config,) = (found for found in gc.get_objects() if type(found) is uvicorn.Config)
    config.host = host
    application.announce(host, config.port, config.is_ssl)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Under the launcher, end with one message, which uvicorn would bury in a traceback."""
    try:
        yield
    except (BiatrialError, OSError) as error:
        if "start_server" not in sys.argv:
            raise
        sys.stderr.write(f"{error}\n")
        os._exit(2)


def _explicit_host() -> str | None:
    parser = ArgumentParser()
    Main().args_start_server(parser)
    parser.set_defaults(host=None)
    host: str | None = parser.parse_known_args()[0].host
    return host
