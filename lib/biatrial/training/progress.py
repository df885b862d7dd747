"""How long a run may take, and how far it has come."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """How long to train: a time, or a number of steps, which makes a run repeatable."""

    seconds: float = float("inf")
    steps: float = float("inf")
    #: How often the steps may be doubled, for as long as the networks improve quickly.
    doublings: int = 0

    def __mul__(self, share: float) -> Budget:
        return Budget(self.seconds * share, self.steps * share, self.doublings)


@dataclass(frozen=True)
class Progress:
    """A report from a run."""

    #: What it is doing, in a few words.
    activity: str
    #: How much of the training is done, from 0 to 1.
    done: float = 0
    seconds_left: float | None = None
    step: int = 0
    loss: float | None = None
    validation_loss: float | None = None
    #: Set where it has become clear that the time cannot be kept to.
    caution: str | None = None

    def __str__(self) -> str:
        if self.seconds_left is None:
            return self.activity
        minutes, seconds = divmod(round(self.seconds_left), 60)
        return (
            f"{self.activity}: {self.done:.0%}, {minutes}:{seconds:02} left, loss {self.loss:.3f}"
        )


TOO_SHORT = "That time is too short for the least that this job takes here, so it will run over."

Reporter = Callable[[Progress], None]


def silent(progress: Progress) -> None:
    """The reporter for callers that show nothing."""
