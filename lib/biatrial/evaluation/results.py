"""A results table: each model's scores, with their spread and a confidence interval by patient."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np

from biatrial.evaluation.metrics import Scores
from biatrial.evaluation.scoring import Evaluation, pairs, read_prediction
from biatrial.storage import write_bytes
from biatrial.tables import as_csv
from biatrial.volumes.files import read_scan
from biatrial.volumes.finding import scans_in
from biatrial.volumes.labels import read_label
from biatrial.volumes.schemes import Scheme

METRICS = dict(zip((f.name for f in fields(Scores)), ("Dice", "ASD, mm", "HD95, mm"), strict=True))

_RESAMPLES = 5000


@dataclass(frozen=True)
class Summary:
    """One model's, or one difference's, scores on one class and metric."""

    model: str
    structure: str
    metric: str
    mean: float
    sd: float | None
    #: The 95% interval of the mean, from resampling whole patients. It takes two of them.
    low: float | None
    high: float | None
    cases: int
    patients: int

    def __str__(self) -> str:
        spread = "" if self.sd is None else f" ± {self.sd:.3f}"
        interval = "" if self.low is None else f" ({self.low:.3f} to {self.high:.3f})"
        return f"{self.mean:.3f}{spread}{interval}"


@dataclass(frozen=True)
class Results:
    """Models' scores on the same cases. If there are two, their difference is a row as well."""

    models: Mapping[str, Evaluation]
    #: Of each case.
    patients: Mapping[str, str]

    def summaries(self) -> list[Summary]:
        """Every row of the table."""
        return [self._summary(*key, values) for key, values in self._columns()]

    def as_text(self) -> str:
        """Mean ± SD (95% interval), in columns."""
        rows: dict[tuple[str, str], list[str]] = defaultdict(list)
        for summary in self.summaries():
            rows[summary.model, summary.structure].append(str(summary))
        lines = [["", "", *METRICS.values()], *([*key, *cells] for key, cells in rows.items())]
        widths = [max(map(len, column)) + 2 for column in zip(*lines, strict=True)]
        table = ["".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines]
        counts = f"{len(self.patients)} cases of {len(set(self.patients.values()))} patients"
        return "\n".join([*table, f"Mean ± SD (95% interval by patient); {counts}."])

    def write(self, folder: Path, predictions: Path, labels: Path, scheme: Scheme | None) -> None:
        """The table as text, CSV and JSON; every case's scores; a box plot; and overlays of the
        first model's `predictions`, on the scans in `images/` if that is beside `labels`.
        """
        from biatrial.evaluation import figures  # slow to import

        summaries = list(map(asdict, self.summaries()))
        cases = [
            {"model": model, "id": case, "patient": self.patients[case], "structure": structure}
            | asdict(scores)
            for model, evaluation in self.models.items()
            for case, by_structure in evaluation.cases.items()
            for structure, scores in by_structure.items()
        ]
        write_bytes(folder / "table.txt", self.as_text().encode())
        write_bytes(folder / "table.csv", as_csv(summaries))
        write_bytes(folder / "table.json", json.dumps(summaries, indent=2).encode())
        write_bytes(folder / "cases.csv", as_csv(cases))
        write_bytes(folder / "dice.png", figures.box_plot(self._dices()))
        images = labels.absolute().with_name("images")
        scans = scans_in(images, missing_ok=True)
        files = {name: pair for name, *pair in pairs(predictions, labels, among=self.patients)}
        for rank, case in self._notable_cases().items():
            predicted, true = (
                read_prediction(files[case][0], scheme),
                read_label(files[case][1], scheme),
            )
            scan = read_scan(scans[case]) if case in scans else None
            write_bytes(folder / f"{rank}.png", figures.comparison(case, scan, predicted, true))

    def _notable_cases(self) -> dict[str, str]:
        cases = next(iter(self.models.values())).cases
        order = sorted(cases, key=lambda case: sum(s.dice for s in cases[case].values()))
        return {"worst": order[0], "median": order[len(order) // 2], "best": order[-1]}

    def _columns(self) -> Iterator[tuple[tuple[str, str, str], dict[str, float]]]:
        columns: dict[tuple[str, str, str], dict[str, float]] = defaultdict(dict)
        for model, evaluation in self.models.items():
            for case, by_structure in evaluation.cases.items():
                for structure, scores in by_structure.items():
                    for metric, value in asdict(scores).items():
                        columns[model, structure, metric][case] = value
        yield from columns.items()
        if len(self.models) == 2:
            first, second = self.models
            for (model, *rest), values in columns.items():
                if model == first:
                    other = columns[second, rest[0], rest[1]]
                    yield (
                        ("difference", rest[0], rest[1]),
                        {c: values[c] - other[c] for c in values},
                    )

    def _summary(
        self, model: str, structure: str, metric: str, by_case: dict[str, float]
    ) -> Summary:
        values = np.array(list(by_case.values()))
        _, patient = np.unique([self.patients[case] for case in by_case], return_inverse=True)
        sums, counts = np.bincount(patient, values), np.bincount(patient)
        drawn = np.random.default_rng(0).integers(len(sums), size=(_RESAMPLES, len(sums)))
        interval = np.percentile(sums[drawn].sum(1) / counts[drawn].sum(1), (2.5, 97.5)).tolist()
        low, high = interval if len(sums) > 1 else (None, None)
        sd = float(values.std(ddof=1)) if len(values) > 1 else None
        return Summary(
            model, structure, metric, float(values.mean()), sd, low, high, len(values), len(sums)
        )

    def _dices(self) -> dict[str, dict[str, list[float]]]:
        dices: dict[str, dict[str, list[float]]] = defaultdict(dict)
        for (model, structure, metric), values in self._columns():
            if metric == "dice" and model in self.models:
                dices[structure][model] = list(values.values())
        return dices
