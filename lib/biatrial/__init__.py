"""Drafts the walls and cavities of both atria in LGE-MRI, and learns from corrections."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from biatrial.errors import BiatrialError

if TYPE_CHECKING:
    from biatrial.volumes.volume import LabelMap

__all__ = ["BiatrialError", "segment"]
__version__ = "0.1.0"


def segment(
    scan: str | PathLike[str], model: str | PathLike[str] | None = None, device: str = "auto"
) -> "LabelMap":
    """Label a scan: 1 RA wall, 2 LA wall, 3 RA cavity, 4 LA cavity, on the scan's own grid.

    Args:
        scan: a NIfTI or NRRD file.
        model: a model folder, in place of the starter.
        device: "cpu", "cuda", "cuda:1", or "auto" for the GPU where there is one.

    Raises:
        BiatrialError: if a file is bad, or the scan does not show the atria.
    """
    # Imported here so that `import biatrial`, and with it `biatrial --help`, loads no torch.
    from biatrial.segmentation.batch import load_segmenter
    from biatrial.volumes.files import read_scan

    return load_segmenter(Path(model) if model else None, device).segment(read_scan(Path(scan)))
