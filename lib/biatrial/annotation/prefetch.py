"""Which scans to work on in the background, so that drafts are ready before anybody asks."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator

from biatrial.annotation.strategies import waiting
from biatrial.annotation.worklist import ScanStatus, State

_FIRST_BY_NAME = 2


def needing_work(statuses: list[ScanStatus], ahead: int) -> list[ScanStatus]:
    """Scans to draft, most urgent first; then those whose label or file must be looked at."""
    free = waiting(statuses)
    wanted = [status for status in statuses if status.state is State.TAKEN] + free[:_FIRST_BY_NAME]
    wanted = [*wanted, *itertools.islice(_sample(free), ahead)] if ahead else []
    unchecked = [i for i in statuses if i.outside_label or (i.revision and i.scan.digest is None)]
    return [status for status in wanted if status.draft is None] + unchecked


def _sample(statuses: list[ScanStatus]) -> Iterator[ScanStatus]:
    """A shuffle that stays the same as scans come and go, taking from each site in turn."""
    sites = defaultdict(list)
    for status in sorted(
        statuses, key=lambda status: hashlib.sha256(status.scan.id.encode()).digest()
    ):
        sites[status.scan.site].append(status)
    return (status for turn in itertools.zip_longest(*sites.values()) for status in turn if status)
