"""What `monailabel start_server --app biatrial_app` loads."""

import gc
import os
import sys
from argparse import ArgumentParser

import uvicorn
from monailabel.interfaces.app import MONAILabelApp
from monailabel.main import Main

from biatrial.errors import BiatrialError
from biatrial.loop.settings import Settings
from biatrial_app import server


class BiatrialApp(MONAILabelApp):  # type: ignore[misc]
    """Puts our routes in the place of all the stock ones.

    The stock routes overwrite labels, block one another, take server paths from requests and let
    anybody replace the model. None can be reached, so the base class's datastore and tasks, which
    only they use, are never built.
    """

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self._studies = studies
        self._conf = conf

    def on_init_complete(self) -> None:
        """Called once, in the server's process, before its socket is bound."""
        from monailabel.app import app as stock

        host = _explicit_host() or server.LOOPBACK
        try:
            stock.middleware_stack = server.start(self._studies, Settings.parse(**self._conf), host)
        except BiatrialError as error:
            sys.stderr.write(f"{error}\n")
            os._exit(2)  # uvicorn would bury the message in a traceback
        # The launcher's default is every address, and it offers an app no way to change that.
        (config,) = (found for found in gc.get_objects() if type(found) is uvicorn.Config)
        config.host = host
        server.announce(host, config.port, config.is_ssl)


def _explicit_host() -> str | None:
    parser = ArgumentParser()
    Main().args_start_server(parser)
    parser.set_defaults(host=None)
    host: str | None = parser.parse_known_args()[0].host
    return host
