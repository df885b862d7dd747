"""How good drafts are, by the number of corrections, for another protocol and for other sites.

python -m benchmarks.accuracy FOLDER [PART ...]

Models are kept in FOLDER, so a second run only scores. The parts are the functions in `PARTS`.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure
from scipy import ndimage

from benchmarks import data, sites
from biatrial.datasets.folder import Example
from biatrial.evaluation.plausibility import draft_warning
from biatrial.measurement.enhancement import Thresholds
from biatrial.measurement.measurement import Measurement
from biatrial.segmentation.batch import load_segmenter
from biatrial.segmentation.devices import choose_device
from biatrial.segmentation.model import STARTER
from biatrial.training.progress import Budget
from biatrial.training.recipe import load_recipe
from biatrial.training.run import Run
from biatrial.training.starter.build import KEPT_FROM_LOCALISER
from biatrial.volumes.origin import Origin
from biatrial.volumes.structures import CAVITIES, Structure
from biatrial.volumes.volume import LabelMap, Scan

DRAWS = 3
#: Minutes of training, by the number of corrections.
MINUTES = {1: 2, 5: 5}
SHIFTS = [(x, y, 0) for x, y in ((96, 0), (-96, 0), (0, 96), (0, -96), (68, 68), (-68, -68))]


def tuned(out: Path, examples: Sequence[Example], minutes: float) -> Path:
    """What `biatrial finetune` makes of the examples."""
    if not out.exists():
        budget = Budget(seconds=60 * minutes)
        Run(load_recipe("finetune"), budget, out, choose_device(), STARTER).learn(examples)
    return out


def drawn(folder: str, count: int, draw: int) -> list[Example]:
    """Some of a pool's scans, at random."""
    pool = data.examples(folder)
    return [pool[n] for n in np.random.default_rng(draw).permutation(len(pool))[:count]]


def corrected(folder: Path, count: int, draw: int) -> Path | None:
    """The model after some corrections."""
    if not count:
        return None
    return tuned(
        folder / f"{count}-of-draw-{draw}", drawn("biatrial/pool", count, draw), MINUTES[count]
    )


