"""The starter's whole recipe, from the public data to a model folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from biatrial.anatomy.protocol import Convention, Protocol
from biatrial.anatomy.valves import USUAL_NORMALS
from biatrial.datasets.folder import Example, examples_in
from biatrial.segmentation.model import Lineage
from biatrial.segmentation.pipeline import Segmenter
from biatrial.simulation.drawing import draw_chambers
from biatrial.simulation.hearts import Heart
from biatrial.simulation.rng import Rng
from biatrial.simulation.variants import Template
from biatrial.training.cases import Case
from biatrial.training.preprocessing import Sample
from biatrial.training.progress import Progress
from biatrial.training.recipe import Recipe
from biatrial.training.run import Run
from biatrial.training.starter.simulator import Simulator
from biatrial.training.starter.teacher import draft_right_atria, label_right_atria
from biatrial.training.targets import BACKGROUND, bits, targets_of
from biatrial.volumes.files import image_files, read_scan
from biatrial.volumes.labels import read_label
from biatrial.volumes.morphology import distance_to
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Atrium, Structure
from biatrial.volumes.volume import LabelMap, Scan

#: The last few bright-blood scans are kept from the localiser, so that it can be scored on them.
KEPT_FROM_LOCALISER = 3

#: As the experts of the MBAS challenge draw.
PROTOCOL = Protocol(
    RA=Convention(
        wall_mm=3.8, wall_odds=0.75, valve_mm=3, valve_normal=tuple(USUAL_NORMALS[Atrium.RA])
    ),
    LA=Convention(
        wall_mm=2.8, wall_odds=1.15, valve_mm=1.5, valve_normal=tuple(USUAL_NORMALS[Atrium.LA])
    ),
    svc_mm=2.5,
)

_CONTINUING_RATE = 2.5e-3
_STEPS_PER_REGION = 16
_STEPS_PER_CHEST = 10
_DRAWN_HEARTS = 3
_REGIONS_PER_REAL_ONE = 25


def build_starter(data: Path, run: Run) -> Lineage:
    """Train a model on `bright-blood`, `heart-shapes` and `carma` in `data`, and on phantoms.

    The run's budget is in steps, and also sets how many scans are simulated. With a parent, only
    the members learn, and the parent finds the RAs in place of a teacher.
    """
    if run.parent:
        members = run.recipe.members.model_copy(update={"learning_rate": _CONTINUING_RATE})
        run = replace(run, recipe=Recipe(members=members))
    carma = Example(
        data / "carma/autoscar-data.nrrd", data / "carma/autoscar-endo.nrrd", Scheme.LEFT_ATRIUM
    )
    scans = [e.read() for e in (*examples_in(data / "bright-blood", Scheme.LEFT_ATRIUM), carma)]
    chambers = [read_scan(path) for path in image_files(data / "heart-shapes").values()]
    drawn = [draw_chambers(Rng(run.seed, number)) for number in range(_DRAWN_HEARTS)]
    shapes = [Heart.from_chambers(source) for source in (*chambers, *drawn)]
    digests = [scan.digest() for scan, _ in scans]
    model = replace(run.starting_model(), protocol=PROTOCOL)

    with run.work_folder(digests) as work:
        if run.parent:
            *labels, carma_label = draft_right_atria(scans, Segmenter(model, run.device))
        else:
            *labels, carma_label = label_right_atria(scans, shapes, run, work)
        real = [
            Template.of(Heart.from_scan(scan, label))
            for (scan, _), label in zip(scans, labels, strict=False)
        ]
        rendered = list(map(Template.of, shapes))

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
            Simulator(model.architecture, real, rendered).region,
            steps // _STEPS_PER_REGION + 1,
        )
        fewer = Simulator(model.architecture, real[:-KEPT_FROM_LOCALISER], rendered)
        chests = simulated("chest", fewer.chest, 0 if run.parent else steps // _STEPS_PER_CHEST + 1)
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
