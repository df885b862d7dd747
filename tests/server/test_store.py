import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from biatrial.segmentation.model import STARTER
from biatrial.volumes.labels import read_label
from biatrial.volumes.schemes import Scheme
from biatrial.workspace.revisions import Provenance
from biatrial.workspace.workspace import Workspace
from tests.server.clients import as_upload
from tests.server.team import small_label, small_scan, small_studies
from tests.support import command, label_maps, renumbered, same, saved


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
            workspace.revisions.add(workspace.scans.verified(name), label, Provenance(author))
            expected.append((name, author, label))

        reopened = Workspace(studies)
        for revision, (name, author, label) in zip(reopened.revisions.all(), expected, strict=True):
            scan = reopened.scans.verified(name)
            assert (revision.scan, revision.author) == (scan.key, author)
            assert same(
                read_label(reopened.revisions.file(scan, revision), Scheme.FOUR_CLASS), label
            )


def test_no_revision_file_is_overwritten_when_the_database_is_older_than_the_files(tmp_path):
    workspace = Workspace(small_studies(tmp_path))
    scan, older = workspace.scans.verified("a"), tmp_path / ".older"
    workspace.database.copy_to(older)
    first = workspace.revisions.file(
        scan, workspace.revisions.add(scan, small_label(), Provenance("ann"))
    )
    content = first.read_bytes()
    older.replace(workspace.database.path)
    Workspace(tmp_path).revisions.add(
        scan, renumbered(small_label(), [0, 0, 2, 3, 4]), Provenance("bo")
    )
    assert first.read_bytes() == content


def test_a_model_that_is_given_at_every_start_is_served_only_the_first_time(open_site, tmp_path):
    studies = small_studies(tmp_path)
    site = open_site(studies, model=STARTER)
    assert site.serving() == {"default": 3}
    assert command("models", studies, "--freeze", "--site", "default").status == 2
    command("models", studies, "--serve", 2, "--site", "DEFAULT")
    site.loop.stop()
    again = open_site(studies, model=STARTER)
    assert (again.serving(), len(again.versions())) == ({"default": 2}, 3)


def test_no_work_on_a_scan_changes_its_file(small):
    def files():
        scans = small.studies.glob("*.nii")
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in scans}

    before = files()
    small.submit("a", small.draft("a"))
    small.put("/datastore/image", files={"file": as_upload(small_scan(11), "a.nii")})
    small.post("/api/set-aside?scan=b&reason=motion")
    assert command("purge", small.studies, "c", "--yes").status == 0
    assert files() == before
