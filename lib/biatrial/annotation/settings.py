"""A server's settings, parsed once."""

from pathlib import Path

from pydantic import DirectoryPath, Field

from biatrial.parsing import Strict
from biatrial.volumes.schemes import Scheme

MAX_MINUTES = 7 * 24 * 60


class Settings(Strict):
    """Given as `--conf KEY VALUE` to MONAI Label, or as options to `biatrial serve`."""

    #: Where the workspace is, if not in the studies folder.
    workspace: Path | None = None
    #: A model to go on from. The first time it is given, it becomes a version and is served.
    model: DirectoryPath | None = None
    #: A folder of another model's labels, served as the drafts of the scans that it covers.
    drafts: DirectoryPath | None = None
    #: What the values mean in labels that name neither their segments nor their scheme.
    scheme: Scheme | None = None
    device: str = "auto"
    #: The limit on a training job where a request gives none; 0 stops when it stops improving.
    minutes: float = Field(0, ge=0, le=MAX_MINUTES)
    #: Start training after this many new corrections; 0 waits for a person.
    train_every: int = Field(0, ge=0)
    #: Learn only from labels that a reviewer has approved.
    approved_only: bool = False
    lease_minutes: float = Field(60, gt=0, le=MAX_MINUTES)
    #: How many waiting scans are kept drafted and scored in the background.
    ahead: int = Field(24, ge=0)
