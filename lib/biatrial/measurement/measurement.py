"""The numbers for both atria of one scan."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from biatrial.anatomy.description import Anatomy
from biatrial.anatomy.openings import describe
from biatrial.anatomy.parts import parts_of
from biatrial.errors import BiatrialError
from biatrial.measurement.chamber import Chamber
from biatrial.measurement.draft import Draft
from biatrial.measurement.enhancement import Share, shares
from biatrial.measurement.gaps import PAIRS, Gaps
from biatrial.measurement.presets import Percents, applies, percents_by
from biatrial.measurement.reading import Reading
from biatrial.measurement.surface import Surface
from biatrial.measurement.thresholds import Thresholds
from biatrial.measurement.unsupported import UnsupportedError
from biatrial.volumes.files import read_scan, stem_of
from biatrial.volumes.finding import name_of
from biatrial.volumes.grid import Grid
from biatrial.volumes.labels import import_label
from biatrial.volumes.origin import Origin
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Atrium
from biatrial.volumes.volume import LabelMap, Scan, Volume

# Below this SNR, noise alone lifts one voxel of blood in 40 above a ratio of 1.2.
_NOISY_SNR = 10
_STEPS_PER_MM = 256


@dataclass
class Measures:
    """One atrium's. A value that cannot be measured is None, and `notes` says why."""

    #: The headline figure, and its interval.
    fibrosis_percent: float | None = None
    fibrosis_low_percent: float | None = None
    fibrosis_high_percent: float | None = None
    scar_cm2: float | None = None
    #: The Gaussian that the wall was averaged by.
    averaging_mm: float | None = None
    #: In the scan's own units. The SD is about the shading.
    blood_mean: float | None = None
    blood_sd: float | None = None
    snr: float | None = None
    #: Without the veins and the appendage.
    body_ml: float | None = None
    body_left_right_mm: float | None = None
    body_anterior_posterior_mm: float | None = None
    body_superior_inferior_mm: float | None = None
    body_longest_diameter_mm: float | None = None
    body_surface_cm2: float | None = None
    body_sphericity: float | None = None
    #: With whatever veins and appendage the label has.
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
    #: Whose label it is.
    label: Origin = Origin.UNKNOWN
    #: Around the "right" and the "left" pair of veins, for the LA alone.
    gaps: dict[str, Gaps | None] | None = None
    presets: dict[str, Percents | None] = field(default_factory=dict)
    enhancement: list[Share] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Measurement:
    """A label, and its scan if there is one, ready to be measured."""

    name: str
    origin: Origin
    thresholds: Thresholds
    #: The grid that they came on, before they were turned to LPS.
    grid: Grid
    scan: Scan | None
    chambers: dict[Atrium, Chamber]
    #: Whether the wall was drawn, or else made from the cavity at a set width.
    wall_drawn: bool
    #: Which revision or draft the label is, where a workspace knows.
    source: str | None = None
    #: Why the label should not be trusted.
    doubt: str | None = None

    @classmethod
    def of(
        cls,
        name: str,
        scan: Scan | None,
        label: LabelMap,
        origin: Origin,
        thresholds: Thresholds,
        *,
        anatomy: Anatomy | None = None,
        wall_drawn: bool = True,
    ) -> Self:
        """From volumes.

        Args:
            name: what reports and files call the scan.
            scan: None for shape alone.
            label: it may be a cropped or reoriented part of the scan's grid.
            origin: whose work the label is.
            thresholds: what counts as enhanced.
            anatomy: the label's openings, if they are stored. Otherwise they are found.
            wall_drawn: False for a correction whose wall was generated, as a draft's is.
        """
        grid = (scan or label).grid
        scan = _upright(scan) if scan else None
        label = label.placed_on(scan.grid) if scan else _upright(label)
        anatomy = anatomy or describe(label)
        parts = parts_of(label, anatomy)
        chambers = {side: Chamber(label, side, anatomy, parts) for side in (Atrium.LA, Atrium.RA)}
        wall_drawn &= origin is not Origin.DRAFT
        return cls(name, origin, thresholds, grid, scan, chambers, wall_drawn)

    @classmethod
    def read(
        cls,
        scan: Path | None,
        label: Path | LabelMap,
        scheme: Scheme | None,
        thresholds: Thresholds,
    ) -> Self:
        """From files. A label that biatrial made is four-class, and says whose it is."""
        named = scan or label
        name = name_of(named) if isinstance(named, Path) else stem_of(named.name)
        volume = read_scan(scan) if scan else None
        if isinstance(label, LabelMap):
            origin = Origin.DRAFT if isinstance(label, Draft) else Origin.UNKNOWN
        else:
            imported = import_label(label, label.name, scheme)
            label, origin = imported.label, imported.origin
        return cls.of(name, volume, label, origin, thresholds)

    @cached_property
    def readings(self) -> dict[Atrium, Reading]:
        """What the scan shows of each atrium."""

        def read(chamber: Chamber) -> Reading:
            return Reading.of(chamber, self.scan, self.thresholds.iir, self.origin)

        with ThreadPoolExecutor() as threads:
            return dict(zip(self.chambers, threads.map(read, self.chambers.values()), strict=True))

    @cached_property
    def measures(self) -> dict[str, Measures]:
        """By atrium: "LA", then "RA"."""
        readings = self.readings
        with ThreadPoolExecutor() as threads:
            found = threads.map(self._measures, readings)
            return {atrium.name: each for atrium, each in zip(readings, found, strict=True)}

    def prepare_meshes(self) -> None:
        """Remesh both atria while the other measures are taken."""
        with ThreadPoolExecutor() as threads:
            left, _ = [threads.submit(getattr, each, "mesh") for each in self.chambers.values()]
            _ = self.readings
            left.result()  # the gaps are sought on it
            _ = self.measures

    def as_json(self) -> dict[str, dict[str, Any]]:
        """The measures as plain dictionaries."""
        return {name: asdict(measures) for name, measures in self.measures.items()}

    def scar(self) -> LabelMap:
        """The voxels that `fibrosis_percent` counts, each with its wall's value.

        Raises:
            BiatrialError: if neither atrium has that figure.
        """
        label = self.chambers[Atrium.LA].label
        voxels = np.zeros_like(label.voxels)
        if not (found := [each.fibrosis for each in self.readings.values() if each.fibrosis]):
            reasons = " ".join(self.readings[Atrium.LA].notes)
            raise BiatrialError(f"{self.name}: there is no scar to write. {reasons}")
        for fibrosis in found:
            voxels[fibrosis.chamber.box][fibrosis.mask] = fibrosis.chamber.atrium.wall
        return label.with_voxels(voxels).placed_on(self.grid)

    def _measures(self, atrium: Atrium) -> Measures:
        chamber, label = self.chambers[atrium], self.chambers[atrium].label
        found = Measures(
            body_ml=float(chamber.body.sum() * label.grid.voxel_ml) or None,
            cavity_ml=label.volume_ml(atrium.cavity) or None,
            wall_ml=label.volume_ml(atrium.wall) or None,
            cut_off=label.is_cut_off(atrium.cavity),
            label=self.origin,
            gaps=dict.fromkeys(PAIRS) if atrium is Atrium.LA else None,
            notes=[f"The label has no {s.title}." for s in atrium.value if s in label.missing],
        )
        if self.doubt:
            found.notes.insert(0, self.doubt)
        if found.cut_off:
            found.notes.append("The edge of the scan cuts it off, so its sizes are lower bounds.")
        if surface := chamber.surface:
            _add_shape(found, surface, "")
            if chamber.body_surface:
                _add_shape(found, chamber.body_surface, "body_")
            self._add_thickness(found, chamber, surface)
        found.notes += self.readings[atrium].notes
        self._add_fibrosis(found, self.readings[atrium])
        self._add_uncorrected(found, atrium)
        return found

    def _add_thickness(self, found: Measures, chamber: Chamber, surface: Surface) -> None:
        if not found.wall_ml:
            return
        if not self.wall_drawn:
            found.notes.append("Its wall was generated rather than drawn, so it has no thickness.")
        elif len(walled := np.flatnonzero(chamber.thickness_mm)):
            order = walled[chamber.thickness_mm[walled].argsort()]
            covered = surface.areas[order].cumsum() / surface.areas[order].sum()
            quartiles = np.interp((0.25, 0.5, 0.75), covered, chamber.thickness_mm[order]).tolist()
            found.wall_thickness_q1_mm, found.wall_thickness_mm, found.wall_thickness_q3_mm = (
                quartiles
            )
        else:
            found.notes.append("Its wall does not lie on its cavity, so it has no thickness.")

    @staticmethod
    def _add_fibrosis(found: Measures, reading: Reading) -> None:
        if pool := reading.pool:
            found.blood_mean, found.blood_sd, found.snr = pool.mean, pool.noise, pool.snr
        if not ((fibrosis := reading.fibrosis) and (surface := fibrosis.chamber.surface)):
            return
        found.fibrosis_percent, found.scar_cm2 = fibrosis.percent, fibrosis.area_cm2(surface)
        found.averaging_mm = fibrosis.averaging_mm
        found.fibrosis_low_percent, found.fibrosis_high_percent = fibrosis.interval
        if found.cut_off:
            found.notes.append("Its fibrosis is of the part that is in the scan.")
        if found.gaps is not None:
            found.gaps |= {side: path.gaps for side, path in reading.encirclements.items()}
            found.notes += [
                f"The label shows no {side} vein to go around, so there are no gaps to measure."
                for side, gaps in found.gaps.items()
                if gaps is None
            ]

    def _add_uncorrected(self, found: Measures, atrium: Atrium) -> None:
        pools = {side: each.pool for side, each in self.readings.items() if each.pool}
        asked = [name for name in self.thresholds.presets if applies(name, atrium)]
        found.presets = dict.fromkeys(asked)
        if not (pool := pools.get(atrium)):
            return
        found.enhancement = shares(pool, self.thresholds, self.origin)
        for preset in asked:
            try:
                found.presets[preset] = percents_by(preset, atrium, pools)
            except UnsupportedError as reason:
                found.notes.append(str(reason))
        if pool.snr and pool.snr < _NOISY_SNR:
            found.notes.append(
                f"At an SNR of {pool.snr:.1f}, noise inflates the uncorrected percentages."
            )


def _upright[V: Volume](volume: V) -> V:
    """In LPS, less its header's rounding error, which would be enough to change a remeshing."""
    turned = volume.reoriented("LPS")
    affine = turned.affine.copy()
    affine[:3, 3] = np.round(affine[:3, 3] * _STEPS_PER_MM) / _STEPS_PER_MM
    return replace(turned, affine=affine)


def _add_shape(found: Measures, surface: Surface, prefix: str) -> None:
    across, deep, high = np.ptp(surface.vertices, axis=0).tolist()
    for key, value in {
        "left_right_mm": across,
        "anterior_posterior_mm": deep,
        "superior_inferior_mm": high,
        "longest_diameter_mm": surface.longest_diameter_mm(),
        "surface_cm2": float(surface.areas.sum() / 100),
        "sphericity": surface.sphericity(),
    }.items():
        setattr(found, prefix + key, value)
