"""One scan's report: a single HTML file that needs no other, and no network."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray
from scipy import spatial

from biatrial.evaluation.overlays import overlay_png, slices_through
from biatrial.measurement.chamber import Chamber
from biatrial.measurement.fibrosis import Fibrosis
from biatrial.measurement.measurement import Measurement
from biatrial.measurement.reading import Reading
from biatrial.measurement.summary import ROWS
from biatrial.measurement.surface import Surface
from biatrial.version import VERSION
from biatrial.volumes.structures import Atrium, Structure

_OVERLAYS = 6
_RATIO_BINS = np.linspace(0, 2.5, 51)
_FAR_MM = 9
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def report(measurement: Measurement) -> str:
    """The page."""
    measurement.prepare_meshes()
    label, readings = measurement.chambers[Atrium.LA].label, measurement.readings
    pictures = [overlay_png(measurement.scan, label, k) for k in slices_through(label, _OVERLAYS)]
    return _TEMPLATES.get_template("report.html").render(
        measurement=measurement,
        version=VERSION,
        grid=label.grid,
        rows=ROWS,
        measures=measurement.measures,
        thresholds=measurement.thresholds,
        structures=Structure,
        overlays=[base64.b64encode(picture).decode() for picture in pictures],
        histograms={a.name: _histogram(r.fibrosis) for a, r in readings.items() if r.fibrosis},
        top_ratio=_RATIO_BINS[-1],
        meshes={
            atrium.name: _packed(chamber, mesh, readings[atrium])
            for atrium, chamber in measurement.chambers.items()
            if (mesh := chamber.mesh)
        },
    )


def _histogram(fibrosis: Fibrosis) -> list[float]:
    """Of the averaged ratios, which are continuous even where a scan has few grey levels."""
    counts, _ = np.histogram(fibrosis.ratios.clip(0, _RATIO_BINS[-1]), _RATIO_BINS)
    return (counts / counts.max()).round(3).tolist()


def _packed(chamber: Chamber, mesh: Surface, reading: Reading) -> dict[str, str]:
    def text(array: NDArray[Any], kind: str) -> str:
        return base64.b64encode(array.astype(kind).tobytes()).decode()

    floats = {
        "vertices": mesh.vertices,
        "normals": mesh.normals,
        "body": chamber.body_on(mesh),
        "thickness_mm": chamber.thickness_on(mesh),
    }
    if reading.fibrosis:
        floats["iir"] = reading.fibrosis.on(mesh)
    if paths := [path.traced() for path in reading.encirclements.values()]:
        points, in_gap = map(np.concatenate, zip(*paths, strict=True))
        away, nearest = spatial.KDTree(points).query(mesh.vertices, distance_upper_bound=_FAR_MM)
        floats["path_mm"], floats["gap"] = away.clip(max=_FAR_MM), np.append(in_gap, 0)[nearest]
    return {"triangles": text(mesh.triangles, "<u4")} | {
        name: text(array, "<f4") for name, array in floats.items()
    }
