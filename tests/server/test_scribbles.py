"""The editing models, as 3D Slicer's Scribbles panel calls them."""

import json

import numpy as np
import pytest

from biatrial.volumes.morphology import distance_to
from biatrial.volumes.volume import Scan
from tests.server.clients import as_label, as_upload
from tests.server.team import small_label
from tests.shapes import GRID, WORLD, at, ball
from tests.support import NAMES, dices, renumbered, same, saved, truth

SEGMENTS = [*NAMES, "background_scribbles", "foreground_scribbles"]
CORRECTED = np.arange(truth().grid.shape[2]) % 4 == 0


def call(site, model, label, selected=None, **more):
    params = {"result_extension": ".nii.gz", "selected_label_name": selected, "roi": []} | more
    if selected:
        params["label_info"] = [{"name": name, "id": n} for n, name in enumerate(SEGMENTS, 1)]
    return site.post(
        f"/infer/biatrial_{model}?image=phantom-1&output=image",
        data={"params": json.dumps(params)},
        files={"label": as_upload(label)},
    )


def with_segment(label, value, mask):
    assert mask.voxels.max() == 1
    others = label.voxels * (label.voxels != value)
    return label.with_voxels(np.where(mask.voxels, np.uint8(value), others))


@pytest.fixture
def draft(site):
    return site.draft("phantom-1")


def test_they_are_offered_as_scribbles_and_nothing_as_smart_edit(site):
    types = {name: model["type"] for name, model in site.get("/info/").json()["models"].items()}
    assert (types["biatrial_refine"], types["biatrial_click"]) == ("scribbles", "scribbles")
    assert not {"deepedit", "deepgrow"} & set(types.values())


def test_refining_segment_by_segment_comes_to_the_same_as_all_at_once(site, draft):
    start = label = draft.with_voxels(np.where(CORRECTED, truth().voxels, draft.voxels))
    at_once = as_label(call(site, "refine", start, client_id="another"))
    for value in (4, 3, 2, 1):
        label = with_segment(label, value, as_label(call(site, "refine", label, NAMES[value - 1])))
    assert same(label, at_once)
    assert np.array_equal(label.voxels[..., CORRECTED], truth().voxels[..., CORRECTED])
    assert dices(label, truth()).mean() > dices(start, truth()).mean() + 0.015


@pytest.mark.parametrize("inside", [True, False])
def test_a_scribble_or_a_point_moves_the_selected_cavity_in_3d(site, draft, inside):
    cavity = draft.voxels == 4
    j, k = np.argwhere(cavity)[:, 1:].mean(0).astype(int).tolist()
    i = int(np.flatnonzero(cavity[:, j, k]).max()) + (3 if inside else -2)
    scribbled = draft.with_voxels(draft.voxels.copy())
    scribbled.voxels[i, j - 1 : j + 2, k] = 6 if inside else 5
    points = {"foreground" if inside else "background": [[i, j, k]], "client_id": "another"}
    for reply in (
        call(site, "click", scribbled, "LA cavity"),
        call(site, "click", draft, "LA cavity", **points),
    ):
        changed = (as_label(reply).voxels > 0) != cavity
        assert changed[i, j, k]
        assert changed.any((0, 1)).sum() >= 3
        assert (cavity[changed] != inside).all()


def test_a_scribble_in_a_vein_adds_no_lung(open_site, tmp_path):
    vein = (np.hypot(WORLD[..., 1], WORLD[..., 2]) <= 5) & (WORLD[..., 0] > 0)
    image = Scan(np.float32(vein | at(0, 25)), GRID.affine).reoriented("ASR")
    saved(image, tmp_path / "studies/phantom-1.nii")
    saved(ball(), tmp_path / "drafts/phantom-1.nii")
    site = open_site(tmp_path / "studies", drafts=tmp_path / "drafts")
    points = image.grid.to_indices([(x, 0, 0) for x in range(32, 42)]).round().astype(int).tolist()
    reply = call(site, "click", site.draft("phantom-1"), "LA cavity", foreground=points)
    added = (as_label(reply).placed_on(GRID).voxels > 0) & (ball().voxels != 4)
    assert added[vein].sum() > 200
    assert distance_to(vein, GRID)[added].max() <= 1


def test_bad_requests_get_a_clear_answer(site, draft):
    for reply, message in [
        (call(site, "click", draft, "LA cavity", foreground=[[900, 0, 0]]), "outside the scan"),
        (call(site, "click", draft, "LA cavity"), "scribble where"),
        (call(site, "click", draft, "liver"), "'liver' is not a structure"),
        (call(site, "refine", draft), "Correct a slice"),
        (call(site, "refine", renumbered(draft, [0] * 5)), "label is empty"),
        (call(site, "refine", truth(0)), "label's grid"),
        (site.post("/infer/biatrial_refine?image=phantom-1"), "as the file `label`"),
    ]:
        assert (reply.status_code, message in reply.text) == (422, True), reply.text


def test_a_click_can_be_taken_back_by_another(site, draft):
    cavity = np.argwhere(draft.voxels == 4)
    point = [(cavity[cavity[:, 0].argmax()] + (2, 0, 0)).tolist()]
    grown = with_segment(
        draft, 4, as_label(call(site, "click", draft, "LA cavity", foreground=point))
    )
    shrunk = as_label(call(site, "click", grown, "LA cavity", background=point))
    assert (grown.voxels[tuple(point[0])], shrunk.voxels[tuple(point[0])]) == (4, 0)


def test_without_logins_another_slicers_download_is_not_taken_as_ones_own(small):
    def run(who):
        params = {"params": json.dumps({"client_id": who})}
        return as_label(small.post("/infer/biatrial?image=a&output=image", data=params))

    first = run("ann")
    small.loop.models.serve(2, None)
    second = small.label("a", "original")
    assert not same(first, second)
    small.submit("a", first, who="ann")
    small.submit("a", second, who="bob")
    assert [revision["accepted"] for revision in small.revisions("a")] == [True, True]

    small.label("a", "original")
    notes = small.submit("a", small_label(), who="ann").json()["notes"]
    assert "bob had already labelled" in notes[0]
