"""How good drafts are, by the number of corrections, for another protocol and for other sites.

python -m benchmarks.accuracy FOLDER [PART ...]

Models are kept in FOLDER, so a second run only scores. The parts are the functions in `PARTS`.
"""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure
from scipy import ndimage

from benchmarks import data, sites
from biatrial.anatomy.parts import parts_of
from biatrial.datasets.folder import Example
from biatrial.errors import NoAtriaError
from biatrial.evaluation.metrics import (
    dice,
    gross_error_ml,
    gross_errors,
    roughness,
    slices_with_holes,
)
from biatrial.measurement.enhancement import Thresholds
from biatrial.measurement.measurement import Measurement
from biatrial.segmentation.batch import load_segmenter
from biatrial.segmentation.devices import choose_device
from biatrial.segmentation.model import STARTER
from biatrial.training.progress import Budget
from biatrial.training.recipe import load_recipe
from biatrial.training.run import Run
from biatrial.training.starter.build import KEPT_FROM_LOCALISER
from biatrial.volumes.files import image_files, read_scan, write_volume
from biatrial.volumes.labels import read_label
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.origin import Origin
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import CAVITIES, Structure
from biatrial.volumes.volume import LabelMap, Scan

DRAWS = 3
CORRECTIONS = (0, 1, 5)
_MENDED_AROUND_MM = 5
SHIFTS = [(x, y, 0) for x, y in ((96, 0), (-96, 0), (0, 96), (0, -96), (68, 68), (-68, -68))]


def tuned(out: Path, examples: Sequence[Example], minutes: float = 0) -> Path:
    """What `biatrial finetune` makes of the examples."""
    if not out.exists():
        began, budget = time.perf_counter(), Budget(seconds=60 * minutes) if minutes else Budget()
        lineage = Run(load_recipe("finetune"), budget, out, choose_device(), STARTER).learn(
            examples
        )
        figures = [lineage.steps["members"], time.perf_counter() - began]
        data.show(f"  {out.name}: steps, seconds", figures, 0)
    return out


def drawn(folder: str, count: int, draw: int) -> list[Example]:
    """Some of a pool's scans, at random."""
    pool = data.examples(folder)
    return [pool[n] for n in np.random.default_rng(draw).permutation(len(pool))[:count]]


def corrected(folder: Path, count: int, draw: int) -> Path | None:
    """The model after some corrections."""
    if not count:
        return None
    return tuned(folder / f"{count}-of-draw-{draw}", drawn("biatrial/pool", count, draw))


def curve(folder: Path) -> None:
    """Dice and added path against the number of corrections."""
    counts, rows = CORRECTIONS, []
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


def five_minutes(folder: Path) -> None:
    """What stopping early loses."""
    longer = tuned(folder / "five-minutes", drawn("biatrial/pool", 5, 0), minutes=5)
    for title, model in {
        "stopping by itself": corrected(folder, 5, 0),
        "5 minutes": longer,
    }.items():
        data.show(title, data.mean_dices(data.drafting(model), data.pairs("biatrial/test"))[:3])


def gross_fixes(folder: Path) -> None:
    """What a simulated annotator teaches who mends each gross error, and leaves all else."""
    starter, examples = data.drafting(None), []
    for number, example in enumerate(drawn("biatrial/pool", 5, 0)):
        scan, true = example.read()
        draft, grid = starter(scan), scan.grid
        gross = np.any(
            [gross_errors(draft.voxels == c, true.voxels == c, grid) for c in CAVITIES], 0
        )
        mended = np.where(distance_to(gross, grid) < _MENDED_AROUND_MM, true.voxels, draft.voxels)
        paths = [folder / f"gross/{part}/{number}.nii.gz" for part in ("labels", "drafts")]
        for label, path in zip((draft.with_voxels(mended), draft), paths, strict=True):
            write_volume(label, path)
        examples.append(replace(example, label=paths[0], scheme=None, draft=paths[1]))
    models = (None, tuned(folder / "gross/model", examples), corrected(folder, 5, 0))
    before, partly, fully = (
        data.mean_dices(data.drafting(model), data.pairs("biatrial/test"))[:3] for model in models
    )
    data.show("From gross fixes alone: wall, RA, LA", partly)
    data.show(
        "  their share of the gain", (partly - before).sum() / (fully - before).sum(), 2, "0.7"
    )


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
        tests = data.pairs("biatrial/test") + data.pairs("left-atrium/test")
        drafts = [segmenter.draft(scan) for scan, _ in tests]
        pieces = [ndimage.label(each.label.voxels == c)[1] for each in drafts for c in CAVITIES]
        warned = sum(each.warning is not None for each in drafts)
        print(f"  of {len(drafts)} drafts, {warned} with a warning; most pieces: {max(pieces)}")


