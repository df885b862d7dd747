"""The four structures, with the values, names and colours that they have everywhere."""

import re
from enum import Enum, IntEnum

from biatrial.text import normalised_name

_NAME = re.compile(
    r"(?P<side>la|ra|(left|right)atri(um|al))((?P<wall>wall)|cavity|endo|bloodpool)?"
)


class Structure(IntEnum):
    """A labelled part of the atria. Background is 0."""

    RA_WALL = 1
    LA_WALL = 2
    RA_CAVITY = 3
    LA_CAVITY = 4

    @classmethod
    def named(cls, name: str) -> Structure | None:
        """The structure that a name means, such as "LA_wall", "RAwall" or "left atrium"."""
        if found := _NAME.fullmatch(normalised_name(name).replace(" ", "")):
            return cls[f"{found['side'][0].upper()}A_{'WALL' if found['wall'] else 'CAVITY'}"]
        return None

    @property
    def title(self) -> str:
        """The name that people and clients see, such as "RA wall"."""
        side, part = self.name.split("_")
        return f"{side} {part.lower()}"

    @property
    def colour(self) -> tuple[int, int, int]:
        """Red, green and blue, from 0 to 255."""
        return ((255, 60, 60), (40, 210, 80), (50, 120, 255), (255, 225, 40))[self - 1]


class Atrium(Enum):
    """One side of the heart."""

    RA = (Structure.RA_WALL, Structure.RA_CAVITY)
    LA = (Structure.LA_WALL, Structure.LA_CAVITY)

    def __init__(self, wall: Structure, cavity: Structure) -> None:
        self.wall = wall
        self.cavity = cavity


WALLS = (Structure.RA_WALL, Structure.LA_WALL)
CAVITIES = (Structure.RA_CAVITY, Structure.LA_CAVITY)
