"""Scoring predicted labels against true ones, in the truth's scheme."""

from collections.abc import Container, Iterator
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from biatrial.errors import LabelError
from biatrial.evaluation.metrics import Scores, compare
from biatrial.volumes.files import image_files, stem_of
from biatrial.volumes.grid import bounding_box
from biatrial.volumes.labels import has_thick_wall, read_label
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap


@dataclass(frozen=True)
class Evaluation:
    """Scores by case and class. A class that a true label lacks is not scored in that case."""

    cases: dict[str, dict[str, Scores]]

    @property
    def mean(self) -> dict[str, Scores]:
        """Each class's scores, averaged over the cases."""
        rows: dict[str, list[tuple[float, ...]]] = {}
        for case in self.cases.values():
            for name, scores in case.items():
                rows.setdefault(name, []).append(astuple(scores))
        return {name: Scores(*np.mean(values, axis=0).tolist()) for name, values in rows.items()}

    def as_json(self) -> dict[str, Any]:
        """The means and the cases as plain dictionaries."""
        return {"mean": {name: asdict(scores) for name, scores in self.mean.items()}} | asdict(self)


def score(predicted: LabelMap, true: LabelMap, scheme: Scheme) -> dict[str, Scores]:
    """Compare two labels of one scan, merged into the classes of a scheme."""
    voxels = predicted.placed_on(true.grid).voxels
    box = bounding_box(voxels | true.voxels)
    return {
        name: compare(np.isin(voxels[box], merged), np.isin(true.voxels[box], merged), true.grid)
        for name, merged in scheme.classes.items()
        if true.volume_ml(*merged)
    }


def evaluate(predictions: Path, labels: Path, scheme: Scheme | None = None) -> Evaluation:
    """Score each true label in a folder against the prediction of the same name, or one file
    against another. `scheme` is that of the true labels.
    """
    return Evaluation(
        {
            name: score(
                read_prediction(predicted, scheme),
                read_label(true, scheme),
                scheme or Scheme.FOUR_CLASS,
            )
            for name, predicted, true in list(pairs(predictions, labels))
        }
    )


def pairs(
    predictions: Path, labels: Path, among: Container[str] | None = None
) -> Iterator[tuple[str, Path, Path]]:
    """The name, the prediction and the true label of each case, or of those `among` some."""
    if labels.is_file():
        yield stem_of(labels.name), predictions, labels
        return
    predicted, true = image_files(predictions), image_files(labels)
    if not true:
        raise LabelError(f"{labels}: it holds no labels. Give the folder of the true labels.")
    for name, path in true.items():
        if among is not None and name not in among:
            continue
        if name not in predicted:
            raise LabelError(f"{path}: {predictions} has no prediction called {name}. Segment it.")
        yield name, predicted[name], path


def read_prediction(path: Path, scheme: Scheme | None) -> LabelMap:
    """A four-class prediction; or, where it cannot be one, a prediction in the truth's scheme."""
    try:
        label = read_label(path, Scheme.FOUR_CLASS)
    except LabelError:
        return read_label(path, scheme)
    mistaken = Structure.LA_CAVITY in label.missing and has_thick_wall(label)
    return read_label(path, scheme) if mistaken else label
