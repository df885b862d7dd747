"""Which scan the viewer opens next for a person."""

from biatrial.annotation.access import Access
from biatrial.annotation.loop import Loop
from biatrial.annotation.strategies import Strategy, choose
from biatrial.annotation.worklist import Choice, State


def next_for(loop: Loop, user: str, access: Access, after: str | None = None) -> Choice | None:
    """The scan that they hold, one returned to them, a new one, or at last a second reading.

    `after` is the scan that they are leaving. Others that they hold are then passed over too.
    """
    statuses = [s for s in loop.worklist.all() if access.sees_labels(s.scan) and s.scan.id != after]
    held = [s.scan for s in statuses if s.state is State.TAKEN and s.scan.taken_by == user]
    if held and after is None:
        return Choice(max(held, key=lambda scan: scan.held_until).id, "you have it already")
    for status in statuses:
        if status.state is State.RETURNED and status.revision and status.revision.author == user:
            return Choice(status.scan.id, "a reviewer has returned it")
    leased = loop.worklist.lease_next(
        lambda: choose(loop.worklist.all(), Strategy.RECOMMENDED, access, after), user
    )
    loop.wake()
    if leased:
        return Choice(leased[0].scan.id, leased[1])
    again = [scan.id for scan in loop.rereading.due(user) if scan.id != after]
    return Choice(again[0], "it is to be read again") if again else None
