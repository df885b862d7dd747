"""A reading study, from assignment to its tables."""

import csv
import io
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.servers import Server
from biatrial.workspace.workspace import Workspace
from tests.browser.viewer import VIEWS, ball_studies
from tests.server.team import PASSWORD
from tests.shapes import value_at
from tests.support import command

ROLES = {"boss": "admin", "ann": "annotator", "bob": "annotator", "dee": "reviewer"}
TABLE = (
    "id,patient,site,timepoint\n"
    "pre,P1,North,baseline\n"
    "post,P1,North,3 months\n"
    "far,P2,South,baseline\n"
)
FIRST, SECOND = (-10, 0, 5), (10, 0, -5)


@pytest.fixture
def study(tmp_path):
    options = ball_studies(tmp_path, ["pre", "post", "far"])
    (tmp_path / "studies/scans.csv").write_text(TABLE)
    for name, role in ROLES.items():
        Workspace(tmp_path / "studies").users.add(name, PASSWORD, role)
    with Server(tmp_path / "studies", tmp_path / "log", options) as server:
        yield server


def test_two_readers_and_a_reviewer_with_a_restart(study, visit):
    viewer = visit(study)
    page = viewer.page

    def goes(name, to):
        viewer.sign_in(name)
        page.goto("about:blank")
        page.goto(f"{study.url}/ohif/#{to}")

    command("assign", study.studies, "ann", "--site", "North", "--only")
    goes("ann", "Worklist")
    expect(page.locator("tbody a")).to_have_text(["post", "pre"])
    expect(page.get_by_role("link", name="Review")).to_have_count(0)
    page.get_by_role("link", name="pre").click()
    viewer.sees("Ready.")
    viewer.keys("1", *"]]]]")
    viewer.drag(FIRST)
    viewer.submit("pre")
    viewer.press("Skip")
    viewer.sees("Why this scan")
    viewer.press("Show pre beside")
    expect(viewer.view("Beside")).to_contain_text("pre 17 / 33 · Revision 1, by ann")
    viewer.go_to(FIRST)
    expect(viewer.view("Beside")).to_contain_text("pre 19 / 33")
    viewer.submit("post")

    command("reread", study.studies, "bob", "--share", 1, "--no-draft")
    viewer.sign_in("bob").open("pre")
    expect(page.locator("#source")).to_contain_text("Blind")
    expect(page.locator("#root")).not_to_contain_text("by ann")
    expect(viewer.button("Show post beside")).to_have_count(0)
    assert viewer.shows(FIRST) == 0
    viewer.keys("4", *"]]]]]]]")
    viewer.drag(SECOND)
    viewer.sees("Edits are kept")

    page.goto("about:blank")
    study.kill()
    study.start()
    viewer.open("pre", "Edits are kept")
    viewer.press("Submit")
    expect(page.get_by_text("kept beside the first")).to_be_visible()
    viewer.is_idle()
    expect(viewer.button("Submit")).to_be_disabled()

    goes("dee", "Review")
    expect(page.locator("tbody a")).to_have_text(["pre", "post"])
    page.get_by_role("link", name="pre").click()
    expect(page.locator("main")).to_contain_text("Dashed in white: Second reading, by bob")
    expect(page.locator("figcaption").first).to_contain_text("Slice 17")
    picture = page.get_by_role("img", name="Slice 19")
    expect(picture).to_have_js_property("naturalWidth", 560)
    box = picture.bounding_box()  # 87 mm wide, and the patient's left is on its right
    picture.click(position={"x": box["width"] * (0.5 + 10 / 87), "y": box["height"] / 2})
    page.get_by_label("Comment").fill("<b>This</b> is blood")
    viewer.press("Return")
    expect(page.locator("#state")).to_have_text("returned")

    goes("ann", "Worklist")
    expect(page.get_by_role("row").filter(has_text="returned")).to_contain_text("<b>This</b> is")
    viewer.press("Open next scan")
    viewer.sees("Ready.")
    assert np.abs([viewer.on_screen(FIRST, view)[2] for view in VIEWS]).max() <= 1
    viewer.keys("4", *"]]]]]")
    viewer.drag(FIRST)
    assert value_at(viewer.submit("pre", 2), FIRST) == 4

    goes("dee", "Review?scan=pre")
    viewer.press("Approve")
    expect(viewer.button("Reopen")).to_be_visible()
    expect(page.locator("tbody td:nth-child(2)")).to_have_text(["ann", "bob", "dee", "ann", "dee"])
    page.get_by_role("link", name="Agreement").click()
    expect(page.get_by_role("row").filter(has_text="LA cavity").first).to_contain_text("0.0")
    expect(page.get_by_role("link", name="Snapshots")).to_have_count(0)

    goes("boss", "Snapshots")
    page.get_by_label("Name").fill("first submission")
    viewer.press("Take a snapshot")
    with page.expect_download() as download:
        page.get_by_role("link", name="first submission").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        table, differences = (
            list(csv.DictReader(io.StringIO(archive.read(name).decode("utf-8-sig"))))
            for name in ("table.csv", "differences.csv")
        )
    assert {row["id"]: row["revision"] for row in table} == {"pre": "2", "post": "1", "far": ""}
    assert [(row["from"], row["to"]) for row in differences] == [("baseline", "3 months")]
