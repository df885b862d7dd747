"""Which networks learn from which patients, in what order."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from torch import nn

from biatrial.errors import BiatrialError
from biatrial.networks.fusion import Fused
from biatrial.segmentation.model import Model
from biatrial.training.cases import Case
from biatrial.training.material import Lesson
from biatrial.training.recipe import Recipe
from biatrial.training.schedule import Schedule
from biatrial.training.trainer import Stage


def shuffled(patients: Iterable[str], seed: int) -> list[str]:
    """Each patient once, in an order that depends on the seed alone."""
    return np.random.default_rng(seed).permutation(sorted(set(patients))).tolist()


def held_out(lessons: Sequence[Lesson], recipe: Recipe, splits: int, seed: int) -> list[set[str]]:
    """The patients that the fusion is fitted on, and then those that validate each split."""
    patients = shuffled((lesson.patient for lesson in lessons if not lesson.taught), seed)
    size = max(round(recipe.validation_share * len(patients)), 1) if recipe.validation_share else 0
    fusing = set(patients[: size or 1]) if recipe.fusion else set()
    rest = patients[len(fusing) :]
    if fusing and not rest:
        raise BiatrialError(
            "The recipe fits its fusion on patients that its members do not learn from, and there "
            "is only one. Add labelled scans of another patient."
        )
    size = min(size, max(len(rest) - 1, 0))
    return [fusing, *(set(np.roll(rest, -n * size)[:size].tolist()) for n in range(splits))]


def stages_of(model: Model, recipe: Recipe, lessons: Sequence[Lesson], seed: int) -> list[Stage]:
    """The localiser, each split's members and the fusion, less those with nothing to learn from."""
    specs = model.architecture.members
    splits = sorted({spec.split for spec in specs.values()})
    fusing, *validating = held_out(lessons, recipe, len(splits), seed)

    def cases(kind: str, patients: set[str], among: bool) -> list[Case]:
        chosen = (each for each in lessons if (each.patient in patients) == among)
        return [case for each in chosen if (case := getattr(each, kind))]

    def stage(
        name: str,
        networks: Mapping[str, nn.Module],
        schedule: Schedule,
        kind: str,
        validated: set[str],
    ) -> Stage:
        return Stage(
            name,
            networks,
            schedule,
            cases(kind, fusing | validated, False),
            cases(kind, validated, True),
        )

    stages = []
    if model.localiser and recipe.localiser:
        networks = {"localiser": model.localiser}
        stages.append(stage("localiser", networks, recipe.localiser, "whole", validating[0]))
    for split, validated in zip(splits, validating, strict=True):
        name = "members" if len(splits) == 1 else f"members of split {split}"
        members = {n: network for n, network in model.members.items() if specs[n].split == split}
        schedule = recipe.members.model_copy(update={"share": recipe.members.share / len(splits)})
        stages.append(stage(name, members, schedule, "region", validated))
    if model.fusion and recipe.fusion:
        fused = {"fused": Fused(model.fusion, list(model.members.values()))}
        stages.append(Stage("fusion", fused, recipe.fusion, cases("region", fusing, True)))
    return [stage for stage in stages if stage.cases]
