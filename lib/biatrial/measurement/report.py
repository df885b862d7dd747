"""One scan's report: a single HTML file that needs no other, and no network."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from biatrial.evaluation.overlays import overlay_png, slices_through
from biatrial.measurement.enhancement import Enhancement
from biatrial.measurement.measurement import Measurement
from biatrial.measurement.meshes import Mesh, cavity_meshes
from biatrial.version import VERSION
from biatrial.volumes.structures import Atrium, Structure

#: Each measure's title, and whether cutting an atrium off makes it a lower bound.
ROWS = {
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

_OVERLAYS = 6
_RATIO_BINS = np.linspace(0, 2.5, 51)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def report(measurement: Measurement) -> str:
    """The page."""
    label = measurement.chambers[Atrium.LA].label
    pictures = [overlay_png(measurement.scan, label, k) for k in slices_through(label, _OVERLAYS)]
    return _TEMPLATES.get_template("report.html").render(
        measurement=measurement,
        version=VERSION,
        grid=label.grid,
        rows=ROWS,
        measures=measurement.measures,
        structures=Structure,
        overlays=[base64.b64encode(picture).decode() for picture in pictures],
        histograms={a.name: _histogram(e) for a, e in measurement.enhancements.items() if e},
        meshes={name: _packed(mesh) for name, mesh in cavity_meshes(measurement).items()},
    )


def as_text(measurement: Measurement) -> str:
    """The report's numbers, for a terminal."""
    measures = measurement.measures
    lines = [f"{f'Label: {measurement.origin}':<36}" + "".join(f"{name:>9}" for name in measures)]
    for key, (title, _) in ROWS.items():
        values = (getattr(each, key) for each in measures.values())
        lines.append(
            f"{title:<36}" + "".join(f"{'-' if v is None else round(v, 1):>9}" for v in values)
        )
    for name, each in measures.items():
        for share in each.enhancement:
            stage = f", Utah stage {share.utah_stage}" if share.utah_stage else ""
            lines.append(
                f"{name} wall: {share.percent:.1f}% above {share.criterion} "
                f"(blood pool: {share.blood_pool}){stage}"
            )
        lines += [f"{name}: {note}" for note in each.notes]
    return "\n".join(lines)


def _histogram(enhancement: Enhancement) -> dict[str, Any]:
    counts, _ = np.histogram(enhancement.of_wall().clip(0, _RATIO_BINS[-1]), _RATIO_BINS)
    return {
        "heights": (counts / counts.max(initial=1)).round(3).tolist(),
        "top": _RATIO_BINS[-1],
        "levels": enhancement.levels,
    }


def _packed(mesh: Mesh) -> dict[str, str]:
    def text(array: NDArray[Any], kind: str) -> str:
        return base64.b64encode(array.astype(kind).tobytes()).decode()

    surface = mesh.surface
    floats = {"vertices": surface.vertices, "normals": surface.normals} | mesh.values
    return {"triangles": text(surface.triangles, "<u4")} | {
        name: text(array, "<f4") for name, array in floats.items()
    }
