"""Two readers' labels of the same scans: their overlap, and how well their measures agree."""

import io
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from biatrial.datasets.folder import labels_in
from biatrial.errors import LabelError
from biatrial.evaluation.agreement import agreement_of
from biatrial.evaluation.metrics import Scores, compare
from biatrial.measurement.measurement import Measurement
from biatrial.measurement.thresholds import Thresholds
from biatrial.volumes.schemes import Scheme
from biatrial.volumes.structures import Atrium

# These describe the scan, or another measure's doubt, and not what a reader drew.
_NOT_COMPARED = (
    *("blood_mean", "blood_sd", "snr", "averaging_mm"),
    *("fibrosis_low_percent", "fibrosis_high_percent"),
)
_PLOTS_ACROSS = 4

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Readings:
    """What two readers found, scan by scan."""

    scans: int
    #: By class, for each scan in which either reader drew it.
    overlaps: dict[str, list[Scores]]
    #: By measure, such as "LA.cavity_ml", for each scan in which both have it.
    values: dict[str, list[tuple[float, float]]]

    @classmethod
    def of(cls, pairs: Iterable[tuple[Measurement, Measurement]], scheme: Scheme | None) -> Self:
        """The scheme says which structures are merged into one class."""
        scans, overlaps, values = 0, defaultdict(list), defaultdict(list)
        for pair in pairs:
            scans += 1
            for name, scores in _overlaps(*pair, scheme or Scheme.FOUR_CLASS):
                overlaps[name].append(scores)
            first, second = (dict(_numbers(each)) for each in pair)
            for key in filter(second.__contains__, first):
                values[key].append((first[key], second[key]))
        return cls(scans, dict(overlaps), dict(values))

    @classmethod
    def read(cls, first: Path, second: Path, scheme: Scheme | None) -> Self:
        """From two folders of labels. If either is a data set, its scans serve for both."""
        ours, theirs = labels_in(first), labels_in(second)
        if not (names := [name for name in ours if name in theirs]):
            raise LabelError(f"{second}: no label has the name of one in {first}. Rename them.")
        if unpaired := sorted(ours.keys() ^ theirs.keys()):
            logger.warning("Left out, as only one reader labelled them: %s.", ", ".join(unpaired))

        def measured(name: str, label: Path) -> Measurement:
            return Measurement.read(ours[name][0] or theirs[name][0], label, scheme, Thresholds())

        return cls.of(((measured(n, ours[n][1]), measured(n, theirs[n][1])) for n in names), scheme)

    def as_json(self) -> dict[str, Any]:
        """The mean Dice and HD95 of each class, and each measure's ICC and limits of agreement."""
        means = {
            metric: {
                name: float(np.mean([getattr(each, metric) for each in scores]))
                for name, scores in self.overlaps.items()
            }
            for metric in ("dice", "hd95_mm")
        }
        measures = {key: asdict(agreement_of(pairs)) for key, pairs in self.values.items()}
        return {"scans": self.scans, **means, "measures": measures}

    def as_text(self) -> str:
        """The same, for a terminal."""

        def line(title: str, cells: Iterable[object]) -> str:
            texts = (f"{c:.3f}" if isinstance(c, float) else "-" if c is None else c for c in cells)
            return f"{title:<32}" + "".join(f"{text:>10}" for text in texts)

        found = self.as_json()
        return "\n".join([
            line(f"{self.scans} scans", ("Dice", "HD95, mm")),
            *(line(name, (dice, found["hd95_mm"][name])) for name, dice in found["dice"].items()),
            line("", ("n", "ICC(2,1)", "from", "to", "bias", "limits", "")),
            *(line(key, each.values()) for key, each in found["measures"].items()),
        ])  # fmt: skip

    def bland_altman_png(self) -> bytes:
        """A panel for each measure: the difference against the mean, with its bias and limits."""
        from matplotlib.figure import Figure  # slow to import

        rows = -(-len(self.values) // _PLOTS_ACROSS)
        figure = Figure((3.2 * _PLOTS_ACROSS, 2.3 * max(rows, 1)), layout="constrained")
        for number, (key, pairs) in enumerate(self.values.items(), 1):
            panel, found = figure.add_subplot(rows, _PLOTS_ACROSS, number), agreement_of(pairs)
            panel.scatter(np.mean(pairs, 1), -np.diff(pairs), 12)
            for level, style in ((found.bias, "-"), (found.low, "--"), (found.high, "--")):
                if level is not None:
                    panel.axhline(level, color="grey", linestyle=style, linewidth=1)
            panel.set_title(key, fontsize=10)
        figure.supxlabel("The mean of the two readers")
        figure.supylabel("The first reader less the second")
        figure.savefig(content := io.BytesIO(), format="png", dpi=110)
        return content.getvalue()


def _overlaps(one: Measurement, other: Measurement, scheme: Scheme) -> Iterator[tuple[str, Scores]]:
    small, large = sorted(
        (each.chambers[Atrium.LA].label for each in (one, other)), key=lambda x: x.voxels.size
    )
    labels = small.placed_on(large.grid).voxels, large.voxels
    for name, merged in scheme.classes.items():
        fewer, more = sorted((np.isin(voxels, merged) for voxels in labels), key=np.count_nonzero)
        if more.any():
            yield name, compare(fewer, more, large.grid)


def _numbers(measurement: Measurement) -> Iterator[tuple[str, float]]:
    for atrium, measures in measurement.measures.items():
        for key, value in vars(measures).items():
            if isinstance(value, float) and key not in _NOT_COMPARED:
                yield f"{atrium}.{key}", value
        for side, gaps in (measures.gaps or {}).items():
            if gaps:
                yield f"{atrium}.gaps.{side}.relative", gaps.relative
