import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from biatrial.errors import BiatrialError
from biatrial.volumes.labels import read_label
from biatrial.volumes.schemes import Scheme
from biatrial.workspace.revisions import Review
from biatrial.workspace.workspace import Workspace
from tests.support import label_maps, same, saved


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("empty")).studies


@settings(max_examples=12)
@given(label_maps(), st.lists(st.tuples(st.sampled_from("abc"), st.text(max_size=8)), max_size=8))
def test_every_revision_is_there_unchanged_after_reopening(empty, first, submissions):
    with tempfile.TemporaryDirectory() as folder:
        studies = shutil.copytree(empty, Path(folder, "studies"))
        for name in "abc":
            saved(first, studies / f"{name}.nrrd")
        workspace, expected = Workspace(studies), []
        for count, (name, author) in enumerate(submissions):
            label = first.with_voxels((first.voxels + count) % 5)
            workspace.revisions.add(workspace.scans.hashed(name), label, author, Review())
            expected.append((name, author, label))

        revisions = Workspace(studies).revisions
        for revision, (name, author, label) in zip(revisions.all(), expected, strict=True):
            assert (revision.scan, revision.author) == (name, author)
            assert same(read_label(revisions.file(revision), Scheme.FOUR_CLASS), label)


def test_a_workspace_of_a_later_release_is_refused(tmp_path):
    sqlite3.connect(Workspace(tmp_path).home / "state.sqlite").execute("PRAGMA user_version = 99")
    with pytest.raises(BiatrialError, match="Upgrade biatrial"):
        Workspace(tmp_path)
