"""The tools, for a client that sends a label and nothing of how it came to be, as 3D Slicer does.

What the person painted is worked out: it is whatever differs from the label that they last had.

Slicer takes one segment from a reply, and lets it overlap the others. When it exports them, the
later in its list hides the earlier. So a tool's result is kept, and handed out a segment at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from biatrial.editing.canvas import REACH_MM, Canvas
from biatrial.editing.clicks import click
from biatrial.errors import BiatrialError, LabelError
from biatrial.volumes.grid import Grid, bounding_box
from biatrial.volumes.morphology import Mask
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap, Scan

type Points = NDArray[np.float64]
#: Takes a canvas, and the label as it was before the corrections.
type Refiner = Callable[[Canvas, LabelMap], LabelMap]


@dataclass(frozen=True, eq=False)
class Request:
    """What a client sends to a tool."""

    label: LabelMap
    #: The one structure that the client will take from the reply; None for all.
    selected: Structure | None
    #: World positions that are the selected structure, and those that are not.
    marks: tuple[Points, Points]
    #: The client's segments, each of which hides those before it.
    order: Sequence[Structure] = ()


@dataclass(frozen=True, eq=False)
class History:
    """One person's work on one scan. It is held for the part of the scan that it has touched."""

    whole: Grid
    #: What they were given, with what clicks have made of it.
    base: LabelMap
    #: The label as the client would export it after the last reply.
    expected: LabelMap
    #: Bit `s` of a voxel is set where the client's segment `s` has it, hidden or not.
    segments: NDArray[np.uint8]
    painted: Mask
    #: All that the last tool made, and whether that was Refine.
    result: LabelMap | None = None
    is_refined: bool = False
    #: The structures that the person has asked a tool for.
    asked: frozenset[Structure] = frozenset()

    @classmethod
    def begun(cls, label: LabelMap, painted: Mask) -> Self:
        """From what the person was given."""
        box = np.s_[:, :, :] if label.is_empty else bounding_box(label.voxels | painted)
        part = label.cropped(box)
        part = part.with_voxels(part.voxels.copy("K"))
        return cls(label.grid, part, part, _bits(part.voxels), painted[box].copy("K"))

    @property
    def label(self) -> LabelMap:
        """What the client would export, on the scan's grid."""
        return self.expected.placed_on(self.whole)

    def painted_in(self, label: LabelMap) -> Mask:
        """All that the person has painted, given the label as it is now."""
        now, part = self._widened(label)
        painted = part.with_voxels((now.painted | now._changed(part)).view(np.uint8))
        return painted.placed_on(self.whole).voxels.view(bool)

    def lost_from(self, label: LabelMap) -> dict[Structure, int]:
        """How many voxels that a tool gave each structure, when asked, have not reached a label."""
        if self.result is None:
            return {}
        part = label.cropped(self.whole.box_around(self.base.grid.corners))
        lost = self.result.voxels[(self.result.voxels != part.voxels) & ~self._changed(part)]
        return {s: count for s in sorted(self.asked) if (count := int((lost == s).sum()))}

    def refined(self, request: Request, refine: Refiner) -> History:
        """After Refine. It runs once for all the structures, until the person paints again."""
        now = self._caught_up(request)
        if not now.is_refined:
            canvas, base = Canvas.of(now.expected, now.painted), now.base.reoriented("LPS")
            start = np.where(canvas.drawn.any((0, 1)), canvas.label.voxels, base.voxels)
            result = refine(replace(canvas, label=base.with_voxels(start)), now.base)
            now = replace(now, result=result.placed_on(now.base.grid), is_refined=True)
        return now._handed_out(request)

    def clicked(self, request: Request, scan: Scan) -> History:
        """After pushing a structure as the marks say. With none, it follows the earlier clicks."""
        now, has_marks = self._caught_up(request), any(map(len, request.marks))
        if request.selected is None or not (has_marks or self.result):
            raise BiatrialError("Select a structure, and scribble where it is or where it is not.")
        start = now.result or now.expected
        if self.is_refined:  # of which the person may want only some
            wanted = _bits(start.voxels) & sum(1 << s for s in self.asked)
            start = start.with_voxels(np.where(wanted, start.voxels, now.expected.voxels))
        canvas = replace(Canvas.of(start, now.painted), image=scan.reoriented("LPS"))
        for points, inside in zip(request.marks, (True, False), strict=True):
            for stroke in canvas.strokes(points):
                canvas = replace(canvas, label=click(canvas, stroke, request.selected, inside))
        result = canvas.label.placed_on(start.grid)
        base = np.where(result.voxels != start.voxels, result.voxels, now.base.voxels)
        now = replace(now, base=now.base.with_voxels(base), result=result, is_refined=False)
        return now._handed_out(request)

    def _changed(self, label: LabelMap) -> Mask:
        """Where segments overlap, either may come back."""
        return (label.voxels != self.expected.voxels) & (_bits(label.voxels) & self.segments == 0)

    def _widened(self, label: LabelMap, *points: Points) -> tuple[History, LabelMap]:
        """With room for a tool around a label and some points; and the label's part there."""
        label = label.placed_on(self.whole)
        used = np.concatenate([label.grid.cropped(label.box).corners, *points])
        room = self.whole.cropped(self.whole.box_around(used, REACH_MM))
        box = self.whole.box_around(np.concatenate([room.corners, self.base.grid.corners]))
        grid = self.whole.cropped(box)

        def placed(voxels: NDArray[np.uint8]) -> NDArray[np.uint8]:
            return self.base.with_voxels(voxels).placed_on(grid).voxels

        return replace(
            self,
            base=self.base.placed_on(grid),
            expected=self.expected.placed_on(grid),
            segments=placed(self.segments),
            painted=placed(self.painted.view(np.uint8)).view(bool),
            result=self.result and self.result.placed_on(grid),
        ), label.cropped(box)

    def _caught_up(self, request: Request) -> History:
        """With what has been painted since. A scribble hides the label, taken to be unchanged."""
        if request.label.is_empty:
            raise LabelError(f"{request.label.name}: the label is empty. Run the model first.")
        now, label = self._widened(request.label, *request.marks)
        under = tuple(Canvas(label, now.painted).voxels_at(np.concatenate(request.marks)).T)
        voxels = label.voxels.copy("K")
        voxels[under] = np.where(voxels[under], voxels[under], now.expected.voxels[under])
        changed = now._changed(label := label.with_voxels(voxels))
        result = now.result and label.with_voxels(np.where(changed, voxels, now.result.voxels))
        return replace(
            now,
            expected=label,
            segments=np.where(changed, _bits(voxels), now.segments),
            painted=now.painted | changed,
            result=result,
            is_refined=now.is_refined and not changed.any(),
        )

    def _handed_out(self, request: Request) -> History:
        """The reply leaves out what a later segment would hide, so what is seen is what is sent."""
        result, selected = self.result or self.expected, request.selected
        if selected is None:
            return replace(self, expected=result, segments=_bits(result.voxels))
        order = [s for s in Structure if s not in (*request.order, selected)] + [*request.order]
        order += [selected] * (selected not in order)
        later = sum(1 << s for s in order[order.index(selected) + 1 :])
        mask = (result.voxels == selected) & (self.segments & later == 0)
        segments = self.segments & ~np.uint8(1 << selected) | mask * np.uint8(1 << selected)
        on_top = [next((s for s in order[::-1] if bits >> s & 1), 0) for bits in range(32)]
        expected = result.with_voxels(np.array(on_top, np.uint8)[segments.T].T)
        return replace(self, expected=expected, segments=segments, asked=self.asked | {selected})


def _bits(voxels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.left_shift(np.uint8(1), voxels) & np.uint8(0b11110)
