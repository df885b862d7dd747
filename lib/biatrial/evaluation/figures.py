"""The pictures that go with a results table, as PNG."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from PIL import Image

from biatrial.evaluation.overlays import overlay_png, slices_through
from biatrial.volumes.volume import LabelMap, Scan


def box_plot(dices: Mapping[str, Mapping[str, Sequence[float]]]) -> bytes:
    """A panel for each structure, with a box for each model."""
    models = max(map(len, dices.values()))
    figure = Figure((2 + 2.5 * len(dices), 1.2 + 0.35 * models), layout="constrained")
    panels = figure.subplots(1, len(dices), sharey=True, squeeze=False)[0]
    for panel, (structure, by_model) in zip(panels, dices.items(), strict=True):
        panel.boxplot(list(by_model.values()), orientation="horizontal")
        panel.set_yticks(range(1, len(by_model) + 1), list(by_model), parse_math=False)
        panel.set(title=structure, xlabel="Dice")
    return _png(figure)


def comparison(title: str, scan: Scan | None, predicted: LabelMap, true: LabelMap) -> bytes:
    """Three slices of one case: the truth above, the prediction below."""
    true = true.placed_on(scan.grid) if scan else true
    labels = {"truth": true, "prediction": predicted.placed_on(true.grid)}
    figure, slices = Figure((10, 6), layout="constrained"), slices_through(true, 3)
    figure.suptitle(title, parse_math=False)
    for row, (name, label) in zip(figure.subplots(2, 3), labels.items(), strict=True):
        for panel, k in zip(row, slices, strict=False):
            panel.imshow(Image.open(io.BytesIO(overlay_png(scan, label, k, around=true))))
            panel.set(title=name, xticks=[], yticks=[])
    return _png(figure)


def _png(figure: Figure) -> bytes:
    figure.savefig(content := io.BytesIO(), format="png", dpi=130)
    return content.getvalue()
