"""`/infer/`: drafts, the localiser by itself, and the editing tools."""

import json
import shutil
import uuid
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import urllib3
from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import JSONResponse

from biatrial.annotation.drafter import warning_about
from biatrial.annotation.loop import Loop
from biatrial.errors import NotFoundError
from biatrial.server.context import Caller, Params, TheLoop, name_of, parse_params
from biatrial.server.protocol.scribbles import (
    CLICK,
    REFINE,
    ScribbleParams,
    TheScribbles,
    read_request,
)
from biatrial.server.protocol.sessions import session_scan
from biatrial.server.uploads import Received, receive_scan, scratch
from biatrial.volumes.files import read_scan, write_volume
from biatrial.volumes.resample import resample
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan
from biatrial.workspace.scans import DEFAULT_SITE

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
} | {
    name: {
        "type": "scribbles",
        "labels": list(LABEL_NAMES),
        "dimension": 3,
        "description": text,
        "config": {},
    }
    for name, text in {
        REFINE: "Correct a few slices, and the others follow",
        CLICK: "Scribble where the selected structure is or is not, and it is redone in 3D",
    }.items()
}

#: A label, or a file that already holds it in the format asked for.
Result = LabelMap | Path

router = APIRouter()


class InferParams(Params):
    """The label is always uint8 and compressed, which every client reads."""

    result_extension: Literal[".nii.gz", ".nii", ".nrrd", ".seg.nrrd"] | None = None


@router.post("/infer/{model}")
def infer(
    model: str,
    loop: TheLoop,
    caller: Caller,
    scribbles: TheScribbles,
    image: str = "",
    session_id: str = "",
    output: Literal["all", "image", "json"] = "all",
    params: Annotated[str | None, Form()] = None,
    file: UploadFile | None = None,
    label: UploadFile | None = None,
) -> Response:
    """Label a scan of the studies folder, of a session, or of this request."""
    if model not in MODELS:
        raise NotFoundError(f"There is no model {model!r}. Choose {', '.join(MODELS)}.")
    extension = parse_params(InferParams, params).result_extension
    with scratch(loop) as folder:
        lent = receive_scan([file], folder) if file else None
        lent = session_scan(loop, session_id) if session_id and not lent else lent
        source = lent.path if lent else loop.workspace.scans.file(loop.workspace.scans.get(image))
        suffix = extension or (".nii.gz" if ".nii" in source.name.lower() else ".nrrd")
        result: Result
        if model in (REFINE, CLICK):
            given = parse_params(ScribbleParams, params)
            user, grid = name_of(caller, given.client_id), _scan_and_site(loop, image, None)[0].grid
            current, selected, marks = read_request(label, given, grid, folder)
            edited = scribbles.apply(
                image, user, current, selected, marks if model == CLICK else None
            )
            result, facts = _as_selected(edited, selected)
        elif model == "biatrial_localize":
            result, facts = _localise(loop, *_scan_and_site(loop, image, lent))
        elif lent:
            result, facts = _draft_lent(loop, read_scan(lent.path, lent.name))
        else:
            result, facts = _draft_stored(loop, image, suffix)
        if output == "json":
            return JSONResponse(facts)
        path = folder / f"{uuid.uuid4().hex}{suffix}"
        if isinstance(result, Path):
            shutil.copyfile(result, path)
        else:
            write_volume(result, path, like=source)
        return _reply(path, facts if output == "all" else None)


def _as_selected(label: LabelMap, selected: Structure | None) -> tuple[LabelMap, dict[str, Any]]:
    """Slicer wants a mask of the one segment that it will replace."""
    if selected is None:
        return label, {"label_names": LABEL_NAMES}
    mask = label.with_voxels((label.voxels == selected).view(np.uint8))
    return mask, {"label_names": {selected.title: 1}}


def _draft_stored(loop: Loop, scan_id: str, suffix: str) -> tuple[Result, dict[str, Any]]:
    draft = loop.drafter.hand_out(scan_id)
    status = loop.status(scan_id)
    notes = status.notes
    if status.revision and status.labelled:
        notes.append(
            f"This is a new draft. {status.revision.author} has already labelled the scan."
        )
    file = loop.workspace.drafts.file(draft)
    return file if file.name.endswith(suffix) else loop.drafter.label_of(draft), {
        "label_names": LABEL_NAMES,
        "origin": draft.origin,
        "notes": notes,
    }


def _scan_and_site(loop: Loop, scan_id: str, lent: Received | None) -> tuple[Scan, str]:
    if lent:
        return read_scan(lent.path, lent.name), DEFAULT_SITE
    record = loop.workspace.scans.consenting(scan_id)
    return loop.workspace.scans.read(record), record.site


def _draft_lent(loop: Loop, scan: Scan) -> tuple[LabelMap, dict[str, Any]]:
    with loop.drafter.segmenter() as segmenter:
        label = segmenter.segment(scan)
    warning = warning_about(label, scan)
    return label, {"label_names": LABEL_NAMES, "notes": [warning] if warning else []}


def _localise(loop: Loop, scan: Scan, site: str) -> tuple[LabelMap, dict[str, Any]]:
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
