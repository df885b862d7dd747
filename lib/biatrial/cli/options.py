"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from biatrial.volumes.schemes import Scheme

Dataset = Annotated[
    Path, Argument(help="A folder with images/ and labels/, files of the same name.")
]
Device = Annotated[str, Option(help="cpu, cuda, cuda:N, or auto for the GPU where there is one.")]
LabelScheme = Annotated[
    Scheme | None,
    Option(case_sensitive=False, help="What the labels' values mean, if they are not four-class."),
]
ModelFolder = Annotated[Path | None, Option(help="A model folder, in place of the starter.")]
NewModel = Annotated[Path, Option(help="The new model's folder.")]
RayAddress = Annotated[
    str | None, Option("--ray", help="The address of a Ray cluster to share the work with.")
]
Seed = Annotated[int, Option(min=0, max=2**32, help="The seed of all that is random.")]
Studies = Annotated[str, Argument(help="The folder of scans, or a DICOMweb address.")]
WorkspaceFolder = Annotated[Path | None, Option(help="The workspace, if not STUDIES/.biatrial.")]
