"""The numbers for both atria of one scan."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from biatrial.measurement.chamber import Chamber
from biatrial.measurement.enhancement import Enhancement, Share, Thresholds
from biatrial.volumes.files import read_scan, stem_of
from biatrial.volumes.labels import read_label
from biatrial.volumes.origin import Origin, origin_of
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap, Scan


@dataclass
class Measures:
    """One atrium's. A value that cannot be measured is None, and `notes` says why."""

    cavity_ml: float | None = None
    wall_ml: float | None = None
    left_right_mm: float | None = None
    anterior_posterior_mm: float | None = None
    superior_inferior_mm: float | None = None
    longest_diameter_mm: float | None = None
    surface_cm2: float | None = None
    sphericity: float | None = None
    #: The median and the quartiles, over the area that has a wall.
    wall_thickness_mm: float | None = None
    wall_thickness_q1_mm: float | None = None
    wall_thickness_q3_mm: float | None = None
    #: It reaches the edge of the scan, so its sizes are lower bounds.
    cut_off: bool = False
    enhancement: list[Share] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Measurement:
    """A label, and its scan if there is one, ready to be measured."""

    name: str
    origin: Origin
    scan: Scan | None
    chambers: dict[Atrium, Chamber]
    enhancements: dict[Atrium, Enhancement | None]

    @classmethod
    def of(
        cls, name: str, scan: Scan | None, label: LabelMap, origin: Origin, thresholds: Thresholds
    ) -> Self:
        """The label may be a cropped or reoriented part of the scan's grid."""
        scan = scan.reoriented("LPS") if scan else None
        label = label.placed_on(scan.grid) if scan else label.reoriented("LPS")
        chambers = {atrium: Chamber(label, atrium) for atrium in (Atrium.LA, Atrium.RA)}
        enhancements = {
            atrium: Enhancement.of(chamber, scan, thresholds) if scan else None
            for atrium, chamber in chambers.items()
        }
        return cls(name, origin, scan, chambers, enhancements)

    @classmethod
    def read(
        cls, scan: Path | None, label: Path, scheme: Scheme | None, thresholds: Thresholds
    ) -> Self:
        """From files. A label that biatrial wrote is four-class, and says whose work it is."""
        if (origin := origin_of(label)) is not Origin.UNKNOWN:
            scheme = Scheme.FOUR_CLASS
        name = stem_of((scan or label).resolve().name)
        volume = read_scan(scan) if scan else None
        return cls.of(name, volume, read_label(label, scheme), origin, thresholds)

    @cached_property
    def measures(self) -> dict[str, Measures]:
        """By atrium: "LA", then "RA"."""
        return {atrium.name: self._measures(atrium) for atrium in self.chambers}

    def as_json(self) -> dict[str, dict[str, Any]]:
        """The measures as plain dictionaries."""
        return {name: asdict(measures) for name, measures in self.measures.items()}

    def _measures(self, atrium: Atrium) -> Measures:
        chamber, label = self.chambers[atrium], self.chambers[atrium].label
        found = Measures(
            cavity_ml=label.volume_ml(atrium.cavity) or None,
            wall_ml=label.volume_ml(atrium.wall) or None,
            cut_off=label.is_cut_off(atrium.cavity),
            notes=[f"The label has no {s.title}." for s in atrium.value if s in label.missing],
        )
        if found.cut_off:
            found.notes.append("The edge of the scan cuts it off, so its sizes are lower bounds.")
        if (surface := chamber.surface) is None:
            found.notes.append("With no cavity to speak of, it has no shape or enhancement.")
            return found

        extents = np.ptp(surface.vertices, axis=0).tolist()
        found.left_right_mm, found.anterior_posterior_mm, found.superior_inferior_mm = extents
        found.longest_diameter_mm = surface.longest_diameter_mm()
        found.surface_cm2 = float(surface.areas.sum() / 100)
        found.sphericity = surface.sphericity()
        if len(walled := np.flatnonzero(chamber.thickness_mm)):
            order = walled[chamber.thickness_mm[walled].argsort()]
            covered = surface.areas[order].cumsum() / surface.areas[order].sum()
            quartiles = np.interp((0.25, 0.5, 0.75), covered, chamber.thickness_mm[order]).tolist()
            found.wall_thickness_q1_mm, found.wall_thickness_mm, found.wall_thickness_q3_mm = (
                quartiles
            )
        elif found.wall_ml:
            found.notes.append("Its wall does not lie on its cavity, so it has no thickness.")

        if enhancement := self.enhancements[atrium]:
            found.enhancement = enhancement.shares(self.origin)
        elif self.scan is None:
            found.notes.append("Enhancement needs the scan.")
        else:
            found.notes.append("Its blood pool is too small, or not above 0, to judge enhancement.")
        return found
