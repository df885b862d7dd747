"""Our ways to choose the next scan, as MONAI Label's `Strategy`."""

from typing import Any

from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.strategy import Strategy

from biatrial.server.tasks.strategies import Choosing


class BiatrialStrategy(Strategy):  # type: ignore[misc]
    """It only chooses. The app leases the scan, whichever strategy chose it."""

    def __init__(self, task: Choosing) -> None:
        super().__init__(task.info()["description"])
        self._task = task

    def info(self) -> dict[str, Any]:
        """For clients."""
        return self._task.info()

    def __call__(self, request: dict[str, Any], datastore: Datastore) -> dict[str, Any] | None:
        """The best waiting scan, and why."""
        return self._task(request)
