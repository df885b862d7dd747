"""A team's corrections, for other programs."""

from collections.abc import Iterator
from pathlib import Path

from biatrial.annotation.loop import Loop
from biatrial.annotation.measuring import Inclusion, exclusion
from biatrial.datasets.exporting import Labelled, Layout, export
from biatrial.errors import ConflictError
from biatrial.volumes.finding import may_hold_scans


def export_labels(loop: Loop, out: Path, layout: Layout) -> list[str]:
    """Write each scan with its newest label. Returns what to say, such as what was left out."""
    workspace, notes = loop.workspace, []
    if out.resolve().is_relative_to(workspace.studies) and all(
        map(may_hold_scans, out.resolve().relative_to(workspace.studies).parts)
    ):
        raise ConflictError(
            f"{out}: it is in the studies folder, where its images would be taken for new scans. "
            "Choose a folder elsewhere."
        )

    def cases() -> Iterator[Labelled]:
        for status in loop.training.checked():
            scan, revision = status.scan, status.revision
            if revision is None:
                continue
            if reason := exclusion(scan, revision, status.review, Inclusion()) or scan.error:
                notes.append(f"{scan.id} is left out. {reason}")
                continue
            label = workspace.revisions.read(scan, revision)
            yield Labelled(scan.id, scan.entry, workspace.scans.read(scan), label, revision.origin)

    written = export(cases(), out, layout)
    return [*notes, *written]
