"""What is learned from, and what is served."""

import os
import shutil

import numpy as np
import pytest

from biatrial.annotation.learning.gate import Gate, is_no_worse, without_untouched
from biatrial.segmentation.model import STARTER, Model, identity
from biatrial.simulation.phantoms import SITES, phantom
from biatrial.workspace.verdicts import SiteResult, Verdict
from tests.server.team import small_label, small_studies
from tests.support import (
    command,
    dataset,
    same,
    saved,
    shifted,
    sides_swapped,
    truth,
)


@pytest.fixture(scope="module")
def better(tmp_path_factory):
    folder = tmp_path_factory.mktemp("better")
    command("finetune", dataset(folder, [0, 1]), "--out", folder / "model", "--steps", 50)
    return folder / "model"


def plan_of(site):
    return site.loop.training.plan(1)


def held_out(site):
    return {c.patient for part in plan_of(site).sites.values() for c in part.held_out}


def judged(site, candidate):
    plan = plan_of(site)
    shutil.copytree(candidate, plan.out)
    return Gate(plan).judge()


def verdict_on(site, candidate):
    return judged(site, candidate).sites


def write_manifest(studies, **rows):
    lines = [f"{name.replace('_', '-')},{row}\n" for name, row in rows.items()]
    (studies / "scans.csv").write_text("".join(["id,patient,site,split\n", *lines]))


def test_swapped_displaced_and_unchanged_labels_are_not_learned_from(site):
    assert "swapped" in site.submit("phantom-1", sides_swapped(truth(1))).text
    assert "displaced" in site.submit("phantom-3", shifted(truth(3), 10)).text
    assert "accepted unchanged" in site.submit("phantom-5", site.draft("phantom-5")).text
    assert "until it is confirmed" in site.worklist()["phantom-1"]["notes"][0]
    assert site.post("/train/biatrial").status_code == 409

    site.submit("phantom-0", truth(0))
    site.post("/api/confirm", params={"scan": "phantom-3", "revision": 1})
    job = site.train()
    assert site.versions()[-1]["scans"] == ["phantom-0", "phantom-3"]
    assert {result["evidence"] for result in job["verdict"]["sites"].values()} == {
        "not yet validated"
    }


def test_a_patient_never_changes_sides(open_site, tmp_path):
    small_studies(tmp_path, [f"s{number}" for number in range(10)])
    write_manifest(tmp_path, s9="s5,,")
    site, history = open_site(tmp_path), []
    for number in (8, 7, 6, 4, 5, 3, 9, 2, 1, 0, 8):
        site.submit(f"s{number}", small_label())
        history.append(held_out(site))
    assert history == [set()] * 4 + [{"s5"}] * 5 + [{"s5", "s0"}] * 2
    assert len(plan_of(site).training) == 7


def test_a_locked_patient_is_never_learned_from_nor_judged_by(open_site, studies):
    shutil.copy(studies / "phantom-1.nii.gz", studies / "renamed.nii.gz")
    write_manifest(studies, phantom_1="P,,test", phantom_3="p,,")
    site = open_site(studies)
    for name, number in {"phantom-1": 1, "phantom-3": 3, "renamed": 1, "phantom-5": 5}.items():
        site.submit(name, truth(number))
    job = site.train()
    assert site.versions()[-1]["scans"] == ["phantom-5"]
    assert job["verdict"]["sites"]["default"]["held_out_patients"] == 0

    (studies / "scans.csv").write_text("id,patient,site,split\nphantom-1,P,,tset\n")
    assert "the split 'tset' is unknown" in site.post("/train/biatrial").text
    assert len(site.versions()) == 2


def test_a_better_candidate_passes_though_the_labels_began_as_the_old_drafts(
    open_site, studies, better
):
    write_manifest(studies, phantom_3=",,validation")
    site = open_site(studies)
    site.submit("phantom-1", truth(1))
    label = site.draft("phantom-3")
    label.voxels[:, :, ::5] = truth(3).voxels[:, :, ::5]
    site.submit("phantom-3", label)
    result = verdict_on(site, better)["default"]
    assert (result.passed, result.evidence, result.held_out_patients) == (True, "provisional", 1)


def test_a_site_where_the_candidate_is_worse_keeps_its_model(open_site, studies, better):
    write_manifest(
        studies, phantom_1=",thick,", phantom_3=",thick,validation", phantom_2=",thin,validation"
    )
    site = open_site(studies)
    site.submit("phantom-1", truth(1))
    site.submit("phantom-3", truth(3))
    thin_walled = site.draft("phantom-2")
    thin_walled.voxels[0, 0] = 1  # every slice counts as edited
    site.submit("phantom-2", thin_walled)
    site.post("/api/confirm", params={"scan": "phantom-2", "revision": 1})

    verdict = judged(site, better)
    site.loop.workspace.versions.add(better, 1, verdict)
    assert site.serving() == {"default": 2, "thick": 2, "thin": 1}
    assert "At site thin, it did not pass" in command("models", studies).out


