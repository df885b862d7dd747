"""One description of the atria: each is a body with named openings, and each opening is a plane."""

from enum import IntEnum, StrEnum
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import AfterValidator, Field, PositiveFloat

from biatrial.parsing import Strict
from biatrial.volumes.structures import Atrium

Vector = tuple[float, float, float]
Points = NDArray[np.float64]


class Part(IntEnum):
    """The values of a parts map. A common trunk counts as its side's superior vein."""

    LA_BODY = 1
    LEFT_APPENDAGE = 2
    RIGHT_SUPERIOR_VEIN = 3
    RIGHT_INFERIOR_VEIN = 4
    LEFT_SUPERIOR_VEIN = 5
    LEFT_INFERIOR_VEIN = 6
    RA_BODY = 7
    RIGHT_APPENDAGE = 8
    SVC = 9
    IVC = 10

    @property
    def atrium(self) -> Atrium:
        """The side that it belongs to."""
        return Atrium.LA if self < Part.RA_BODY else Atrium.RA


class Opening(StrEnum):
    """Where a body ends: at a valve, a vein's ostium or an appendage's neck."""

    MITRAL_VALVE = "mitral_valve"
    LEFT_APPENDAGE = "left_appendage"
    RIGHT_SUPERIOR_VEIN = "right_superior_vein"
    RIGHT_INFERIOR_VEIN = "right_inferior_vein"
    LEFT_SUPERIOR_VEIN = "left_superior_vein"
    LEFT_INFERIOR_VEIN = "left_inferior_vein"
    TRICUSPID_VALVE = "tricuspid_valve"
    RIGHT_APPENDAGE = "right_appendage"
    SVC = "svc"
    IVC = "ivc"

    @property
    def part(self) -> Part | None:
        """What lies beyond it. Beyond a valve is a ventricle, which is no part of the atria."""
        return Part.__members__.get(self.name)

    @property
    def atrium(self) -> Atrium:
        """The side that it belongs to."""
        if self.part:
            return self.part.atrium
        return Atrium.LA if self is Opening.MITRAL_VALVE else Atrium.RA

    @property
    def is_vein(self) -> bool:
        """Whether it leads to a pulmonary or caval vein."""
        return self.part not in (None, Part.LEFT_APPENDAGE, Part.RIGHT_APPENDAGE)


BODIES = {Atrium.LA: Part.LA_BODY, Atrium.RA: Part.RA_BODY}
VALVES = {Atrium.LA: Opening.MITRAL_VALVE, Atrium.RA: Opening.TRICUSPID_VALVE}


def _of_unit_length(vector: Vector) -> Vector:
    if not (length := float(np.linalg.norm(vector))):
        raise ValueError("a normal needs a direction")
    x, y, z = vector
    return vector if abs(length - 1) < 1e-9 else (x / length, y / length, z / length)


Direction = Annotated[Vector, AfterValidator(_of_unit_length)]


class Plane(Strict):
    """A disc, in RAS millimetres. Its normal points away from the body."""

    centre: Vector
    normal: Direction
    radius_mm: PositiveFloat

    @classmethod
    def at(cls, centre: ArrayLike, normal: ArrayLike, radius_mm: float) -> Self:
        """From arrays."""
        centre, normal = (np.asarray(vector, float).tolist() for vector in (centre, normal))
        return cls.model_validate({"centre": centre, "normal": normal, "radius_mm": radius_mm})

    def height(self, points: ArrayLike) -> NDArray[np.float64]:
        """How far beyond the plane points of shape (..., 3) lie; negative on the body's side."""
        return np.asarray((np.asarray(points) - self.centre) @ self.normal)

    def off_axis(self, points: ArrayLike) -> NDArray[np.float64]:
        """How far each point lies from the line through the centre along the normal."""
        squared = np.square(np.asarray(points) - self.centre).sum(-1) - self.height(points) ** 2
        return np.asarray(np.sqrt(squared.clip(0)))

    def moved(self, mm: float) -> Self:
        """The same disc, farther from the body."""
        return self.at(self.centre + np.multiply(mm, self.normal), self.normal, self.radius_mm)


class Anatomy(Strict):
    """The openings of a label. One that is absent, or outside the scan, has no entry."""

    openings: dict[Opening, Plane] = Field(default_factory=dict)
    #: Where the label of each vein stops.
    ends: dict[Opening, Plane] = Field(default_factory=dict)
    #: A second ostium that counts with a named vein, as a right middle vein's does.
    accessory: dict[Opening, Plane] = Field(default_factory=dict)

    def with_opening(self, opening: Opening, plane: Plane | None) -> Self:
        """This description with an opening put somewhere else or, with None, taken out."""
        if plane:
            return self.model_copy(update={"openings": self.openings | {opening: plane}})
        kept = {field: {k: v for k, v in planes.items() if k != opening} for field, planes in self}
        return self.model_copy(update=kept)
