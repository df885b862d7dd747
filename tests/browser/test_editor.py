import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.servers import Server
from biatrial.volumes.files import read_scan
from biatrial.volumes.labels import read_label
from biatrial.volumes.resample import positions
from tests.dicom import LOGIN, Orthanc, write_series
from tests.server.team import small_scan, small_studies
from tests.support import (
    command,
    dices,
    eventually,
    same,
    saved,
    scan,
    scan_file,
    tilted,
)

STORED = {
    "lps": scan(),
    "ras": scan().reoriented("RAS"),
    "reversed": scan().reoriented("LPI"),
    "sagittal": scan().reoriented("PIL"),
    "oblique": tilted(scan()),
}


def somewhere(label, value, slices_up=0):
    """The world position of a voxel of a structure, near the middle slice of its extent."""
    upright = label.reoriented("LPS")
    found = np.argwhere(upright.voxels == value)
    found = found[found[:, 2] == int(np.median(found[:, 2])) + slices_up]
    return upright.grid.to_world(found[len(found) // 2])


def within_brush(label, place):
    """Slices are farther apart than the brush is wide, so this is a disc in one of them."""
    distance = np.linalg.norm(positions(label.grid).numpy().transpose(2, 1, 0, 3) - place, axis=3)
    return distance <= 2.1


@pytest.fixture(scope="module")
def orientations(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orientations")
    for name, volume in STORED.items():
        saved(volume, folder / f"studies/{name}.nii.gz")
    with Server(folder / "studies", folder / "log", ("--ahead", "0")) as server:
        yield server


@pytest.mark.parametrize("name", STORED)
def test_the_stored_label_differs_from_the_draft_in_just_the_painted_voxels(
    visit, orientations, name
):
    viewer = visit(orientations).open(name)
    draft = viewer.stored(name, "original")
    assert abs(viewer.on_screen(draft.centre())[2]) < 8  # it opens on the atria
    painted, erased, undone = somewhere(draft, 3), somewhere(draft, 1, 2), somewhere(draft, 4, 2)
    viewer.keys("1", "b", "]", "]")  # 4 mm across: the 3 x 3 pixels around the pointer
    viewer.drag(painted)
    viewer.keys("e")
    viewer.drag(erased)
    viewer.drag(undone)
    viewer.keys("Control+z", "Meta+z", "Meta+Shift+z")

    expected = draft.voxels.copy()
    expected[within_brush(draft, painted)] = 1
    expected[within_brush(draft, erased)] = 0
    stored = viewer.submit(name)
    assert stored.grid.matches(STORED[name].grid)
    assert np.array_equal(stored.voxels, expected)
    assert np.count_nonzero(expected != draft.voxels) > 9


def test_the_whole_job(server, visit):
    viewer = visit(server)
    page = viewer.page
    page.goto(server.url)
    viewer.press("Open next scan")
    viewer.sees("Ready.")
    first = page.locator(".bi-title").inner_text()
    draft = viewer.stored(first, "original")
    expect(page.locator("#volumes")).to_contain_text(f"LA cavity {draft.volume_ml(4):.0f} ml")
    assert page.evaluate("[...document.querySelectorAll('.bi-panel')].at(-1).scrollHeight") < 660

    uncertain = viewer.http.post(f"/api/open?scan={first}").json()["uncertain_slice"]
    viewer.keys("d")
    there = draft.reoriented("LPS").grid.to_world((0, 0, uncertain))
    eventually(lambda: viewer.on_screen(there)[2] == 0)

    def picture():
        viewer.is_idle()
        viewer.on_screen(there)
        return viewer.view().evaluate("view => view.querySelector('canvas').toDataURL()")

    plain = picture()
    viewer.press("Uncertainty")
    assert picture() != plain
    viewer.press("Uncertainty")

    corner = somewhere(draft, 3)
    viewer.keys("1", "l")
    viewer.drag(*(corner + (x, y, 0) for x, y in [(-5, -5), (5, -5), (5, 5), (-5, 5)]))
    viewer.keys("Control+s")
    viewer.sees("Saved as revision 1.")
    added = viewer.stored(first).volume_ml(1) - draft.volume_ml(1)
    assert added == pytest.approx(0.1 * draft.grid.spacing[2], rel=0.3)
    (revision,) = viewer.http.get(f"/datastore/label/info?label={first}").json()["revisions"]
    assert 0 < revision["minutes"] < 5

    outcome = page.locator("#training-status")
    viewer.press("Train")
    expect(outcome).to_contain_text("Now ")
    eventually(lambda: viewer.http.get("/train/").json()["activity"].startswith("training"))
    expect(outcome).to_contain_text("Now training")
    viewer.press("Stop")
    expect(outcome).to_contain_text("The served model is unchanged")
    page.get_by_label("Limit, minutes").fill("0.02")
    viewer.press("Train")
    expect(viewer.button("Stop")).to_be_visible()
    server.finished_training()
    expect(outcome).to_contain_text("Model 2 learned from 1 corrected scan.")

    viewer.press("Skip")
    viewer.sees("Why this scan")
    second = page.locator(".bi-title").inner_text()
    viewer.press("Set aside")
    page.get_by_label("Reason").fill("<b>motion</b>")
    viewer.keys("Enter")
    viewer.sees(f"Set {second} aside.")
    third = page.locator(".bi-title").inner_text()
    viewer.keys("1", "b")
    viewer.drag(somewhere(viewer.stored(third, "original"), 4))
    viewer.press("Submit and next")
    viewer.sees(f"Saved {third}.")
    assert viewer.stored(third).grid.matches(read_scan(server.studies / f"{third}.nii.gz").grid)

    page.get_by_role("link", name="Worklist").click()
    for name, state in {first: "corrected by", second: "set aside: <b>motion</b>"}.items():
        expect(page.get_by_role("row").filter(has_text=name)).to_contain_text(state)
    page.get_by_role("link", name="Progress").click()
    expect(page.locator("svg[aria-label='Dice against the draft'] circle")).to_have_count(2)
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_label("Model 2")).to_contain_text("Scans it learned from (1)")


def test_edits_survive_a_failed_submit_a_restart_and_a_closed_tab(server, visit):
    viewer = visit(server).open("phantom-1")
    draft = viewer.stored("phantom-1", "original")
    places = [somewhere(draft, 3), somewhere(draft, 4)]
    viewer.go_to(places[1])
    viewer.keys("1", "]", "]")
    viewer.drag(places[0])
    viewer.sees("Edits are kept")
    assert viewer.http.post("/train/biatrial").status_code == 409

    server.kill()
    viewer.drag(places[1])
    viewer.press("Submit")
    expect(viewer.page.get_by_role("alert")).to_contain_text("Your edits are still here")
    viewer.page.close()
    viewer.faults.clear()

    server.start()
    viewer = visit(server).open("phantom-1", "Edits are kept, but not yet submitted.")
    expect(viewer.page.get_by_role("alert")).to_contain_text("Your unsubmitted edits are back")
    viewer.page.reload()
    viewer.sees("Edits are kept, but not yet submitted.")
    first = viewer.submit("phantom-1")
    edits = within_brush(draft, places[0]) | within_brush(draft, places[1])
    assert np.array_equal(first.voxels != draft.voxels, edits)

    viewer.keys("e")
    viewer.drag(places[0])
    assert not same(viewer.submit("phantom-1", 2), first)
    viewer.page.get_by_label("Earlier versions").select_option("1")
    viewer.press("Restore")
    assert same(viewer.submit("phantom-1", 3), first)


def test_logging_in_searching_and_adding_scans(server, visit, tmp_path):
    command("users", "add", server.studies, "ann", "--password", "a long enough phrase")
    viewer = visit(server)
    page = viewer.page
    page.goto(f"{server.url}/ohif/label?scan=phantom-1")
    page.get_by_label("Name").fill("ann")
    page.get_by_label("Password").fill("a long enough phrase")
    viewer.press("Log in")
    viewer.sees("Ready.")
    viewer.forgive("401")
    expect(page.locator(".bi-title")).to_have_text("phantom-1")
    page.get_by_role("link", name="Worklist").click()

    links = page.locator("tbody a")
    page.get_by_label("Search").fill("site-b")
    page.get_by_role("button", name="Scan ▲").click()
    expect(links).to_have_text(["phantom-5", "phantom-3", "phantom-1"])
    expect(page.locator("tbody img").first).to_have_js_property("naturalWidth", 96)

    write_series(scan(), tmp_path / "visit 2")
    page.locator("input[multiple]").set_input_files(
        shutil.copy(scan_file(), tmp_path / "a&b.nii.gz")
    )
    expect(links).to_have_count(7)
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "visit 2")
    expect(links).to_have_count(8)
    page.get_by_role("link", name="a&b").click()
    viewer.sees("Ready.")


def test_the_worklist_asks_about_loose_dicom_files_and_follows_the_server(visit, tmp_path):
    files = write_series(small_scan(1), tmp_path / "up", SeriesDescription="whole heart")
    files += write_series(small_scan(2), tmp_path / "up")
    with Server(small_studies(tmp_path / "studies", "a"), tmp_path / "log") as server:
        viewer = visit(server)
        page = viewer.page
        page.goto(server.url)
        page.locator("input[multiple]").set_input_files(files)
        page.get_by_label("Name").fill("visit")
        viewer.press("Add")
        page.get_by_label("3D IR").check()
        viewer.press("Add")
        expect(page.get_by_role("row").filter(has_text="visit")).to_contain_text("3D IR")

        viewer.press("Train")
        expect(page.get_by_role("alert")).to_be_visible()
        viewer.http.post("/api/set-aside?scan=a&reason=motion")
        expect(page.locator("tbody")).to_contain_text("set aside: motion")
    expect(page.get_by_text("The server cannot be reached").last).to_be_visible()
    page.close()
    viewer.forgive("409", "422", "ERR_")


def test_the_report_opens_turns_and_keeps_names_as_text(server, visit):
    name = "<img src=x onerror=alert(1)>"
    shutil.copy(scan_file(), server.studies / f"{name}.nii.gz")
    viewer = visit(server).open(name)
    page = viewer.page
    page.goto(server.url + page.get_by_role("link", name="Report").get_attribute("href"))
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    expect(page.locator("body")).to_contain_text("The label is a model's draft")

    canvas = page.locator("canvas")
    pictures = [canvas.screenshot()]
    page.get_by_label("Colour by").select_option("thickness_mm")
    pictures.append(canvas.screenshot())
    canvas.drag_to(canvas, target_position={"x": 20, "y": 20})
    assert len({*pictures, canvas.screenshot()}) == 3


def test_the_real_scan_from_an_archive_and_back(visit, real_data, tmp_path, monkeypatch):
    whole = read_scan(real_data / "full-scan/lge.nii.gz")
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_USERNAME", LOGIN[0])
    monkeypatch.setenv("MONAI_LABEL_DICOMWEB_PASSWORD", LOGIN[1])
    with Orthanc(tmp_path) as orthanc:
        series = orthanc.load(write_series(whole, tmp_path / "series", "JPEG"))
        options = ("--conf", "workspace", str(tmp_path / "workspace"))
        with Server(orthanc.url, tmp_path / "log", options, stock_launcher=True) as server:
            viewer = visit(server)
            viewer.page.goto(server.url)
            viewer.press("Open next scan")
            viewer.sees("Ready.")
            draft = viewer.stored(series, "original")
            command("segment", real_data / "full-scan/lge.nii.gz", "--out", tmp_path)
            assert dices(draft, read_label(tmp_path / "lge.nii.gz")).min() > 0.99

            viewer.drag(somewhere(draft, 3), somewhere(draft, 3) + (6, 6, 0))
            correction = viewer.submit(series)
            (seg,) = eventually(lambda: orthanc.segmentations(tmp_path))
            assert not same(correction, draft)
            assert same(read_label(seg), correction)

            viewer.page.get_by_label("Limit, minutes").fill("0.02")
            viewer.press("Train")
            expect(viewer.button("Stop")).to_be_visible()
            server.finished_training()
            expect(viewer.page.locator("#training-status")).to_contain_text("Model 2 learned")
            viewer.page.close()
