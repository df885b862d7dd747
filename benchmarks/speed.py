"""A draft's speed against the published method and nnU-Net, side by side; then every action's.

python -m benchmarks.speed [--no-peers]

Paper-size TASSNet and nnU-Net have untrained weights, which cost the same time.
"""

import copy
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import torch
import typer
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import actions, data, peer
from benchmarks.actions import timed
from biatrial.networks.unet import FlatConv, InstanceNorm
from biatrial.segmentation import pipeline, runtime
from biatrial.segmentation.devices import CPU, working_dtype
from biatrial.segmentation.model import STARTER, Model
from biatrial.segmentation.pipeline import Location, Segmenter, network_input
from biatrial.training.patches import draw_patch
from biatrial.training.progress import Budget
from biatrial.training.recipe import load_recipe
from biatrial.training.runs import Run
from biatrial.volumes.files import read_scan, write_volume
from biatrial.volumes.volume import Scan


@contextmanager
def plain_pytorch(model: Model) -> Iterator[Model]:
    """The same weights in float32, with torch's default layout and its own layers."""

    def normalise(layer: InstanceNorm, features: torch.Tensor) -> torch.Tensor:
        return functional.instance_norm(features.contiguous(), weight=layer.weight, bias=layer.bias)

    model = copy.deepcopy(model)
    for network in model.files.values():
        network.to(memory_format=torch.contiguous_format)
    with (
        mock.patch.object(runtime, "mixed_precision", lambda device: nullcontext()),
        mock.patch.object(pipeline, "Runner", lambda network: partial(runtime.in_pytorch, network)),
        mock.patch.object(InstanceNorm, "forward", normalise),
        mock.patch.object(FlatConv, "forward", torch.nn.Conv3d.forward),
    ):
        yield model


def file_to_file(model: Model, out: Path, repeats: int) -> float:
    """Seconds to read, run both stages and write. An untrained localiser finds nothing of use, so
    every model's members are given the region that the starter finds.
    """
    source, segmenter = data.real("full-scan/lge.nii.gz"), Segmenter(model, CPU)
    location = Segmenter(Model.load(), CPU).locate(data.whole_scan())

    def located(scan: Scan, device: torch.device) -> Location:
        grid = scan.grid.axial(model.architecture.localiser_spacing_mm)
        segmenter.probabilities(model.localiser, network_input(scan, grid))
        return location

    def run() -> None:
        write_volume(segmenter.segment(read_scan(source)), out, like=source)

    if model.lineage.steps:
        return timed(run, repeats)
    with (
        mock.patch.object(segmenter, "_located", located),
        mock.patch.object(pipeline, "_has_atria", bool),
    ):
        return timed(run, repeats)


def efficiency(model: Model) -> float:
    """The members' rate of arithmetic, as a share of a large matrix product's."""
    image, segmenter = torch.randn(1, 1, 44, 256, 256), Segmenter(model, CPU)

    def run() -> None:
        for network in model.members.values():
            segmenter.probabilities(network, image)

    with FlopCounterMode(display=False) as counter:
        for network in model.members.values():
            copy.deepcopy(network).to("meta")(image.to("meta"))
    matrix = torch.randn(3000, 3000).to(working_dtype(CPU))
    return counter.get_total_flops() / timed(run) / (2 * 3000**3 / timed(lambda: matrix @ matrix))


def against_plain(folder: Path) -> float:
    """Prints the ratios, and returns the default model's seconds."""
    starter, paper = Model.load(), Model.untrained(load_recipe("tassnet-paper").architecture)
    ours, tuned = (
        file_to_file(starter, folder / "a.nii.gz", 5),
        file_to_file(paper, folder / "a.nii.gz", 3),
    )
    with plain_pytorch(paper) as model:
        plain = file_to_file(model, folder / "a.nii.gz", 3)
    data.show("seconds: default; paper size, tuned; paper size, plain", [ours, tuned, plain], 2)
    data.show(
        "times faster than plain paper size: default, tuned paper size",
        [plain / ours, plain / tuned],
        1,
    )

    fast = data.mean_dices(Segmenter(starter, CPU).segment, data.pairs("biatrial/test"))
    with plain_pytorch(starter) as model:
        exact = data.mean_dices(Segmenter(model, CPU).segment, data.pairs("biatrial/test"))
    data.show("true Dice, tuned less plain: wall, RA, LA", (fast - exact)[:3], 4)
    data.show(
        "share of the matrix-product rate: default, paper size",
        [*map(efficiency, (starter, paper))],
        2,
    )
    return ours


def against_nnunet(folder: Path, ours: float, cold: float) -> None:
    """Its plan is made from the whole scan. With mirroring, it is stopped once past our goal."""
    scan, nnunet = data.whole_scan(), peer.Peer(folder / "nnunet")
    nnunet.train([(scan, data.drafting(None)(scan))] * 5, seconds=0)
    write_volume(scan, folder / "images/scan_0000.nii.gz")
    for mirroring, limit in ((False, 0), (True, 105 * cold)):
        began = time.perf_counter()
        finished = nnunet.predict(folder / "images", folder / str(mirroring), mirroring, limit)
        seconds = time.perf_counter() - began
        title = f"nnU-Net, mirroring {mirroring}, finished {finished}: s; times ours cold, warm"
        data.show(title, [seconds, seconds / cold, seconds / ours], 1)


def loading_share(folder: Path) -> float:
    """Of fine-tuning on the CPU."""
    reports, drawing = [], []

    def timed_draw(*arguments: object) -> object:
        began = time.perf_counter()
        patch = draw_patch(*arguments)
        drawing.append(time.perf_counter() - began)
        return patch

    run = Run(load_recipe("finetune"), Budget(steps=50), folder / "tuned", CPU, STARTER)
    with mock.patch("biatrial.training.trainer.draw_patch", timed_draw):
        noting = replace(run, report=lambda progress: reports.append(time.perf_counter()))
        noting.learn(data.examples("biatrial/pool")[:1])
    return sum(drawing[-30:]) / (reports[-1] - reports[-31])


def main(peers: bool = True) -> None:
    """Print the table."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, source = Path(temporary), data.real("full-scan/lge.nii.gz")
        (folder / "many").mkdir()
        for number in range(50):
            (folder / f"many/{number}.nii.gz").symlink_to(source.absolute())
        cold = actions.command("segment", source, "--out", folder / "one")
        many = actions.command("segment", folder / "many", "--out", folder / "fifty") / 50
        data.show(
            "seconds: --help; segment, cold; each of 50", [actions.command("--help"), cold, many], 2
        )
        if peers:
            ours = against_plain(folder)
            if peer.is_installed():
                against_nnunet(folder, ours, cold)
        data.show("a training step's share for loading and augmentation", loading_share(folder), 2)
        actions.time_all(folder)


if __name__ == "__main__":
    typer.run(main)
