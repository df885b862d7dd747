"""Whether the server finds the sites where the starter fails, and whether Train then mends them.

python -m benchmarks.choosing [finding] [telling] [mending]

The sites are real scans with another look (see `benchmarks.sequences`). No strategy is told them.
"""

import random
import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy import stats

from benchmarks import data
from benchmarks.sequences import LOOKS, with_look
from biatrial.annotation.embedding import distance, embedding_of
from biatrial.annotation.loop import Loop
from biatrial.annotation.settings import Settings
from biatrial.annotation.strategies import Strategy, choose
from biatrial.annotation.worklist import Choice
from biatrial.datasets.folder import examples_in
from biatrial.errors import NoAtriaError
from biatrial.segmentation.batch import load_segmenter
from biatrial.segmentation.devices import choose_device
from biatrial.segmentation.model import STARTER
from biatrial.segmentation.uncertainty import uncertainty_of
from biatrial.training.progress import Budget
from biatrial.training.recipe import load_recipe
from biatrial.training.run import Run
from biatrial.volumes.files import write_volume

FAILING = ("dark blood", "shaded", "noisy")
POOL = [*FAILING * 4, *["plain"] * 28]
SEEDS = 5


def looking(look: str, folder: str) -> list[data.Pair]:
    """A data set with a look."""
    return [(with_look(look, *pair, n), pair[1]) for n, pair in enumerate(data.pairs(folder))]


def finding(folder: Path) -> None:
    """How many scans a simulated annotator is handed until every failing site has had one."""
    real, pool = data.pairs("biatrial/pool"), folder / "pool"
    looks = dict(
        zip(map(str, random.Random(0).sample(range(100, 999), len(POOL))), POOL, strict=True)
    )
    for number, (name, look) in enumerate(looks.items()):
        scan = with_look(look, *real[number % len(real)], number)
        write_volume(scan.with_voxels(scan.voxels + number / 1000), pool / f"{name}.nii")
    drafted = Loop(pool, Settings())
    for name in looks:
        drafted.drafter.draft(drafted.studies.get(name))

    for strategy in (Strategy.RECOMMENDED, Strategy.RANDOM):
        counts = []
        for seed in range(SEEDS):
            random.seed(seed)
            loop = Loop(shutil.copytree(pool, folder / f"{strategy}-{seed}"), Settings())
            for name in random.sample(sorted(looks), 4):  # so that each seed has another pool
                loop.worklist.set_aside(name, "left out")
            choice, handed = partial(_choice, loop, strategy), []
            while not set(FAILING) <= set(handed) and (
                leased := loop.worklist.lease_next(choice, "simulated")
            ):
                handed.append(looks[leased[0].scan.id])
            counts.append(len(handed))
        data.show(f"{strategy}: scans until each failing site has one, by seed", counts, 0)


def telling(folder: Path) -> None:
    """How well uncertainty ranks drafts by their error, and embeddings tell looks apart."""
    segmenter, far, ranks = load_segmenter(None, "auto"), {}, []
    learned = np.array(
        [embedding_of(s, segmenter.segment(s)) for s, _ in data.pairs("biatrial/pool")]
    )
    for look in LOOKS:
        far[look] = []
        for scan, true in looking(look, "biatrial/test"):
            try:
                draft = segmenter.draft(scan)
            except NoAtriaError:
                print(f"  a {look} scan has no draft, and is left out")
                continue
            far[look].append(distance(embedding_of(scan, draft.label), learned))
            error = 1 - data.dices(draft.label.voxels, true.voxels)[:3].mean()
            ranks.append((uncertainty_of(draft)[0], error))
    data.show("Uncertainty against true error: Spearman", stats.spearmanr(ranks).statistic, 2)
    for look in list(LOOKS)[1:]:
        wins = stats.mannwhitneyu(far[look], far["plain"]).statistic
        data.show(f"{look} told from plain: AUROC", wins / len(far[look]) / len(far["plain"]), 2)


def mending(folder: Path) -> None:
    """Mean Dice at a failing site and at the plain one, before and after three corrections."""
    plain = data.pairs("biatrial/test")
    data.show("plain: the starter", data.mean_dices(data.drafting(None), plain)[:3].mean())
    for look in FAILING:
        for number, pair in enumerate(looking(look, "biatrial/pool")[::3]):
            for part, volume in zip(("images", "labels"), pair, strict=True):
                write_volume(volume, folder / look / part / f"{number}.nii")
        run = Run(
            load_recipe("finetune"), Budget(), folder / look / "model", choose_device(), STARTER
        )
        steps, tests = (
            run.learn(examples_in(folder / look)).steps["members"],
            looking(look, "biatrial/test"),
        )
        trials = ((None, tests), (run.out, tests), (run.out, plain))
        scores = [
            data.mean_dices(data.drafting(model), cases)[:3].mean() for model, cases in trials
        ]
        data.show(f"{look}: before, after {steps} steps, and plain after", scores)


def _choice(loop: Loop, strategy: Strategy) -> Choice | None:
    return choose(loop.worklist.all(), strategy)


def main(parts: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run some parts, or all."""
    for part in (finding, telling, mending):
        if not parts or part.__name__ in parts:
            with tempfile.TemporaryDirectory() as folder:
                part(Path(folder))


if __name__ == "__main__":
    typer.run(main)