def curve(folder: Path) -> None:
    """Dice and added path against the number of corrections."""
    counts, rows = [0, *MINUTES], []
    for count in counts:
        for draw in range(DRAWS):
            draft = data.drafting(corrected(folder, count, draw))
            labels = [(draft(scan), true) for scan, true in data.pairs("biatrial/test")]
            scores = [
                [*data.dices(a.voxels, b.voxels), data.path_mm(a, b) / 1000] for a, b in labels
            ]
            rows.append(np.mean(scores, axis=0))
        data.show(
            f"{count} corrections: {', '.join(data.COLUMNS)}, metres", np.mean(rows[-DRAWS:], 0)
        )
        data.show("  the range over draws", np.ptp(rows[-DRAWS:], axis=0))

    table = np.reshape(rows, (len(counts), DRAWS, -1))
    figure = Figure((8, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    for panel, column, name in [
        *((left, n, data.COLUMNS[n]) for n in (2, 1, 0)),
        (right, -1, None),
    ]:
        (line,) = panel.plot(counts, table[..., column].mean(1), label=name)
        panel.plot(counts, table[..., column], ".", color=line.get_color())
        panel.set(xlabel="Corrected scans", xticks=counts)
    left.set(title="Dice")
    left.legend()
    right.set(title="Outline left to draw, metres")
    figure.savefig(folder / "learning.png", dpi=110)


def whole_scans(folder: Path) -> None:
    """Whether learning from crops spoils whole scans."""
    whole = data.whole_scan()
    for title, model in {"starter": None, "5 corrections": corrected(folder, 5, 0)}.items():
        draft, segmenter, held = data.drafting(model), load_segmenter(model, "auto"), []
        for scan, true in data.pairs("bright-blood")[-KEPT_FROM_LOCALISER:]:
            box = scan.grid.box_around(segmenter.locate(scan).region.corners)
            held.append(
                true.cropped(box).volume_ml(Structure.LA_CAVITY) / true.volume_ml(*CAVITIES)
            )
        data.show(f"{title}: the region's share of the LA, in unseen whole scans", held)
        moved = ((whole.with_voxels(ndimage.shift(whole.voxels, s, order=0)), s) for s in SHIFTS)
        right = sum(data.has_landmarks(draft(scan), shift) for scan, shift in moved)
        print(f"  both landmarks, with the heart moved by 60 mm: {right} of {len(SHIFTS)}")
        labels = [
            draft(scan) for scan, _ in data.pairs("biatrial/test") + data.pairs("left-atrium/test")
        ]
        pieces = [ndimage.label(label.voxels == c)[1] for label in labels for c in CAVITIES]
        warned = sum(draft_warning(label) is not None for label in labels)
        print(f"  of {len(labels)} drafts, {warned} implausible; most pieces: {max(pieces)}")


def protocol(folder: Path, count: int = 5, minutes: float = 5) -> None:
    """Labels of the LA alone, with more of the veins."""
    model = tuned(folder / f"left-atrium-{count}", drawn("left-atrium/pool", count, 0), minutes)
    for title, each in {"starter": None, f"{count} LA labels, {minutes} minutes": model}.items():
        draft = data.drafting(each)
        own, other = (
            data.mean_dices(draft, data.pairs(f"{s}/test")) for s in ("left-atrium", "biatrial")
        )
        data.show(f"{title}: that LA; the others' wall and RA", [own[2], *other[:2]])


def other_sites(folder: Path) -> None:
    """Three corrections and one minute at each simulated site."""
    for site in sites.SITES:
        examples = sites.written(drawn("biatrial/pool", 3, 0), site, folder / f"{site} scans")
        cases = [sites.as_at(site, *pair) for pair in data.pairs("biatrial/test")]
        before, after = (
            data.mean_dices(data.drafting(model), cases)[:3]
            for model in (None, tuned(folder / site, examples, 1))
        )
        data.show(f"{site}: wall, RA, LA before, and after", [*before, *after])


def measures(folder: Path) -> None:
    """How far the measures of drafts lie from those of the experts' labels."""
    keys = ("cavity_ml", "wall_ml", "wall_thickness_mm", "sphericity")

    def numbers(scan: Scan, label: LabelMap) -> list[list[float]]:
        both = Measurement.of("", scan, label, Origin.UNKNOWN, Thresholds()).measures.values()
        return [[*(getattr(m, key) for key in keys), m.enhancement[0].percent] for m in both]

    experts = np.array([numbers(*pair) for pair in data.pairs("biatrial/test")])
    rows = {"experts' mean": experts.mean(0)}
    for title, model in {"starter": None, "5 corrections": corrected(folder, 5, 0)}.items():
        draft = data.drafting(model)
        drafted = [numbers(scan, draft(scan)) for scan, _ in data.pairs("biatrial/test")]
        rows[f"{title}, mean absolute error"] = abs(drafted - experts).mean(0)
    print(*keys, "percent above IIR 1.2, by voxel", sep=" / ")
    for title, (left, right) in rows.items():
        data.show(f"{title}: LA", left, 1)
        data.show(f"{title}: RA", right, 1)


PARTS: dict[str, Callable[[Path], None]] = {
    "curve": curve,
    "whole-scans": whole_scans,
    "measures": measures,
    "protocol": protocol,
    "sites": other_sites,
    "protocol-30": lambda folder: protocol(folder, 30, 30),
}


def main(folder: Path, parts: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run some parts, or all."""
    folder.mkdir(parents=True, exist_ok=True)
    for part in parts or PARTS:
        PARTS[part](folder.absolute())


if __name__ == "__main__":
    typer.run(main)
