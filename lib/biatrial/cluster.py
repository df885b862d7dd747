"""Running a function on many machines, with Ray. All of them must see the same files."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from biatrial.errors import BiatrialError

_ATTEMPTS_AFTER_A_LOST_WORKER = 3


class Cluster:
    """A running Ray cluster. biatrial never starts one."""

    def __init__(self, address: str, device: str) -> None:
        #: The name by which each worker chooses its own device.
        self.device = device
        if address == "local":  # Ray would start one, whose head asks cloud metadata services
            raise BiatrialError("--ray needs a running cluster. Give its address, or auto.")
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            import ray
        except ImportError:
            raise BiatrialError("--ray needs Ray. Install biatrial with the extra [ray].") from None
        try:
            ray.init(address, logging_level=logging.ERROR, ignore_reinit_error=True)
        except (ConnectionError, ValueError) as error:
            raise BiatrialError(
                f"{address}: no Ray cluster answers. Start one with `ray start --head`."
            ) from error

    def each[Result](
        self, function: Callable[..., Result], calls: Sequence[Sequence[Any]]
    ) -> Iterator[Result]:
        """The results of the calls, as they end. Each takes up to two cores, and any GPU."""
        import ray

        cores = min(2, max(node["Resources"].get("CPU", 0) for node in ray.nodes()))
        task = ray.remote(
            num_cpus=cores,
            num_gpus=int(self.device != "cpu" and "GPU" in ray.cluster_resources()),
            max_retries=_ATTEMPTS_AFTER_A_LOST_WORKER,
        )(lambda *arguments: function(*arguments))
        pending = [task.remote(*arguments) for arguments in calls]
        while pending:
            (done,), pending = ray.wait(pending)
            try:
                yield ray.get(done)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
