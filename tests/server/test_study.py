"""A reading study: assignments, blind second readings, review and snapshots."""

import csv
import json
import re

import pytest

from biatrial.annotation.rereading import pairs_in
from biatrial.server import access
from biatrial.volumes.labels import read_label
from tests.server.clients import as_upload
from tests.server.team import Tab, encoded, small_label, small_scan, small_studies, token_for
from tests.support import command, renumbered, same, saved

NORTH, SOUTH = ["north-a", "north-b"], ["south-secret", "south-b"]
TABLE = "id,site\n" + "".join(f"{name},{name[:5]}\n" for name in NORTH + SOUTH)


@pytest.fixture
def study(open_site, tmp_path):
    site = open_site(small_studies(tmp_path / "studies", NORTH + SOUTH, TABLE))
    site.people = {name: token_for(site, name) for name in ("boss", "first-reader", "bo")}
    site.people["rev"] = token_for(site, "rev", "reviewer")
    site.headers.update(site.people["first-reader"])
    return site


def as_(study, name):
    study.headers.update(study.people[name])
    return study


def decide(study, scan, decision, revision=1, by="rev", **more):
    given = {"revision": revision, "decision": decision} | more
    return study.post("/api/review", params={"scan": scan}, json=given, headers=study.people[by])


def test_assigned_scans_are_offered_to_their_person_first_and_to_nobody_else(study):
    assert (
        "bo has 3 scans."
        in command("assign", study.studies, "bo", "north-b", "--site", "South").out
    )
    assert [study.next().get("id") for _ in range(2)] == ["north-a", None]
    study.post("/api/release?scan=north-a")
    offered = [as_(study, "bo").next()["id"] for _ in range(4)]
    assert offered == ["north-b", "south-b", "south-secret", "north-a"]
    for arguments in (["nobody"], ["bo", "--site", "east"], ["boss", "--only"]):
        assert command("assign", study.studies, *arguments).status == 2


def replies_of_every_route(study, scan, uid, checkout):
    """Each route, asked about one scan in every way that it can be."""
    blank = encoded(renumbered(small_label(), [0] * 5))
    work = {"label": encoded(small_label()), "painted": blank, "minutes": 1, "sequence": 9}
    query = dict.fromkeys(("scan", "image", "label"), scan) | {"k": 10, "revision": 1}
    query |= {"output": "all", "StudyInstanceUID": uid, "checkout": checkout, "resume": checkout}
    filled = {"uid": uid, "model": "biatrial", "strategy": "first", "tool": "follow"}
    for path, methods in study.app.openapi()["paths"].items():
        for method in methods if not path.startswith(("/auth/", "/train")) else ():
            url = re.sub(r"{(\w+)}", lambda found: filled.get(found[1], "1"), path)
            yield f"{method} {path}", study.request(method, url, params=query, json=work)


def lists_of(study):
    """What every route says when it is asked about no scan."""
    for path, methods in study.app.openapi()["paths"].items():
        if "get" in methods and "{" not in path:
            yield path, study.get(path, params={"output": "all"})


def test_no_route_shows_a_limited_person_another_sites_scan(study):
    study.submit("south-secret", small_label())
    theirs = Tab(study, "south-secret", study.people["rev"])
    command("assign", study.studies, "rev", "--site", "north", "--only")
    as_(study, "rev")
    assert list(study.worklist()) == NORTH
    for path, reply in lists_of(study):
        assert not re.search("south-", reply.text), path
    replies = dict(
        replies_of_every_route(study, "south-secret", theirs.opened["study"], theirs.checkout)
    )
    assert len(replies) > 35
    for route, reply in replies.items():
        assert reply.status_code == 404, route

    upload = {"file": as_upload(small_scan(70), "mine.nii")}
    assert study.put("/datastore/image", files=upload).is_success
    assert "mine" in study.worklist()


def test_no_route_shows_a_blind_reader_the_first_label(study):
    study.submit("north-a", renumbered(small_label(), [0, 2, 1, 4, 3]))
    versions = study.loop.workspace.versions
    study.loop.workspace.database.insert(
        "learned", version=2, digest=study.loop.studies.get("north-a").digest
    )
    versions.serve(2)
    earlier = Tab(study, "north-a", study.people["rev"])
    earlier.paint()
    assert "north-a\tnorth" in command("reread", study.studies, "rev", "--share", 1).out

    tab = Tab(as_(study, "rev"), "north-a")
    assert (tab.opened["source"], tab.opened["revisions"]) == ("Draft by model 1", [])
    assert (tab.opened["resumed"], tab.opened["others"]) == (None, [])
    replies = dict(replies_of_every_route(study, "north-a", tab.opened["study"], earlier.checkout))
    answered = {route for route, reply in replies.items() if reply.status_code != 403}
    assert all(
        "/dicomweb/" in route or route.split()[1] in access._WHILE_BLIND for route in answered
    )
    for route, reply in (*lists_of(study), *replies.items()):
        assert not re.search("first-reader|swapped|corrected", reply.text), route
    assert earlier.submit().status_code == 409


