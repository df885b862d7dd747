"""A test lock and a withdrawal belong to the patient, and outlive any file or row."""

import os
import shutil
from pathlib import Path

import pytest

from biatrial.segmentation.model import read_description
from biatrial.volumes.files import read_scan
from biatrial.workspace.workspace import Workspace
from tests.server.clients import as_upload
from tests.server.team import Tab, small_label, small_scan, small_studies
from tests.support import command, eventually, same, saved

SECRET = "Zx-90417"


def labelled(open_site, folder, table, names="abc"):
    site = open_site(small_studies(folder, names, table))
    for name in names:
        site.submit(name, small_label())
    return site


def planned(site):
    plan = site.loop.training.plan(1)
    return [
        "".join(sorted(c.scan.stem for part in plan.sites.values() for c in getattr(part, side)))
        for side in ("training", "held_out")
    ]


def test_a_lock_outlives_the_file_and_the_row_until_the_table_ends_it(open_site, tmp_path):
    site = labelled(open_site, tmp_path, "ID,MRN,Set\na,0412,test\nb,412,\nc,7,\n")
    assert planned(site) == ["c", ""]
    assert [row["split"] for row in site.worklist().values()] == ["test", "test", ""]
    (tmp_path / "a.nii").rename(tmp_path / ".away")
    assert planned(site) == ["c", ""]
    (tmp_path / "scans.csv").unlink()
    saved(small_scan(10), tmp_path / "again.nrrd")
    site.submit("again", small_label())
    assert planned(site) == ["c", ""]
    (tmp_path / "scans.csv").write_text("id,patient,split\nb,412,train\n")
    assert planned(site) == ["againbc", ""]


def test_a_table_in_a_subfolder_locks_its_scans_too(open_site, tmp_path):
    site = labelled(open_site, tmp_path, "id,patient\nc,7\n")
    for number, folder in enumerate(("north", "south")):
        saved(small_scan(20 + number), tmp_path / folder / "x.nii")
        site.submit(f"{folder}__x", small_label())
    (tmp_path / "north/scans.csv").write_text("id,patient,split\nx,07,test\n")
    assert planned(site) == ["ab", "x"]
    assert [name for name, row in site.worklist().items() if row["split"]] == ["c", "north__x"]
    (tmp_path / "scans.csv").write_text("id,split\nnorth/x,train\n")
    assert "north/scans.csv, line 2: x is locked" in site.post("/train/biatrial").text
    (tmp_path / "scans.csv").write_text("id,site,split\nnorth/x,Merged,test\n")
    site.loop.workspace.scans.refresh()
    assert site.worklist()["north__x"]["site"] == "Merged"


def test_neither_a_scan_that_is_set_aside_nor_an_unsubmitted_edit_is_learned_from(
    open_site, tmp_path
):
    site = labelled(open_site, tmp_path, None)
    site.post("/api/set-aside?scan=b&reason=motion")
    Tab(site, "a").paint()
    assert planned(site) == ["ac", ""]
    assert same(site.loop.training.plan(1).training[0].read()[1], small_label())


def test_finetune_never_learns_from_a_locked_patient_even_through_a_teacher(tmp_path):
    data, model = tmp_path / "data", small_studies(tmp_path / "s") / ".biatrial/models/1"
    for number, name in enumerate(["free", "locked", "their-other", "unlabelled"], start=30):
        saved(small_scan(number), data / f"images/{name}.nii")
    for name in ("free", "locked", "their-other"):
        saved(small_label(), data / f"labels/{name}.nii")
    rows = "free,1,\nlocked,2,test\ntheir-other,02,\nunlabelled,2,\n"
    (data / "scans.csv").write_text(f"id,patient,split\n{rows}")
    options = ("--model", model, "--teacher", model, "--steps", 1)
    assert command("finetune", data, "--out", tmp_path / "m", *options).status == 0
    before, after = (set(read_description(each).lineage.scans) for each in (model, tmp_path / "m"))
    assert after - before == {read_scan(data / "images/free.nii").digest()}


def test_a_row_keeps_its_scan_through_a_rename(open_site, tmp_path):
    site = labelled(open_site, tmp_path, "id,site,split\na,North,test\n")
    (tmp_path / "a.nii").rename(tmp_path / "z.nii")
    assert planned(site) == ["bc", ""]
    assert site.worklist()["z"]["site"] == "North"


@pytest.mark.parametrize(
    ("table", "cause"),
    [("id,split\naa,test\n", "aa is locked for testing"), ('id,split\n"a,test\n', "a quote")],
)
def test_train_refuses_a_table_that_may_lock_somebody_and_the_rest_goes_on(
    open_site, tmp_path, table, cause
):
    site = labelled(open_site, tmp_path, table)
    reply = site.post("/train/biatrial")
    assert (reply.status_code, cause in reply.text) == (422, True)
    assert command("export", tmp_path, "--out", tmp_path / ".out").status == 2
    reading = site.get("/api/table").json()
    assert cause in (reading["fault"] or "") or reading["strays"] == ["aa"]


def test_the_table_is_shown_as_it_was_understood(tmp_path):
    small_studies(tmp_path, "ab", "File;Subject;Subset\na;P;Test\nb;p;\nc;Q;\n")
    result = command("scans", tmp_path)
    assert result.out.splitlines()[1:] == ["a\tP\tdefault\ttest", "b\tP\tdefault\ttest"]
    assert "The split is the column 'Subset'" in result.err
    assert "No scan is called c" in result.err


