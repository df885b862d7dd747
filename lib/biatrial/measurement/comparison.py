"""One patient before and after ablation: the new scar, and the fibrosis that it left alone."""

from dataclasses import dataclass, field

import numpy as np
from scipy import spatial

from biatrial.measurement.measurement import Measurement
from biatrial.measurement.meshes import Mesh
from biatrial.measurement.registration import registered
from biatrial.volumes.structures import Atrium

# Within this, two surfaces are at the same place.
_MATCHED_MM = 5
_LEAST_MATCHED_SHARE = 0.8
_SLIVER_MM = 2.5


@dataclass
class Change:
    """One atrium's, on the later body's surface. A None has its reason in `notes`."""

    #: Enhanced afterwards, and not before.
    new_scar_cm2: float | None = None
    new_scar_percent: float | None = None
    #: Enhanced before.
    baseline_fibrosis_cm2: float | None = None
    baseline_fibrosis_percent: float | None = None
    #: Enhanced before, and not under dense scar afterwards.
    residual_fibrosis_cm2: float | None = None
    residual_fibrosis_percent: float | None = None
    #: The mean distance between the surfaces once they are registered.
    registration_error_mm: float | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    """By atrium: "LA", then "RA"."""

    changes: dict[str, Change]
    #: The later surfaces, with both scans' ratios and what changed.
    meshes: dict[str, Mesh]


def compared(before: Measurement, after: Measurement) -> Comparison:
    """Register each atrium's two surfaces, and compare their walls."""
    results = {atrium.name: _change(before, after, atrium) for atrium in after.chambers}
    return Comparison(
        {name: change for name, (change, _) in results.items()},
        {name: mesh for name, (_, mesh) in results.items() if mesh},
    )


def _change(before: Measurement, after: Measurement, atrium: Atrium) -> tuple[Change, Mesh | None]:
    notes = [
        f"{when}: {note}"
        for when, each in (("Before", before), ("After", after))
        for note in each.readings[atrium].notes
    ]
    early, late = before.readings[atrium].fibrosis, after.readings[atrium].fibrosis
    if not (early and late and (old := early.chamber.mesh) and (new := late.chamber.mesh)):
        return Change(notes=notes), None

    moved = registered(old, new)
    away, nearest = spatial.KDTree(moved.vertices).query(new.vertices)
    across = abs(((moved.vertices[nearest] - new.vertices) * new.normals).sum(1))
    body = new.areas * late.chamber.body_on(new)
    areas = body * (away < _MATCHED_MM)
    if areas.sum() <= _LEAST_MATCHED_SHARE * body.sum():
        notes.append("The two surfaces do not match. Check that both labels hold the whole atrium.")
        return Change(notes=notes), None

    was, now = early.on(old)[nearest], late.on(new)
    baseline = was > early.threshold
    fresh = (now > late.threshold) & ~baseline
    # A sliver along old fibrosis is that fibrosis itself, a little out of register.
    clear = fresh & (new.distance_to(baseline, _SLIVER_MM) > _SLIVER_MM)
    regions = {
        "new_scar": fresh & np.isfinite(new.distance_to(clear, 2 * _SLIVER_MM)),
        "baseline_fibrosis": baseline,
        "residual_fibrosis": baseline & (now <= after.thresholds.dense_iir),
    }
    change = Change(registration_error_mm=float(np.average(across, weights=areas)), notes=notes)
    for name, region in regions.items():
        setattr(change, f"{name}_cm2", float(areas[region].sum() / 100))
        setattr(change, f"{name}_percent", float(100 * np.average(region, weights=areas)))
    values = {name: 1.0 * (region & (areas > 0)) for name, region in regions.items()}
    return change, Mesh(new, {"iir_before": was, "iir_after": now} | values)
