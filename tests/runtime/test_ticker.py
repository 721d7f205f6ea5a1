import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_td3.runtime.ticker import Ticker, Timing


class SleepyClock:
    """Every sleep ends late."""

    time_s = 100.0

    def now(self):
        return self.time_s

    def sleep_until(self, deadline_s):
        self.time_s = max(self.time_s, deadline_s) + 0.001


def run(work_s):
    clock, timing = SleepyClock(), Timing(0.02)
    ticker, times_s = Ticker(clock, 0.02), []
    for seconds in work_s:
        timing.add(ticker.now_s, ticker.slot)
        times_s.append(ticker.now_s - 100)
        clock.time_s += seconds
        ticker.wait()
    return np.array(times_s), timing


def test_late_wakeups_never_add_up():
    times_s, timing = run([0.005] * 3001)
    assert times_s[-1] == pytest.approx(60.001)
    assert (timing.rate_hz, timing.missed_ticks) == (pytest.approx(3000 / 60.001), 0)


def test_a_stall_skips_its_ticks():
    times_s, timing = run([0, 0.07, 0, 0, 0])
    assert times_s.tolist() == pytest.approx([0, 0.021, 0.092, 0.121, 0.141])
    assert (timing.ticks, timing.missed_ticks) == (5, 3)


@given(st.lists(st.floats(0, 0.1), min_size=2, max_size=300))
def test_there_is_never_a_burst_and_the_percentile_is_numpys(work_s):
    times_s, timing = run(work_s)
    assert np.diff(times_s).min() >= 0.01
    errors_us = np.abs(np.diff(times_s) - 0.02) * 1e6
    assert timing.period_error_p99_us == pytest.approx(
        np.quantile(errors_us, 0.99, method="inverted_cdf"), abs=1
    )
