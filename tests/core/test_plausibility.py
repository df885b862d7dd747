import itertools

import numpy as np
import pytest

import biatrial
from biatrial.anatomy.plausibility import implausibility
from biatrial.datasets.repeats import NEARLY_CERTAIN, Signature
from biatrial.evaluation.plausibility import label_flag
from biatrial.volumes.files import image_files
from biatrial.volumes.labels import read_label
from biatrial.volumes.schemes import Scheme
from tests.support import renumbered, shifted, sides_swapped, truth

PATIENTS = {"A": (76, 77, 81, 87, 90, 92, 99), "C": (88, 94), "E": (91, 96), "F": (75, 93)}


@pytest.fixture(scope="module")
def experts(real_data):
    """Each real crop's expert label and the starter's draft, by case number."""
    return {
        int(name[-3:]): (
            read_label(path.parents[1] / "labels" / path.name, Scheme.THREE_CLASS),
            biatrial.segment(path),
        )
        for part in ("pool", "test")
        for name, path in image_files(real_data / "biatrial" / part / "images").items()
    }


def test_no_expert_label_is_flagged(experts):
    assert [label_flag(label, draft) for label, draft in experts.values()] == [None] * 14


def test_swapped_and_displaced_labels_are_flagged(experts):
    for label, draft in experts.values():
        assert "swapped" in label_flag(sides_swapped(label), draft)
        assert "walls may be swapped" in label_flag(renumbered(label, [0, 2, 1, 3, 4]), draft)
        for axis, mm in itertools.product(range(3), (10, -10)):
            assert label_flag(shifted(label, mm, axis), draft), (label.name, axis, mm)


def test_a_label_with_its_slices_reversed_is_flagged():
    reversed_label = truth(0).with_voxels(np.flip(truth(0).voxels, 2))
    assert "reverse order" in label_flag(reversed_label, truth(0))


def test_known_repeat_scans_are_recognised_and_strangers_seldom(experts):
    shapes = {number: Signature.of(None, label) for number, (label, _) in experts.items()}
    mistaken = 0
    for number, shape in shapes.items():
        own = next((set(scans) for scans in PATIENTS.values() if number in scans), {number})
        likely = {other for other in shapes if shape.matches(shapes[other])}
        assert len(likely & own) >= min(len(own), 2), number
        assert {other for other in likely if shape.matches(shapes[other], NEARLY_CERTAIN)} <= own
        mistaken += len(likely - own)
    assert mistaken < 0.05 * len(shapes) ** 2


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        ([0, 1, 2, 3, 4], None),
        ([0, 0, 2, 0, 4], "it has no RA cavity"),
        ([0, 1, 0, 3, 4], "most of its LA wall is missing"),
        ([0, 2, 1, 4, 3], "its RA is on the patient's left of its LA"),
        ([0, 2, 1, 3, 4], "each wall lies on the other side's cavity"),
    ],
)
def test_an_implausible_draft_is_given_its_reason(values, warning):
    assert implausibility(renumbered(truth(), values)) == warning
