"""Our models, as MONAI Label's `InferTask`."""

from typing import Any

from monailabel.interfaces.tasks.infer_v2 import InferTask

from biatrial.server.tasks.infers import Inference


class BiatrialInfer(InferTask):  # type: ignore[misc]
    """A draft, the localiser or an editing tool."""

    def __init__(self, task: Inference) -> None:
        super().__init__(task.type, task.labels, dimension=3, description=task.description)
        self._task = task

    def is_valid(self) -> bool:
        """Whether it can run."""
        return self._task.is_valid()

    def __call__(self, request: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        """The label's file, and facts about it."""
        return self._task(request)
