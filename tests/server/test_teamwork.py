"""Two people do everything in any order, and nothing is lost, misnamed or leaked."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from biatrial.annotation.learning.plan import usable
from tests.server.clients import Site
from tests.server.team import Tab, encoded, small_studies, token_for
from tests.support import same

TABLE = "id,patient,split\na,1,\nb,02,\nlocked,2,test\n"
PEOPLE = ("ann", "bo")

seats = st.sampled_from([(name, number) for name in PEOPLE for number in range(2)])
scans = st.sampled_from("aab")


@dataclass
class Seat:
    """A tab, and what the test knows of it."""

    tab: Tab
    scan: str
    #: The revision that its label began as, and the model that drafted that.
    base: int | None
    origin: str
    #: The newest revision that it has been shown.
    seen: int
    #: Its label when an autosave was last acknowledged, unless that has been submitted.
    saved: object = None


class Teamwork(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.site = Site(
            small_studies(Path(self.folder.name, "0"), ["a", "b", "locked"], TABLE), {}
        )
        self.site.__enter__()
        self.headers = {name: token_for(self.site, name) for name in PEOPLE}
        self.site.headers.update(self.headers["ann"])
        self.names, self.stored = {"a": "a", "b": "b"}, {"a": [], "b": []}
        self.seats, self.bases, self.model, self.count = {}, {}, 1, 0
        for seat in (("ann", 0), ("bo", 0)):
            self.open(seat, "a")

    def teardown(self):
        self.site.__exit__(None, None, None)
        self.folder.cleanup()

    def seated(self, tab, scan):
        opened, revisions = tab.opened, self.stored[scan]
        if opened["resumed"]:
            base, origin = self.bases[opened["resumed"]["checkout"]]
        elif revisions:
            base, origin = len(revisions), revisions[-1]["draft_origin"]
            assert same(tab.label, revisions[-1]["label"])
        else:
            base, origin = None, f"model {self.model}"
        self.bases[tab.checkout] = base, origin
        return Seat(tab, scan, base, origin, len(revisions))

    def assert_on_offer(self, label, opened):
        offered = [each["work"]["label"] for each in (opened["resumed"], *opened["others"]) if each]
        assert encoded(label) in offered

    @rule(seat=seats, scan=scans)
    def open(self, seat, scan):
        self.seats[seat] = self.seated(
            Tab(self.site, self.names[scan], self.headers[seat[0]]), scan
        )

    @rule(seat=seats, by_hand=st.booleans(), save=st.booleans())
    def edit(self, seat, by_hand, save):
        if at := self.seats.get(seat):
            self.count += 1
            painted = at.tab.painted.voxels.copy()
            at.tab.paint(self.count, save=False)
            if not by_hand:
                at.tab.painted.voxels[:] = painted
            if save:
                assert at.tab.autosave().is_success
                at.saved = [v.with_voxels(v.voxels.copy()) for v in (at.tab.label, at.tab.painted)]

    @rule(seat=seats, keep_mine=st.booleans())
    def reload(self, seat, keep_mine):
        if at := self.seats.get(seat):
            at.tab.scan, earlier = self.names[at.scan], at.tab.checkout
            at.tab.open()
            is_stale = at.seen != len(self.stored[at.scan])
            if at.saved:
                self.assert_on_offer(at.saved[0], at.tab.opened)
                if is_stale and keep_mine:
                    at.tab.open(earlier, despite=len(self.stored[at.scan]))
                if not is_stale or keep_mine:
                    assert all(map(same, (at.tab.label, at.tab.painted), at.saved, strict=True))
            self.seats[seat] = self.seated(at.tab, at.scan)

    @rule(seat=seats, times=st.integers(1, 2))
    def submit(self, seat, times):
        if not (at := self.seats.get(seat)):
            return
        self.edit(seat, by_hand=True, save=True)
        revisions, replies = self.stored[at.scan], [at.tab.submit() for _ in range(times)]
        if at.seen != len(revisions):
            assert {reply.status_code for reply in replies} == {409}
            return
        assert {reply.json()["revision"] for reply in replies} == {len(revisions) + 1}
        made = {"author": seat[0], "base": at.base, "draft_origin": at.origin}
        revisions.append(made | {"label": at.saved[0]})
        at.base = at.seen = len(revisions)
        at.saved, self.bases[at.tab.checkout] = None, (at.base, at.origin)

    @rule(seat=seats)
    def skip(self, seat):
        if at := self.seats.get(seat):
            at.tab.call("POST", "release", scan=self.names[at.scan])
            assert self.site.worklist()[self.names[at.scan]]["state"] != "taken" or (
                self.site.worklist()[self.names[at.scan]]["by"] != seat[0]
            )

    @rule()
    def change_the_model(self):
        self.model = 3 - self.model
        self.site.post(f"/api/models/serve?version={self.model}")

    @rule(scan=scans)
    def rename(self, scan):
        self.count += 1
        old, self.names[scan] = self.names[scan], f"{scan}{self.count}"
        (self.site.studies / f"{old}.nii").rename(self.site.studies / f"{self.names[scan]}.nii")

    @precondition(lambda self: (self.site.studies / "locked.nii").exists())
    @rule()
    def lose_the_locked_scan_and_the_table(self):
        for name in ("locked.nii", "scans.csv"):
            (self.site.studies / name).unlink()

    @rule(from_a_copy=st.booleans())
    def restart(self, from_a_copy):
        self.site.__exit__(None, None, None)
        studies, self.count = self.site.studies, self.count + 1
        if from_a_copy:
            copy = studies.with_name(str(self.count))
            studies = shutil.copytree(studies, copy, copy_function=shutil.copyfile)
        self.site = Site(studies, {}).__enter__()
        self.site.headers.update(self.headers["ann"])
        for at in self.seats.values():
            at.tab.site = self.site

    @invariant()
    def every_acknowledged_revision_is_there_with_its_true_base(self):
        for scan, expected in self.stored.items():
            reply = self.site.get(f"/datastore/label/info?label={self.names[scan]}&tag=original")
            for found, made in zip(reply.json()["revisions"], expected, strict=True):
                assert all(found[name] == made[name] for name in made if name != "label")
            if expected:
                assert same(self.site.label(self.names[scan]), expected[-1]["label"])

    @invariant()
    def no_locked_patient_is_in_any_plan(self):
        learned = [status.scan.id for status in usable(self.site.loop.training.checked())]
        assert self.names["b"] not in learned


TestTeamwork = Teamwork.TestCase
TestTeamwork.settings = settings(
    max_examples=12, stateful_step_count=30, suppress_health_check=list(HealthCheck)
)
