"""An emulated device at the far end of a wire. It has no clock of its own: each call is told the time."""

import math
from collections import deque
from collections.abc import Callable

from robot_td3.config import RobotConfig
from robot_td3.hardware.device import Device, DeviceEvent, DeviceOptions
from robot_td3.sim.faults import LineFault

_BITS_PER_BYTE = 10


class Line:
    """One direction of the wire. Bytes arrive in order, no faster than the baud rate allows."""

    def __init__(self, baud: int) -> None:
        self._byte_s = _BITS_PER_BYTE / baud
        self._flying: deque[tuple[float, bytes]] = deque()
        self._free_s = 0.0
        self.fault: LineFault | None = None
        self.tap: Callable[[bytes], None] = lambda data: None
        """Called with each write, before any fault."""

    @property
    def next_s(self) -> float:
        return self._flying[0][0] if self._flying else math.inf

    def put(self, data: bytes, now_s: float) -> None:
        self.tap(data)
        data, late_s = self.fault(data) if self.fault and data else (data, 0.0)
        if data:
            self._free_s = max(self._free_s, now_s + late_s) + len(data) * self._byte_s
            self._flying.append((self._free_s, data))

    def take(self) -> bytes:
        return self._flying.popleft()[1]


class Emulator:
    def __init__(
        self, config: RobotConfig, options: DeviceOptions, report: Callable[[DeviceEvent], None]
    ) -> None:
        self.device = Device(config, options, report)
        self.to_device, self.to_host = Line(options.baud), Line(options.baud)
        self._reset_on_open = options.reset_on_open

    @property
    def next_s(self) -> float:
        """When `run_until` next has something to do."""
        return min(self.to_device.next_s, self.to_host.next_s, self.device.expires_s)

    def opened(self, now_s: float) -> None:
        if self._reset_on_open:
            self.reset(now_s)

    def reset(self, now_s: float) -> None:
        self.to_host.put(self.device.reset(now_s), now_s)

    def run_until(self, now_s: float) -> bytes:
        """Returns the bytes that have reached the host by then."""
        while (arrival_s := self.to_device.next_s) <= now_s:
            self.to_host.put(self.device.receive(self.to_device.take(), arrival_s), arrival_s)
        if self.device.expires_s <= now_s:
            self.device.advance_to(now_s)
        arrived = b""
        while self.to_host.next_s <= now_s:
            arrived += self.to_host.take()
        return arrived
