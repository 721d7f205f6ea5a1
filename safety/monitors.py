"""Monitors. Each keeps one signal a channel, and trips when the signal is not at or below its threshold."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from robot_td3.safety.envelope import Envelope
from robot_td3.safety.faults import Fault
from robot_td3.safety.layout import Bools, Estimate, Floats, Ints, Layout
from robot_td3.safety.settings import SafetySettings

SATURATED_SHARE = 0.98
STALL_EFFORT = 0.5
WRAP_BAND_RAD = 1.0
"""An angle that changes by a turn, give or take this, has wrapped."""
SHAKE_SHARE = 0.25
"""A steady acceleration can hold a free pendulum still at an angle for a moment, so it gets more time."""
OVERRUN_SHARE = 0.25
"""Of the ticks in about the last second."""
_GAUGE_FAULTS = {"degC": Fault.TEMPERATURE, "V": Fault.VOLTAGE}


class Monitors:
    def __init__(self, settings: SafetySettings, layout: Layout, envelope: Envelope, count: int) -> None:
        self._envelope = envelope
        self._period_s = period_s = layout.period_s
        sensors = [settings.sensor(sensor.name) for sensor in layout.sensors]
        commands = [settings.commands[command.name] for command in layout.commands]
        is_position = np.array([sensor.is_position for sensor in layout.sensors])
        self._low, self._high = np.array([sensor.bounds for sensor in sensors]).T
        self._wrap_band = np.array([WRAP_BAND_RAD * (sensor.unit == "rad") for sensor in layout.sensors])

        # Effort is the command as a share of its range; for a position, the distance left to the goal.
        self._moved = layout.moved
        self._is_goal, self._is_effort = layout.driven_by("position"), layout.driven_by("effort")
        ends = np.array([(command.min, command.max) for command in commands])
        following = [command.following_error for command in commands]
        self._full_effort = np.where(self._is_goal, following, np.abs(ends).max(axis=1))
        # An end of the range that is 0 is rest, and the end of a position's range is only a pose.
        ends = np.where(self._is_goal[:, None] | (ends == 0), [-np.inf, np.inf], ends)
        self._saturated_below, self._saturated_above = ends.T * SATURATED_SHARE
        self._breakaway = np.array([command.breakaway for command in commands])
        self._against = np.array([command.against for command in commands])
        self._stall_band = np.array([sensor.rest_band for sensor in sensors])[self._moved]
        # A motor pushes its own joint, and every motor shakes the joints that have none.
        self._pushes = np.tile(is_position * SHAKE_SHARE, (len(commands), 1))
        self._pushes[:, self._moved] = np.eye(len(commands))
        # The effort that acted between the last two readings, if the delay is as long as it can be.
        lag = round(layout.delay_s / period_s) + 1
        self._efforts = deque(np.zeros((lag, count, len(commands))), maxlen=lag)
        self._stall_start = np.zeros((count, len(commands)))

        by_sensor, by_command = [s.name for s in layout.sensors], [c.name for c in layout.commands]
        limit_faults = [_GAUGE_FAULTS.get(sensor.unit, Fault.LIMIT) for sensor in layout.sensors]
        jump_speed = np.where(is_position, [sensor.jump_speed for sensor in sensors], np.inf)
        # With a bad sensor on a free joint the robot can still be parked. On a driven joint it cannot.
        blind = [Fault.BLIND if index in self._moved else Fault(0) for index in range(len(sensors))]
        self._signals = signals = _Signals(count, 7 * len(sensors) + 3 * len(commands) + 4)
        self._jump = signals.add([Fault.JUMP | extra for extra in blind], by_sensor, jump_speed)
        self._overshoot = signals.add(Fault.FENCE, by_sensor, 0.0)
        self._excess = signals.add(limit_faults, by_sensor, 0.0)
        self._speed = signals.add(Fault.TOO_FAST, by_sensor, envelope.speed_fence)
        self._hard_speed = signals.add(Fault.LIMIT, by_sensor, [sensor.speed_bound for sensor in sensors])
        self._missing_speed = np.zeros((count, len(sensors)))
        self._missing_travel = signals.add(
            [Fault.STUCK | extra for extra in blind], by_sensor, [sensor.stuck_s**2 / 2 for sensor in sensors]
        )
        self._work_against = signals.add(Fault.REVERSED, by_command, self._against)
        self._saturated_s = signals.add(Fault.SATURATED, by_command, settings.saturation_s)
        self._stalled_s = signals.add(Fault.STALLED, by_command, settings.stall_s)
        ages_s = [settings.stale_after_s(period_s), settings.lost_after_s(period_s)]
        self._age_s = signals.add([Fault.STALE, Fault.LOST], ["", ""], ages_s)
        self._tick_s = signals.add(Fault.HOST_STALLED, [""], settings.silence_s(period_s))
        self._missed = signals.add(Fault.OVERRUN, [""], OVERRUN_SHARE)
        self._wrap = signals.add(Fault.WRAPPED, by_sensor, 0.0)

    def reset(self, rows: Bools, at_rest: Bools) -> None:
        self._signals.values[rows] = self._missing_speed[rows] = 0.0
        for effort in self._efforts:
            effort[rows] = 0.0
        self._work_against[rows & ~at_rest] = -np.inf

    def check(self, estimate: Estimate, sent: Floats | None) -> Ints | None:
        """Update every signal. Returns each robot's fault bits, or None if nothing tripped."""
        self._watch_state(estimate)
        if sent is not None:
            self._watch_motors(estimate, sent)
        self._age_s[:] = estimate.age_s
        self._tick_s[:] = estimate.tick_s
        self._missed *= math.exp(-self._period_s)
        self._missed += estimate.tick_s - self._period_s
        return self._signals.faults()

    def wiring_proven(self) -> Bools:
        """For each robot, whether every torque or voltage has been seen to push the right way."""
        proven: Bools = np.logical_and.reduce(np.isinf(self._work_against) | ~self._is_effort, axis=1)
        return proven

    def tripped(self, row: int) -> list[tuple[Fault, str]]:
        """The faults of one robot at this tick, each with the name of its channel."""
        return self._signals.tripped(row)

    def _watch_state(self, estimate: Estimate) -> None:
        change = np.abs(estimate.change)
        self._jump[:] = change / np.maximum(estimate.interval_s, self._period_s)
        self._wrap[:] = self._wrap_band - np.abs(change - math.tau)
        self._overshoot[:] = self._envelope.overshoot(estimate)
        self._excess[:] = np.maximum(estimate.position - self._high, self._low - estimate.position)
        self._speed[:] = self._hard_speed[:] = np.abs(estimate.velocity)

    def _watch_motors(self, estimate: Estimate, sent: Floats) -> None:
        position = estimate.position.take(self._moved, axis=1)
        self._efforts.append((sent - position * self._is_goal) / self._full_effort)
        effort = self._efforts[0]

        # From rest, a motor can only have put energy in. Once it plainly has, its wiring is proven.
        self._work_against -= effort * estimate.change.take(self._moved, axis=1)
        self._work_against[self._work_against < -self._against] = -np.inf

        # Effort that flips at every tick moves nothing, and does not count.
        push = np.abs(effort) * (effort * self._efforts[-1] > 0)
        # While a reading stays the same, effort is integrated twice: how far the joint should have gone.
        step_s, frozen = np.minimum(estimate.interval_s, self._period_s), estimate.change == 0
        spare = np.maximum(push - self._breakaway, 0.0).dot(self._pushes)
        self._missing_speed = (self._missing_speed + spare * step_s) * frozen
        self._missing_travel[:] = (self._missing_travel + self._missing_speed * step_s) * frozen

        saturated = (sent < self._saturated_below) | (sent > self._saturated_above)
        self._saturated_s[:] = (self._saturated_s + estimate.tick_s) * saturated

        stalled = (push > STALL_EFFORT) & (np.abs(position - self._stall_start) < self._stall_band)
        self._stalled_s[:] = (self._stalled_s + estimate.tick_s) * stalled
        self._stall_start = np.where(stalled, self._stall_start, position)


class _Signals:
    """All signals side by side, so that one comparison checks them all."""

    def __init__(self, count: int, size: int) -> None:
        self.values = np.zeros((count, size))
        self._thresholds = np.zeros(size)
        self._bits = np.zeros(size, np.int64)
        self._names: list[str] = []

    def add(
        self, fault: Fault | list[Fault], names: list[str], threshold: float | Sequence[float] | Floats
    ) -> Floats:
        """Returns the view into which the monitor writes."""
        columns = slice(len(self._names), len(self._names) + len(names))
        self._thresholds[columns], self._bits[columns] = threshold, fault
        self._names += names
        return self.values[:, columns]

    def faults(self) -> Ints | None:
        fine = self.values <= self._thresholds
        if np.count_nonzero(fine) == fine.size:
            return None
        faults: Ints = np.bitwise_or.reduce(self._bits * ~fine, axis=1)
        return faults

    def tripped(self, row: int) -> list[tuple[Fault, str]]:
        columns = np.flatnonzero(~(self.values[row] <= self._thresholds)).tolist()
        return [
            (fault, self._names[column]) for column in columns for fault in Fault(int(self._bits[column]))
        ]
