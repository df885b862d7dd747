import csv
import json
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import biatrial
from biatrial.evaluation.agreement import agreement_of, icc
from biatrial.measurement.measurement import Measurement
from biatrial.volumes.volume import LabelMap
from tests.server.team import Tab, small_label, small_studies, token_for
from tests.support import command, saved, sides_swapped, truth


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_every_scan_of_a_study_is_measured_or_left_out_with_the_reason(site, tmp_path):
    site.submit("phantom-1", truth(), who="ann")
    site.submit("phantom-3", sides_swapped(truth(3)), who="bob")
    for number in (0, 2, 4):
        site.post("/api/set-aside", params={"scan": f"phantom-{number}", "reason": "motion"})
    assert "1 of 6 scans" in command("cohort", site.studies, "--out", tmp_path / "a.csv").out
    aside, good, _, flagged, _, unread = rows_of(tmp_path / "a.csv")
    assert (good["state"], good["reader"], good["revision"]) == ("corrected", "ann", "1")
    assert (good["label"], good["excluded"]) == ("correction", "")
    assert float(good["LA wall_thickness_mm"]) > 3
    for row, reason in ((aside, "motion"), (flagged, "flagged"), (unread, "Nobody")):
        assert (reason in row["excluded"], row["LA cavity_ml"]) == (True, "")
    sites = rows_of(tmp_path / "a-sites.csv")
    assert [(r["site"], r["measured"], r["left out"]) for r in sites] == [
        ("site-a", "0", "3"),
        ("site-b", "1", "2"),
    ]
    assert sites[1]["LA body_ml mean"] == good["LA body_ml"]

    with mock.patch.object(Measurement, "of", wraps=Measurement.of) as measuring:
        _, again, _, flagged, _, draft = biatrial.cohort(site.studies, drafts=True, flagged=True)
    assert [call.args[0] for call in measuring.call_args_list] == ["phantom-3", "phantom-5"]
    assert again["LA fibrosis_percent"] == float(good["LA fibrosis_percent"])
    assert flagged["state"].startswith("flagged")
    assert "flagged" in flagged["LA notes"]
    assert (draft["state"], draft["label"], draft["drafted by"][:5]) == ("draft", "draft", "model")
    assert "Revision 1, by ann, on 20" in site.get("/api/report?scan=phantom-1").text


def test_a_wall_that_nobody_drew_has_no_thickness_after_a_correction(site):
    draft = site.draft("phantom-1")
    site.submit("phantom-1", draft)
    row = biatrial.cohort(site.studies)[1]
    assert (row["state"], row["LA wall_thickness_mm"]) == ("accepted draft", None)
    voxels = draft.voxels.copy()
    voxels[..., draft.box[2].start] = 0
    site.submit("phantom-1", draft.with_voxels(voxels))
    row = biatrial.cohort(site.studies)[1]
    assert (row["state"], row["revision"], row["LA wall_thickness_mm"]) == ("corrected", 2, None)


def test_second_readings_and_reviews_reach_the_tables(open_site, tmp_path):
    study = open_site(small_studies(tmp_path / "studies", ["a", "b"], "id,site\na,x\nb,x\n"))
    people = {name: token_for(study, name) for name in ("boss", "bo")}
    study.headers.update(people["boss"])
    for name in "ab":
        study.submit(name, small_label())
    assert "no second readings" in command("agreement", study.studies).err
    command("reread", study.studies, "bo", "--share", 1, "--no-draft")
    second = small_label().with_voxels(small_label().voxels.copy())
    second.voxels[:, :, 8] = 0
    study.headers.update(people["bo"])
    for name in "ab":
        tab = Tab(study, name)
        tab.label = second
        tab.submit()
    found = json.loads(command("agreement", study.studies, "--json").out)
    lost = small_label().volume_ml(4) - second.volume_ml(4)
    assert (found["scans"], found["measures"]["LA.cavity_ml"]["bias"]) == (2, pytest.approx(lost))
    assert "LA.wall_thickness_mm" not in found["measures"]  # the second reader painted no wall
    for options in (["--reader", "boss"], ["--own"]):
        assert command("agreement", study.studies, *options).status == 2

    for name, decision in (("a", "approved"), ("b", "returned")):
        given = {"revision": 1, "decision": decision, "comment": "seen"}
        study.post("/api/review", params={"scan": name}, json=given, headers=people["boss"])
    assert [
        (r["state"], r["reviewer"], bool(r["excluded"])) for r in biatrial.cohort(study.studies)
    ] == [
        ("approved", "boss", False),
        ("returned", "boss", True),
    ]


def test_shrout_and_fleiss():
    table = [(9, 2, 5, 8), (6, 1, 3, 2), (8, 4, 6, 8), (7, 1, 2, 6), (10, 5, 6, 9), (6, 2, 4, 7)]
    assert icc(table) == pytest.approx((0.2897638, 0.0187865, 0.7610844), abs=1e-6)


def test_agreement_is_finite_or_null_on_any_small_table():
    assert icc([(1, 1), (2, 2)]) == (1, 1, 1)
    assert icc([(3, 3), (3, 3)]) is None
    rng = np.random.default_rng(0)
    for _ in range(300):
        table = rng.integers(0, 4, (rng.integers(1, 5), 2))
        json.dumps(vars(agreement_of(table)), allow_nan=False)


def test_two_readers_folders(tmp_path, caplog):
    lengths = {"a": (20, 22), "b": (30, 31), "c": (40, 43), "d": (25,)}
    for name, each in lengths.items():
        for reader, length in zip("AB", each, strict=False):
            voxels = np.zeros((50, 14, 14), np.uint8)
            voxels[2 : 2 + length, 2:12, 2:12] = 4
            saved(LabelMap(voxels, np.eye(4)), tmp_path / reader / f"{name}.nii")
    folders = tmp_path / "A", tmp_path / "B"
    found = json.loads(command("agreement", *folders, "--json", "--plot", tmp_path / "p.png").out)
    assert "only one reader labelled them: d." in caplog.text
    assert found["dice"] == {"LA cavity": pytest.approx(np.mean([40 / 42, 60 / 61, 80 / 83]))}
    volume = found["measures"]["LA.cavity_ml"]
    limits = volume["low"], volume["bias"], volume["high"]
    assert limits == pytest.approx((-0.396, -0.2, -0.004))
    assert volume["icc_low"] < volume["icc"] == pytest.approx(0.979, abs=0.001)
    assert Image.open(tmp_path / "p.png").width > 1000
    assert "LA.body_ml" in command("agreement", *folders).out
    assert command("agreement", *folders, "--plot", tmp_path / "p.png").status == 2
