"""The points that atrialmtk asks for, as far as an atrium's parts give them."""

import numpy as np

from biatrial.anatomy.description import BODIES, Part
from biatrial.measurement.chamber import Chamber
from biatrial.measurement.surface import Indices, Surface
from biatrial.volumes.structures import Atrium


def landmarks_of(
    chamber: Chamber, mesh: Surface, parts: Indices
) -> dict[str, dict[str, int | None]]:
    """The vertex of each point of its two files, in their order; None if it is not known."""
    from_body = mesh.distance_to(parts == BODIES[chamber.atrium])

    def along(part: Part, share: float) -> int | None:
        """The vertex of a part that lies this share of the way from the body to its far end."""
        if not len(own := np.flatnonzero((parts == part) & np.isfinite(from_body))):
            return None
        return int(own[abs(from_body[own] - share * from_body[own].max()).argmin()])

    def nearest(part: Part, other: Part) -> int | None:
        """Where a part meets the body, on the shortest way to another part."""
        if not len(own := np.flatnonzero(parts == part)) or other not in parts:
            return None
        return int(own[mesh.distance_to(parts == other)[own].argmin()])

    def base(appendage: Part) -> int | None:
        """The body's vertex that is nearest to an appendage's tip."""
        if (tip := along(appendage, 1)) is None:
            return None
        from_tip = mesh.distance_to(np.arange(len(parts)) == tip)
        return int(np.where(from_body == 0, from_tip, np.inf).argmin())

    if chamber.atrium is Atrium.LA:
        left, right = Part.LEFT_SUPERIOR_VEIN, Part.RIGHT_SUPERIOR_VEIN
        return {
            "Regions.txt": {
                "RSPV": along(right, 0.5),
                "RIPV": along(Part.RIGHT_INFERIOR_VEIN, 0.5),
                "LIPV": along(Part.LEFT_INFERIOR_VEIN, 0.5),
                "LSPV": along(left, 0.5),
                "appendage tip": along(Part.LEFT_APPENDAGE, 1),
                "appendage base": base(Part.LEFT_APPENDAGE),
            },
            "Landmarks.txt": {
                "lateral wall, behind the appendage": None,
                "septum, at the fossa ovalis": None,
                "LSPV's junction with the roof": nearest(left, right),
                "RSPV's junction with the roof": nearest(right, left),
            },
        }
    return {
        "Regions.txt": {
            "IVC path choice": None,
            "coronary sinus": None,
            "intercaval roof": None,
            "SVC path choice": None,
            "appendage tip": along(Part.RIGHT_APPENDAGE, 1),
            "appendage base": base(Part.RIGHT_APPENDAGE),
        },
        "Landmarks.txt": {
            "SVC underside": None,
            "IVC underside": None,
            "lateral wall": None,
            "septum, at the fossa ovalis": None,
            "SVC's junction with the roof": nearest(Part.SVC, Part.IVC),
            "IVC's junction with the roof": nearest(Part.IVC, Part.SVC),
        },
    }
