"""Training as a paper does: models scored on patients that they never saw, in a table."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

from biatrial.datasets.folder import Example
from biatrial.errors import BiatrialError
from biatrial.evaluation.results import Results
from biatrial.evaluation.scoring import Evaluation, score
from biatrial.networks.fusion import Fusion
from biatrial.segmentation.model import DESCRIPTION_FILE, Model
from biatrial.segmentation.pipeline import Segmenter
from biatrial.storage import require_vacant
from biatrial.training import distributed
from biatrial.training.progress import Progress
from biatrial.training.run import Run
from biatrial.training.stages import shuffled
from biatrial.volumes.files import stem_of, write_volume
from biatrial.volumes.schemes import Scheme

COMBINED = "combined"


def results_folder(model: Path) -> Path:
    """Where a run's curves, folds, predictions and table go. Unlike a model, they hold names."""
    return model.with_name(f"{model.name}-results")


def train_and_score(run: Run, examples: Sequence[Example], folds: int | None) -> Results | None:
    """Train on all but the locked test patients, and score on those if there are any.

    With `folds`, cross-validate by patient instead. The model is then all the folds' members.
    """
    learning = [example for example in examples if not example.locked]
    if folds is None:
        run.learn(learning)
        trials = [(run.out, [example for example in examples if example.locked])]
    else:
        trials = _cross_validate(run, learning, folds)
    tested = [example for _, part in trials for example in part if example.label]
    if distributed.rank() or not tested:
        return None

    rows: dict[str, Evaluation] = {}
    for folder, part in trials:
        segmenter = Segmenter(Model.load(folder), run.device)
        for example in (example for example in part if example.label):
            name, (scan, truth) = stem_of(example.scan.name), example.read()
            run.report(Progress(f"scoring {name}"))
            together, alone = segmenter.segment_by_member(scan)
            path = results_folder(run.out) / "predictions" / f"{name}.nii.gz"
            write_volume(together, path, like=example.scan)
            for row, label in ({COMBINED: together} | alone).items():
                scores = score(label, truth, example.scheme or Scheme.FOUR_CLASS)
                rows.setdefault(row, Evaluation({})).cases[name] = scores
    return Results(rows, {stem_of(e.scan.name): e.patient for e in tested})


def _cross_validate(
    run: Run, examples: Sequence[Example], folds: int
) -> list[tuple[Path, list[Example]]]:
    """Each fold's model, and the scans that it was not shown. Finished folds are not done again."""
    require_vacant(run.out)
    patients = shuffled((example.patient for example in examples if example.label), run.seed)
    if len(patients) < folds:
        raise BiatrialError(
            f"--folds is {folds}, but there are {len(patients)} labelled patients. Use fewer."
        )
    # The name holds the settings, so that a fold of another run is never taken for this one's.
    key = run.key([example.fingerprint() for example in examples], folds)

    def fold(number: int) -> tuple[Path, list[Example]]:
        unseen = set(patients[number::folds])
        out = results_folder(run.out) / f"fold-{number + 1}-{key}"

        def report(progress: Progress) -> None:
            run.report(replace(progress, activity=f"fold {number + 1}: {progress.activity}"))

        if not (out / DESCRIPTION_FILE).exists():
            own = replace(
                run,
                out=out,
                budget=run.budget * (1 / folds),
                report=report,
                reserved=run.reserved / folds,
            )
            own.learn([example for example in examples if example.patient not in unseen])
        return out, [example for example in examples if example.patient in unseen]

    with ThreadPoolExecutor(folds) as threads:
        each: Callable[..., Iterator[tuple[Path, list[Example]]]] = (
            threads.map if run.cluster else map
        )
        trials = list(each(fold, range(folds)))
    if not distributed.rank():
        _joined([Model.load(folder) for folder, _ in trials]).save(run.out)
    return trials


def _joined(folds: Sequence[Model]) -> Model:
    """One model of all the folds' members, behind the first fold's localiser."""
    first, members, specs = folds[0], {}, {}
    for number, model in enumerate(folds, start=1):
        for name, network in model.members.items():
            members[f"{name}-fold{number}"] = network
            specs[f"{name}-fold{number}"] = model.architecture.members[name]
    fusion = None
    if parts := [model.fusion for model in folds if model.fusion]:
        fusion = Fusion(len(members), len(parts[0].bias))
        fusion.weight.data = torch.cat([part.weight for part in parts]) / len(parts)
        fusion.bias.data = torch.stack([part.bias for part in parts]).mean(0)
    scans = tuple(sorted({digest for model in folds for digest in model.lineage.scans}))
    return Model(
        first.architecture.model_copy(update={"members": specs}),
        first.lineage.model_copy(update={"scans": scans}),
        first.localiser,
        members,
        fusion,
        first.protocol,
    )
