"""Fine-tuning for as long as what is new deserves, however much the parent has learned before."""

import math
from collections.abc import Sequence

import numpy as np

from biatrial.datasets.folder import Example
from biatrial.segmentation.model import Lineage
from biatrial.storage import file_digest
from biatrial.training.progress import Budget

_STEPS_FOR_ONE = 40
_DOUBLINGS = 3
_LEAST_REHEARSED = 4


def label_hash(example: Example) -> str | None:
    """What a lineage knows a label by."""
    return file_digest(example.label)[:24] if example.label else None


def planned(
    examples: Sequence[Example], parent: Lineage, seed: int
) -> tuple[list[Example], Budget]:
    """Some examples that the parent knows, so that it does not forget; then all the new ones.

    The steps grow with the square root of how many are new.
    """
    learned = set(parent.labels)
    is_old = [label_hash(example) in learned for example in examples]
    new = [example for example, old in zip(examples, is_old, strict=True) if not old]
    order = np.random.default_rng((seed, len(learned))).permutation(np.flatnonzero(is_old))
    rehearsed = [examples[index] for index in order[: max(len(new), _LEAST_REHEARSED)]]
    steps = round(_STEPS_FOR_ONE * math.sqrt(max(len(new), 1)))
    return [*rehearsed, *new], Budget(steps=steps, doublings=_DOUBLINGS)
