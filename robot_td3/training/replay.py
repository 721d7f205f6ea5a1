"""The replay buffer, and the running statistics that normalize what it gives out."""

import numpy as np
import torch
from torch import Tensor

from robot_td3.arrays import Floats
from robot_td3.training.transitions import Rows


class ReplayBuffer:
    """A ring of rows. A transition is contiguous, so a sample costs one cache miss however full it is."""

    def __init__(self, capacity: int, width: int, device: torch.device) -> None:
        # Left untouched, so the system commits memory only as the ring fills.
        self._rows = torch.empty((capacity, width), dtype=torch.float32, device=device)
        self._next = 0
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def add(self, rows: Rows) -> None:
        capacity = len(self._rows)
        while len(rows):
            fitting, rows = rows[: capacity - self._next], rows[capacity - self._next :]
            self._rows[self._next : self._next + len(fitting)] = torch.from_numpy(fitting)
            self._size = max(self._size, self._next + len(fitting))
            self._next = (self._next + len(fitting)) % capacity

    def sample(self, count: int, generator: torch.Generator) -> Tensor:
        indices = torch.randint(self._size, (count,), generator=generator, device=self._rows.device)
        return self._rows.index_select(0, indices)

    def oldest_first(self) -> tuple[Rows, Rows]:
        """The contents in two pieces, which on the CPU are views."""
        return self._rows[self._next : self._size].cpu().numpy(), self._rows[: self._next].cpu().numpy()


class Normalizer:
    """The mean and deviation of every state so far. Until it has seen one, it changes nothing."""

    # Keeps an input that has hardly varied yet from being blown up when it does.
    MIN_STD = 0.01

    def __init__(self, size: int) -> None:
        self.count = 0
        self.mean = np.zeros(size)
        self.variance = np.ones(size)

    @property
    def std(self) -> Floats:
        return np.maximum(np.sqrt(self.variance), self.MIN_STD)

    def update(self, states: Rows) -> None:
        self.count += len(states)
        share = len(states) / self.count
        deviations = states - self.mean
        shift = share * deviations.mean(0)
        self.variance = (1 - share) * self.variance + share * (deviations**2).mean(0) - shift**2
        self.variance = np.maximum(self.variance, 0.0)
        self.mean = self.mean + shift
