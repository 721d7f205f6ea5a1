"""The fixed limits that every command passes, whoever proposed it."""

import numpy as np

from robot_td3.safety.layout import Floats, Layout
from robot_td3.safety.settings import SafetySettings


def within(value: Floats, bound: Floats | float) -> Floats:
    """Clip to ±`bound`, in a third of the time that `np.clip` takes on one robot."""
    bounded: Floats = np.minimum(np.maximum(value, -bound), bound)
    return bounded


class Limiter:
    def __init__(self, settings: SafetySettings, layout: Layout) -> None:
        limits = [settings.commands[command.name] for command in layout.commands]
        self._moved = layout.moved
        self._is_position = layout.driven_by("position")
        self.low = np.array([limit.min for limit in limits])
        self.high = np.array([limit.max for limit in limits])
        for index in np.flatnonzero(self._is_position):  # A goal never lies beyond the fence.
            low, high = settings.sensor(layout.sensors[self._moved[index]].name).fence
            self.low[index], self.high[index] = max(self.low[index], low), min(self.high[index], high)
        self._step = np.array([limit.slew_per_s for limit in limits]) * layout.period_s

    def neutral(self, position: Floats) -> Floats:
        """The commands that ask for no motion."""
        return np.where(self._is_position, position[:, self._moved], 0.0)

    def clip(self, commands: Floats) -> Floats:
        """`commands` must be finite: clipping passes NaN."""
        clipped: Floats = np.minimum(np.maximum(commands, self.low), self.high)
        return clipped

    def slew(self, commands: Floats, last: Floats) -> Floats:
        slewed: Floats = np.minimum(np.maximum(commands, last - self._step), last + self._step)
        return slewed