def test_a_second_reading_never_replaces_the_first_and_gives_the_agreement(study):
    for name in NORTH + SOUTH:
        study.submit(name, small_label())
    asked = command("reread", study.studies, "bo", "--share", 0.5, "--no-draft").out.splitlines()
    assert sorted(line.split()[1] for line in asked[:2]) == ["north", "south"]
    assert command("reread", study.studies, "bo", "--share", 0.5).out.splitlines() == asked[2:]

    second = small_label().with_voxels(small_label().voxels.copy())
    second.voxels[:, :, 8] = 0
    for _ in range(2):
        tab = Tab(as_(study, "bo"), study.post("/api/next").json()["id"])
        assert tab.label.is_empty
        tab.label = second
        tab.autosave()
        assert same(tab.open().label, second)
        assert "second reading is kept" in tab.submit().text
        assert same(study.label(tab.scan), small_label())
        assert len(study.revisions(tab.scan)) == 1
    assert study.post("/api/next").json()["id"] is None

    compared = as_(study, "rev").get("/api/review", params={"scan": tab.scan}).json()
    assert compared["titles"] == ["Revision 1, by first-reader", "Second reading, by bo"]
    assert [k for k, ml in compared["slices"] if ml] == [compared["slices"][0][0]] == [8]
    found = study.get("/api/agreement").json()
    assert (found["scans"], 0.8 < found["dice"]["LA cavity"] < 1) == (2, True)
    assert found["measures"]["LA.cavity_ml"]["bias"] > 0


def read_again(study, reader, scan, dab=0):
    tab = Tab(study, scan, study.people[reader])
    tab.paint(dab)
    assert tab.submit().is_success
    return tab


def test_a_second_reading_is_stored_once_and_is_final_once_the_first_can_be_seen(study):
    study.submit("north-a", small_label())
    command("reread", study.studies, "bo", "--share", 1)
    tab, readings = read_again(study, "bo", "north-a"), study.loop.workspace.second_readings
    (stored,) = readings.all()
    assert tab.submit().is_success  # as after a lost reply
    tab.label = as_(study, "bo").label("north-a")
    assert "already submitted" in tab.submit().text
    assert readings.all() == [stored]


def test_agreement_between_readers_is_never_mixed_with_a_readers_own(study):
    study.submit("north-a", small_label())
    assert "--own" in command("reread", study.studies, "first-reader").err
    as_(study, "bo").submit("north-b", small_label())
    assert command("reread", study.studies, "bo", "--share", 1).out.startswith("north-a\tnorth\nbo")
    own = command("reread", study.studies, "bo", "--share", 1, "--own", "--after-days", 0)
    assert own.out.startswith("north-b\tnorth\nbo has 2")
    as_(study, "rev").submit("north-b", renumbered(small_label(), [0, 1, 2, 0, 4]))
    for scan in NORTH:
        read_again(study, "bo", scan)
    for is_own, pair in ((False, ("north-a", "first-reader")), (True, ("north-b", "bo"))):
        pairs = pairs_in(study.loop.workspace, is_own)
        assert [(scan.id, revision.author) for scan, revision, _ in pairs] == [pair]


def test_a_second_reading_is_never_learned_from_or_exported(study, tmp_path):
    study.submit("north-a", small_label())
    command("reread", study.studies, "bo", "--share", 1)
    read_again(study, "bo", "north-a")
    (example,) = study.loop.training.plan(0).training
    command("export", study.studies, "--out", tmp_path / "out")
    mirrored = study.studies / "labels/final/north-a.nii.gz"
    for path in (example.label, tmp_path / "out/labels/north-a.nii.gz", mirrored):
        assert same(read_label(path), small_label())


def test_an_export_names_the_labels_that_it_leaves_out(study, tmp_path):
    for name in NORTH + SOUTH[:1]:
        study.submit(name, small_label())
    study.submit("south-b", renumbered(small_label(), [0, 2, 1, 4, 3]))
    decide(study, "north-b", "returned", comment="The valve leaks")
    study.post("/api/set-aside?scan=south-secret&reason=motion")
    lines = command("export", study.studies, "--out", tmp_path / "out").out.splitlines()
    assert [path.name for path in (tmp_path / "out/labels").iterdir()] == ["north-a.nii.gz"]
    assert lines[:-1] == [
        "north-b is left out. A reviewer has returned its label.",
        "south-b is left out. Its label is flagged, and nobody has confirmed it.",
        "south-secret is left out. It is set aside: motion",
    ]
    inside = command("export", study.studies, "--out", study.studies / "Dataset501")
    assert (inside.status, "new scans" in inside.err) == (2, True)


def test_an_approval_can_start_training(open_site, tmp_path):
    site = open_site(small_studies(tmp_path), approved_only=True, train_every=1)
    site.submit("a", small_label())
    assert site.get("/train/").status_code == 404
    site.post("/api/review?scan=a", json={"revision": 1, "decision": "approved"})
    assert site.get("/train/").is_success


def test_an_approved_scan_cannot_be_set_aside(study):
    study.submit("north-a", small_label())
    decide(study, "north-a", "approved")
    assert "reopen" in study.post("/api/set-aside?scan=north-a&reason=motion").text
    assert study.worklist()["north-a"]["state"] == "approved"


