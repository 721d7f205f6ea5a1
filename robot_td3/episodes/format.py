"""What a log holds for each tick: a row of float64 values with these names."""

import numpy as np

from robot_td3.arrays import Floats
from robot_td3.config import RobotConfig
from robot_td3.observer import Reading
from robot_td3.safety.supervisor import Decision

HEAD = ("tick", "episode", "events", "late_s", "round_trip_s", "compute_s")
"""What the loop adds. `tick` counts through the whole log, so a gap in it marks dropped ticks."""


def field_names(config: RobotConfig, observation_size: int) -> list[str]:
    layout = config.layout
    return [
        *HEAD,
        "host_s",
        "device_s",
        *(f"reading_{sensor.name}" for sensor in layout.sensors),
        *(f"goal_{name}" for name in config.task.goal_names),
        *(f"observation_{index}" for index in range(observation_size)),
        *(f"proposed_{command.name}" for command in layout.commands),
        *(f"sent_{command.name}" for command in layout.commands),
        "mode",
        "faults",
    ]


def tick_rows(reading: Reading, observation: Floats, proposed: Floats, decision: Decision) -> Floats:
    """Everything after `HEAD`, one row a robot."""
    goal = [] if reading.goal is None else [reading.goal]
    seen = [reading.host_s, reading.device_s, reading.values, *goal, observation]
    decided = [proposed, decision.command, decision.mode[:, None], decision.faults[:, None]]
    rows: Floats = np.concatenate([*seen, *decided], axis=1)
    return rows
