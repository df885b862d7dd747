"""Loss curves for TensorBoard."""

from pathlib import Path
from typing import Self

from torch.utils.tensorboard import SummaryWriter

from biatrial.training.progress import Progress

_EVERY_STEPS = 10


class Curves:
    """Writes a run's reports to a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writer: SummaryWriter | None = None
        self._validated: dict[str, float] = {}

    def add(self, progress: Progress) -> None:
        """Record the losses, if the report has any."""
        stage, step = progress.activity.replace("training the ", ""), progress.step
        if progress.loss is None:
            return
        self._writer = self._writer or SummaryWriter(str(self._folder), flush_secs=10)
        if step % _EVERY_STEPS == 1:
            self._writer.add_scalar(f"{stage}/loss", progress.loss, step)
        if progress.validation_loss not in (None, self._validated.get(stage)):
            self._validated[stage] = progress.validation_loss or 0
            self._writer.add_scalar(f"{stage}/validation loss", progress.validation_loss, step)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._writer:
            self._writer.close()
