"""Each tool with the mouse. The draft is the truth, damaged in ways that the tools should mend."""

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.servers import Server
from biatrial.volumes.volume import Scan
from tests.shapes import GRID, at, ball, value_at
from tests.support import same, saved

ISLAND = (-36, 30, 0)


@pytest.fixture
def viewer(visit, tmp_path):
    draft = ball()
    draft.voxels[at(ISLAND, 3)] = 4
    draft.voxels[at((0, -27, 0), 5) & (draft.voxels == 2)] = 0
    saved(draft, tmp_path / "drafts/ball.nii")
    saved(
        Scan(np.float32(at(0, 26) | at((26, 0, 0), 8)), GRID.affine), tmp_path / "studies/ball.nii"
    )
    options = ("--drafts", str(tmp_path / "drafts"))
    with Server(tmp_path / "studies", tmp_path / "log", options) as server:
        opened = visit(server).open("ball")
        yield opened
        opened.page.close()


def test_each_tool_does_its_job_in_one_undo_step(viewer):
    draft, revisions = viewer.stored("ball", "original"), iter(range(1, 99))

    def after(*steps, undos=1):
        for step in steps:
            viewer.press(step) if isinstance(step, str) else viewer.drag(*step)
            expect(viewer.page.get_by_role("button", name="Skip")).to_be_enabled()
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
    for tool in ("Refine", "Interpolate"):
        assert value_at(after(*bulge, tool, undos=3), (29, 0, 0)) == 4
    assert value_at(after("Wall follows", bulge[0]), (33, 0, -5)) == 0

    spared = after("LA wall", "Spare cavities", [(26, 0, 0)])
    assert [value_at(spared, (x, 0, 0)) for x in (22, 31)] == [4, 2]

    viewer.press("Island")
    viewer.drag((0, 0, 0))
    expect(viewer.page.get_by_text("main body of the LA cavity")).to_be_visible()
    viewer.forgive("422")
