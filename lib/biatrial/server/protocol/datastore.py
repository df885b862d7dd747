"""`/datastore/`: scans and labels, in and out."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from biatrial.annotation.loop import Loop
from biatrial.annotation.submissions import Receipt
from biatrial.annotation.worklist import ScanStatus
from biatrial.server.context import Caller, Params, TheLoop, name_of, parse_params
from biatrial.server.protocol.inference import LABEL_NAMES
from biatrial.server.uploads import receive_file, receive_scan, scratch
from biatrial.volumes.files import stem_of, suffix_of, write_volume
from biatrial.volumes.labels import import_label
from biatrial.volumes.schemes import Scheme
from biatrial.workspace.scans import ScanRecord

Tag = Literal["final", "original"]

router = APIRouter(prefix="/datastore")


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


def counts(loop: Loop) -> dict[str, int]:
    """How many scans there are, and how many are labelled."""
    statuses = loop.worklist()
    return {"total": len(statuses), "completed": sum(status.labelled for status in statuses)}


def image_info(status: ScanStatus) -> dict[str, Any]:
    """A scan's details. Slicer reuses any cached file of this `name` unless `checksum` differs."""
    scan = status.scan
    info = {
        "name": scan.id + _download_suffix(scan),
        "site": scan.site,
        "state": status.state,
        "notes": status.notes,
    }
    return info | ({"checksum": f"SHA256:{scan.checksum}"} if scan.checksum else {})


def acknowledge(receipt: Receipt, seen: int = 0) -> dict[str, Any]:
    """The reply to a submission."""
    revision = receipt.revision
    return {
        "image": revision.scan,
        "label": revision.scan,
        "revision": revision.number,
        "notes": receipt.told_to(seen),
    }


@router.get("/")
def listing(loop: TheLoop, output: Literal["all", "stats"] = "stats") -> dict[str, Any]:
    """The counts, or every scan with its labels."""
    if output == "stats":
        return counts(loop)

    def entry(status: ScanStatus) -> dict[str, Any]:
        tags = (
            ["final", "original"]
            if status.labelled
            else ["original"] * bool(status.draft and not status.draft.failure)
        )
        return {
            "image": {"ext": _download_suffix(status.scan), "info": image_info(status)},
            "labels": {tag: {"ext": ".nii.gz", "info": _label_info(status)} for tag in tags},
        }

    return {
        "name": "biatrial",
        "objects": {status.scan.id: entry(status) for status in loop.worklist()},
    }


@router.put("/")
@router.put("/image")
def add_image(loop: TheLoop, file: list[UploadFile], image: str = "") -> dict[str, str]:
    """Add a scan to the studies folder."""
    with scratch(loop) as folder:
        scan = receive_scan(file, folder)
        return {"image": loop.workspace.scans.add(stem_of(image or scan.name), scan.path).id}


@router.get("/image")
def download_image(loop: TheLoop, image: str) -> Response:
    """A scan's file; as NRRD if it is stored in several."""
    scans = loop.workspace.scans
    record = scans.get(image)
    if record.is_one_file:
        return FileResponse(scans.file(record), filename=image + _download_suffix(record))
    with scratch(loop) as folder:
        write_volume(scans.read(record), folder / "whole.nrrd")
        return Response((folder / "whole.nrrd").read_bytes(), media_type="application/octet-stream")


@router.get("/image/info")
def describe_image(loop: TheLoop, image: str) -> dict[str, Any]:
    """A scan's details."""
    return image_info(loop.status(image))


@router.put("/label")
def submit(
    loop: TheLoop,
    caller: Caller,
    image: str,
    label: UploadFile,
    tag: Literal["final", ""] = "final",
    params: Annotated[str | None, Form()] = None,
) -> dict[str, Any]:
    """Store a correction as a new revision."""
    given = parse_params(LabelParams, params)
    loop.workspace.scans.get(image)
    with scratch(loop) as folder:
        upload, scheme = receive_file(label, folder), given.scheme or loop.settings.scheme
        imported = import_label(upload.path, upload.name, scheme, given.names)
    receipt = loop.submit(
        image, imported.label, name_of(caller, given.client_id), given.minutes, given.overrule
    )
    if imported.overlaps:
        receipt.notes.append(
            f"{imported.overlaps} voxels lay in two segments. "
            "Walls were kept over cavities, and the LA over the RA."
        )
    return acknowledge(receipt)


@router.get("/label")
def download_label(loop: TheLoop, label: str, tag: Tag = "final") -> FileResponse:
    """The newest correction. With the tag `original`, which Slicer opens by itself, the draft if
    there is no correction: reopening a scan never hides a person's work behind a draft.
    """
    loop.submissions.adopt(loop.workspace.scans.get(label).id)
    workspace = loop.workspace
    if tag == "original" and not loop.status(label).labelled:
        path = workspace.drafts.file(loop.drafter.hand_out(label))
    else:
        path = workspace.revisions.file(workspace.revisions.get(label))
    return FileResponse(path, filename=f"{label}.nii.gz")


@router.get("/label/info")
def describe_label(loop: TheLoop, label: str, tag: Tag = "final") -> dict[str, Any]:
    """A label's details, with the scan's revisions."""
    loop.submissions.adopt(loop.workspace.scans.get(label).id)
    if tag == "final":
        loop.workspace.revisions.get(label)
    return _label_info(loop.status(label)) | {
        "revisions": list(map(asdict, loop.workspace.revisions.of(label)))
    }


def _label_info(status: ScanStatus) -> dict[str, Any]:
    return {"name": f"{status.scan.id}.nii.gz", "params": {"label_names": LABEL_NAMES}}


def _download_suffix(scan: ScanRecord) -> str:
    return (scan.is_one_file and suffix_of(scan.path)) or ".nrrd"
