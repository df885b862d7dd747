"""Several processes, and several workers."""

import os
import subprocess
import sys

import psutil
import pytest
import torch

from benchmarks.servers import BIATRIAL, free_port
from biatrial.segmentation.model import STARTER, Model, identity
from biatrial.training.recipe import RECIPES
from biatrial.volumes.labels import read_label
from tests.commands.test_recipes import crops, narrowed
from tests.support import SAMPLES, command, dataset, dices, eventually

# A head's API server asks cloud metadata addresses even with usage reports off, so it is left out.
HEAD = """
import sys, ray, ray._private.node
ray._private.node.Node.start_api_server = lambda *arguments, **options: None
context = ray.init("local", num_cpus=4, include_dashboard=False, object_store_memory=2**28,
                   _node_ip_address="127.0.0.1")
print(context["gcs_address"], flush=True)
sys.stdin.read()
"""
ON_LOOPBACK = os.environ | {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
}


def weights(folder):
    return torch.cat(
        [w.flatten() for n in Model.load(folder).members.values() for w in n.parameters()]
    )


def test_two_processes_learn_as_one_does(tmp_path):
    recipe = tmp_path / "pairs.toml"
    recipe.write_text(
        (RECIPES / "finetune.toml").read_text().replace("\npatches", "\nbatch = 2\npatches")
    )
    arguments = ["finetune", dataset(tmp_path / "data", [1, 3]), "--recipe", recipe, "--steps", "6"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2",
                "--master-addr=127.0.0.1", f"--master-port={free_port()}"]  # fmt: skip
    for name, start in {"one": BIATRIAL, "two": (*torchrun, "-m", "biatrial")}.items():
        subprocess.run([*start, *arguments, "--out", tmp_path / name], env=ON_LOOPBACK, check=True)
    one, two = weights(tmp_path / "one"), weights(tmp_path / "two")
    assert (one - two).norm() < 0.1 * (one - weights(STARTER)).norm()


@pytest.fixture(scope="module")
def head():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HEAD], env=ON_LOOPBACK, **pipes) as process:
        yield process.stdout.readline().strip(), psutil.Process(process.pid)


def test_a_cohort_on_ray_survives_a_lost_worker_and_a_bad_scan(head, tmp_path):
    (address, process), out = head, tmp_path / "ray"
    (tmp_path / "bad.nii").write_text("not an image")
    arguments = ["segment", SAMPLES / "images", tmp_path / "bad.nii", "--out"]

    def busy_workers():
        family = process.children(recursive=True)
        everyone = psutil.process_iter(["cmdline"])
        return [p for p in everyone if p in family and "<lambda>" in str(p.info["cmdline"])]

    with subprocess.Popen([*BIATRIAL, *arguments, out, "--ray", address], env=ON_LOOPBACK) as run:
        eventually(busy_workers)[0].kill()
        family = {p.pid for p in process.children(recursive=True)}
        listening = [
            c for c in psutil.net_connections() if c.pid in family and c.status == "LISTEN"
        ]
    assert run.returncode == 2
    assert {c.laddr.ip.removeprefix("::ffff:") for c in listening} == {"127.0.0.1"}

    command(*arguments, tmp_path / "plain")
    assert len(list(out.glob("phantom*"))) == 6
    for path in out.glob("phantom*"):
        assert dices(read_label(path), read_label(tmp_path / "plain" / path.name)).min() > 0.995

    written = {path: path.stat().st_mtime_ns for path in out.glob("phantom*")}
    command(*arguments, out)
    assert {path: path.stat().st_mtime_ns for path in written} == written


def test_folds_on_ray_give_the_same_model(head, tmp_path):
    recipe = narrowed("tassnet-paper", tmp_path / "r.toml")
    arguments = [
        "train",
        crops(tmp_path / "data", "ab"),
        "--recipe",
        recipe,
        "--folds=2",
        "--steps=8",
    ]
    for name, more in {"plain": [], "ray": ["--ray", head[0]]}.items():
        subprocess.run(
            [*BIATRIAL, *arguments, "--out", tmp_path / name, *more], env=ON_LOOPBACK, check=True
        )
    assert identity(tmp_path / "ray") == identity(tmp_path / "plain")
