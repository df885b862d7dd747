"""The editing tools for clients that send a label and nothing of its history, as 3D Slicer does.

What the person drew is worked out: it is whatever differs from the label that the server last knew.
"""

import threading
from collections import OrderedDict
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from biatrial.annotation.loop import Loop
from biatrial.editing.canvas import Canvas
from biatrial.editing.clicks import click
from biatrial.errors import BiatrialError, LabelError
from biatrial.volumes.morphology import Mask
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap

Points = NDArray[np.float64]

_REMEMBERED = 4


@dataclass(frozen=True, eq=False)
class _History:
    """One person's work on one scan."""

    #: The draft, with what clicks have made of it.
    base: LabelMap
    #: The label as the client should have it, unless the person has drawn since.
    expected: LabelMap
    drawn: Mask
    #: Where the last reply lies over another segment, and so either may come back.
    overlaps: Mask

    @classmethod
    def begun(cls, draft: LabelMap) -> Self:
        nowhere = np.zeros_like(draft.voxels, bool)
        return cls(draft, draft, nowhere, nowhere)

    def uncovered(self, label: LabelMap, scribbled: Points) -> LabelMap:
        """A scribble hides the label beneath it, which is taken to be unchanged."""
        under, voxels = (
            tuple(Canvas(label, self.drawn).voxels_at(scribbled).T),
            label.voxels.copy("K"),
        )
        voxels[under] = np.where(voxels[under], voxels[under], self.expected.voxels[under])
        return label.with_voxels(voxels)

    def drawn_in(self, label: LabelMap) -> Mask:
        changed = label.voxels != self.expected.voxels
        return self.drawn | changed & ~(self.overlaps & (label.voxels > 0))

    def after(self, label: LabelMap, reply: LabelMap, drawn: Mask, clicked: bool) -> _History:
        moved = reply.voxels != label.voxels
        base = np.where(moved, reply.voxels, self.base.voxels) if clicked else self.base.voxels
        overlaps = self.overlaps | moved & (label.voxels > 0) & (reply.voxels > 0)
        return _History(self.base.with_voxels(base), reply, drawn, overlaps)


class Scribbles:
    """Refines and clicks. A reply changes one structure, or with none selected, all."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._lock = threading.Lock()
        self._histories: OrderedDict[tuple[str, str, str], _History] = OrderedDict()

    def apply(
        self,
        scan_id: str,
        user: str,
        label: LabelMap,
        selected: Structure | None,
        marks: tuple[Points, Points] | None = None,
    ) -> LabelMap:
        """Refine a label or, given `marks`, click on it.

        Args:
            scan_id: the scan.
            user: whose label it is.
            label: as it is now.
            selected: the one structure that the client will take from the reply.
            marks: world positions that are the selected structure, and those that are not.
        """
        draft = self._loop.drafter.last_given(scan_id)
        key = scan_id, user, f"{draft.origin} {draft.scan_digest}"
        history = self._histories.get(key) or _History.begun(self._loop.drafter.label_of(draft))
        label = label.placed_on(history.base.grid)
        if label.is_empty:
            raise LabelError(f"{label.name}: the label is empty. Run the model first.")
        if marks is not None:
            label = history.uncovered(label, np.concatenate(marks))
        drawn = history.drawn_in(label)

        if marks is None:
            result = self._loop.refine(scan_id, _on_base(label, drawn, history.base), history.base)
        else:
            result = _clicked(label, drawn, selected, marks)
        voxels = result.placed_on(label.grid).voxels
        if selected:
            voxels = np.where(voxels == selected, voxels, label.voxels * (label.voxels != selected))
        result = label.with_voxels(voxels)
        with self._lock:
            self._histories[key] = history.after(label, result, drawn, clicked=marks is not None)
            self._histories.move_to_end(key)
            if len(self._histories) > _REMEMBERED:
                self._histories.popitem(last=False)
        return result


def _on_base(label: LabelMap, drawn: Mask, base: LabelMap) -> Canvas:
    """The corrected slices among the base's, so that the four structures' replies fit together."""
    canvas, base = Canvas.of(label, drawn), base.reoriented("LPS")
    start = np.where(canvas.drawn.any((0, 1)), canvas.label.voxels, base.voxels)
    return replace(canvas, label=base.with_voxels(start))


def _clicked(
    label: LabelMap, drawn: Mask, selected: Structure | None, marks: tuple[Points, Points]
) -> LabelMap:
    if selected is None or not any(map(len, marks)):
        raise BiatrialError("Select a structure, and scribble where it is or where it is not.")
    canvas = Canvas.of(label, drawn)
    for points, inside in zip(marks, (True, False), strict=True):
        for stroke in canvas.strokes(points):
            canvas = replace(canvas, label=click(canvas, stroke, selected, inside))
    return canvas.label
