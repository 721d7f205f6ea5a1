"""The emulated device's own brake, which needs no host."""

import math
from collections.abc import Sequence

import numpy as np

from robot_td3.arrays import Floats
from robot_td3.hardware.plant import Plant

PERIOD_S = 0.005


class Brake:
    """Drives each motor that has a gain with `-gain * speed` of its sensor, within its range."""

    def __init__(self, plant: Plant, motors: Sequence[tuple[int, float]], low: Floats, high: Floats) -> None:
        self._plant, self._low, self._high = plant, low, high
        self._sensors = np.array([sensor for sensor, _ in motors])
        self._gains = np.array([gain for _, gain in motors])
        self.motors = self._gains != 0
        self._last = self._others = np.zeros(len(motors))
        self.next_s = math.inf

    def start(self, now_s: float, commands: Floats) -> None:
        """Motors with no gain keep their `commands`."""
        self._others = commands
        if self.next_s == math.inf:
            self._last, self.next_s = self._positions(), now_s + PERIOD_S

    def stop(self) -> None:
        self.next_s = math.inf

    def update(self) -> bool:
        """Call at `next_s`. Returns False if a sensor has failed, and braking must end."""
        positions = self._positions()
        commands = np.where(self.motors, -self._gains * (positions - self._last) / PERIOD_S, self._others)
        self._last, self.next_s = positions, self.next_s + PERIOD_S
        if working := bool(np.isfinite(commands).all()):
            self._plant.drive(np.clip(commands, self._low, self._high))
        return working

    def _positions(self) -> Floats:
        values = self._plant.read(steady=True)
        assert values is not None
        return values.take(self._sensors)
