"""Drafts, the localiser by itself, and the editing tools."""

import shutil
import uuid
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from biatrial.annotation.drafter import warning_about
from biatrial.annotation.loop import Loop
from biatrial.editing import history
from biatrial.editing.history import Points
from biatrial.errors import LabelError, NotFoundError
from biatrial.server.context import Params, parse_params
from biatrial.volumes.files import read_scan, write_volume
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.labels import SCRIBBLES, Imported, import_label, read_own_label
from biatrial.volumes.resample import resample
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap
from biatrial.workspace.records import DEFAULT_SITE

LABEL_NAMES = {structure.title: structure.value for structure in Structure}

Indices = Annotated[tuple[tuple[int, int, int], ...], Field(max_length=1000)]
#: A label, or one of the workspace's files that holds it; and facts about it.
type Result = tuple[LabelMap | Path, dict[str, Any]]


class SegmentId(BaseModel):
    """One of the segments in the label."""

    name: str
    id: int


class InferParams(Params):
    """What a client may send to any task. Our labels are always uint8 and compressed."""

    result_extension: Literal[".nii.gz", ".nii", ".nrrd", ".seg.nrrd"] | None = None
    result_dtype: str | None = Field(None, pattern=r"^[a-z]+\d*$")
    result_compress: bool = False
    label_info: tuple[SegmentId, ...] = ()
    selected_label_name: str | None = None
    #: Clicks, as voxel indices of the scan. They may also be scribbled segments in the label.
    foreground: Indices = ()
    background: Indices = ()


@dataclass(frozen=True)
class Request:
    """MONAI Label's request, parsed."""

    params: InferParams
    image: Path
    #: What messages call the image, and the label.
    image_name: str
    label_name: str
    #: Set if the image is one of the studies.
    image_id: str | None
    label: Path | None

    @classmethod
    def of(cls, request: dict[str, Any]) -> Self:
        """From its dictionary."""
        image, label = Path(request["image"]), request.get("label") and Path(request["label"])
        return cls(
            parse_params(InferParams, request),
            image,
            request.get("image_name", image.name),
            request.get("label_name", label.name if label else ""),
            request.get("image_id"),
            label or None,
        )


