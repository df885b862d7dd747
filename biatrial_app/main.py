"""What `monailabel start_server --app biatrial_app` loads."""

import os
import sys

from monailabel.interfaces.app import MONAILabelApp

from biatrial.annotation.settings import Settings
from biatrial.errors import BiatrialError
from biatrial_app import launcher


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
        try:
            launcher.take_over(self._studies, Settings.parse(**self._conf))
        except BiatrialError as error:
            sys.stderr.write(f"{error}\n")
            os._exit(2)  # uvicorn would bury the message in a traceback
