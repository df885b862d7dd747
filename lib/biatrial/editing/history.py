"""The tools, for a client that sends a label and nothing of how it came to be, as 3D Slicer does.

What the person painted is worked out: it is whatever differs from the label that they last had.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from biatrial.editing.canvas import Canvas
from biatrial.editing.clicks import click
from biatrial.errors import BiatrialError, LabelError
from biatrial.volumes.morphology import Mask
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap

type Points = NDArray[np.float64]
#: Takes a canvas, and the label as it was before the corrections.
type Refiner = Callable[[Canvas, LabelMap], LabelMap]


@dataclass(frozen=True, eq=False)
class History:
    """One person's work on one scan. A reply changes one structure or, with none selected, all."""

    #: What they were given, with what clicks have made of it.
    base: LabelMap
    #: The last reply: the label as the client should have it, unless the person has painted since.
    expected: LabelMap
    painted: Mask
    #: Where a reply lies over another segment, and so either may come back.
    overlaps: Mask

    @classmethod
    def begun(cls, label: LabelMap, painted: Mask) -> Self:
        """From what the person was given."""
        return cls(label, label, painted, np.zeros_like(painted))

    def painted_in(self, label: LabelMap) -> Mask:
        """All that the person has painted, given the label as it is now."""
        changed = label.voxels != self.expected.voxels
        return self.painted | changed & ~(self.overlaps & (label.voxels > 0))

    def refined(self, label: LabelMap, selected: Structure | None, refine: Refiner) -> History:
        """After Refine."""
        label = self._placed(label)
        painted = self.painted_in(label)
        # The corrected slices among the base's, so that the four structures' replies fit together.
        canvas, base = Canvas.of(label, painted), self.base.reoriented("LPS")
        start = np.where(canvas.drawn.any((0, 1)), canvas.label.voxels, base.voxels)
        result = refine(replace(canvas, label=base.with_voxels(start)), self.base)
        return self._after(label, result, painted, selected)

    def clicked(
        self, label: LabelMap, selected: Structure | None, marks: tuple[Points, Points]
    ) -> History:
        """After pushing a structure over the first world positions, and away from the second."""
        label = self._uncovered(self._placed(label), np.concatenate(marks))
        if selected is None or not any(map(len, marks)):
            raise BiatrialError("Select a structure, and scribble where it is or where it is not.")
        painted = self.painted_in(label)
        canvas = Canvas.of(label, painted)
        for points, inside in zip(marks, (True, False), strict=True):
            for stroke in canvas.strokes(points):
                canvas = replace(canvas, label=click(canvas, stroke, selected, inside))
        after = self._after(label, canvas.label, painted, selected)
        reply = after.expected.voxels
        base = np.where(reply != label.voxels, reply, self.base.voxels)
        return replace(after, base=self.base.with_voxels(base))

    def _placed(self, label: LabelMap) -> LabelMap:
        if label.is_empty:
            raise LabelError(f"{label.name}: the label is empty. Run the model first.")
        return label.placed_on(self.base.grid)

    def _uncovered(self, label: LabelMap, scribbled: Points) -> LabelMap:
        """A scribble hides the label beneath it, which is taken to be unchanged."""
        under = tuple(Canvas(label, self.painted).voxels_at(scribbled).T)
        voxels = label.voxels.copy("K")
        voxels[under] = np.where(voxels[under], voxels[under], self.expected.voxels[under])
        return label.with_voxels(voxels)

    def _after(
        self, label: LabelMap, result: LabelMap, painted: Mask, selected: Structure | None
    ) -> History:
        before, reply = label.voxels, result.placed_on(label.grid).voxels
        if selected:
            reply = np.where(reply == selected, reply, before * (before != selected))
        overlaps = self.overlaps | (reply != before) & (before > 0) & (reply > 0)
        return History(self.base, label.with_voxels(reply), painted, overlaps)
