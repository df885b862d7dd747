"""Choosing the next scan."""

from typing import Any

from biatrial.annotation.loop import Loop
from biatrial.annotation.strategies import Strategy, choose
from biatrial.server.context import Params, parse_params


class Choosing:
    """One of our strategies."""

    def __init__(self, loop: Loop, strategy: Strategy) -> None:
        self._loop = loop
        self._strategy = strategy

    def info(self) -> dict[str, Any]:
        """For clients."""
        return {"description": self._strategy.description, "config": {}}

    def __call__(self, request: dict[str, Any]) -> dict[str, Any] | None:
        """The best waiting scan, and why."""
        access = self._loop.access_of(parse_params(Params, request).user)
        choice = choose(self._loop.worklist.all(), self._strategy, access)
        return {"id": choice.scan_id, "reason": choice.reason} if choice else None
