"""Telling which series of a study is the 3D LGE, from what a folder or an archive says of them.

A fault in a series plays no part in the choice: it is named when that series is read.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

#: Fewer slices than this are a survey or a 2D series, and cannot hold the atria.
LEAST_SLICES = 12
#: The doubt about any series that `doubts` leaves out.
ANOTHER_IS_LGE = "Another series of its study is likelier to be the LGE."

_WIDEST_STEP_MM = 4.5  # atrial LGE has up to 4, and a ventricular stack 5 or more
_LEAST_PHASES = 5
_LGE = {"lge", "late", "lategad", "delayed", "psir", "mde", "psmde", "DE"}
_SOMETHING_ELSE = {
    "mra", "cemra", "mrv", "angio", "angiogram", "angiography", "twist", "tricks", "tof", "cine",
    "flow", "perf", "perfusion", "early", "ege", "scout", "survey", "localiser", "localizer",
    "haste", "stir", "molli", "map", "mapping",
}  # fmt: skip
_REFORMATS = {"mpr", "mip", "reformatted", "reformat", "projection", "screen"}
#: In ImageType and its vendors' counterparts. CR is Philips's phase-sensitive, corrected real.
_NOT_MAGNITUDE = {
    "P", "PHASE", "PHASE MAP", "R", "REAL", "CR", "I", "IMAGINARY",
    "F", "FAT", "IP", "IN_PHASE", "OP", "OUT_PHASE", "OPP_PHASE",
}  # fmt: skip
#: What a scanner adds to a description, for each kind of image that it makes of one acquisition.
_KIND_WORDS = {"mag", "magnitude", "psir", "real", "phase", "p", "w", "water", "f", "fat"}
_BEST_KINDS = {"mag", "magnitude", "M_IR", "W", "WATER"}
_WORD = re.compile(r"[23][dD]|\d|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclass(frozen=True)
class Summary:
    """What is known of a series without its pixels."""

    patient: str
    study: str
    description: str
    slices: int
    modality: str = "MR"
    image_type: tuple[str, ...] = ()
    #: From one slice to the next.
    step_mm: float | None = None
    thickness_mm: float | None = None
    #: Its slices were excited one at a time.
    acquired_2d: bool = False
    #: Images at each position.
    phases: int = 1

    @cached_property
    def words(self) -> set[str]:
        """Of the description, in lower case. DE counts only in capitals, being French too."""
        return {w if w == "DE" else w.casefold() for w in _WORD.findall(self.description)}

    @property
    def is_3d(self) -> bool:
        """Whether it is a stack of thin slices from the scanner, however few of them are there."""
        is_stack = self.slices > 1 and self.phases < _LEAST_PHASES
        return is_stack and self._is_thin(self.step_mm)

    @property
    def may_be_faulty_lge(self) -> bool:
        """Whether its name and its slices are the LGE's, however they lie."""
        return self.is_named_lge and self._is_thin(self.thickness_mm or self.step_mm)

    @property
    def is_named_lge(self) -> bool:
        """Whether its description says so. An angiogram may have a late phase too."""
        return bool(self.words & _LGE) and not self.is_named_otherwise

    @property
    def is_named_otherwise(self) -> bool:
        """Whether its description calls it an angiogram, a cine or the like."""
        return bool(self.words & _SOMETHING_ELSE) and "lge" not in self.words

    def _is_thin(self, mm: float | None) -> bool:
        is_reformat = _REFORMATS & (self.words | set(" ".join(self.image_type).casefold().split()))
        return not (self.acquired_2d or is_reformat or (mm or 0) > _WIDEST_STEP_MM)


def is_magnitude(image_type: tuple[str, ...]) -> bool:
    """Whether images are not the phase, a phase-sensitive reconstruction or Dixon's fat."""
    return not _NOT_MAGNITUDE.intersection(image_type)


def choose_series[Key](series: Mapping[Key, Summary]) -> tuple[Key | None, list[Key]]:
    """The LGE if it is plain, else None; and the series that a person should choose among."""
    mr = {key: s for key, s in series.items() if s.modality in ("MR", "")} or dict(series)
    large = {key: s for key, s in mr.items() if s.slices >= LEAST_SLICES}
    if len({(s.patient, s.study) for s in large.values()}) > 1:
        return None, list(large)

    acquisitions: dict[frozenset[str], dict[Key, Summary]] = defaultdict(dict)
    weighed = {key: s for key, s in mr.items() if s.is_3d} or mr
    for key, summary in weighed.items():
        acquisitions[frozenset(summary.words - _KIND_WORDS)][key] = summary
    named, others = list[Key](), list[Key]()
    for images in acquisitions.values():
        is_named = any(summary.is_named_lge for summary in images.values())
        whole = {key: summary for key, summary in images.items() if key in large}
        (named if is_named else others).extend(_best_kind(whole or images))

    is_missed = any(summary.may_be_faulty_lge for summary in mr.values())
    likely = [key for key in (named if named or is_missed else others) if key in large]
    if len(likely) == 1 and mr[likely[0]].is_3d and not mr[likely[0]].is_named_otherwise:
        return likely[0], likely
    if len(likely) > 1:
        return None, likely
    # What is left does not look right, so it is taken only if nothing else can have been meant.
    rest = [key for key in mr if key not in weighed] + named + others
    listed = [key for key in rest if key in large or mr[key].is_named_lge] or rest
    return listed[0] if len(listed) == 1 else None, listed


def doubts[Key](study: Mapping[Key, Summary]) -> dict[Key, str]:
    """The series of a study that belong on a worklist, each with why a person must pick it, if so.

    Repeats of the LGE, or of the only protocol, are each worth a label.
    """
    _, likely = choose_series(study)
    large = {key: study[key] for key in likely if study[key].slices >= LEAST_SLICES}
    protocols = {frozenset(study[key].words) for key in likely}

    def doubt(summary: Summary) -> str:
        if not summary.is_3d or summary.is_named_otherwise:
            return "It does not look like a 3D LGE."
        is_plain = summary.is_named_lge or len(protocols) == 1
        return "" if is_plain else "Several series of its study could be the LGE."

    return {key: doubt(summary) for key, summary in large.items()}


def _best_kind[Key](images: Mapping[Key, Summary]) -> list[Key]:
    magnitudes = [key for key, s in images.items() if is_magnitude(s.image_type)] or list(images)
    best = [k for k in magnitudes if _BEST_KINDS & {*images[k].words, *images[k].image_type}]
    return best or magnitudes
