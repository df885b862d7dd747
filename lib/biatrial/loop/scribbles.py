"""The editing tools for clients that send a label and nothing of its history, as 3D Slicer does.

What the person drew is worked out: it is whatever differs from the label that the server last knew.
"""

import threading
from collections import OrderedDict
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from biatrial.errors import BiatrialError, LabelError
from biatrial.loop.service import Loop
from biatrial.segmentation.editing.canvas import Canvas
from biatrial.segmentation.editing.clicks import click
from biatrial.volumes.morphology import Mask
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap

Points = NDArray[np.float64]

_REMEMBERED = 8


@dataclass(frozen=True, eq=False)
class _History:
    """One person's work on one scan."""

    draft: LabelMap
    #: The label as the client should have it, unless the person has drawn since.
    expected: LabelMap
    drawn: Mask
    #: Where the last reply lies over another segment, and so either may come back.
    overlaps: Mask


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
        record = self._loop.drafter.hand_out(scan_id)
        key = scan_id, user, f"{record.origin} {record.scan_digest}"
        with self._lock:
            history = self._histories.get(key) or self._begun(self._loop.drafter.label_of(record))
        label = label.placed_on(history.draft.grid)
        if not label.counts.any():
            raise LabelError(f"{label.name}: the label is empty. Run the model first.")
        if marks is not None:  # a scribble hides the label beneath it
            under = tuple(Canvas(label, history.drawn).voxels_at(np.concatenate(marks)).T)
            label, hidden = label.with_voxels(label.voxels.copy("K")), label.voxels[under]
            label.voxels[under] = np.where(hidden, hidden, history.expected.voxels[under])
        changed = label.voxels != history.expected.voxels
        drawn = history.drawn | changed & ~(history.overlaps & (label.voxels > 0))

        if marks is None:
            result = self._loop.refine(
                scan_id, _on_draft(label, drawn, history.draft), history.draft
            )
        else:
            result = _clicked(label, drawn, selected, marks)
        voxels = result.placed_on(label.grid).voxels
        if selected:
            others = label.voxels * (label.voxels != selected)
            voxels = np.where(voxels == selected, voxels, others)
        result, moved = label.with_voxels(voxels), voxels != label.voxels
        with self._lock:
            self._histories[key] = replace(
                history,
                expected=result,
                drawn=drawn | moved if marks else drawn,
                overlaps=history.overlaps | moved & (label.voxels > 0) & (voxels > 0),
            )
            self._histories.move_to_end(key)
            if len(self._histories) > _REMEMBERED:
                self._histories.popitem(last=False)
        return result

    def _begun(self, draft: LabelMap) -> _History:
        nowhere = np.zeros_like(draft.voxels, bool)
        return _History(draft, draft, nowhere, nowhere)


def _on_draft(label: LabelMap, drawn: Mask, draft: LabelMap) -> Canvas:
    """The corrected slices among the draft's, so that the four structures' replies fit together."""
    canvas, draft = Canvas.of(label, drawn), draft.reoriented("LPS")
    start = np.where(canvas.drawn.any((0, 1)), canvas.label.voxels, draft.voxels)
    return replace(canvas, label=draft.with_voxels(start))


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
