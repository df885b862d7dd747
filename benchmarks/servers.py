"""Running the real server in a process of its own, for benchmarks and tests."""

import socket
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import httpx2

REPOSITORY = Path(__file__).parents[1]
BIATRIAL = (sys.executable, "-m", "biatrial")

_START_SECONDS = 180


def free_port() -> int:
    """A port on loopback that nothing is using."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Server:
    """A server on a studies folder. It can be killed, and started again on the same port."""

    studies: Path | str
    log: Path
    options: tuple[str, ...] = ()
    #: Start it with `monailabel start_server`, not with `biatrial serve`.
    stock_launcher: bool = False
    port: int = field(default_factory=free_port)

    @property
    def url(self) -> str:
        """Its address."""
        return f"http://127.0.0.1:{self.port}"

    @property
    def command(self) -> list[str]:
        """What starts it."""
        launcher = (sys.executable, "-m", "monailabel.main", "start_server")
        stock = (*launcher, "--app", "biatrial_app", "--studies")
        start = stock if self.stock_launcher else (*BIATRIAL, "serve")
        return [*start, str(self.studies), "--port", str(self.port), *self.options]

    def start(self) -> Self:
        """Start it, and wait until it answers."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, cwd=REPOSITORY, stdout=log, stderr=log)
        deadline = time.monotonic() + _START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                httpx2.get(f"{self.url}/auth/")
            except httpx2.TransportError:
                time.sleep(0.05)
            else:
                return self
        self.kill()
        raise RuntimeError(f"The server did not start:\n{self.log.read_text()}")

    def kill(self) -> None:
        """End it with no time to clean up."""
        self.process.kill()
        self.process.wait()

    def finished_training(self) -> dict[str, Any]:
        """Wait for the running job, and return it."""
        while (job := httpx2.get(f"{self.url}/train/", timeout=60).json())["status"] == "RUNNING":
            time.sleep(0.5)
        return job

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.kill()
