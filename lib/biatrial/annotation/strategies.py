"""Which scan to correct next."""

import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from biatrial.annotation.access import Access
from biatrial.annotation.embedding import distance
from biatrial.annotation.worklist import Choice, ScanStatus, State


class Strategy(StrEnum):
    """A way to order the waiting scans. Clients preselect the first."""

    RECOMMENDED = "recommended"
    UNCERTAINTY = "uncertainty"
    DIVERSITY = "diversity"
    RANDOM = "random"
    FIRST = "first"

    @property
    def description(self) -> str:
        """For clients' menus."""
        return {
            Strategy.RECOMMENDED: "Uncertain and unusual scans, from new sites and patients first",
            Strategy.UNCERTAINTY: "The draft that the model is least sure of",
            Strategy.DIVERSITY: "The scan least like those that are labelled",
            Strategy.RANDOM: "Any scan",
            Strategy.FIRST: "The first scan by name",
        }[self]


@dataclass(frozen=True)
class _Merit:
    """One ground for choosing a scan, with each waiting scan's score on it."""

    reason: str
    scores: NDArray[np.float64]


def waiting(statuses: list[ScanStatus]) -> list[ScanStatus]:
    """The scans that may be handed out."""
    return [s for s in statuses if s.state in (State.NEW, State.DRAFTED) and not s.scan.awaits_pick]


def ranked(statuses: list[ScanStatus], strategy: Strategy) -> list[tuple[ScanStatus, str]]:
    """The waiting scans, best first, each with the reason in a few words.

    Scans that were skipped, that have no draft to offer or that are locked for testing come last.
    """
    candidates = waiting(statuses)
    if strategy is Strategy.RANDOM:
        # Those drafted ahead are a random sample already, and spare the person a wait.
        random.shuffle(candidates)
        order = [
            (status, "chosen at random")
            for status in sorted(candidates, key=lambda status: not status.draft)
        ]
    elif strategy is Strategy.FIRST or not candidates:
        order = [(status, "first by name") for status in candidates]
    else:
        order = _by_merit(candidates, statuses, strategy)
    learning = strategy not in (Strategy.FIRST, Strategy.RANDOM)

    def lateness(status: ScanStatus) -> tuple[bool, float, bool]:
        failed = status.draft is not None and status.draft.failure is not None
        return failed, status.scan.held_until, learning and status.scan.locked

    return sorted(order, key=lambda entry: lateness(entry[0]))


def choose(
    statuses: list[ScanStatus],
    strategy: Strategy,
    access: Access | None = None,
    other_than: str | None = None,
) -> Choice | None:
    """The best of the waiting scans that a person may take: their own before nobody's."""
    offered = [
        (status.scan, reason)
        for status, reason in ranked(statuses, strategy)
        if status.scan.id != other_than and (access is None or access.may_take(status.scan))
    ]
    own = [(scan, reason) for scan, reason in offered if access and scan in access.own]
    return next((Choice(scan.id, reason) for scan, reason in own or offered), None)


def _by_merit(
    candidates: list[ScanStatus], statuses: list[ScanStatus], strategy: Strategy
) -> list[tuple[ScanStatus, str]]:
    begun = [status for status in statuses if status.labelled or status.state is State.TAKEN]
    known = np.array([status.embedding for status in begun if status.embedding is not None])
    sites, patients = (
        Counter(status.scan.site for status in begun),
        {status.scan.patient for status in begun},
    )

    def percentiles(measure: Callable[[ScanStatus], float | None]) -> NDArray[np.float64]:
        values = np.array([measure(status) for status in candidates], float)
        ranks = stats.rankdata(values, nan_policy="omit")
        return np.asarray(np.nan_to_num(ranks / max(np.isfinite(values).sum(), 1)))

    uncertainty = _Merit(
        "the model is unsure of its draft",
        percentiles(lambda status: status.draft.uncertainty if status.draft else None),
    )
    novelty = _Merit(
        "it is unlike the labelled scans",
        percentiles(
            lambda status: (
                distance(status.embedding, known)
                if status.embedding is not None and len(known)
                else None
            )
        ),
    )
    merits = {Strategy.UNCERTAINTY: [uncertainty], Strategy.DIVERSITY: [novelty]}.get(
        strategy, [uncertainty, novelty]
    )
    if strategy is Strategy.RECOMMENDED:
        new_site = np.array([4 / (1 + sites[status.scan.site]) for status in candidates])
        new_patient = np.array(
            [1.5 * (status.scan.patient not in patients) for status in candidates]
        )
        merits.append(_Merit("its site has few labels", new_site - new_site.min()))
        merits.append(_Merit("its patient has no label yet", new_patient - new_patient.min()))
    table = np.array([merit.scores for merit in merits]).T
    return [
        (
            candidates[n],
            merits[table[n].argmax()].reason if table[n].any() else "no scan stands out yet",
        )
        for n in np.argsort(-table.sum(1), kind="stable")
    ]
