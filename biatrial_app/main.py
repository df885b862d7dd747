"""What `monailabel start_server --app biatrial_app` loads."""

from functools import partial
from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.infer_v2 import InferTask
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask

from biatrial.annotation import strategies
from biatrial.annotation.learning.training import TRAINER
from biatrial.annotation.loop import Loop
from biatrial.annotation.settings import Settings
from biatrial.server.context import Params, parse_params
from biatrial.server.tasks.datastore import DESCRIPTION, NAME, next_sample
from biatrial.server.tasks.infers import INFERS, LABEL_NAMES
from biatrial.server.tasks.registry import named
from biatrial.server.tasks.strategies import Choosing
from biatrial.version import VERSION
from biatrial_app import launcher
from biatrial_app.datastore import BiatrialDatastore
from biatrial_app.infers import BiatrialInfer
from biatrial_app.strategies import BiatrialStrategy, Chooser
from biatrial_app.trainers import BiatrialTrain


class BiatrialApp(MONAILabelApp):  # type: ignore[misc]
    """Add a task to one of the `init_` methods, and the server offers it."""

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        with launcher.plain_errors():
            self.loop = Loop(studies, Settings.parse(**conf))
        super().__init__(app_dir, studies, conf, NAME, DESCRIPTION, VERSION, list(LABEL_NAMES))

    def init_datastore(self) -> Datastore:
        """The studies folder or archive, with its workspace."""
        return BiatrialDatastore(self.loop)

    def init_infers(self) -> dict[str, InferTask]:
        """The draft, the localiser and the editing tools."""
        return {name: BiatrialInfer(kind(self.loop)) for name, kind in INFERS.items()}

    def init_trainers(self) -> dict[str, TrainTask]:
        """Fine-tuning on the corrections."""
        return {TRAINER: BiatrialTrain(self.loop)}

    def init_strategies(self) -> dict[str, Strategy]:
        """Clients preselect the first."""
        return {s.value: BiatrialStrategy(Choosing(self.loop, s)) for s in strategies.Strategy}

    def infer(self, request: dict[str, Any], datastore: Datastore | None = None) -> dict[str, Any]:
        """The base class replaces a scan's ID with its path, but a stored draft needs the ID."""
        if isinstance(image := request["image"], str) and not Path(image).exists():
            request = request | {"image_id": image}
        return super().infer(request, datastore)

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        """Choose a scan, and lease it."""
        strategy = named(self._strategies, request.get("strategy") or "recommended", "strategy")
        choose = partial(Chooser(strategy, self.loop), request)
        sample = next_sample(self.loop, choose, parse_params(Params, request).user)
        return sample and sample | {"path": self.datastore().get_image_uri(sample["id"])}

    def on_init_complete(self) -> None:
        """Called once, in the server's process, before its socket is bound."""
        launcher.take_over(self, self.loop)
