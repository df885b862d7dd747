"""Drafts the walls and cavities of both atria in LGE-MRI, and learns from corrections."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biatrial.errors import BiatrialError
from biatrial.version import VERSION

if TYPE_CHECKING:
    from biatrial.volumes.volume import LabelMap

__all__ = ["BiatrialError", "measure", "segment"]
__version__ = VERSION


def segment(
    scan: str | PathLike[str], model: str | PathLike[str] | None = None, device: str = "auto"
) -> LabelMap:
    """Label a scan: 1 RA wall, 2 LA wall, 3 RA cavity, 4 LA cavity, on the scan's own grid.

    Args:
        scan: a NIfTI, NRRD or MetaImage file, or a folder of DICOM.
        model: a model folder, in place of the starter.
        device: "cpu", "cuda", "cuda:1", or "auto" for the GPU where there is one.

    Raises:
        BiatrialError: if a file is bad, or the scan does not show the atria.
    """
    # Imported here so that `import biatrial`, and with it `biatrial --help`, loads no torch.
    from biatrial.segmentation.batch import load_segmenter
    from biatrial.volumes.files import read_scan

    return load_segmenter(Path(model) if model else None, device).segment(read_scan(Path(scan)))


def measure(
    scan: str | PathLike[str] | None,
    label: str | PathLike[str],
    scheme: str | None = None,
    **thresholds: float,
) -> dict[str, dict[str, Any]]:
    """Measure both atria: `{"LA": {"cavity_ml": ..., ...}, "RA": {...}}`.

    Args:
        scan: the scan's file or folder; None for the measures of shape alone.
        label: its label's file.
        scheme: what the label's values mean, if they are not four-class.
        **thresholds: any of `iir`, `sd`, `inward_mm` and `depth_mm`.

    Raises:
        BiatrialError: if a file or a setting is bad.
    """
    from biatrial.measurement.enhancement import Thresholds
    from biatrial.measurement.measurement import Measurement
    from biatrial.volumes.schemes import Scheme

    files = Path(scan) if scan else None, Path(label)
    known = Scheme(scheme) if scheme else None
    return Measurement.read(*files, known, Thresholds.parse(**thresholds)).as_json()
