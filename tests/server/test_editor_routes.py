"""What the viewer asks of the server, where a phantom is too small to show it."""

import base64
from dataclasses import replace

import numpy as np
import pytest

from biatrial.editing import clicks, cuts, wall
from biatrial.editing.canvas import Canvas
from biatrial.volumes.rle import to_rle
from biatrial.volumes.structures import Structure
from biatrial.volumes.volume import Scan
from biatrial.workspace import scans
from tests.shapes import ball
from tests.support import eventually, saved, tilted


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
    scan = Scan(np.float32(label.voxels == 4), label.affine)
    saved(scan.reoriented("ASR"), tmp_path / "ball.nii")
    indices = [(90, 100, 36)] if tool == "click" else [(102.3, 0, 36), (102.3, 240, 36)]
    canvas, points = Canvas(label, drawn.voxels > 0, scan), label.grid.to_world(indices)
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


def test_no_scan_is_read_for_the_worklist_or_the_next_scan_once_they_are_prepared(
    open_site, studies, monkeypatch
):
    site = open_site(studies, ahead=6)
    eventually(lambda: all(row["state"] != "new" for row in site.worklist().values()))
    eventually(lambda: site.loop.prefetcher.last_read)
    site.loop.stop()
    monkeypatch.delattr(scans, "read_scan")
    for scan in site.worklist():
        assert site.get(f"/api/thumbnail?scan={scan}").content.startswith(b"\x89PNG")
    assert site.post(f"/api/open?scan={site.next('recommended')['id']}").json()["given"]
