"""Label schemes: what the values in a label file mean."""

from enum import StrEnum

from biatrial.errors import BiatrialError
from biatrial.volumes.structures import WALLS, Structure


class UnknownSchemeError(BiatrialError, ValueError):
    """Enums and pydantic expect a `ValueError`."""


class Scheme(StrEnum):
    """A way of numbering the structures."""

    #: 1 RA wall, 2 LA wall, 3 RA cavity, 4 LA cavity.
    FOUR_CLASS = "four-class"
    #: 1 either wall, 2 RA cavity, 3 LA cavity.
    THREE_CLASS = "three-class"
    #: Any value but 0 is the LA cavity.
    LEFT_ATRIUM = "left-atrium"

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise UnknownSchemeError(f"There is no scheme {value!r}. Choose {', '.join(cls)}.")

    @property
    def classes(self) -> dict[str, tuple[Structure, ...]]:
        """The scheme's class names in value order, each with the structures that it merges."""
        single: dict[str, tuple[Structure, ...]] = {s.title: (s,) for s in Structure}
        match self:
            case Scheme.FOUR_CLASS:
                return single
            case Scheme.THREE_CLASS:
                return {"wall": WALLS} | {name: single[name] for name in ("RA cavity", "LA cavity")}
            case Scheme.LEFT_ATRIUM:
                return {"LA cavity": single["LA cavity"]}
