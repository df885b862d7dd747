"""`/datastore/`: scans and labels, in and out."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import FileResponse

from biatrial.server.access import TheAccess
from biatrial.server.context import Caller, CallerName, TheLoop, parse_params
from biatrial.server.tasks import datastore
from biatrial.server.uploads import receive_file, receive_scan

Tag = Literal["final", "original"]

router = APIRouter(prefix="/datastore")


@router.get("/")
def listing(
    loop: TheLoop, access: TheAccess, output: Literal["all", "stats"] = "stats"
) -> dict[str, Any]:
    """The counts, or every scan with its labels."""
    statuses = access.shown(loop.worklist.all())
    return datastore.counts(statuses) if output == "stats" else datastore.listing(statuses)


@router.put("/")
@router.put("/image")
def add_image(
    loop: TheLoop,
    user: CallerName,
    file: list[UploadFile],
    image: str = "",
    series: str | None = None,
) -> dict[str, str]:
    """Add a scan to the studies folder. A refusal may list `series` to pick one of."""
    with loop.studies.temporary_folder() as folder:
        scan = receive_scan(file, folder, series)
        return {"image": loop.studies.add(image or scan.name, scan.path, user).id}


@router.get("/image")
def download_image(loop: TheLoop, image: str) -> Response:
    """A scan's file; as NRRD if it is stored in several."""
    scan = loop.studies.get(image)
    if scan.is_one_file:
        name = scan.id + datastore.download_suffix(scan)
        return FileResponse(loop.studies.file(scan), filename=name)
    return Response(loop.studies.as_nrrd(scan), media_type="application/octet-stream")


@router.get("/image/info")
def describe_image(loop: TheLoop, image: str) -> dict[str, Any]:
    """A scan's details."""
    return datastore.download_info(loop, loop.worklist.one(image))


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
    given = parse_params(datastore.LabelParams, params, caller)
    with loop.studies.temporary_folder() as folder:
        upload = receive_file(label, folder)
        return datastore.save_label(loop, image, upload.path, upload.name, given)


@router.get("/label")
def download_label(loop: TheLoop, user: CallerName, label: str, tag: Tag = "final") -> FileResponse:
    """The newest correction. With the tag `original`, which Slicer opens by itself, the draft if
    there is no correction: reopening a scan never hides a person's work behind a draft.
    """
    path = loop.clients.label(label, user, or_draft=tag == "original")
    return FileResponse(path, filename=f"{label}.nii.gz")


@router.get("/label/info")
def describe_label(loop: TheLoop, label: str, tag: Tag = "final") -> dict[str, Any]:
    """A label's details, with the scan's revisions."""
    return datastore.label_info(loop, label, tag)
