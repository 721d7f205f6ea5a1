"""Time, as something that can be handed in: tests and fault campaigns run on a virtual clock."""

import time
from typing import Protocol

# Both go on counting while the computer sleeps, so that waking looks like the stall that it is.
_CLOCK_ID = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
SPIN_S = 400e-6
"""A sleep ends late by up to about this much, so the last part of each wait is spent spinning."""


class Clock(Protocol):
    def now(self) -> float:
        """Seconds from an arbitrary origin."""

    def sleep_until(self, deadline_s: float) -> None: ...


class SystemClock:
    def now(self) -> float:
        return time.clock_gettime(_CLOCK_ID)

    def sleep_until(self, deadline_s: float) -> None:
        if (sleep_s := deadline_s - SPIN_S - self.now()) > 0:
            time.sleep(sleep_s)
        while time.clock_gettime(_CLOCK_ID) < deadline_s:
            pass
