"""Each tool with the mouse. The draft is the truth, damaged in ways that the tools should mend."""

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.servers import Server
from biatrial.anatomy.description import Opening
from biatrial.anatomy.openings import describe
from biatrial.volumes.volume import Scan
from tests.browser.viewer import VIEWS, ball_studies
from tests.shapes import GRID, WORLD, at, ball, value_at
from tests.support import same, saved

ISLAND = (-36, 30, 0)


@pytest.fixture(scope="module")
def balls(tmp_path_factory):
    draft, folder = ball(), tmp_path_factory.mktemp("balls")
    draft.voxels[at(ISLAND, 3)] = 4
    draft.voxels[at((0, -27, 0), 5) & (draft.voxels == 2)] = 0
    options = ball_studies(folder, ["ball", "planes", "views"], draft)
    saved(
        Scan(np.float32(at(0, 25) | at((0, -28, 0), 8)), GRID.affine), folder / "studies/valve.nii"
    )
    saved(draft.with_voxels(ball().voxels * (WORLD[..., 1] < 15)), folder / "drafts/valve.nii")
    with Server(folder / "studies", folder / "log", options) as server:
        yield server


def test_each_tool_does_its_job_in_one_undo_step(balls, visit):
    viewer = visit(balls).open("ball")
    draft, revisions = viewer.stored("ball", "original"), iter(range(1, 99))

    def after(*steps, undos=1):
        for step in steps:
            viewer.press(step) if isinstance(step, str) else viewer.drag(*step)
            viewer.is_idle()
        label = viewer.submit("ball", next(revisions))
        viewer.keys(*["Control+z"] * undos)
        assert same(viewer.submit("ball", next(revisions)), draft)
        return label

    assert value_at(after("Island", [ISLAND]), ISLAND) == 0
    assert value_at(after("Close gap", [(0, -26, 0)]), (0, -26, 0)) == 2

    pushed = after("LA cavity", "Push", [(29, 0, 0)])
    assert [value_at(pushed, (29, 0, z)) for z in (-2.5, 0, 2.5)] == [4, 4, 4]
    assert 2 in [value_at(pushed, (x, 0, 0)) for x in range(30, 40)]

    opened = after("Cut", [(18, -25, 0), (18, 25, 0)])
    assert [value_at(opened, (x, 0, 5)) for x in (16, 20, 26)] == [4, 0, 0]

    viewer.keys(*"]]]]]")  # 12 mm across
    bulge = [[(26, 0, z)] for z in (-5, 5)]
    followed = after("Brush", bulge[0])
    assert [value_at(followed, (x, 0, -5)) for x in (31, 33, 38)] == [4, 2, 0]
    erased = after("Eraser", [(-26, 0, 0)])
    assert [value_at(erased, (x, 0, 0)) for x in (-18, -21, -25, -27)] == [4, 2, 0, 0]
    viewer.press("Brush")
    for tool in ("Refine", "Interpolate"):
        assert value_at(after(*bulge, tool, undos=3), (29, 0, 0)) == 4
    assert value_at(after("Wall follows", bulge[0]), (33, 0, -5)) == 0

    spared = after("LA wall", "Spare cavities", [(26, 0, 0)])
    assert [value_at(spared, (x, 0, 0)) for x in (22, 31)] == [4, 2]

    alike = after("Spare cavities", "Same brightness", [(0, 23, 0)])
    assert [value_at(alike, (0, y, 0)) for y in (18, 24, 29)] == [2, 2, 0]
    viewer.page.get_by_role("slider", name="Wall").fill("8")
    viewer.page.get_by_role("slider", name="Wall").blur()
    assert value_at(after("Rebuild wall"), (30, 0, 0)) == 2
    assert after("Smooth").volume_ml(4) < draft.volume_ml(4)

    viewer.press("Island")
    viewer.drag((0, 0, 0))
    expect(viewer.page.get_by_text("main body of the LA cavity")).to_be_visible()
    viewer.forgive("422")


