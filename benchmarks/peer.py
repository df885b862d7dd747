"""Real nnU-Net v2, from an environment of its own: set NNUNET_BIN to its `bin` folder.

python -m benchmarks.peer [--minutes 50]

trains it on the five scans of `benchmarks.accuracy`'s first draw, and scores it.
"""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer

from benchmarks import data
from benchmarks.accuracy import drawn
from biatrial.datasets.exporting import Layout, export
from biatrial.datasets.manifest import Entry
from biatrial.volumes.files import write_volume
from biatrial.volumes.labels import read_label
from biatrial.volumes.schemes import Scheme

_TIMED_OUT = 124  # the status of coreutils' `timeout`, which ends a program's workers too

# Its own trainer, with the clock in place of its 1,000 epochs: the learning rate still falls to 0.
# It is the processor's clock, so that neither its data loader nor other work counts against it.
_TRAIN = """
import os, sys, time, torch
from nnunetv2.run.run_training import get_trainer_from_args
torch.set_num_threads(cores := len(os.sched_getaffinity(0)))
trainer = get_trainer_from_args("1", "3d_fullres", "all", device=torch.device("cpu"))
trainer.on_train_start()
seconds, began, steps = float(sys.argv[1]) * cores, time.process_time(), 0
while (spent := time.process_time() - began) < seconds:
    trainer.current_epoch = int(trainer.num_epochs * spent / seconds)
    trainer.on_train_epoch_start()
    trainer.train_step(next(trainer.dataloader_train))
    steps += 1
trainer.on_train_end()
print(steps)
"""


def is_installed() -> bool:
    """Whether the peer can be run."""
    return "NNUNET_BIN" in os.environ


@dataclass(frozen=True)
class Peer:
    """nnU-Net's 3d_fullres, with its folders under `home`."""

    home: Path

    def train(self, cases: Sequence[data.Pair], seconds: float) -> int:
        """Plan, preprocess and train; with no time, keep the random weights. Returns the steps."""
        named = [(f"case{n}", Entry(), *pair) for n, pair in enumerate(cases)]
        export(named, self.home / "raw/Dataset001_Atria", Layout.NNUNET)
        self._run(
            "nnUNetv2_plan_and_preprocess", "-d", "1", "-c", "3d_fullres", "-npfp", "1", "-np", "1"
        )
        return int(self._run("python", "-c", _TRAIN, str(seconds)).split()[-1])

    def predict(self, images: Path, out: Path, mirroring: bool, limit: float = 0) -> bool:
        """`nnUNetv2_predict` on a folder of NAME_0000.nii.gz. False if `limit` seconds pass."""
        options = "-d 1 -c 3d_fullres -f all -device cpu -npp 1 -nps 1".split()  # noqa: SIM905
        plain = () if mirroring else ("--disable_tta",)
        try:
            self._run(
                "nnUNetv2_predict", "-i", str(images), "-o", str(out), *options, *plain, limit=limit
            )
        except subprocess.CalledProcessError as error:
            if error.returncode != _TIMED_OUT:
                raise
            return False
        return True

    def _run(self, program: str, *arguments: str, limit: float = 0) -> str:
        folders = {
            f"nnUNet_{name}": str(self.home / name) for name in ("raw", "preprocessed", "results")
        }
        environment = os.environ | folders | {"nnUNet_n_proc_DA": "1", "nnUNet_compile": "0"}
        command = ["timeout", str(limit), Path(os.environ["NNUNET_BIN"], program), *arguments]
        return subprocess.check_output(command, env=environment, text=True)


def main(minutes: float = 50) -> None:
    """Train and score."""
    with tempfile.TemporaryDirectory() as temporary:
        peer, tests = Peer(folder := Path(temporary)), data.pairs("biatrial/test")
        steps = peer.train(
            [example.read() for example in drawn("biatrial/pool", 5, 0)], 60 * minutes
        )
        for number, (scan, _) in enumerate(tests):
            write_volume(scan, folder / f"test/{number}_0000.nii.gz")
        peer.predict(folder / "test", folder / "labels", mirroring=False)
        scores = [
            data.dices(
                read_label(folder / f"labels/{n}.nii.gz", Scheme.FOUR_CLASS).voxels, true.voxels
            )
            for n, (_, true) in enumerate(tests)
        ]
        data.show(
            f"nnU-Net, {minutes:g} minutes, {steps} steps: wall, RA, LA", np.mean(scores, 0)[:3]
        )


if __name__ == "__main__":
    typer.run(main)
