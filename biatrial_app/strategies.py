"""Our ways to choose the next scan as MONAI Label's `Strategy`, and any `Strategy` as ours."""

from dataclasses import dataclass
from typing import Any

from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.strategy import Strategy

from biatrial.annotation.loop import Loop
from biatrial.server.context import Params, parse_params
from biatrial.server.tasks.strategies import Choosing
from biatrial_app.datastore import BiatrialDatastore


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


@dataclass(frozen=True)
class Chooser:
    """Runs a strategy on the scans that the person who asks may take."""

    strategy: Strategy
    loop: Loop

    def info(self) -> dict[str, Any]:
        """For clients."""
        return self.strategy.info()

    def __call__(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """Its choice."""
        user = parse_params(Params, request).user
        return self.strategy(request, BiatrialDatastore(self.loop, user))
