"""What the viewer's edits begin from, and that none is lost or put under the wrong name."""

import csv
import io
import time

import pytest

from tests.server.team import PASSWORD, Tab, small_label, token_for
from tests.support import command, same, sides_swapped


@pytest.fixture
def people(small):
    headers = {name: token_for(small, name) for name in ("ann", "bo")}
    small.headers.update(headers["ann"])
    return headers


def test_older_edits_never_replace_a_revision_until_their_person_has_seen_both(small, people):
    ann, bo = (Tab(small, "a", people[name]) for name in ("ann", "bo"))
    ann.paint(1)
    hers = ann.label
    bo.paint(2)
    bo.submit()
    refusal = ann.submit()
    assert (refusal.status_code, "bo has submitted revision 1" in refusal.text) == (409, True)

    for tab in (Tab(small, "a", people["ann"]), ann.open()):
        (other,) = tab.opened["others"]
        assert (tab.opened["source"], other["is_stale"]) == ("Revision 1, by bo", True)
        assert same(tab.label, bo.label)
        assert same(tab.unpacked(other["work"]["label"]), hers)
    assert ann.open(other["checkout"], despite=1).submit().json()["revision"] == 2
    assert same(small.label("a"), hers)
    assert [(r["author"], r["base"]) for r in small.revisions("a")] == [("bo", None), ("ann", None)]
    assert ann.open().opened["others"] == []


def test_edits_that_were_undone_or_dropped_are_no_edits(small, people):
    undone, dropped, bo = (Tab(small, "a", people[name]) for name in ("ann", "ann", "bo"))
    undone.paint()
    undone.take(undone.opened["given"])
    undone.autosave()
    dropped.paint()
    dropped.call("DELETE", "autosave", checkout=dropped.checkout)
    bo.paint()
    bo.submit()
    opened = Tab(small, "a", people["ann"]).opened
    assert (opened["resumed"], opened["others"]) == (None, [])


def test_two_tabs_keep_their_own_strokes(small):
    first = Tab(small, "a")
    first.paint(0)
    second = Tab(small, "a")
    first.paint(1)
    second.paint(2)
    labels = first.label, second.label
    assert same(first.open().label, labels[0])
    assert same(first.open().label, labels[0])
    assert same(second.open().label, labels[1])
    assert len(Tab(small, "a").opened["others"]) == 1


def test_a_late_autosave_does_not_undo_a_later_one(small):
    tab = Tab(small, "a")
    late = tab.edits()
    tab.paint()
    label = tab.label
    tab.call("PUT", "autosave", late, checkout=tab.checkout)
    assert same(tab.open().label, label)


@pytest.mark.parametrize("restore", [False, True])
def test_a_draft_is_accepted_from_the_model_that_made_it(small, restore):
    tab = Tab(small, "a")
    small.post("/api/models/serve?version=2")
    newer = tab.call("GET", "label", scan="a").json()
    assert not same(tab.unpacked(newer["label"]), tab.label)
    if restore:
        tab.take(newer)
    tab.submit()
    tab.paint()
    tab.submit()
    accepted, corrected = small.revisions("a")
    assert (accepted["accepted"], accepted["added_path_mm"]) == (True, 0)
    assert accepted["draft_origin"] == corrected["draft_origin"] == f"model {1 + restore}"
    assert 0 < corrected["added_path_mm"] < 20


def test_slicers_label_is_compared_with_the_draft_that_its_own_person_was_given(small, people):
    label = small.draft("a")
    small.post("/api/models/serve?version=2")
    small.post("/infer/biatrial?image=a", headers=people["bo"])
    label.voxels[5, 5, 5] = 3
    small.submit("a", label)
    assert small.revisions("a")[0]["draft_origin"] == "model 1"
    assert Tab(small, "a").painted.voxels.sum() == 1


def test_what_was_painted_is_remembered_and_not_inferred(small):
    tab = Tab(small, "a")
    tab.label.voxels[3:6, 3:6, 3] = 4  # as by a tool
    tab.painted.voxels[10:20, 10, 10] = 1  # over voxels that were right already
    tab.autosave()
    painted = tab.painted
    assert same(tab.open().painted, painted)
    tab.submit()
    assert same(Tab(small, "a").painted, painted)
    assert same(
        tab.unpacked(tab.call("GET", "label", scan="a", revision=1).json()["painted"]), painted
    )


