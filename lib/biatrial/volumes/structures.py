"""The four structures, with the values, names and colours that they have everywhere."""

from enum import Enum, IntEnum

from biatrial.text import normalised_name


class Structure(IntEnum):
    """A labelled part of the atria. Background is 0."""

    RA_WALL = 1
    LA_WALL = 2
    RA_CAVITY = 3
    LA_CAVITY = 4

    @classmethod
    def named(cls, name: str) -> Structure | None:
        """The structure with this title, in any letter case and with any separator."""
        return cls.__members__.get(normalised_name(name).upper().replace(" ", "_"))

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
