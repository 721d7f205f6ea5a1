"""Faults to inject: into readings, and into the bytes on a serial line."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from robot_td3.sim.urdf import Floats


@dataclass
class SensorFault:
    """Changes one sensor's value in every reading that it is applied to."""

    kind: Literal["stuck", "offset", "value"]
    sensor: int
    amount: float = math.nan

    def __call__(self, values: Floats) -> Floats:
        if self.kind == "stuck" and math.isnan(self.amount):
            self.amount = float(values[self.sensor])
        faulty = values.copy()
        faulty[self.sensor] = self.amount + (values[self.sensor] if self.kind == "offset" else 0.0)
        return faulty


@dataclass
class LineFault:
    """Damages one write in `every` on a line."""

    kind: Literal["corrupt", "truncate", "duplicate", "late", "missing", "noise", "silence"]
    every: int
    generator: np.random.Generator
    late_s: float = 0.0
    _writes: int = field(default=0, init=False)

    def __call__(self, data: bytes) -> tuple[bytes, float]:
        """Returns what arrives, and how much later than it should."""
        generator = self.generator
        self._writes += 1
        if self._writes % self.every:
            return data, 0.0
        place = int(generator.integers(len(data)))
        arrivals = {
            "corrupt": data[:place]
            + bytes([data[place] ^ int(generator.integers(1, 256))])
            + data[place + 1 :],
            "truncate": data[:place],
            "duplicate": data * 2,
            "late": data,
            "missing": data[:place] + data[place + 1 :],
            "noise": generator.bytes(int(generator.integers(1, 16))) + data,
            "silence": b"",
        }
        return arrivals[self.kind], self.late_s
