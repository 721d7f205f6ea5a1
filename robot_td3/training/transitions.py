"""How a transition is laid out as one row of numbers, and how n steps fold into one row."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robot_td3.arrays import Bools

Rows = NDArray[np.float32]


@dataclass(frozen=True)
class Layout:
    """A row is: state, action, reward, discount, next state. Its target is reward + discount * Q(next)."""

    state_size: int
    action_size: int

    @property
    def reward_column(self) -> int:
        return self.state_size + self.action_size

    @property
    def width(self) -> int:
        return self.reward_column + 2 + self.state_size


class NStepFolder:
    """Turns one-step rows into n-step rows. It holds back the steps whose future is still unknown."""

    def __init__(self, layout: Layout, envs: int, n_step: int) -> None:
        self._reward = layout.reward_column
        self._n_step = n_step
        self._rows = np.empty((0, envs, layout.width), np.float32)
        self._ended = np.empty((0, envs), np.bool_)

    def fold(self, rows: Rows, ended: Bools) -> Rows:
        """Take (ticks, envs, width) rows and which of them ended an episode. Return the finished rows."""
        rows, ended = np.concatenate([self._rows, rows]), np.concatenate([self._ended, ended])
        ready = max(0, len(rows) - self._n_step + 1)
        self._rows, self._ended = rows[ready:], ended[ready:]
        reward, discount = self._reward, self._reward + 1
        folded, running = rows[:ready].copy(), ~ended[:ready]
        for ahead in range(1, self._n_step):
            later = rows[ahead : ahead + ready]
            folded[..., reward] += running * folded[..., discount] * later[..., reward]
            folded[..., discount] *= np.where(running, later[..., discount], 1)
            np.copyto(folded[..., discount + 1 :], later[..., discount + 1 :], where=running[..., None])
            running = running & ~ended[ahead : ahead + ready]
        return folded.reshape(-1, rows.shape[-1])
