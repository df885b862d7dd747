"""Measures in words, for a terminal and for the report."""

from collections.abc import Mapping
from typing import Any

from biatrial.measurement.measurement import Measurement

#: Each measure's title, and whether cutting an atrium off makes it a lower bound.
ROWS = {
    "body_ml": ("Body volume, ml", True),
    "body_left_right_mm": ("Body, left to right, mm", True),
    "body_anterior_posterior_mm": ("Body, anterior to posterior, mm", True),
    "body_superior_inferior_mm": ("Body, superior to inferior, mm", True),
    "body_longest_diameter_mm": ("Body, longest diameter, mm", True),
    "body_surface_cm2": ("Body surface, cm²", True),
    "body_sphericity": ("Body sphericity, %", False),
    "cavity_ml": ("Cavity volume, ml", True),
    "wall_ml": ("Wall volume, ml", True),
    "left_right_mm": ("Left to right, mm", True),
    "anterior_posterior_mm": ("Anterior to posterior, mm", True),
    "superior_inferior_mm": ("Superior to inferior, mm", True),
    "longest_diameter_mm": ("Longest diameter, mm", True),
    "surface_cm2": ("Cavity surface, cm²", True),
    "sphericity": ("Sphericity, %", False),
    "wall_thickness_mm": ("Wall thickness, median, mm", False),
    "wall_thickness_q1_mm": ("Wall thickness, lower quartile, mm", False),
    "wall_thickness_q3_mm": ("Wall thickness, upper quartile, mm", False),
}

_HEADLINE = {
    "fibrosis_percent": "Fibrosis, % of the body's wall",
    "fibrosis_low_percent": "  at least",
    "fibrosis_high_percent": "  at most",
    "scar_cm2": "Scar area, cm²",
    "blood_mean": "Blood, mean",
    "blood_sd": "Blood, SD",
    "snr": "SNR",
}
_CHANGE = {
    "new_scar_cm2": "New scar, cm²",
    "new_scar_percent": "New scar, % of the body",
    "baseline_fibrosis_cm2": "Baseline fibrosis, cm²",
    "baseline_fibrosis_percent": "Baseline fibrosis, % of the body",
    "residual_fibrosis_cm2": "Residual fibrosis, cm²",
    "residual_fibrosis_percent": "Residual fibrosis, % of the body",
    "registration_error_mm": "Registration error, mm",
}


def as_text(measurement: Measurement) -> str:
    """The report's numbers."""
    measures = measurement.measures
    titles = _HEADLINE | {key: title for key, (title, _) in ROWS.items()}
    lines = _table(f"Label: {measurement.origin}", titles, measurement.as_json())
    for name, each in measures.items():
        lines += [
            f"{name} {side} veins: gaps {gaps.count}, {gaps.length_mm:.1f} mm in all, "
            f"relative measure {gaps.relative:.2f}"
            for side, gaps in (each.gaps or {}).items()
            if gaps
        ]
        lines += [
            f"{name} by {preset}: {percent:.1f}% above {level}"
            for preset, percents in each.presets.items()
            for level, percent in (percents or {}).items()
        ]
        lines += [
            f"{name} whole wall, uncorrected: {share.percent:.1f}% above {share.criterion}"
            for share in each.enhancement
        ]
        lines += [f"{name}: {note}" for note in each.notes]
    return "\n".join(lines)


def changes_as_text(changes: Mapping[str, Mapping[str, Any]]) -> str:
    """A comparison's numbers."""
    notes = [f"{name}: {note}" for name, change in changes.items() for note in change["notes"]]
    return "\n".join(_table("", _CHANGE, changes) + notes)


def _table(
    corner: str, titles: Mapping[str, str], columns: Mapping[str, Mapping[str, Any]]
) -> list[str]:
    lines = [f"{corner:<36}" + "".join(f"{name:>9}" for name in columns)]
    for key, title in titles.items():
        values = (each[key] for each in columns.values())
        cells = ("-" if value is None else f"{value:.1f}" for value in values)
        lines.append(f"{title:<36}" + "".join(f"{cell:>9}" for cell in cells))
    return lines
