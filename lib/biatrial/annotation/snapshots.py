"""A study frozen under a name: its labels, its table, its models and its settings.

Revisions and model versions never change, so a snapshot names them, and keeps only its numbers.
"""

import json
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from biatrial.annotation.loop import Loop
from biatrial.annotation.measuring import Inclusion, cohort_of
from biatrial.datasets.cohort import by_site
from biatrial.datasets.timepoints import paired_differences
from biatrial.errors import BiatrialError, ConflictError, NotFoundError
from biatrial.measurement.thresholds import Thresholds
from biatrial.storage import atomic, require_vacant
from biatrial.tables import as_csv
from biatrial.version import VERSION

_NAME = re.compile(r"\w[\w .-]{0,63}")


@dataclass(frozen=True)
class Snapshot:
    """A row of the `snapshots` table."""

    name: str
    created: float
    author: str
    settings: str
    enrolled: int


def snapshots_in(loop: Loop) -> list[tuple[Snapshot, str | None]]:
    """Each, oldest first, with how a purge has altered it."""
    database = loop.workspace.database
    counts = dict(
        map(tuple, database.run("SELECT snapshot, count() FROM snapshot_scans GROUP BY 1"))
    )
    found = []
    for snapshot in database.select(Snapshot, "snapshots ORDER BY created"):
        lost = snapshot.enrolled - counts.get(snapshot.name, 0)
        alteration = f"A purge has since taken {lost} of its {snapshot.enrolled} scans."
        found.append((snapshot, alteration if lost else None))
    return found


def take_snapshot(loop: Loop, name: str, author: str) -> None:
    """Freeze the study as it is now."""
    workspace, thresholds = loop.workspace, Thresholds()
    if not _NAME.fullmatch(name):
        raise BiatrialError(f"{name!r} cannot name a snapshot. Use letters, digits and . - _")
    rows = list(cohort_of(loop, thresholds, Inclusion()))
    paired_differences(
        rows
    )  # time points that are unclear must be refused while they can be mended
    scans = {scan.id: scan for scan in workspace.scans.all()}
    settings = {
        "biatrial": VERSION,
        "thresholds": thresholds.model_dump(mode="json"),
        "models": loop.models.by_site(),
    }
    with workspace.database.transaction():
        if name in [snapshot.name for snapshot, _ in snapshots_in(loop)]:
            raise ConflictError(f"There is already a snapshot {name!r}. Choose another name.")
        rows = [row for row in rows if row["id"] in scans]
        snapshot = Snapshot(name, time.time(), author, json.dumps(settings), len(rows))
        workspace.database.insert("snapshots", **vars(snapshot))
        for row in rows:
            scan, label = scans[row["id"]], None
            if number := row.get("revision"):
                label = workspace.revisions.file(scan, workspace.revisions.get(scan, number)).name
            workspace.database.insert(
                "snapshot_scans", snapshot=name, scan=scan.key, label=label, row=json.dumps(row)
            )


def write_snapshot(loop: Loop, name: str, out: Path) -> str | None:
    """Put a snapshot in a new folder, and return how a purge has altered it."""
    workspace = loop.workspace
    found = [each for each in snapshots_in(loop) if each[0].name == name]
    if not found:
        raise NotFoundError(f"There is no snapshot {name!r}. See `biatrial snapshot STUDIES`.")
    ((snapshot, alteration),) = found
    require_vacant(out)
    query = "SELECT scan, label, row FROM snapshot_scans WHERE snapshot = ? ORDER BY rowid"
    stored = workspace.database.run(query, name)
    rows: list[dict[str, Any]] = [json.loads(each["row"]) for each in stored]
    settings = json.loads(snapshot.settings)
    described = vars(snapshot) | {"settings": settings, "altered": alteration}
    with atomic(out) as staged:
        (staged / "labels").mkdir(parents=True)
        for row, (key, label, _) in zip(rows, stored, strict=True):
            if label:
                target = staged / "labels" / f"{row['id']}.nii.gz"
                shutil.copyfile(workspace.scans.folder(key) / label, target)
        tables = {"table": rows, "sites": by_site(rows), "differences": paired_differences(rows)}
        for title, table in tables.items():
            if table:
                (staged / f"{title}.csv").write_bytes(as_csv(table))
        for number in set(settings["models"].values()):
            loop.models.export(number, staged / f"model-{number}")
        (staged / "snapshot.json").write_text(json.dumps(described, indent=2) + "\n")
    return alteration