def test_every_plane_is_painted_voxel_for_voxel_and_marked_as_corrected_alone(balls, visit):
    viewer = visit(balls).open("planes")
    expected = viewer.stored("planes", "original").voxels.copy()
    places = {"Coronal": (8, -6, 5), "Sagittal": (-7, 9, -7.5)}
    viewer.keys("1", "]", "]", "]")  # 6 mm across, which the next line keeps off any voxel's centre
    for view, place in places.items():
        aimed = np.add(place, 0.3 * (np.arange(3) != VIEWS[view]))
        viewer.drag(aimed, view=view)
        expected[at(aimed, 3) & (WORLD[..., VIEWS[view]] == place[VIEWS[view]])] = 1
        assert [viewer.shows(place, each) for each in VIEWS] == [1, 1, 1]
        marked = [viewer.view(each).get_by_role("button", pressed=True).count() for each in VIEWS]
        assert marked == [each == view for each in VIEWS]

    viewer.go_to((0, 0, 20))
    viewer.keys("Control+z", "Control+Shift+z")
    assert viewer.on_screen((0, 0, 20))[2] == 0
    assert np.array_equal(viewer.submit("planes").voxels, expected)
    planes = viewer.http.get("/api/label?scan=planes&revision=1").json()["marks"]["planes"]
    assert [np.abs(plane["normal"]).argmax() for plane in planes] == [1, 0]
    assert [planes[0]["centre"][1], planes[1]["centre"][0]] == [-6, -7]


def test_finding_ones_way_in_the_views(balls, visit):
    viewer = visit(balls)
    page = viewer.page
    page.route("**/instances/*.1.16/frames/1", lambda route: route.abort())
    viewer.open("views")
    trouble = viewer.view("Coronal").get_by_role("status")
    expect(trouble).to_contain_text("Part of the scan did not load")
    page.unroute_all()
    expect(trouble).to_be_hidden()
    viewer.faults.clear()

    # The patient's right, where the bulge is, is on the left; the front and the head are on top.
    (x, y, _), (left, top, _) = (viewer.on_screen(place) for place in [(0, 0, 0), (9, 9, 0)])
    assert (left < x, top < y) == (True, True)
    assert viewer.on_screen((0, 0, 9), "Coronal")[1] < viewer.on_screen((0, 0, 0), "Coronal")[1]
    viewer.keys("v")
    for view in ("Axial", "Coronal"):
        assert [viewer.colour_at((x, 0, 0), view)[0] > 99 for x in (-31, 31)] == [False, True]
    viewer.keys("v", "x")
    viewer.drag((5, -8, 0))
    assert [viewer.on_screen((5, -8, 0), view)[2] for view in VIEWS] == [0, 0, 0]

    def picture():
        viewer.on_screen((0, 0, 0))
        return viewer.view().evaluate("view => view.querySelector('canvas').toDataURL()")

    plain = picture()
    page.get_by_label("Earlier versions").select_option("")
    viewer.press("Keep as outline")
    assert picture() != plain
    viewer.press("Hide the model's draft")
    assert picture() == plain

    expect(viewer.view("3D")).to_have_attribute("aria-busy", "false")
    viewer.view("3D").hover()
    viewer.keys("m")
    expect(viewer.view()).to_be_hidden()
    viewer.view("3D").click()
    viewer.keys("m")
    crossing = [-viewer.on_screen((0, 0, 0), view)[2] for view in VIEWS] * GRID.spacing
    assert np.linalg.norm(crossing) == pytest.approx(28, abs=3)
    assert crossing[1] > 15  # it is seen from behind

    page.locator("button[aria-haspopup=menu]").last.click()
    page.get_by_role("menuitem", name="Keys").click()
    expect(page.get_by_role("dialog")).to_contain_text("Next problem")


def test_next_problem_goes_to_a_valve_which_is_then_dragged_in_one_undo_step(balls, visit):
    viewer = visit(balls).open("valve")
    viewer.keys("j")
    viewer.sees("The LA cavity is open here")
    assert abs(viewer.on_screen((0, 14, 0), "Coronal")[2]) < 4

    viewer.keys("h")
    viewer.sees("Ready.")
    x, y, z = describe(viewer.stored("valve", "original")).openings[Opening.MITRAL_VALVE].centre
    viewer.drag((x, y, z), (x, 8, z))
    viewer.sees("Edits are kept")
    label = viewer.submit("valve")
    assert [value_at(label, (x, y, z)) for y in (5, 10, 13)] == [4, 0, 0]
    marks = viewer.http.get("/api/label?scan=valve&revision=1").json()["marks"]
    assert marks["anatomy"]["openings"]["mitral_valve"]["centre"][1] == pytest.approx(8, abs=1.5)
    assert marks["placed"] == ["mitral_valve"]
    viewer.keys("Control+z")
    assert same(viewer.submit("valve", 2), viewer.stored("valve", "original"))

    viewer.page.get_by_label("Add an opening").select_option("left inferior vein")
    viewer.drag((0, -32.5, 0))
    viewer.sees("Edits are kept")
    assert [viewer.shows((0, y, 0)) for y in (-28, -32, -34)] == [4, 4, 0]
    viewer.page.keyboard.down("Alt")
    viewer.drag((0, -32.5, 0))
    viewer.page.keyboard.up("Alt")
    viewer.is_idle()
    assert value_at(viewer.submit("valve", 3), (0, -34, 0)) == 2
