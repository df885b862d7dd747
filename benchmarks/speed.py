"""A draft's speed against the published method and nnU-Net, side by side; then every action's.

python -m benchmarks.speed [--no-peers]

Paper-size TASSNet and nnU-Net have untrained weights, which cost the same time. nnU-Net is run if
NNUNET_BIN is set (see `benchmarks.peer`), and the GPU's rows are measured if there is one.
"""

import copy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import httpx2
import numpy as np
import torch
import typer
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import actions, data, peer
from benchmarks.accuracy import drawn, tuned
from benchmarks.actions import timed
from benchmarks.data import show
from benchmarks.memory import peak_gb
from benchmarks.servers import Server
from biatrial.networks.unet import FlatConv, InstanceNorm
from biatrial.segmentation import pipeline, runtime
from biatrial.segmentation.devices import CPU, choose_device, working_dtype
from biatrial.segmentation.model import STARTER, Model
from biatrial.segmentation.pipeline import Location, Segmenter, network_input
from biatrial.segmentation.regions import region_around
from biatrial.segmentation.scouting import SLICE_STEP, scouted
from biatrial.training.patches import draw_patch
from biatrial.training.progress import Budget
from biatrial.training.recipe import load_recipe
from biatrial.training.run import Run
from biatrial.volumes.files import read_scan, write_volume
from biatrial.volumes.resample import resample
from biatrial.volumes.volume import Scan

ROUNDS = 3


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


def file_to_file(model: Model, out: Path, device: torch.device = CPU) -> Callable[[], None]:
    """Reads, runs both stages and writes. An untrained localiser finds nothing of use, so every
    model's members are given their own size of region around the atria that the starter finds.
    """
    source, segmenter = data.real("full-scan/lge.nii.gz"), Segmenter(model, device)
    atria = Segmenter(Model.load(), CPU).locate(data.whole_scan()).atria
    location = Location(atria, region_around(atria, data.whole_scan().grid, model.architecture))

    def located(scan: Scan, device: torch.device) -> Location:
        grid = scan.grid.axial(model.architecture.localiser_spacing_mm)
        segmenter.probabilities(model.localiser, network_input(scan, grid, device))
        return location

    def run() -> None:
        write_volume(segmenter.segment(read_scan(source)), out, like=source)

    def run_untrained() -> None:
        with (
            mock.patch.object(segmenter, "_located", located),
            mock.patch.object(pipeline, "_has_atria", bool),
            mock.patch.object(pipeline, "draft_warning", lambda *evidence: None),
        ):
            run()

    return run if model.lineage.steps else run_untrained


def warm(action: Callable[[], object], repeats: int) -> float:
    """The median seconds, after a run that compiles."""
    action()
    return timed(action, repeats)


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
    return counter.get_total_flops() / warm(run, 3) / (2 * 3000**3 / timed(lambda: matrix @ matrix))


def against_plain(folder: Path) -> float:
    """Prints the ratios, and returns the default model's seconds.

    The three take turns, so that a machine whose speed drifts treats them alike.
    """
    starter, paper = Model.load(), Model.untrained(load_recipe("tassnet-paper").architecture)
    out, rounds = folder / "a.nii.gz", []
    for _ in range(ROUNDS):
        seconds = [warm(file_to_file(starter, out), 5), warm(file_to_file(paper, out), 1)]
        with plain_pytorch(paper) as model:
            rounds.append([*seconds, warm(file_to_file(model, out), 1)])
    ours, compiled, plain = np.transpose(rounds)
    show("Seconds: default model; paper size, tuned; paper size, plain", np.median(rounds, 0))
    show("Default model, times faster than plain paper size, each round", plain / ours, 1, "60")
    show("Paper size on our path, times faster than plain, each round", plain / compiled, 1, "10")

    fast = data.mean_dices(Segmenter(starter, CPU).segment, data.pairs("biatrial/test"))
    with plain_pytorch(starter) as model:
        exact = data.mean_dices(Segmenter(model, CPU).segment, data.pairs("biatrial/test"))
    show("True Dice, tuned less plain: wall, RA, LA", (fast - exact)[:3], 4, "within 0.003")
    show(
        "Share of the matrix-product rate: default, paper size",
        [*map(efficiency, (starter, paper))],
    )
    return float(np.median(ours))


