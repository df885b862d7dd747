"""Whether choosing scans beats random selection, in a pool where one site is a minority.

python -m benchmarks.choosing [--seeds 3] [--steps 100]
"""

import random
import shutil
import tempfile
from pathlib import Path

import numpy as np
import typer
from scipy import stats

from benchmarks import data, sites
from biatrial.annotation.loop import Loop
from biatrial.annotation.settings import Settings
from biatrial.annotation.strategies import Strategy, choose
from biatrial.annotation.worklist import distance
from biatrial.datasets.folder import Example
from biatrial.segmentation.batch import load_segmenter
from biatrial.segmentation.devices import choose_device
from biatrial.segmentation.model import STARTER
from biatrial.segmentation.uncertainty import embedding_of, uncertainty_of
from biatrial.training.progress import Budget
from biatrial.training.recipe import load_recipe
from biatrial.training.run import Run

MINORITY, MINORITY_SCANS = "thick", 2
CORRECTIONS = (2, 4)


def ranking() -> None:
    """How well uncertainty ranks drafts by their error, and embeddings tell sites apart."""
    segmenter = load_segmenter(None, "auto")

    def look(site: str, pair: data.Pair) -> tuple[float, float, np.ndarray]:
        scan, true = sites.as_at(site, *pair)
        draft = segmenter.draft(scan)
        error = 1 - data.dices(draft.label.voxels, true.voxels)[:3].mean()
        return uncertainty_of(draft)[0], error, embedding_of(scan, draft.region, segmenter.model)

    learned = np.array([look("plain", pair)[2] for pair in data.pairs("biatrial/pool")])
    seen = {
        site: [look(site, pair) for pair in data.pairs("biatrial/test")] for site in sites.SITES
    }
    uncertainties, errors, _ = zip(*(row for rows in seen.values() for row in rows), strict=True)
    data.show(
        "uncertainty against true error: Spearman",
        stats.spearmanr(uncertainties, errors).statistic,
        2,
    )
    far = {site: [distance(row[2], learned) for row in rows] for site, rows in seen.items()}
    for site in sites.SITES[1:]:
        wins = stats.mannwhitneyu(far[site], far["plain"]).statistic
        data.show(f"{site} told from plain: AUROC", wins / len(far[site]) ** 2, 2)


def chosen(
    pool: Path, examples: dict[str, Example], strategy: Strategy, folder: Path
) -> list[Example]:
    """The scans that a simulated annotator is handed, in order."""
    loop = Loop(shutil.copytree(pool, folder), Settings(ahead=0))
    handed = []
    for _ in range(max(CORRECTIONS)):
        status, _ = loop.worklist.lease_next(
            lambda: choose(loop.worklist.all(), strategy), "simulated"
        )
        handed.append(examples[status.scan.id])
        loop.clients.submit(status.scan.id, "simulated", handed[-1].read()[1])
    return handed


def main(seeds: int = 3, steps: int = 100) -> None:
    """Print the mean Dice at each site, by strategy and number of corrections."""
    ranking()
    tests = {
        s: [sites.as_at(s, *p) for p in data.pairs("biatrial/test")] for s in ("plain", MINORITY)
    }
    scores: dict[tuple[Strategy, int], list[list[float]]] = {}
    for seed in range(seeds):
        random.seed(seed)
        real = random.sample(data.examples("biatrial/pool"), 9)
        with tempfile.TemporaryDirectory() as temporary:
            folder, examples = Path(temporary), {}
            for site, part in {
                MINORITY: real[:MINORITY_SCANS],
                "plain": real[MINORITY_SCANS:],
            }.items():
                written = sites.written(part, site, folder / site)
                shutil.copytree(folder / site / "images", folder / "pool" / site)
                examples |= {f"{site}__{e.scan.name.partition('.')[0]}": e for e in written}
            drafted = Loop(folder / "pool", Settings())
            for name in examples:
                drafted.drafter.draft(name)

            for strategy in (Strategy.RECOMMENDED, Strategy.RANDOM):
                handed = chosen(folder / "pool", examples, strategy, folder / strategy)
                for count in CORRECTIONS:
                    out = folder / f"{strategy}-{count}"
                    run = Run(
                        load_recipe("finetune"),
                        Budget(steps=steps),
                        out,
                        choose_device(),
                        STARTER,
                        seed,
                    )
                    run.learn(handed[:count])
                    row = [
                        data.mean_dices(data.drafting(out), cases)[:3].mean()
                        for cases in tests.values()
                    ]
                    scores.setdefault((strategy, count), []).append(row)
    for (strategy, count), rows in scores.items():
        data.show(f"{strategy}, {count} corrections: majority, minority", np.mean(rows, axis=0))
        data.show("  the range over seeds", np.ptp(rows, axis=0))


if __name__ == "__main__":
    typer.run(main)
