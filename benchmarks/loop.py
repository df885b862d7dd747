"""The whole loop on real scans: the real server, the stock client, five corrections, and Train.

python -m benchmarks.loop [--keep FOLDER] [--on-top-of 50]
"""

import shutil
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import typer
from monailabel.client.client import MONAILabelClient

from benchmarks import data
from benchmarks.actions import command
from benchmarks.servers import Server
from biatrial.volumes.files import stem_of, write_volume
from biatrial.volumes.labels import read_label
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.volume import LabelMap, Scan


def train(server: Server, client: MONAILabelClient, minutes: float) -> None:
    """Press Train, and wait."""
    began = time.perf_counter()
    client.train_start("biatrial", {"minutes": minutes})
    print(" ", *server.finished_training()["details"])
    data.show("seconds from Train to the outcome", time.perf_counter() - began, 0)


def one_more(folder: Path, earlier: int) -> None:
    """Train on many labels for a minute, and then on one more. Both pools are used, in a cycle."""
    pairs = cycle([*data.pairs("biatrial/pool"), *data.pairs("left-atrium/pool")])
    for number, (scan, label) in enumerate(islice(pairs, earlier + 1)):
        write_volume(scan.with_voxels(scan.voxels + number), folder / f"studies/{number}.nii.gz")
        write_volume(label, folder / f"{number}.nii.gz")
    with Server(folder / "studies", folder / "log", stock_launcher=True) as server:
        client = MONAILabelClient(server.url, str(folder))
        for number in range(earlier + 1):
            if number == earlier:
                train(server, client, minutes=1)
                command("models", server.studies, "--serve", 2)
            client.infer("biatrial", str(number), {})
            client.save_label(str(number), str(folder / f"{number}.nii.gz"))
        train(server, client, minutes=0)


def main(
    corrections: int = 5,
    minutes: float = 0,
    strategy: str = "recommended",
    keep: Path | None = None,
    on_top_of: int = 0,
) -> None:
    """Score what the server drafts before and after training. `keep` gets the model."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        studies = shutil.copytree(data.real("biatrial/pool/images"), folder / "studies")
        experts = {stem_of(e.scan.name): e for e in data.examples("biatrial/pool")}
        with Server(studies, folder / "log", stock_launcher=True) as server:
            client = MONAILabelClient(server.url, temporary)

            def draft(scan: Scan) -> LabelMap:
                write_volume(scan, folder / "scan.nii")
                path, _ = client.infer("biatrial", "lent", {}, file=str(folder / "scan.nii"))
                return read_label(Path(path), Scheme.FOUR_CLASS)

            def score(title: str) -> None:
                data.show(
                    f"{title}: wall, RA, LA",
                    data.mean_dices(draft, data.pairs("biatrial/test"))[:3],
                )
                print(f"  the whole scan is right: {data.is_right(draft(data.whole_scan()))}")

            score("before")
            for _ in range(corrections):
                name = client.next_sample(strategy, {})["id"]
                client.infer("biatrial", name, {})
                write_volume(experts[name].read()[1], folder / "label.nii.gz")
                print(" ", name, *client.save_label(name, str(folder / "label.nii.gz"))["notes"])
            train(server, client, minutes)
            score("after")
        if keep:
            shutil.copytree(studies / ".biatrial/models/2", keep)
        if on_top_of:
            one_more(folder / "later", on_top_of)


if __name__ == "__main__":
    typer.run(main)