def anatomy(folder: Path, model: Path | None = None) -> None:
    """The errors that a person would correct, and the worst scan beside each mean."""
    draft, rows = data.drafting(model), []
    for scan, true in data.pairs("biatrial/test"):
        label = draft(scan)
        pairs = [(label.voxels == cavity, true.voxels == cavity) for cavity in CAVITIES]
        rows.append(
            [
                *data.dices(label.voxels, true.voxels),
                sum(gross_error_ml(*pair, scan.grid) for pair in pairs),
                sum(slices_with_holes(drafted) for drafted, _ in pairs),
                *(roughness(drafted, scan.grid) for drafted, _ in pairs),
            ]
        )
    scores, flaws = np.split(np.array(rows), [len(data.COLUMNS)], axis=1)
    data.show(", ".join(data.COLUMNS), scores.mean(0))
    data.show("  the worst scan", scores.min(0))
    data.show("Gross error in ml; slices with a hole; roughness of the RA, the LA", flaws.mean(0))
    data.show("  the worst scan", flaws.max(0))


def parts(folder: Path) -> None:
    """Dice against the parts that other authors named in three left atria."""
    for name, path in image_files(data.real("la-parts")).items():
        found, true = parts_of(read_label(path, Scheme.LEFT_ATRIUM)), read_scan(path)
        scores = [dice(found.voxels == n, true.voxels == n) for n in range(1, 7)]
        data.show(f"{name}: body, appendage, RSPV, RIPV, LSPV, LIPV", scores, 2)


def mirrored(folder: Path) -> None:
    """How many scans with a wrong orientation are warned of, or refused."""
    segmenter = load_segmenter(None, "auto")
    scans = [data.whole_scan(), *(scan for scan, _ in data.pairs("biatrial/test"))]
    for axis, name in enumerate(("left and right", "front and back", "top and bottom")):
        silent = 0
        for scan in scans:
            with contextlib.suppress(NoAtriaError):
                silent += not segmenter.draft(scan.with_voxels(np.flip(scan.voxels, axis))).warning
        print(f"{name} swapped: {len(scans) - silent} of {len(scans)}")


def protocol(folder: Path, count: int = 5) -> None:
    """Labels of the LA alone, with more of the veins."""
    model = tuned(folder / f"left-atrium-{count}", drawn("left-atrium/pool", count, 0))
    for title, each in {"starter": None, f"{count} LA labels": model}.items():
        draft = data.drafting(each)
        own, other = (
            data.mean_dices(draft, data.pairs(f"{s}/test")) for s in ("left-atrium", "biatrial")
        )
        data.show(f"{title}: that LA; the others' wall and RA", [own[2], *other[:2]])


def other_sites(folder: Path) -> None:
    """Three corrections at each simulated site."""
    for site in sites.SITES:
        examples = sites.written(drawn("biatrial/pool", 3, 0), site, folder / f"{site} scans")
        cases = [sites.as_at(site, *pair) for pair in data.pairs("biatrial/test")]
        before, after = (
            data.mean_dices(data.drafting(model), cases)[:3]
            for model in (None, tuned(folder / site, examples))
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
    "anatomy": anatomy,
    "anatomy-after-5": lambda folder: anatomy(folder, corrected(folder, 5, 0)),
    "five-minutes": five_minutes,
    "gross-fixes": gross_fixes,
    "parts": parts,
    "mirrored": mirrored,
    "whole-scans": whole_scans,
    "measures": measures,
    "protocol": protocol,
    "sites": other_sites,
    "protocol-30": lambda folder: protocol(folder, 30),
}


def main(folder: Path, parts: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run some parts, or all."""
    folder.mkdir(parents=True, exist_ok=True)
    for part in parts or PARTS:
        PARTS[part](folder.absolute())


if __name__ == "__main__":
    typer.run(main)