def test_a_later_split_is_followed_and_what_it_spoils_is_said(open_site, tmp_path):
    site = labelled(open_site, tmp_path / "studies", None)
    (site.studies / "scans.csv").write_text("id,split\nc,validation\n")
    assert planned(site) == ["ab", "c"]
    site.train()
    site.post("/api/models/serve?version=3")
    (site.studies / "scans.csv").write_text("id,split\na,test\nb,validation\nc,train\n")
    assert planned(site) == ["c", ""]
    assert "has learned from it already" in site.worklist()["b"]["notes"][-1]

    warning = "Model 3 is contaminated: it or an ancestor learned from 1 scan now locked"
    assert warning in site.versions()[2]["summary"][-1]
    assert warning in command("models", site.studies, "--export", 3, tmp_path / "out").err
    assert "Model 4 is contaminated" in " ".join(site.train()["details"])


@pytest.fixture
def withdrawing(open_site, tmp_path):
    """One patient has two scans with their ID in the names, of which one has been renamed."""
    names = [f"{SECRET}_pre", f"{SECRET}_post", "other"]
    rows = "".join(f"{name},{name.partition('_')[0]},\n" for name in names)
    site = labelled(open_site, tmp_path / "studies", f"id,patient,split\n{rows}", names)
    Tab(site, names[0]).paint()
    site.get(f"/api/thumbnail?scan={names[0]}")
    site.put("/session/", files={"files": as_upload(small_scan(10), "lent.nii")})
    site.loop.workspace.log.write_text(f"{names[0]}.nii: it was read\n")
    saved(small_label(), site.studies / f"labels/original/{names[1]}.nrrd")
    (site.studies / f"{names[1]}.nii").rename(site.studies / "renamed.nii")
    return site


def files_of(site):
    roots = (site.loop.workspace.home, site.studies / "labels")
    paths = (path for root in roots for path in root.rglob("*") if path.suffix != ".lock")
    return {path: path.read_bytes() for path in paths if path.is_file()}


def test_a_purge_leaves_no_byte_of_the_patient_and_refuses_them_under_any_name(withdrawing):
    site = withdrawing
    site.train()
    shutil.rmtree(site.loop.workspace.versions.folder(2))
    result = command("purge", site.studies, SECRET.lower(), "--yes")
    assert "their 2 labels" in result.out
    assert f"yours to delete: {SECRET}_pre.nii, renamed.nii" in result.out
    assert "Models that learned from them: 3" in result.out
    assert "Model 3 or an ancestor learned from 2 scans" in site.versions()[2]["summary"][-1]

    saved(small_scan(11).reoriented("RAS"), site.studies / "new/place.nrrd")
    saved(small_scan(60), site.studies / "third.nii")
    with (site.studies / "scans.csv").open("a") as table:
        table.write(f"third,{SECRET},\n")
    for name in (f"{SECRET}_pre", "renamed", "new__place", "third"):
        for path in (f"/datastore/image?image={name}", f"/datastore/label?label={name}"):
            assert site.get(path).status_code == 409
    upload = {"file": as_upload(small_scan(10), "back.nii")}
    assert site.put("/datastore/image", files=upload).status_code == 409
    assert list(site.worklist()) == ["other"]
    assert same(site.label("other"), small_label())

    assert len(list(site.loop.workspace.home.glob("scans/*"))) == 1
    assert not list(site.loop.workspace.scratch.iterdir())
    for path, content in files_of(site).items():
        for trace in (SECRET.lower().encode(), b"renamed", b"new__place"):
            assert trace not in os.fsencode(path.name).lower() + content.lower(), path


def test_a_purge_that_cannot_delete_everything_deletes_nothing(withdrawing, monkeypatch):
    site, rename = withdrawing, Path.rename
    site.loop.stop()
    site.loop.training.checked()
    Workspace(site.studies).scans.verified("renamed")
    before = files_of(site).keys()

    def refused_among_labels(path, target):
        if "original" in path.parts:
            raise PermissionError(13, "Permission denied", str(path))
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", refused_among_labels)
    assert command("purge", site.studies, SECRET, "--yes").status == 2
    assert files_of(site).keys() == before
    assert same(site.label("renamed"), small_label())
    assert SECRET in site.loop.workspace.log.read_text()


def test_a_purge_waits_for_training_which_would_go_on_learning_from_the_patient(withdrawing):
    site = withdrawing
    site.post("/train/biatrial", json={"minutes": 5})
    eventually(lambda: site.get("/train/").json()["activity"] != "checking the labels")
    refused = command("purge", site.studies, SECRET, "--yes")
    assert (refused.status, "Training is running" in refused.err) == (2, True)
    assert same(site.label("renamed"), small_label())
    site.delete("/train/")
    assert command("purge", site.studies, SECRET, "--yes").status == 0


def test_a_command_says_when_it_has_made_a_new_workspace(tmp_path):
    first, second = (command("users", "list", tmp_path).err for _ in range(2))
    assert (f"new workspace, {tmp_path}/.biatrial" in first, second) == (True, "")


def test_a_purge_needs_the_real_workspace(tmp_path):
    saved(small_scan(), tmp_path / "a.nii")
    result = command("purge", tmp_path, "a", "--yes")
    assert (result.status, "--workspace" in result.err) == (2, True)
    assert not (tmp_path / ".biatrial").exists()


def test_two_sites_patients_with_one_id_are_not_purged_together(open_site, tmp_path):
    site = labelled(open_site, tmp_path, "id,patient,site\na,1,North\nb,1,South\n")
    result = command("purge", tmp_path, "1", "--yes")
    assert (result.status, "North and South" in result.err) == (2, True)
    assert command("purge", tmp_path, "1", "--site", "north", "--yes").status == 0
    assert same(site.label("b"), small_label())
    assert list(site.worklist()) == ["b", "c"]
