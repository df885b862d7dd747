"""`/infer/`: running one of the models."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import urllib3
from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.encoders import jsonable_encoder
from fastapi.responses import JSONResponse

from biatrial.server.context import Caller, Options, TheLoop, parse_params
from biatrial.server.protocol.sessions import session_scan
from biatrial.server.tasks.infers import InferParams
from biatrial.server.tasks.registry import TheTasks, declared_options, named
from biatrial.server.uploads import receive_file, receive_scan

router = APIRouter()


@router.post("/infer/{model}")
def infer(
    model: str,
    loop: TheLoop,
    tasks: TheTasks,
    caller: Caller,
    image: str = "",
    session_id: str = "",
    output: Literal["all", "image", "json"] = "all",
    params: Annotated[str | None, Form()] = None,
    file: UploadFile | None = None,
    label: UploadFile | None = None,
) -> Response:
    """Label a scan of the studies folder, of a session, or of this request."""
    task = named(tasks.infers, model, "model")
    request = declared_options(task, parse_params(Options, params).model_dump())
    request |= parse_params(InferParams, params, caller).model_dump(mode="json", exclude_unset=True)
    request |= {"model": model, "result_write_to_file": output != "json"}
    with loop.studies.temporary_folder() as folder:
        if file or session_id:
            lent = receive_scan([file], folder) if file else session_scan(loop, session_id)
            request |= {"image": str(lent.path), "image_name": lent.name}
        else:
            request |= {"image": str(loop.studies.file(loop.studies.get(image))), "image_id": image}
        if label:
            (folder / "label").mkdir()
            current = receive_file(label, folder / "label")
            request |= {"label": str(current.path), "label_name": current.name}
        result, facts = task(request)
    if not isinstance(result, str):
        return JSONResponse(jsonable_encoder(facts))
    try:
        return _reply(Path(result), facts if output == "all" else None)
    finally:
        if result not in (request["image"], request.get("label")):
            Path(result).unlink()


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
