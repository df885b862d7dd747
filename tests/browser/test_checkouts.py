"""Nobody's edits are lost, replaced unseen, or stored under another's name."""

from itertools import count

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.servers import Server
from biatrial.workspace.workspace import Workspace
from tests.browser.viewer import ball_studies
from tests.server.team import PASSWORD
from tests.shapes import value_at

HERE, THERE = (-10, 0, 0), (10, 0, 0)
NAMES = count()


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    options = ball_studies(folder, [f"ball-{n}" for n in range(5)])
    for name in ("ann", "bob"):
        Workspace(folder / "studies").users.add(name, PASSWORD, "admin")
    with Server(folder / "studies", folder / "log", options) as server:
        yield server


@pytest.fixture
def scan():
    """One that no other test has touched."""
    return f"ball-{next(NAMES)}"


@pytest.fixture
def ann(team, visit, scan):
    return visit(team).sign_in("ann").open(scan)


def dab(viewer, place):
    viewer.keys("1", "b")
    viewer.drag(place)
    viewer.sees("Edits are kept")


def dabs_in(label):
    return [place for place in (HERE, THERE) if value_at(label, place) == 1]


def test_older_edits_meet_a_newer_revision_and_their_person_sees_both_and_chooses(
    team, ann, visit, scan
):
    dab(ann, HERE)
    bob = visit(team, elsewhere=True).sign_in("bob").open(scan)
    dab(bob, THERE)
    bob.submit(scan)
    expect(bob.page.locator("#source")).to_contain_text("Revision 1, by bob")
    bob.page.close()

    ann.press("Submit")
    expect(ann.page.get_by_text("Since then, bob has submitted revision 1")).to_be_visible()
    expect(ann.button("Submit")).to_be_disabled()
    ann.forgive("409")
    assert [ann.shows(place) for place in (HERE, THERE)] == [4, 1]
    ann.press("View mine")
    assert [ann.shows(place) for place in (HERE, THERE)] == [1, 4]
    assert dabs_in(ann.stored(scan)) == [THERE]

    ann.press("Go on with mine")
    ann.sees("Edits are kept")
    assert dabs_in(ann.submit(scan, 2)) == [HERE]


def test_each_of_two_tabs_keeps_its_own_edits(team, ann, visit, scan):
    second = visit(team).sign_in("ann").open(scan)
    dab(second, THERE)
    dab(ann, HERE)
    second.page.reload()
    second.sees("Edits are kept")
    expect(second.button("View mine")).to_be_visible()
    assert dabs_in(second.submit(scan)) == [THERE]

    ann.page.reload()
    ann.press("View mine")
    assert ann.shows(HERE) == 1
    ann.press("Drop mine")
    ann.sees("Those edits are dropped")
    expect(ann.button("Submit")).to_be_enabled()
    assert [ann.shows(place) for place in (HERE, THERE)] == [4, 1]


def test_a_submit_whose_reply_is_lost_is_stored_once(ann, scan):
    def lose(route):
        route.fetch()
        route.abort()

    dab(ann, HERE)
    ann.page.route("**/api/label?*", lose, times=1)
    ann.press("Submit")
    expect(ann.page.get_by_role("alert")).to_contain_text("It may not have been submitted")
    ann.forgive("ERR_FAILED")
    assert dabs_in(ann.submit(scan, 1)) == [HERE]
    assert len(ann.http.get(f"/datastore/label/info?label={scan}").json()["revisions"]) == 1


def test_work_is_never_stored_under_the_name_of_a_second_person_who_signs_in(ann, scan):
    dab(ann, HERE)
    ann.sign_in("bob")
    ann.drag(THERE)
    ann.sees("ann opened this scan, but bob is now signed in")
    ann.press("Submit")
    expect(ann.page.get_by_role("alert")).to_contain_text("Not submitted")
    expect(ann.page.locator("#source")).to_contain_text("You are ann")

    ann.sign_in("ann")
    ann.page.reload()
    ann.sees("Edits are kept")
    ann.forgive("409")
    assert dabs_in(ann.submit(scan)) == [HERE, THERE]
    (revision,) = ann.http.get(f"/datastore/label/info?label={scan}").json()["revisions"]
    assert revision["author"] == "ann"


def test_after_a_reload_a_tools_output_is_not_painted_and_a_lasso_over_right_voxels_is(ann, scan):
    draft = ann.stored(scan, "original")
    ann.keys("4", "l")
    ann.drag((19, -3, 0), (23, -3, 0), (23, 3, 0), (19, 3, 0))
    ann.keys("g")
    ann.drag((29, 0, 0))
    ann.is_idle()
    ann.sees("Edits are kept")
    assert ann.shows((29, 0, 0)) == 4

    ann.page.reload()
    ann.sees("Edits are kept")
    ann.press("Cut")
    ann.drag((15, -28, 0), (15, 28, 0))
    ann.is_idle()
    label = ann.submit(scan)
    assert [value_at(label, place) for place in [(29, 0, 0), (21, 0, 0), (21, 0, 5)]] == [0, 4, 0]
    assert not np.any((label.voxels > 0) & (draft.voxels == 0))
