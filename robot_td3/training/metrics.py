"""A run's figures over time, as JSON lines and as TensorBoard events."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tensorboardX import SummaryWriter

from robot_td3.files import write_atomically


class Metrics:
    def __init__(self, path: Path, env_steps: int) -> None:
        """Continue at `env_steps`, dropping what a killed run wrote after its last checkpoint."""
        if path.exists():
            lines = path.read_bytes().splitlines(keepends=True)
            write_atomically(path, b"".join(line for line in lines if _precedes(line, env_steps)))
        self._lines = path.open("a", encoding="utf-8", buffering=1)
        self._events = SummaryWriter(str(path.parent / "tensorboard"), purge_step=env_steps + 1, flush_secs=5)

    def write(self, env_steps: int, values: Mapping[str, float | None]) -> None:
        known = {name: value for name, value in values.items() if value is not None and math.isfinite(value)}
        self._lines.write(json.dumps({"env_steps": env_steps, **known}, default=float) + "\n")
        for name, value in known.items():
            self._events.add_scalar(name, value, env_steps)

    def close(self) -> None:
        self._lines.close()
        self._events.close()


def _precedes(line: bytes, env_steps: int) -> bool:
    with suppress(KeyError, TypeError, ValueError):
        return line.endswith(b"\n") and bool(json.loads(line)["env_steps"] <= env_steps)
    return False
