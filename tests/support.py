"""The sample phantoms, and ways to vary them."""

import contextlib
import io
import itertools
import sys
import time
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import strategies as st
from nibabel import affines, eulerangles

from biatrial.cli.main import main
from biatrial.evaluation.metrics import dice
from biatrial.volumes.files import read_scan, write_volume
from biatrial.volumes.labels import read_label
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import LabelMap

SAMPLES = Path(__file__).parents[1] / "sample-data"
NAMES = [structure.title for structure in Structure]
ALL_AXIS_CODES = [
    "".join(codes)
    for pairs in itertools.permutations(("LR", "PA", "SI"))
    for codes in itertools.product(*pairs)
]


def scan_file(number=1):
    return SAMPLES / f"images/phantom-{number}.nii.gz"


def label_file(number=1):
    return SAMPLES / f"labels/phantom-{number}.nii.gz"


@cache
def scan(number=1):
    return read_scan(scan_file(number))


@cache
def truth(number=1):
    return read_label(label_file(number))


def saved(volume, path):
    write_volume(volume, path)
    return path


def dataset(folder, numbers, relabel=lambda label: label):
    for number in numbers:
        saved(scan(number), folder / f"images/phantom-{number}.nii.gz")
        saved(relabel(truth(number)), folder / f"labels/phantom-{number}.nii.gz")
    return folder


def renumbered(label, values):
    return label.with_voxels(np.array(values, np.uint8)[label.voxels])


def three_class(label):
    return renumbered(label, [0, 1, 1, 2, 3])


def sides_swapped(label):
    return renumbered(label, [0, 2, 1, 4, 3])


def shifted(label, mm, axis=0):
    return label.with_voxels(np.roll(label.voxels, round(mm / label.grid.spacing[axis]), axis))


def tilted(volume, z=0.2, y=0.1, x=-0.15):
    """The same voxels in a patient who lies at an angle."""
    turn = affines.from_matvec(eulerangles.euler2mat(z, y, x))
    return replace(volume, affine=turn @ volume.affine)


def dices(one, other):
    """By structure."""
    voxels = one.placed_on(other.grid).voxels
    return np.array([dice(voxels == s, other.voxels == s) for s in Structure])


def same(one, other):
    return np.array_equal(one.placed_on(other.grid).voxels, other.voxels)


def eventually(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def command(*arguments):
    """Run the command line in this process, which spares importing torch again."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["biatrial", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as end:
            status = end.code or 0
    return Outcome(status, out.getvalue(), err.getvalue())


axis_codes = st.sampled_from(ALL_AXIS_CODES)


@st.composite
def label_maps(draw):
    """Small labels on any grid, with the slices at an angle."""
    shape = draw(st.tuples(*[st.integers(2, 9)] * 3))
    spacing = draw(st.tuples(*[st.floats(0.4, 4)] * 3))
    angles = draw(st.tuples(*[st.floats(-0.3, 0.3)] * 3))
    origin = draw(st.tuples(*[st.floats(-200, 200)] * 3))
    voxels = np.random.default_rng(draw(st.integers(0, 99))).integers(0, 5, shape, np.uint8)
    affine = affines.from_matvec(eulerangles.euler2mat(*angles) * spacing, origin)
    return LabelMap(voxels, affine).reoriented(draw(axis_codes))
