"""Knocks from outside: an impulse at each joint, now and then."""

from collections.abc import Sequence

import numpy as np

from robot_td3.sim.ranges import Spread, quantile
from robot_td3.sim.urdf import Floats


class Pushes:
    def __init__(self, impulses: Sequence[Spread], every_s: Spread, count: int, step_s: float) -> None:
        self._impulses, self._every_s, self._step_s = impulses, every_s, step_s
        self._generators: dict[int, np.random.Generator] = {}
        self._wait_s = np.full(count, np.inf)

    def restart(self, row: int, generator: np.random.Generator) -> None:
        self._generators[row] = generator
        self._wait_s[row] = quantile(self._every_s, generator.random())

    def add_to(self, torques: Floats, powered: Floats) -> None:
        """One physics step. A robot that is released is left in peace, to come to rest."""
        self._wait_s -= self._step_s * powered[:, 0]
        for row in (self._wait_s <= 0).nonzero()[0].tolist():
            generator = self._generators[row]
            torques[row] += [quantile(each, generator.random()) / self._step_s for each in self._impulses]
            self.restart(row, generator)
