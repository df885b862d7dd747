"""The background worker, which has drafts ready before anybody asks."""

import hashlib
import itertools
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator

from biatrial.errors import BiatrialError
from biatrial.loop.choosing import waiting
from biatrial.loop.worklist import Item, State

_POLL_SECONDS = 5
_FIRST_BY_NAME = 2

logger = logging.getLogger(__name__)


class Worker:
    """Does one chore after another on a thread of its own, and sleeps when there is none."""

    def __init__(self, chores: Callable[[], list[Item]], do: Callable[[Item], None]) -> None:
        self._chores = chores
        self._do = do
        self._alarm = threading.Event()
        self._stopping = False
        self._failed: set[tuple[str, str | None]] = set()
        self._thread = threading.Thread(target=self._run, name="drafting ahead", daemon=True)

    def start(self) -> None:
        """Begin working."""
        self._thread.start()

    def wake(self) -> None:
        """Look for new chores now."""
        self._alarm.set()

    def stop(self) -> None:
        """Finish the present chore, and end."""
        self._stopping = True
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping:
            self._alarm.clear()
            try:
                worked = self._do_one()
            except Exception:
                logger.exception("Drafting ahead failed")
                worked = False
            if not worked:
                self._alarm.wait(_POLL_SECONDS)

    def _do_one(self) -> bool:
        for item in self._chores():
            if (file := (item.scan.id, item.scan.stamp)) not in self._failed:
                try:
                    self._do(item)
                except BiatrialError as error:
                    logger.warning("%s", error)
                    self._failed.add(file)
                return True
        return False


def needing_work(items: list[Item], ahead: int) -> list[Item]:
    """Scans to draft, most urgent first; then those whose label or file must be looked at."""
    free = waiting(items)
    wanted = [item for item in items if item.state is State.TAKEN] + free[:_FIRST_BY_NAME]
    wanted = [*wanted, *itertools.islice(_sample(free), ahead)] if ahead else []
    unchecked = [i for i in items if i.outside_label or (i.revision and i.scan.digest is None)]
    return [item for item in wanted if item.draft is None] + unchecked


def _sample(items: list[Item]) -> Iterator[Item]:
    """A shuffle that stays the same as scans come and go, taking from each site in turn."""
    sites = defaultdict(list)
    for item in sorted(items, key=lambda item: hashlib.sha256(item.scan.id.encode()).digest()):
        sites[item.scan.site].append(item)
    return (item for turn in itertools.zip_longest(*sites.values()) for item in turn if item)
