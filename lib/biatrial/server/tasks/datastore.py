"""The studies and their labels, in the words of MONAI Label's datastore."""

import hashlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from biatrial.annotation.loop import Loop
from biatrial.annotation.worklist import Choice, ScanStatus
from biatrial.errors import NotFoundError
from biatrial.server.context import Params
from biatrial.server.tasks.infers import LABEL_NAMES
from biatrial.volumes.files import suffix_of
from biatrial.volumes.labels import import_label
from biatrial.volumes.schemes import Scheme
from biatrial.workspace.records import ScanRecord

NAME = "biatrial"
DESCRIPTION = "Walls and cavities of both atria in LGE-MRI"


class SegmentInfo(BaseModel):
    """One of a client's segments."""

    name: str
    idx: int | None = None


class LabelParams(Params):
    """What comes with a submitted label."""

    label_info: tuple[SegmentInfo, ...] = ()
    scheme: Scheme | None = None
    minutes: float | None = Field(None, ge=0, allow_inf_nan=False)
    overrule: bool = False

    @property
    def names(self) -> dict[int, str]:
        """Value n is the n-th segment. Slicer's `idx` also counts segments that it left out, so it
        serves only to tell a background that is listed as value 0.
        """
        listed = [s for s in self.label_info if s.idx or s.name.casefold() != "background"]
        return {value: segment.name for value, segment in enumerate(listed, start=1)}


def counts(statuses: list[ScanStatus]) -> dict[str, int]:
    """How many scans there are, and how many are labelled."""
    return {"total": len(statuses), "completed": sum(status.labelled for status in statuses)}


def listing(statuses: list[ScanStatus]) -> dict[str, Any]:
    """Every scan with its labels."""

    def entry(status: ScanStatus) -> dict[str, Any]:
        label = {"ext": ".nii.gz", "info": _label_info(status.scan.id)}
        return {
            "image": {"ext": download_suffix(status.scan), "info": image_info(status)},
            "labels": dict.fromkeys(tags_of(status), label),
        }

    return {"name": NAME, "objects": {s.scan.id: entry(s) for s in statuses}}


def tags_of(status: ScanStatus) -> list[str]:
    """The labels that can be downloaded. `original` is made when it is asked for."""
    has_none = status.scan.error or (status.draft and status.draft.failure)
    return ["final", "original"] if status.labelled else [] if has_none else ["original"]


def image_info(status: ScanStatus) -> dict[str, Any]:
    """A scan's details. Slicer reuses any cached file of this `name` unless `checksum` differs."""
    scan = status.scan
    info = {
        "name": scan.id + download_suffix(scan),
        "site": scan.site,
        "state": status.state,
        "notes": status.notes,
    }
    return info | (
        {"checksum": f"SHA256:{scan.checksum}"} if scan.verified and scan.checksum else {}
    )


def download_info(loop: Loop, status: ScanStatus) -> dict[str, Any]:
    """`image_info`, with a checksum even if the file to download has first to be made."""
    if status.scan.is_one_file or status.scan.error:
        return image_info(status)
    content = loop.studies.as_nrrd(loop.studies.get(status.scan.id))
    return image_info(status) | {"checksum": f"SHA256:{hashlib.sha256(content).hexdigest()}"}


def label_info(loop: Loop, scan_id: str, tag: str) -> dict[str, Any]:
    """A label's details, with the scan's revisions."""
    revisions = loop.overview.revisions(loop.mirroring.synchronised(scan_id))
    if tag == "final" and not revisions:
        raise NotFoundError(f"{scan_id} has no such label. Submit one first.")
    described = [asdict(revision) | {"scan": scan_id} for revision in revisions]
    return _label_info(scan_id) | {"revisions": described}


def save_label(
    loop: Loop, scan_id: str, path: Path, name: str, params: LabelParams
) -> dict[str, Any]:
    """Store a file as a scan's newest revision, and return the reply."""
    loop.studies.get(scan_id)
    imported = import_label(path, name, params.scheme or loop.settings.scheme, params.names)
    receipt = loop.clients.submit(
        scan_id, params.user, imported.label, params.minutes, params.overrule
    )
    if imported.overlaps:
        receipt.notes.append(
            f"{imported.overlaps} voxels lay in two segments. "
            "Walls were kept over cavities, and the LA over the RA."
        )
    number = receipt.revision.number
    return {"image": scan_id, "label": scan_id, "revision": number, "notes": receipt.notes}


def next_sample(
    loop: Loop, choose: Callable[[], dict[str, Any] | None], user: str
) -> dict[str, Any]:
    """Lease the scan that a strategy chooses. `{}` means that none is left."""
    sample: dict[str, Any] = {}
    access = loop.access_of(user)

    def choice() -> Choice | None:
        nonlocal sample
        sample = choose() or {}
        if not sample.get("id") or not all(map(access.may_take, loop.studies.called(sample["id"]))):
            return None
        return Choice(sample["id"], sample.get("reason", ""))

    if (leased := loop.worklist.lease_next(choice, user)) is None:
        return {}
    loop.wake()
    return sample | download_info(loop, leased[0])


def download_suffix(scan: ScanRecord) -> str:
    """That of its own file; a scan in several files is given as NRRD."""
    return (scan.is_one_file and suffix_of(scan.path)) or ".nrrd"


def _label_info(scan_id: str) -> dict[str, Any]:
    return {"name": f"{scan_id}.nii.gz", "params": {"label_names": LABEL_NAMES}}