def against_nnunet(folder: Path, ours: float, cold: float) -> None:
    """Its plan is made from the whole scan. With mirroring, it is stopped once past our goal."""
    scan, nnunet = data.whole_scan(), peer.Peer(folder / "nnunet")
    nnunet.train([(scan, data.drafting(None)(scan))] * 5, seconds=0)
    write_volume(scan, folder / "images/scan_0000.nii.gz")
    for mirroring, goal in ((False, 25), (True, 100)):
        began, limit = time.perf_counter(), 1.5 * goal * cold * mirroring
        finished = nnunet.predict(folder / "images", folder / str(mirroring), mirroring, limit)
        seconds = time.perf_counter() - began
        title = f"nnU-Net, {'with' if mirroring else 'no'} mirroring: seconds"
        show(title if finished else f"{title} until it was stopped", seconds, digits=0)
        show("  times ours: cold, warm", [seconds / cold, seconds / ours], 0, str(goal))


def served(folder: Path) -> float:
    """The server's seconds for a draft of an upload."""
    (folder / "studies").mkdir()
    files = {"file": ("scan.nii.gz", data.real("full-scan/lge.nii.gz").read_bytes())}
    with Server(folder / "studies", folder / "log") as server:
        url = f"{server.url}/infer/biatrial"
        return warm(lambda: httpx2.post(url, files=files, timeout=300).raise_for_status(), 9)


def on_device(folder: Path, device: torch.device) -> None:
    """A draft, and the first draw's five corrections."""
    draft = file_to_file(Model.load(), folder / "a.nii.gz", device)
    show(f"On {device}: seconds for a draft", warm(draft, 9), 2, "0.2 on an H100")
    tuned(folder / "five corrections", drawn("biatrial/pool", 5, 0))


def ensemble() -> None:
    """The twelve networks at full size. They are untrained, so the starter scouts for them.

    One member of each kind is timed on four whole slices, as they all cost the same.
    """
    model, scan = Model.untrained(load_recipe("ensemble12").architecture), data.whole_scan()
    whole, starter = scan.grid.axial(model.architecture.spacing_mm), Segmenter(Model.load(), CPU)
    image = network_input(scan, whole)
    label = torch.from_numpy(resample(starter.segment(scan), whole).voxels.T.copy())
    known = functional.one_hot(label[::SLICE_STEP].long()).movedim(3, 0).float()
    near = image[:, :, *scouted(lambda _: known, image, whole)[::-1]].contiguous()
    kinds = [member.eval() for member in list(model.members.values())[:4]]
    ours = 3 * sum(timed(partial(runtime.in_pytorch, each, near), 1) for each in kinds)
    ours += timed(partial(runtime.in_pytorch, kinds[0], image[:, :, ::SLICE_STEP]), 1)
    with torch.no_grad():
        kinds = [each.to(memory_format=torch.contiguous_format) for each in kinds]
        plain = sum(timed(partial(each, image[:, :, :4]), 1) for each in kinds)
    plain *= 3 * whole.shape[2] / 4
    show("The ensemble's seconds: ours, plain; times faster", [ours, plain, plain / ours], 1, "10")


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
        show("", [], 2, "Goal")
        starts = [actions.command("segment", source, "--out", folder / str(n)) for n in range(3)]
        show("Seconds for `biatrial --help`", actions.command("--help"), 2, "0.4")
        cold = float(np.median(starts))
        importing = timed(partial(subprocess.run, [sys.executable, "-c", "import torch"]))
        show(
            "Seconds for `biatrial segment`, cold; for importing torch", [cold, importing], 2, "+2"
        )
        began = time.perf_counter()
        fifty = peak_gb("segment", folder / "many", "--out", folder / "fifty")
        each = (time.perf_counter() - began) / 50
        show(
            "Seconds a scan: 50 in one command; the server", [each, served(folder)], 2, "no slower"
        )
        five = peak_gb(
            "segment", *sorted((folder / "many").iterdir())[:5], "--out", folder / "five"
        )
        show("Peak GB: 5 scans; 50", [five, fifty], 2, "flat")
        if peers:
            ours = against_plain(folder)
            ensemble()
            if peer.is_installed():
                against_nnunet(folder, ours, cold)
        show(
            "A training step's share for loading and augmentation", loading_share(folder), 2, "0.2"
        )
        if (device := choose_device()) != CPU:
            on_device(folder, device)
        actions.time_all(folder)


if __name__ == "__main__":
    typer.run(main)