def test_submitting_twice_stores_once(small, people):
    ann = Tab(small, "a", people["ann"])
    ann.paint()
    assert ann.submit().json() == ann.submit().json()
    bo = Tab(small, "a", people["bo"])
    bo.paint(5)
    bo.submit()
    assert ann.submit().json()["revision"] == 1
    replies = [small.submit("b", small_label()).json()["revision"] for _ in range(2)]
    assert (len(small.revisions("a")), replies) == (2, [1, 1])


def test_a_replaced_revision_cannot_be_confirmed(small):
    small.submit("a", sides_swapped(small_label()))
    small.submit("a", small_label(), who="bo")
    reply = small.post("/api/confirm?scan=a&revision=1")
    assert (reply.status_code, "revision 2, by bo" in reply.text) == (409, True)


def test_work_is_never_stored_under_the_name_of_whoever_signed_in_later(small, people):
    tab = Tab(small, "a", people["ann"])
    tab.headers = people["bo"]
    for reply in (tab.paint(), tab.submit()):
        assert (reply.status_code, "bo is now signed in" in reply.text) == (409, True)
    assert Tab(small, "a", people["bo"]).opened["resumed"] is None
    tab.headers = people["ann"]
    assert tab.submit().is_success


def test_progress_has_all_the_work_on_a_scan(small):
    tab = Tab(small, "a")
    for dabs in (range(2), range(2, 5)):
        for number in dabs:
            tab.paint(number * 2)
        tab.submit()
    (row,) = small.get("/api/progress").json()
    (line,) = csv.DictReader(
        io.StringIO(small.get("/api/progress.csv").content.decode("utf-8-sig"))
    )
    assert (row["revision"], row["minutes"]) == (2, 5)
    assert row["added_path_mm"] == small.revisions("a")[1]["added_path_mm"]
    assert line == {name: str(value) for name, value in row.items()}


def test_a_person_gets_the_scan_they_hold_until_something_releases_it(small, people):
    def next_for(name, **query):
        return small.post("/api/next", params=query, headers=people[name]).json()["id"]

    def states():
        return [row["state"] for row in small.worklist().values()]

    assert [next_for("bo"), next_for("bo"), next_for("ann")] == ["a", "a", "b"]
    assert small.post("/api/release?scan=b&anyones=true", headers=people["bo"]).status_code == 403
    small.post("/api/release?scan=b", headers=people["bo"])
    assert states() == ["taken", "taken", "new"]
    small.post("/api/release?scan=a&anyones=true")
    small.post("/api/set-aside?scan=b&reason=consent withdrawn")
    small.post("/api/set-aside?scan=b")
    assert (states(), next_for("bo")) == (["new"] * 3, "c")
    command("users", "remove", small.studies, "bo")
    assert states() == ["new"] * 3


def test_edits_made_before_there_were_logins_go_to_the_first_user(small):
    tab = Tab(small, "a")
    tab.paint()
    first, second = token_for(small, "ann"), token_for(small, "bo")
    assert Tab(small, "a", second).opened["resumed"] is None
    assert same(Tab(small, "a", first).label, tab.label)
    tab.headers = first
    assert tab.submit().json()["source"] == "Revision 1, by ann"


def test_editing_renews_a_lease(small, monkeypatch):
    tab, now = Tab(small, "a"), time.time()

    def state_after(minutes):
        monkeypatch.setattr("time.time", lambda: now + minutes * 60)
        return small.worklist()["a"]["state"]

    assert state_after(50) == "taken"
    tab.paint()
    assert [state_after(100), state_after(120)] == ["taken", "drafted"]


def test_logins_stay_on_without_users_and_a_password_can_be_changed(small, people):
    form = {"username": "bo", "password": PASSWORD, "new_password": "another long phrase"}
    assert small.put("/auth/password", data=form | {"password": "wrong"}).status_code == 401
    assert small.put("/auth/password", data=form).is_success
    assert small.get("/info/", headers=people["bo"]).status_code == 401
    command("users", "password", small.studies, "ann", "--password", "a third long phrase")
    login = {"username": "ann", "password": "a third long phrase"}
    assert (small.get("/info/").status_code, small.post("/auth/token", data=login).status_code) == (
        401,
        200,
    )

    for name in people:
        command("users", "remove", small.studies, name)
    assert small.get("/info/").status_code == 401
    command("users", "off", small.studies)
    assert small.get("/info/").is_success
