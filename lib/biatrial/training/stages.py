"""Which networks learn from which patients, in what order."""

from collections.abc import Iterable, Sequence

import numpy as np

from biatrial.errors import BiatrialError
from biatrial.networks.fusion import Fused
from biatrial.segmentation.model import Model
from biatrial.training.cases import Case
from biatrial.training.preprocessing import Sample
from biatrial.training.recipe import Recipe
from biatrial.training.trainer import Stage

#: The one stage that needs the others to be finished.
FUSION = "fusion"


def shuffled(patients: Iterable[str], seed: int) -> list[str]:
    """Each patient once, in an order that depends on the seed alone."""
    return np.random.default_rng(seed).permutation(sorted(set(patients))).tolist()


def held_out(samples: Sequence[Sample], recipe: Recipe, splits: int, seed: int) -> list[set[str]]:
    """The patients that the fusion is fitted on, and then those that validate each split."""
    patients = shuffled((sample.patient for sample in samples if not sample.taught), seed)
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


def stages_of(model: Model, recipe: Recipe, samples: Sequence[Sample], seed: int) -> list[Stage]:
    """The localiser, each split's members and the fusion, less those with nothing to learn from."""
    specs = model.architecture.members
    splits = sorted({spec.split for spec in specs.values()})
    fusing, *validating = held_out(samples, recipe, len(splits), seed)

    def regions(patients: set[str]) -> list[Case]:
        return [each.region for each in samples if each.region and each.patient in patients]

    def wholes(patients: set[str]) -> list[Case]:
        return [each.whole for each in samples if each.whole and each.patient in patients]

    learning, stages = {sample.patient for sample in samples} - fusing, []
    if model.localiser and recipe.localiser:
        cases = wholes(learning - validating[0]), wholes(validating[0])
        stages.append(Stage("localiser", {"localiser": model.localiser}, recipe.localiser, *cases))
    schedule = recipe.members.model_copy(update={"share": recipe.members.share / len(splits)})
    for split, validated in zip(splits, validating, strict=True):
        name = "members" if len(splits) == 1 else f"members of split {split}"
        members = {n: network for n, network in model.members.items() if specs[n].split == split}
        stages.append(
            Stage(name, members, schedule, regions(learning - validated), regions(validated))
        )
    if model.fusion and recipe.fusion:
        fused = {"fused": Fused(model.fusion, list(model.members.values()))}
        stages.append(Stage(FUSION, fused, recipe.fusion, regions(fusing)))
    return [stage for stage in stages if stage.cases]