class Inference(ABC):
    """What our tasks share."""

    type: ClassVar[str]
    description: ClassVar[str]
    labels: ClassVar[list[str]] = list(LABEL_NAMES)

    def __init__(self, loop: Loop) -> None:
        self._loop = loop

    def info(self) -> dict[str, Any]:
        """For clients."""
        described = {"type": self.type, "labels": self.labels, "description": self.description}
        return described | {"dimension": 3, "config": {}}

    def is_valid(self) -> bool:
        """There is always a model."""
        return True

    def __call__(self, request: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        """A new file with the label, by default in the scan's format; and facts about it."""
        parsed = Request.of(request)
        result, facts = self.run(parsed)
        if not request.get("result_write_to_file", True):
            return None, facts
        own = ".nii.gz" if ".nii" in parsed.image.name.lower() else ".nrrd"
        suffix = parsed.params.result_extension or own
        path = self._loop.studies.scratch / f"{uuid.uuid4().hex}{suffix}"
        if isinstance(result, Path) and suffix == ".nii.gz":
            shutil.copyfile(result, path)
        else:
            label = read_own_label(result) if isinstance(result, Path) else result
            write_volume(label, path, like=parsed.image)
        return str(path), facts

    @abstractmethod
    def run(self, request: Request) -> Result:
        """The task's own work."""


class Segmentation(Inference):
    """The draft."""

    type = "segmentation"
    description = "Drafts the walls and cavities of both atria"

    def run(self, request: Request) -> Result:
        """A stored scan's draft is noted as what its person has."""
        if request.image_id is None:
            scan = read_scan(request.image, request.image_name)
            with self._loop.drafter.segmenter() as segmenter:
                made = segmenter.draft(scan)
            warning = warning_about(made.warning, scan)
            return made.label, {"label_names": LABEL_NAMES, "notes": [warning] if warning else []}
        draft, file = self._loop.clients.draft(request.image_id, request.params.user)
        status = self._loop.worklist.one(request.image_id)
        notes = status.notes
        if status.revision:
            author = status.revision.author
            notes.append(f"This is a new draft. {author} has already labelled the scan.")
        return file, {"label_names": LABEL_NAMES, "origin": draft.origin, "notes": notes}


class Localisation(Inference):
    """The first stage."""

    type = "others"  # viewers do not list it: its mask would be painted over a person's label
    description = "A coarse mask of both atria, and the region around them"
    labels: ClassVar[list[str]] = ["atria"]

    def run(self, request: Request) -> Result:
        """The centre and the region are voxel indices."""
        studies = self._loop.studies
        record = studies.get(request.image_id) if request.image_id else None
        scan = studies.read(record) if record else read_scan(request.image, request.image_name)
        with self._loop.drafter.segmenter(record.site if record else DEFAULT_SITE) as segmenter:
            location = segmenter.locate(scan)
        atria, box = location.atria, scan.grid.box_around(location.region.corners)
        return resample(atria.with_voxels(atria.voxels.clip(max=1)), scan.grid), {
            "label_names": {"atria": 1},
            "centre": scan.grid.to_indices(atria.centre()).round().astype(int).tolist(),
            "region": [[part.start, part.stop] for part in box],
        }


class Refinement(Inference):
    """Refine. `scribbles` is the one type for which Slicer sends the current label."""

    type = "scribbles"
    description = "Correct a few slices, and the others follow"
    refines = True

    def run(self, request: Request) -> Result:
        """Slicer wants a mask of the one segment that it will replace."""
        params = request.params
        if request.image_id is None:
            raise NotFoundError("This model corrects a scan of the studies. Upload the scan first.")
        if request.label is None:
            raise LabelError(
                "This model corrects a label. Send the current one as the file `label`."
            )
        selected = Structure.named(params.selected_label_name or "")
        if params.selected_label_name and not selected:
            raise LabelError(
                f"{params.selected_label_name!r} is not a structure. Select one of the four."
            )
        names = {segment.id: segment.name for segment in params.label_info}
        imported = import_label(request.label, request.label_name, Scheme.FOUR_CLASS, names)
        order = list(filter(None, (Structure.named(segment.name) for segment in params.label_info)))
        marks = self._marks(params, request.image_id, imported)
        sent = history.Request(imported.label, selected, marks, order)
        edited = self._loop.clients.edit(request.image_id, params.user, sent, self.refines)
        if selected is None:
            return edited, {"label_names": LABEL_NAMES}
        mask = edited.with_voxels((edited.voxels == selected).view(np.uint8))
        return mask, {"label_names": {selected.title: 1}}

    def _marks(self, params: InferParams, scan_id: str, sent: Imported) -> tuple[Points, Points]:
        """The world positions that are the selected structure, and those that are not."""
        scan = self._loop.studies.get(scan_id).blank.grid

        def places(indices: Indices, segment: str) -> Points:
            box = bounding_box(scribbled := sent.segment(segment))
            strokes = sent.label.grid.cropped(box).to_world(np.argwhere(scribbled[box]))
            return np.concatenate([scan.to_world(np.reshape(indices, (-1, 3))), strokes])

        return places(params.foreground, SCRIBBLES[0]), places(params.background, SCRIBBLES[1])


class Clicks(Refinement):
    """Push."""

    description = "Scribble where the selected structure is or is not, and it is redone in 3D"
    refines = False


INFERS: dict[str, type[Inference]] = {
    "biatrial": Segmentation,
    "biatrial_localize": Localisation,
    "biatrial_refine": Refinement,
    "biatrial_click": Clicks,
}
