"""A site's labelling protocol: the few choices that experts make by convention."""

from typing import Annotated

from pydantic import Field

from biatrial.anatomy.description import Direction
from biatrial.parsing import Strict
from biatrial.volumes.structures import Atrium

SVC_RANGE_MM = (-30, 100)


class Convention(Strict):
    """How one atrium is drawn. Each default follows the networks."""

    #: The wall's thickness within a slice.
    wall_mm: Annotated[float, Field(ge=0, le=8)] | None = None
    #: How much a likely wall counts against a likely cavity. More moves the cavity's edge inward.
    wall_odds: float = Field(1, gt=0, le=10)
    #: How much of what the networks call cavity is wall, at a site whose thick walls lie inward.
    inset_mm: float = Field(0, ge=0, le=8)
    #: How far the valve lies on the atrium's side of where the networks stop.
    valve_mm: float = Field(0, ge=-15, le=15)
    #: The way that the valve usually faces, in RAS.
    valve_normal: Direction | None = None
    #: How far beyond their ostia the veins, or the cavae, are drawn.
    reach_mm: Annotated[float, Field(ge=0, le=60)] | None = None


class Protocol(Strict):
    """How both atria are drawn."""

    RA: Convention = Convention()
    LA: Convention = Convention()
    #: How far above the LA's roof the SVC is drawn at most. Nothing in the image shows its end.
    svc_mm: Annotated[float, Field(ge=SVC_RANGE_MM[0], le=SVC_RANGE_MM[1])] | None = None

    def __getitem__(self, atrium: Atrium) -> Convention:
        return self.RA if atrium is Atrium.RA else self.LA
