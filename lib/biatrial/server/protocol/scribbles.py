"""The two models of Slicer's type `scribbles`, the one request that carries the current label."""

from pathlib import Path
from typing import Annotated

import numpy as np
from fastapi import Depends, Request, UploadFile
from pydantic import BaseModel, Field

from biatrial.annotation.scribbles import Points, Scribbles
from biatrial.errors import LabelError
from biatrial.server.context import Params
from biatrial.server.uploads import receive_file
from biatrial.volumes.files import read_stored
from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.labels import SCRIBBLES, import_label
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap

REFINE, CLICK = "biatrial_refine", "biatrial_click"

Indices = Annotated[tuple[tuple[int, int, int], ...], Field(max_length=1000)]


class SegmentId(BaseModel):
    """One of the segments in the label."""

    name: str
    id: int


class ScribbleParams(Params):
    """Clicks are scribbled segments in the label, or voxel indices of the scan."""

    label_info: tuple[SegmentId, ...] = ()
    selected_label_name: str | None = None
    foreground: Indices = ()
    background: Indices = ()


def _scribbles(request: Request) -> Scribbles:
    scribbles: Scribbles = request.app.state.scribbles
    return scribbles


TheScribbles = Annotated[Scribbles, Depends(_scribbles)]


def read_request(
    upload: UploadFile | None, params: ScribbleParams, scan: Grid, folder: Path
) -> tuple[LabelMap, Structure | None, tuple[Points, Points]]:
    """The label, the selected structure, and the places that are it and that are not."""
    if upload is None:
        raise LabelError("This model corrects a label. Send the current one as the file `label`.")
    selected = Structure.named(params.selected_label_name or "")
    if params.selected_label_name and not selected:
        raise LabelError(
            f"{params.selected_label_name!r} is not a structure. Select one of the four."
        )
    file = receive_file(upload, folder)
    names = {segment.id: segment.name for segment in params.label_info}
    label = import_label(file.path, file.name, Scheme.FOUR_CLASS, names).label
    stored = read_stored(file.path, file.name, segmentation=True)

    def places(indices: Indices, segment: str) -> Points:
        points = [scan.to_world(np.reshape(indices, (-1, 3)))]
        if values := [value for value, name in names.items() if name == segment]:
            scribbled = stored.layers[..., 0] == values[0]
            box = bounding_box(scribbled)
            points.append(label.grid.cropped(box).to_world(np.argwhere(scribbled[box])))
        return np.concatenate(points)

    return (
        label,
        selected,
        (places(params.foreground, SCRIBBLES[0]), places(params.background, SCRIBBLES[1])),
    )
