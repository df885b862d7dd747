"""Giving scans and sites to people."""

from collections.abc import Collection

from biatrial.errors import ConflictError, NotFoundError
from biatrial.workspace.records import ScanRecord
from biatrial.workspace.users import Role
from biatrial.workspace.workspace import Workspace


def assign(
    workspace: Workspace,
    user: str,
    sites: Collection[str],
    scan_ids: Collection[str],
    only: bool | None = None,
    clear: bool = False,
) -> list[ScanRecord]:
    """Add to a person's share, all of it or nothing, and return the scans that are now in it.

    Args:
        workspace: the team's.
        user: whose.
        sites: whole sites.
        scan_ids: single scans.
        only: whether they may see nothing else; None leaves that as it is.
        clear: whether to begin with an empty share.
    """
    everything, assignments = workspace.scans.all(), workspace.assignments
    known = {scan.site.casefold(): scan.site for scan in everything}
    for site in (site for site in sites if site.casefold() not in known):
        raise NotFoundError(
            f"There is no site {site!r}. The sites are {', '.join(known.values())}."
        )
    if only and {each.name: each.role for each in workspace.users.all()}.get(user) is Role.ADMIN:
        raise ConflictError(f"{user} is an admin, who reads the log and so cannot be limited.")
    scans = [workspace.scans.verified(scan_id) for scan_id in scan_ids]
    with workspace.database.transaction():
        assignments.set_limited(user, assignments.is_limited(user) if only is None else only)
        if clear:
            assignments.clear(user)
        assignments.add(user, sites, scans)
    share = assignments.all().get(user, ())
    return [scan for scan in everything if scan in share]
