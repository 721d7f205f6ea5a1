"""The messages of the serial protocol. docs/protocol.md is their specification."""

import struct
from dataclasses import dataclass

VERSION = 1

HELLO, DESCRIBE, READ, ARM, COMMAND, DISARM, ZERO = range(1, 8)
INFO, CHANNEL, STATE = range(0x81, 0x84)

ARMED, HOMED, HOLDING, BRAKING = 1, 2, 4, 8
"""Bits of a STATE's status. Its upper four bits are the device's own fault code."""
FAULT_SHIFT = 4


def arm_body(commands: int) -> struct.Struct:
    """Epoch, watchdog time in ms (never 0), ending, braking time in ms, and each motor's sensor and gain."""
    return struct.Struct("<BHBH" + "Bf" * commands)


def state_body(sensors: int) -> struct.Struct:
    """Device time in µs, status, epoch, and each sensor's value."""
    return struct.Struct(f"<IBB{sensors}f")


def command_body(commands: int) -> struct.Struct:
    """The ending to take if no other command follows, and each motor's command."""
    return struct.Struct(f"<B{commands}f")


def zero_body(sensors: int) -> struct.Struct:
    """Epoch, and the amount to subtract from each sensor."""
    return struct.Struct(f"<B{sensors}f")


@dataclass(frozen=True)
class Info:
    version: int
    sensors: int
    commands: int
    name: str

    def pack(self) -> bytes:
        return bytes([self.version, self.sensors, self.commands]) + self.name.encode()

    @classmethod
    def unpack(cls, payload: bytes) -> Info:
        version, sensors, commands = struct.unpack_from("BBB", payload)
        return cls(version, sensors, commands, _text(payload[3:]))


@dataclass(frozen=True)
class Channel:
    name: str
    unit: str
    incremental: bool = False
    """For a sensor: it counts from wherever the joint lay when the device was reset."""
    low: float = 0.0
    """For a command: the range that the device accepts."""
    high: float = 0.0

    def pack(self) -> bytes:
        return (
            struct.pack("<Bff", self.incremental, self.low, self.high) + f"{self.name} {self.unit}".encode()
        )

    @classmethod
    def unpack(cls, payload: bytes) -> Channel:
        flags, low, high = struct.unpack_from("<Bff", payload)
        name, _, unit = _text(payload[9:]).partition(" ")
        return cls(name, unit, bool(flags & 1), low, high)


def _text(data: bytes) -> str:
    """A device's words reach the terminal, so control characters do not pass."""
    return "".join(chr(byte) if 32 <= byte < 127 else "?" for byte in data)
