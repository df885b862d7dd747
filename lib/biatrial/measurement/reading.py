"""What a scan shows of one atrium, as far as it can support, and why no further."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from biatrial.measurement.blood import BloodPool
from biatrial.measurement.chamber import ASSUMED_WALL_MM, Chamber
from biatrial.measurement.fibrosis import Fibrosis
from biatrial.measurement.gaps import PAIRS, Encirclement, encirclements, scar_excess
from biatrial.measurement.unsupported import UnsupportedError
from biatrial.volumes.origin import Origin
from biatrial.volumes.volume import Scan

_HARDLY_ANY_PERCENT = 1


@dataclass
class Reading:
    """An atrium's intensities. `notes` has the reason for each None, and the doubts."""

    pool: BloodPool | None = None
    fibrosis: Fibrosis | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, chamber: Chamber, scan: Scan | None, iir: float, origin: Origin) -> Self:
        """The scan is on the grid of the chamber's label."""
        if chamber.surface is None:
            return cls(notes=["With no cavity to speak of, it has no shape or enhancement."])
        if scan is None:
            return cls(notes=["Enhancement needs the scan."])
        reading = cls()
        try:
            pool = BloodPool.of(chamber, scan)
            if (offset := pool.offset[pool.mask]).any():
                low, high = (f"{value:.4g}" for value in (offset.min(), offset.max()))
                reading.notes.append(
                    f"Its darkest tissue shows an offset of {low}"
                    f"{'' if low == high else f' to {high}'}, which was subtracted."
                )
            reading.pool = pool
            reading.fibrosis = Fibrosis.of(pool, iir)
        except UnsupportedError as reason:
            reading.notes.append(str(reason))
            return reading
        if not chamber.has_wall:
            reading.notes.append(
                f"For want of a wall, fibrosis is of the {ASSUMED_WALL_MM:g} mm around the cavity."
            )
        if reading.fibrosis.percent < _HARDLY_ANY_PERCENT:
            reading.notes.append("Hardly any wall is enhanced, as also in a scan that is not LGE.")
        if origin is Origin.DRAFT:
            reading.notes.append("Fibrosis is from a draft, whose wall nobody has corrected.")
        return reading

    @cached_property
    def encirclements(self) -> dict[str, Encirclement]:
        """The path around each pair of pulmonary veins."""
        if not self.fibrosis:
            return {}
        chamber = self.fibrosis.chamber
        has_veins = any(vein in chamber.outlets for pair in PAIRS.values() for vein in pair)
        if not (has_veins and (mesh := chamber.mesh)):
            return {}
        ratios, threshold = self.fibrosis.on(mesh), self.fibrosis.threshold
        excess = scar_excess(mesh, ratios, threshold, self.fibrosis.noise)
        return encirclements(chamber, mesh, excess)
