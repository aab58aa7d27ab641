"""From the times that a live caller gives to steps, in spite of jitter and of a time that was mistyped."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from numbers import Real

import numpy as np

from tseetc.errors import InputError
from tseetc.io.clock import Clock, Moment, Step

LEAP = 20
"""A session that moves this many steps at once can still be called back."""

_SECOND = 1_000_000


@dataclass
class Pacing:
    """A session's clock, and what it remembers of the last times given.

    Attributes:
        side: Where the last time lay on the edge between two steps: 0 if it took the earlier, and 1 the
            later.
        leap: The steps from which and to which the session has just leapt, until a later step confirms that.
    """

    clock: Clock
    side: int | None = None
    leap: tuple[int, int] | None = None

    def steps_at(self, moment: Moment) -> list[tuple[int, int | None]]:
        """The steps that a time may belong to, the likelier first, each with its side.

        A loop that ticks on the edge between two steps keeps to one side of it, whatever its jitter.
        """
        step, (early, late) = self.clock.step_at(moment), self.clock.steps_around(moment)
        if early == late or early < 0:
            return [(step, None)]
        side = step - early if self.side is None else self.side
        return [(early + each, each) for each in range(side, 2)]

    def moved(self, start: int, end: int, side: int | None) -> None:
        """Note a time that was accepted, for the step ``end``, while the session stood at ``start``."""
        self.side = side
        if end - start > LEAP:
            self.leap = start, end
        elif self.leap and end > self.leap[1]:
            self.leap = None

    def undoes_leap(self, step: int) -> bool:
        """Whether a step lies so far before the last leap's end that this must have been a mistake."""
        return self.leap is not None and self.leap[0] <= step < sum(self.leap) // 2


def wall_clock(step: str | float | timedelta | None, start: Moment | None) -> Clock:
    """The clock of a session with no log. Without a step it counts steps from ``start``, or from 0."""
    length = Step() if step is None else Step.parse(step)
    if isinstance(start, Real) or (start is None and length.unit == "number"):
        if length.unit == "month" or not np.isfinite(origin := start or 0):
            raise InputError(
                f"A session cannot count steps of {length} from the number {start}. Give a date."
            )
        # Beside a number such as time.time() gives, a length of time is in seconds.
        return Clock(
            np.asarray(origin).item(), length if length.unit == "number" else Step(length.length / _SECOND)
        )
    if length.unit == "number":
        raise InputError(f"With the start {start}, give the step as a length of time, such as '1s' or '1d'.")
    return Clock.starting_at(datetime.now(UTC) if start is None else start, length)
