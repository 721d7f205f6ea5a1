"""A fixed rate on absolute deadlines, and how well it was held."""

from collections import Counter

from robot_td3.clock import Clock


class Ticker:
    """Tick 0 is the moment of its making. After a delay it skips ticks, and never catches up in a burst."""

    def __init__(self, clock: Clock, period_s: float) -> None:
        self._clock, self._period_s = clock, period_s
        self._origin_s = self.now_s = clock.now()
        self.slot = 0
        """Periods since tick 0, missed ones included."""
        self.late_s = 0.0

    def wait(self) -> None:
        deadline_s = self._origin_s + (self.slot + 1) * self._period_s
        self._clock.sleep_until(deadline_s)
        self.now_s = self._clock.now()
        self.late_s = self.now_s - deadline_s
        # A late tick takes the nearest slot, so the next one is at least half a period away.
        self.slot += 1 + int(self.late_s / self._period_s + 0.5)


class Timing:
    """Its memory does not grow with the length of the run."""

    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._errors_us: Counter[int] = Counter()
        self._first_s = self._last_s = 0.0
        self.ticks = 0
        self.missed_ticks = 0

    def add(self, now_s: float, slot: int) -> None:
        if self.ticks:
            self._errors_us[round(abs(now_s - self._last_s - self._period_s) * 1e6)] += 1
        else:
            self._first_s = now_s
        self._last_s = now_s
        self.missed_ticks = slot - self.ticks
        self.ticks += 1

    @property
    def rate_hz(self) -> float:
        return (self.ticks - 1) / (self._last_s - self._first_s) if self.ticks > 1 else 0.0

    @property
    def period_error_p99_us(self) -> int:
        """The least error that 99% of the periods stay within."""
        above = (self.ticks - 1) // 100
        for error_us, count in sorted(self._errors_us.items(), reverse=True):
            if (above := above - count) < 0:
                return error_us
        return 0