def test_a_new_role_keeps_what_a_person_was_given(study):
    command("assign", study.studies, "bo", "--site", "north", "--only")
    assert command("users", "role", study.studies, "bo", "reviewer").status == 0
    assert as_(study, "bo").get("/api/review/queue").is_success
    assert command("users", "role", study.studies, "bo", "admin").status == 2
    assert command("users", "role", study.studies, "nobody", "admin").status == 2
    assert list(study.worklist()) == NORTH


def test_a_person_waits_to_read_their_own_label_again(study):
    study.submit("north-a", small_label())
    command("reread", study.studies, "first-reader", "--share", 1, "--own")
    assert "read it again from" in study.post("/api/open?scan=north-a").text
    command("reread", study.studies, "first-reader", "--cancel")
    assert Tab(study, "north-a").opened["source"] == "Revision 1, by first-reader"


def test_a_label_is_returned_approved_locked_and_reopened(open_site, study):
    tab = Tab(study, "north-a")
    tab.paint()
    tab.submit()
    assert decide(study, "north-a", "approved", by="bo").status_code == 403
    assert decide(study, "north-a", "returned").status_code == 422
    decide(study, "north-a", "returned", comment="The valve leaks", place=[5, 5, 7])
    assert study.post("/train/biatrial").status_code == 409
    assert study.post("/api/next").json()["id"] == "north-a"
    assert "rev has returned it, at slice 8: The valve leaks" in tab.open().opened["notes"]
    assert tab.opened["uncertain_slice"] == 7

    tab.paint(3)
    tab.submit()
    assert decide(study, "north-a", "approved").status_code == 409
    assert [decide(study, "north-a", "approved", 2).status_code for _ in range(2)] == [200, 200]
    tab.paint(5)
    saved(small_label(), study.studies / "labels/final/north-a.nii.gz")
    for reply in (tab.submit(), study.submit("north-a", small_label())):
        assert (reply.status_code, "locked" in reply.text) == (409, True)
    assert (study.worklist()["north-a"]["state"], len(study.revisions("north-a"))) == (
        "approved",
        2,
    )

    study.submit("north-b", small_label())
    study.loop.stop()
    strict = open_site(study.studies, approved_only=True)
    assert [each.scan.stem for each in strict.loop.training.plan(0).training] == ["north-a"]
    decide(study, "north-a", "reopened", 2)
    history = as_(study, "rev").get("/api/review?scan=north-a").json()["history"]
    assert [(step["by"], step["what"].split()[0]) for step in history][:5] == [
        ("first-reader", "submitted"), ("rev", "returned"), ("first-reader", "submitted"),
        ("rev", "approved"), ("rev", "reopened"),
    ]  # fmt: skip
    assert study.get("/api/review/picture?scan=north-a&k=10").content.startswith(b"\x89PNG")


def test_a_snapshot_gives_back_the_same_numbers_and_says_when_a_purge_alters_it(study, tmp_path):
    def written(folder):
        result = command("snapshot", study.studies, "paper", "--out", tmp_path / folder)
        with (tmp_path / folder / "table.csv").open(encoding="utf-8-sig") as table:
            return {row["id"]: row for row in csv.DictReader(table)}, result.err

    for name in ("north-a", "south-secret"):
        study.submit(name, small_label())
    assert "paper: " in command("snapshot", study.studies, "paper").out
    assert command("snapshot", study.studies, "paper").status == 2
    first, _ = written("first")
    study.submit("north-a", renumbered(small_label(), [0, 1, 2, 0, 4]))
    (study.studies / "north-a.nii").unlink()
    assert written("second") == (first, "")
    assert float(first["north-a"]["RA cavity_ml"]) == pytest.approx(
        small_label().volume_ml(3), abs=0.01
    )
    assert same(read_label(tmp_path / "second/labels/north-a.nii.gz"), small_label())
    assert "CC BY-SA 4.0" in (tmp_path / "second/model-1/README.md").read_text()

    command("purge", study.studies, "south-secret", "--yes")
    rest, warning = written("third")
    assert (rest.keys(), "taken 1 of its 4" in warning) == (first.keys() - {"south-secret"}, True)
    assert json.loads((tmp_path / "third/snapshot.json").read_text())["altered"]
    assert b"south-secret" not in study.loop.workspace.database.path.read_bytes()


def test_only_an_admin_who_is_not_blind_gets_a_snapshot_over_http(study):
    study.submit("north-a", small_label())
    asked = {"name": "paper"}
    assert as_(study, "rev").post("/api/snapshots", params=asked).status_code == 403
    assert as_(study, "boss").post("/api/snapshots", params=asked).is_success
    assert study.get("/api/snapshots/zip", params=asked).content.startswith(b"PK")
    assert as_(study, "rev").get("/api/snapshots/zip", params=asked).status_code == 403
    command("reread", study.studies, "boss", "--share", 1)
    assert as_(study, "boss").get("/api/snapshots/zip", params=asked).status_code == 403
