"""`/infer/`: drafts, and the localiser by itself."""

import json
import uuid
from pathlib import Path
from typing import Annotated, Any, Literal

import urllib3
from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import JSONResponse

from biatrial.analysis.plausibility import draft_warning
from biatrial.errors import NotFoundError
from biatrial.loop.service import Loop
from biatrial.volumes.files import read_scan, write_volume
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.scans import DEFAULT_SITE
from biatrial_app.context import Params, TheLoop, parse_params, receive, scratch
from biatrial_app.protocol.sessions import session_scan

LABEL_NAMES = {structure.title: structure.value for structure in Structure}
MODELS = {
    "biatrial": {
        "type": "segmentation",
        "labels": list(LABEL_NAMES),
        "dimension": 3,
        "description": "Drafts the walls and cavities of both atria",
        "config": {},
    },
    # Of a type that viewers do not list: its mask would be painted over a person's label.
    "biatrial_localize": {
        "type": "others",
        "labels": ["atria"],
        "dimension": 3,
        "description": "A coarse mask of both atria, and the region around them",
        "config": {},
    },
}

router = APIRouter()


class InferParams(Params):
    """The label is always uint8 and compressed, which every client reads."""

    result_extension: Literal[".nii.gz", ".nii", ".nrrd", ".seg.nrrd"] | None = None


@router.post("/infer/{model}")
def infer(
    model: str,
    loop: TheLoop,
    image: str = "",
    session_id: str = "",
    output: Literal["all", "image", "json"] = "all",
    params: Annotated[str | None, Form()] = None,
    file: UploadFile | None = None,
) -> Response:
    """Label a scan of the studies folder, of a session, or of this request."""
    if model not in MODELS:
        raise NotFoundError(f"There is no model {model!r}. Choose {' or '.join(MODELS)}.")
    extension = parse_params(InferParams, params).result_extension
    with scratch(loop) as folder:
        if file is not None or session_id:
            (source, name), site = (
                receive(file, folder) if file else session_scan(loop, session_id),
                DEFAULT_SITE,
            )
        else:
            record = loop.workspace.scans.get(image)
            source, name, site = loop.workspace.scans.file(record), record.path, record.site
        suffix = extension or (".nii.gz" if ".nii" in source.name.lower() else ".nrrd")
        result = folder / f"{uuid.uuid4().hex}{suffix}"

        if model == "biatrial_localize":
            label, facts = _localise(loop, source, name, site)
        elif file is not None or session_id:
            label, facts = _draft_upload(loop, source, name)
        else:
            label, facts = _draft_stored(loop, image)
        if output == "json":
            return JSONResponse(facts)
        write_volume(label, result, like=source)
        return _reply(result, facts if output == "all" else None)


def _draft_stored(loop: Loop, scan_id: str) -> tuple[LabelMap, dict[str, Any]]:
    draft = loop.drafter.hand_out(scan_id)
    item = loop.item(scan_id)
    notes = item.notes
    if item.revision and item.labelled:
        notes.append(f"This is a new draft. {item.revision.author} has already labelled the scan.")
    return loop.drafter.label_of(draft), {
        "label_names": LABEL_NAMES,
        "origin": draft.origin,
        "notes": notes,
    }


def _draft_upload(loop: Loop, source: Path, name: str) -> tuple[LabelMap, dict[str, Any]]:
    scan = read_scan(source, name)
    with loop.drafter.segmenter() as segmenter:
        label = segmenter.segment(scan)
    notes = [f"The draft is implausible: {warning}."] if (warning := draft_warning(label)) else []
    return label, {"label_names": LABEL_NAMES, "notes": notes}


def _localise(loop: Loop, source: Path, name: str, site: str) -> tuple[LabelMap, dict[str, Any]]:
    scan = read_scan(source, name)
    with loop.drafter.segmenter(site) as segmenter:
        location = segmenter.locate(scan)
    atria = location.atria
    return resample(atria.with_voxels(atria.voxels.clip(max=1)), scan.grid), {
        "label_names": {"atria": 1},
        "centre": scan.grid.to_indices(atria.centre()).round().astype(int).tolist(),
        "region": [
            [part.start, part.stop] for part in scan.grid.box_around(location.region.corners)
        ],
    }


def _reply(result: Path, facts: dict[str, Any] | None) -> Response:
    """The file alone, or a form with `facts`; whole, since the client cannot read a chunked one."""
    content, kind = result.read_bytes(), "application/octet-stream"
    if facts is None:
        return Response(
            content, 200, {"Content-Disposition": f'attachment; filename="{result.name}"'}, kind
        )
    body, form_kind = urllib3.encode_multipart_formdata(
        {"params": json.dumps(facts), "image": (result.name, content, kind)}
    )
    return Response(body, media_type=form_kind)
