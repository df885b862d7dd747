"""Which scans to work on in the background, so that drafts are ready before anybody asks."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator

from biatrial.loop.choosing import waiting
from biatrial.loop.worklist import Item, State

_FIRST_BY_NAME = 2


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
