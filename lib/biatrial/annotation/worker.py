"""Background work on a thread of its own."""

import logging
import threading
from collections.abc import Callable

_POLL_SECONDS = 5

logger = logging.getLogger(__name__)


class Worker:
    """Takes one step after another, and sleeps whenever a step finds nothing to do."""

    def __init__(self, name: str, step: Callable[[], bool]) -> None:
        self._step = step
        self._alarm = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        """Begin working."""
        self._thread.start()

    def wake(self) -> None:
        """Look for work now."""
        self._alarm.set()

    def stop(self) -> None:
        """Finish the present step, and end."""
        self._stopping = True
        self.wake()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        while not self._stopping:
            self._alarm.clear()
            try:
                worked = self._step()
            except Exception:
                logger.exception("%s failed", self._thread.name)
                worked = False
            if not worked:
                self._alarm.wait(_POLL_SECONDS)
