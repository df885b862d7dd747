import logging
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

from biatrial.annotation.strategies import Strategy
from tests.support import eventually, label_file, same, saved, scan, scan_file, truth


def all_drafted(site):
    eventually(lambda: all(row["state"] != "new" for row in site.worklist().values()))


@pytest.mark.parametrize("strategy", Strategy)
def test_no_scan_is_handed_to_two_people(site, strategy, caplog):
    with caplog.at_level(logging.INFO), ThreadPoolExecutor(8) as people:
        replies = list(people.map(lambda _: site.next(strategy, "user-xyz"), range(8)))
    assert sorted(reply["id"] for reply in replies if reply) == [f"phantom-{n}" for n in range(6)]
    assert replies.count({}) == 2
    assert "no scan to offer: all are labelled or set aside" in caplog.text


def test_an_empty_folder_offers_nothing_and_says_so(open_site, tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        assert open_site(tmp_path).next("recommended") == {}
    assert "the folder has none" in caplog.text


def test_an_abandoned_scan_comes_back_but_not_one_set_aside(open_site, tmp_path):
    for number in (1, 3):
        shutil.copy(scan_file(number), tmp_path)
    site = open_site(tmp_path, lease_minutes=0.02)
    assert [site.next()["id"] for _ in range(2)] == ["phantom-1", "phantom-3"]
    site.post("/api/set-aside", params={"scan": "phantom-1", "reason": "motion"})
    assert eventually(lambda: site.next(who="bo"))["id"] == "phantom-3"
    assert site.worklist()["phantom-3"]["by"] == "bo"


def test_scans_added_later_appear_with_their_folder_as_site(site):
    (site.studies / "north").mkdir()
    for name in ("north/phantom-1.nii.gz", "._phantom-1.nii.gz", "north/._x.nii.gz"):
        shutil.copy(scan_file(), site.studies / name)
    assert eventually(lambda: site.worklist().get("north__phantom-1"))["site"] == "north"
    assert len(site.worklist()) == 7


def test_a_damaged_scan_is_passed_over(site):
    (site.studies / "phantom-0.nii.gz").write_bytes(b"half a file")
    assert site.next()["id"] == "phantom-1"


def test_recommended_favours_a_site_with_no_labels_and_says_why(site):
    site.submit("phantom-0", truth(0))
    reply = site.next("recommended")
    assert (reply["site"], reply["reason"]) == ("site-b", "its site has few labels")


@pytest.mark.parametrize("strategy", ["uncertainty", "diversity"])
def test_the_odd_scan_is_chosen_first(open_site, tmp_path, strategy):
    for number in (1, 3):
        shutil.copy(scan_file(number), tmp_path)
    noise = np.random.default_rng(0).normal(0, 30, scan().grid.shape).astype(np.float32)
    saved(scan(3).with_voxels(abs(scan(3).voxels + noise)), tmp_path / "ruined.nii")
    site = open_site(tmp_path, ahead=9)
    all_drafted(site)
    site.submit("phantom-1", truth())
    assert site.next(strategy)["id"] == "ruined"


def test_a_scan_unlike_those_learned_from_is_marked(open_site, tmp_path):
    for number in (1, 3):
        shutil.copy(scan_file(number), tmp_path)
    blurred = ndimage.gaussian_filter(scan(3).voxels, (2, 2, 0))
    saved(scan(3).with_voxels(blurred), tmp_path / "blurred.nii")
    site = open_site(tmp_path, ahead=9)
    site.submit("phantom-1", truth())
    site.train()
    site.post("/api/models/serve?version=2")
    all_drafted(site)
    assert "unlike any scan" in site.worklist()["blurred"]["notes"][-1]
    assert "unlike any scan" in site.post("/infer/biatrial?image=blurred&output=json").text
    assert site.worklist()["phantom-3"]["notes"] == []


def test_a_teams_own_drafts_are_served_with_their_origin(open_site, studies, tmp_path):
    (tmp_path / "nnunet").mkdir()
    shutil.copy(label_file(), tmp_path / "nnunet")
    site = open_site(studies, drafts=tmp_path / "nnunet")
    assert same(site.draft("phantom-1"), truth())
    assert not same(site.draft("phantom-3"), truth(3))
    site.submit("phantom-1", truth())
    assert site.revisions("phantom-1")[0]["draft_origin"] == "folder nnunet"