def test_a_repeat_of_a_training_scan_is_left_out_of_the_score(open_site, studies, better):
    again, label = phantom(1, SITES[0])
    saved(again, studies / "again.nii")
    write_manifest(studies, again=",,validation")
    site = open_site(studies)
    site.submit("phantom-1", truth(1))
    site.submit("again", label)
    result = verdict_on(site, better)["default"]
    assert (result.repeats, result.held_out_patients) == (1, 0)
    assert "likely repeats" in result.summary()


def test_no_score_uses_a_patient_that_an_ancestor_learned_from(open_site, studies, better):
    write_manifest(studies, phantom_1=",,validation", phantom_5=",,validation")
    site = open_site(studies, model=better)
    for number in (1, 3, 5):
        site.submit(f"phantom-{number}", truth(number))
    assert held_out(site) == {"phantom-5"}


@pytest.mark.parametrize(
    ("changes", "passes"),
    [((0, 0), True), ((0.05, -0.015), True), ((0.2, -0.03), False), ((0.001, -0.002), False)],
)
def test_the_rule(changes, passes):
    after = dict(zip("ab", np.add(0.7, changes), strict=True))
    assert is_no_worse({"a": 0.7, "b": 0.7}, after) == passes


@pytest.mark.parametrize(
    ("before", "after", "passes"),
    [
        ((0.70, 0.99), (0.77, 0.92), True),
        ((0.70, 0.99), (0.69, 1.00), False),
        ((0.70, 0.99), (0.99, 0.80), False),
        ((0.98, 0.99), (0.95, 0.95), False),
    ],
)
def test_a_structure_that_nobody_edited_counts_only_if_it_is_ruined(before, after, passes):
    scores = (dict(zip("ab", each, strict=True)) for each in (before, after))
    assert is_no_worse(*without_untouched(*scores)) == passes


def test_no_site_is_said_to_pass_a_model_that_nobody_is_served():
    failed = SiteResult(passed=False, evidence="not yet validated", held_out_patients=0)
    unjudged = failed.model_copy(update={"passed": True, "has_corrections": False})
    assert Verdict(sites={"a": failed, "b": unjudged}).summary() == [
        "At site a, it did not pass: it fits the corrections no better."
    ]


def test_any_version_is_served_again_in_one_step_and_can_be_exported(
    open_site, studies, better, tmp_path
):
    site = open_site(studies, model=better)
    newer = site.draft("phantom-3")
    command("models", studies, "--serve", 1, "--site", "site-b")
    assert site.serving() == {"site-a": 2, "site-b": 1}
    assert not same(site.draft("phantom-3"), newer)
    site.post("/api/models/serve?version=2")
    assert same(site.draft("phantom-3"), newer)

    assert command("models", studies, "--export", 1, tmp_path / "out").status == 0
    assert identity(tmp_path / "out") == identity(STARTER)
    assert command("models", studies, "--serve", 9).status == 2


def test_training_starts_by_itself(open_site, tmp_path):
    site = open_site(small_studies(tmp_path), train_every=2)
    site.submit("a", small_label())
    assert site.get("/train/").status_code == 404
    site.submit("b", small_label())
    assert site.get("/train/").json()["status"] == "RUNNING"


def test_a_correction_that_only_erases_judges_by_what_is_drawn_falsely(open_site, studies, better):
    write_manifest(studies, phantom_3=",,validation")
    site = open_site(studies)
    site.submit("phantom-1", truth(1))
    label = site.draft("phantom-3")
    label.voxels[:, :, label.box[2].stop - 2] = 0
    site.submit("phantom-3", label)
    result = verdict_on(site, better)["default"]
    assert (result.held_out_patients, set(result.before.values())) == (1, {0})


def test_a_site_with_no_corrections_is_judged_by_its_drafts_and_named(site, tmp_path):
    site.submit("phantom-1", truth(1))
    blind = Model.load()
    for member in blind.members.values():
        member.head.weight.data.zero_()
    blind.save(tmp_path / "blind")
    verdict = judged(site, tmp_path / "blind")
    assert verdict.summary() == [
        "At site site-a, it did not pass: it spoils the draft of an unlabelled scan.",
        "At site site-b, it did not pass: it fits the corrections no better.",
    ]


def test_a_frozen_model_stays_whatever_is_trained(small):
    command("models", small.studies, "--serve", 2, "--freeze")
    assert small.post("/api/models/serve?version=1").status_code == 409
    passed = SiteResult(passed=True, evidence="not yet validated", held_out_patients=0)
    versions = small.loop.workspace.versions
    versions.add(versions.folder(1), 2, Verdict(sites={"default": passed}))
    assert small.serving() == {"default": 2}
    small.post("/api/models/freeze?frozen=false")
    assert small.post("/api/models/serve?version=3").is_success


def test_an_outcome_is_stored_and_a_library_may_print(open_site, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('a library says hello')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    site = open_site(small_studies(tmp_path / "studies"))
    site.submit("a", small_label())
    job = site.train(minutes=0.001)
    assert (job["status"], "too short" in job["details"][-1]) == ("DONE", True)
    site.loop.stop()
    assert open_site(site.studies).get("/train/").json() == job
