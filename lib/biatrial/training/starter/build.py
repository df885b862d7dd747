"""The starter's whole recipe, from the public data to a model folder."""

from collections.abc import Callable
from pathlib import Path

from biatrial.datasets.folder import Example, examples_in
from biatrial.segmentation.model import Lineage
from biatrial.simulation.drawing import draw_chambers
from biatrial.simulation.hearts import Heart
from biatrial.simulation.rng import Rng
from biatrial.training.cases import Case
from biatrial.training.preprocessing import Sample
from biatrial.training.progress import Progress
from biatrial.training.run import Run
from biatrial.training.starter.simulator import Simulator
from biatrial.training.starter.teacher import label_right_atria
from biatrial.training.targets import BACKGROUND, bits, targets_of
from biatrial.volumes.files import image_files, read_scan
from biatrial.volumes.labels import read_label
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Atrium, Structure
from biatrial.volumes.volume import LabelMap, Scan

#: The last few bright-blood scans are kept from the localiser, so that it can be scored on them.
KEPT_FROM_LOCALISER = 3

_STEPS_PER_REGION = 16
_STEPS_PER_CHEST = 10
_DRAWN_HEARTS = 3
_REGIONS_PER_REAL_ONE = 25


def build_starter(data: Path, run: Run) -> Lineage:
    """Train a model on `bright-blood`, `heart-shapes` and `carma` in `data`, and on phantoms.

    The run's budget is in steps, and also sets how many scans are simulated.
    """
    carma = Example(
        data / "carma/autoscar-data.nrrd", data / "carma/autoscar-endo.nrrd", Scheme.LEFT_ATRIUM
    )
    scans = [e.read() for e in (*examples_in(data / "bright-blood", Scheme.LEFT_ATRIUM), carma)]
    chambers = [read_scan(path) for path in image_files(data / "heart-shapes").values()]
    drawn = [draw_chambers(Rng(run.seed, number)) for number in range(_DRAWN_HEARTS)]
    shapes = [Heart.from_chambers(source) for source in (*chambers, *drawn)]
    digests = [scan.digest() for scan, _ in scans]
    model = run.starting_model()

    with run.work_folder(digests) as work:
        *labels, carma_label = label_right_atria(scans, shapes, run, work)
        real = [
            Heart.from_scan(scan, label) for (scan, _), label in zip(scans, labels, strict=False)
        ]

        def simulated(kind: str, make: Callable[[Path, Rng], Case], count: int) -> list[Case]:
            cases = []
            for number in range(count):
                run.report(Progress(f"simulating {kind} {number + 1} of {count}"))
                folder = work / f"{kind}-{number}"
                cases.append(
                    Case(folder)
                    if folder.exists()
                    else make(folder, Rng(run.seed, *kind.encode(), number))
                )
            return cases

        steps = int(run.budget.steps)
        regions = simulated(
            "region",
            Simulator(model.architecture, real, shapes).region,
            steps // _STEPS_PER_REGION + 1,
        )
        fewer = Simulator(model.architecture, real[:-KEPT_FROM_LOCALISER], shapes)
        chests = simulated("chest", fewer.chest, steps // _STEPS_PER_CHEST + 1)
        wall = read_label(data / "carma/autoscar-wall.nrrd", Scheme.LEFT_ATRIUM)
        regions += [_real_case(work / "carma", scans[-1][0], carma_label, wall)] * (
            len(regions) // _REGIONS_PER_REAL_ONE
        )
        samples = [*(Sample(region=c) for c in regions), *(Sample(whole=c) for c in chests)]
        return run.fit(model, samples, work, digests)


def _real_case(folder: Path, scan: Scan, pools: LabelMap, left_wall: LabelMap) -> Case:
    """The one real LGE scan. Its RA's wall is left open: it is somewhere near that pool's edge."""
    targets = targets_of(pools)
    right = pools.voxels == Structure.RA_CAVITY
    edge = (distance_to(right, scan.grid) < 3) & (distance_to(~right, scan.grid) < 3)
    targets.voxels[edge & (pools.voxels != Structure.LA_CAVITY)] = BACKGROUND | bits(
        *Atrium.RA.value
    )
    targets.voxels[left_wall.voxels > 0] = bits(Structure.LA_WALL)
    return Case.write(folder, scan, targets, scan.grid)
