"""What the viewer asks of the server, where a phantom is too small to show it."""

import base64
from dataclasses import replace

import numpy as np
import pytest

from biatrial.anatomy.description import Anatomy, Opening, Plane
from biatrial.anatomy.openings import describe
from biatrial.annotation.bases import Marks
from biatrial.editing import clicks, cuts, wall
from biatrial.editing.canvas import Canvas
from biatrial.volumes.files import read_scan
from biatrial.volumes.morphology import grown
from biatrial.volumes.rle import from_rle, to_rle
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import Scan
from biatrial.workspace import scans
from tests.shapes import GRID, at, ball, value_at
from tests.support import eventually, saved, scan, tilted, truth


def in_a_chest(label):
    return tilted(label.with_voxels(np.pad(label.voxels, [(70, 40), (50, 90), (20, 30)])))


@pytest.mark.parametrize("tool", ["click", "cut", "follow"])
def test_a_tool_does_to_the_part_around_the_label_what_it_would_to_the_whole_scan(
    open_site, tmp_path, tool
):
    before = in_a_chest(ball())
    label = replace(before, voxels=before.voxels.copy())
    label.voxels[140:150, 95:105, 36] = Structure.LA_CAVITY
    drawn = label.with_voxels(np.uint8(label.voxels != before.voxels))
    image = Scan(np.float32(label.voxels == 4), label.affine)
    saved(image.reoriented("ASR"), tmp_path / "ball.nii")
    image = read_scan(tmp_path / "ball.nii").reoriented("LPS")  # whose affine is rounded
    label = label.placed_on(image.grid)
    indices = [(90, 100, 36)] if tool == "click" else [(102.3, 0, 36), (102.3, 240, 36)]
    canvas, points = Canvas(label, drawn.voxels > 0, image), label.grid.to_world(indices)
    expected = {
        "click": lambda: clicks.click(canvas, points, Structure.LA_CAVITY, inside=True),
        "cut": lambda: cuts.cut(canvas, points),
        "follow": lambda: wall.follow(canvas, before),
    }[tool]()

    stroke = {
        name: base64.b64encode(to_rle(each)).decode()
        for name, each in {"label": label, "drawn": drawn, "before": before}.items()
    } | {"points": [] if tool == "follow" else indices, "structure": 4}
    changes = open_site(tmp_path).put(f"/api/tools/{tool}?scan=ball", json=stroke).json()
    places, values = np.divmod(changes, 8)
    result = label.voxels.flatten("F")
    result[places] = values
    assert len(changes) > 50
    assert np.array_equal(result, expected.voxels.ravel("F"))


def test_openings_that_a_person_has_not_placed_follow_the_label():
    label, elsewhere = truth(), Plane.at((0, 0, 0), (0, 0, 1), 5)
    found, mitral, svc = describe(label), Opening.MITRAL_VALVE, Opening.SVC
    stored = Anatomy(openings=dict.fromkeys(set(Opening) - {svc}, elsewhere))
    now = Marks(anatomy=stored, placed=(mitral, svc)).anatomy_of(label)
    assert svc in found.ends
    assert now == found.with_opening(mitral, elsewhere).with_opening(svc, None)


def overlay(site, name, scan_id, like):
    reply = site.get(f"/api/overlay?scan={scan_id}&name={name}")
    return from_rle(base64.b64decode(reply.json()), like).placed_on(like.grid)


def test_the_enhancement_overlay_has_the_reports_two_thresholds_near_a_cavity(open_site, tmp_path):
    greys = np.float32(100 * (ball().voxels > 0) + np.random.default_rng(0).random(GRID.shape))
    spots = {(26, 0, 0): 126, (0, 26, 0): 150, (0, -26, 0): 112, (-40, 0, 0): 150}
    for place, grey in spots.items():
        greys[at(place, 2)] = grey
    saved(Scan(greys, GRID.affine).reoriented("ASR"), tmp_path / "studies/ball.nii")
    saved(ball(), tmp_path / "drafts/ball.nii")
    site = open_site(tmp_path / "studies", drafts=tmp_path / "drafts")
    levels = overlay(site, "enhancement", "ball", ball())
    assert [value_at(levels, place) for place in spots] == [1, 2, 0, 0]


def test_the_uncertainty_overlay_lies_along_the_drafts_edges(open_site, studies):
    site = open_site(studies)
    unsure = overlay(site, "uncertainty", "phantom-1", scan()).voxels > 0
    given = site.post("/api/open?scan=phantom-1").json()["given"]["label"]
    draft = from_rle(base64.b64decode(given), scan()).placed_on(scan().grid)
    edge = grown(draft.voxels > 2, draft.grid, 5) & grown(draft.voxels <= 2, draft.grid, 5)
    assert unsure.sum() > 100
    assert edge[unsure].mean() > 0.8 > 0.4 > edge.mean()


def test_no_scan_is_read_for_the_worklist_or_the_next_scan_once_they_are_prepared(
    open_site, studies, monkeypatch
):
    site = open_site(studies, ahead=6)
    eventually(lambda: all(row["state"] != "new" for row in site.worklist().values()))
    eventually(lambda: site.loop.prefetcher.last_read)
    site.loop.stop()
    monkeypatch.delattr(scans, "read_scan")
    for name in site.worklist():
        assert site.get(f"/api/thumbnail?scan={name}").content.startswith(b"\x89PNG")
    assert site.post(f"/api/open?scan={site.next('recommended')['id']}").json()["given"]
