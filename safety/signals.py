"""Every monitor's signals side by side, so that one comparison checks them all."""

import numpy as np
from numpy.typing import ArrayLike

from robot_td3.safety.faults import Fault
from robot_td3.safety.layout import Floats, Ints


class Signals:
    """A signal trips unless it is at or below its threshold, so NaN trips."""

    def __init__(self, count: int, size: int) -> None:
        self.values = np.zeros((count, size))
        self._thresholds = np.zeros((1, size))
        self._bits = np.zeros(size, np.int64)
        self._names: list[str] = []

    def add(self, fault: Fault | list[Fault], names: list[str], threshold: ArrayLike) -> Floats:
        """Returns the view into which the monitor writes."""
        columns = slice(len(self._names), len(self._names) + len(names))
        self._thresholds[:, columns], self._bits[columns] = threshold, fault
        self._names += names
        return self.values[:, columns]

    def faults(self) -> Ints | None:
        """Each robot's fault bits, or None if nothing tripped."""
        fine = self.values <= self._thresholds
        if np.count_nonzero(fine) == fine.size:
            return None
        faults: Ints = np.bitwise_or.reduce(self._bits * ~fine, axis=1)
        return faults

    def tripped(self, robot: int) -> list[tuple[Fault, str]]:
        """One robot's faults, each with the name of its channel."""
        columns = np.flatnonzero(~(self.values[robot] <= self._thresholds)).tolist()
        return [
            (fault, self._names[column]) for column in columns for fault in Fault(int(self._bits[column]))
        ]
