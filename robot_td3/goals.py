"""A task's goal: a pose of some joints, or a point for the tool."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from robot_td3.arrays import Floats
from robot_td3.errors import InputError
from robot_td3.safety.settings import SafetySettings
from robot_td3.sim.kinematics import Kinematics
from robot_td3.sim.ranges import quantile
from robot_td3.sim.settings import Encoder, SimSettings
from robot_td3.sim.urdf import Link
from robot_td3.task import GoalSettings

_SAMPLES = 1000
_SLACK = 0.1
"""Of their span: the samples miss the farthest goals."""


class Goals:
    """Raises ValueError for settings that do not fit the robot."""

    def __init__(
        self, settings: GoalSettings, sim: SimSettings, safety: SafetySettings, links: Sequence[Link]
    ) -> None:
        self._settings, sensors = settings, list(sim.sensors)
        encoders = {name: each.joint for name, each in sim.sensors.items() if isinstance(each, Encoder)}
        for name, (low, high, _) in settings.pose.items():
            if name not in encoders:
                raise ValueError(f"task.goal.pose: {name!r} is not one of {', '.join(encoders)}")
            fence = safety.sensor(name).fence
            if low < fence[0] or high > fence[1]:
                raise ValueError(
                    f"task.goal.pose.{name}: it must lie inside the fence, {fence[0]:g} to {fence[1]:g}"
                )
        self._posed = [sensors.index(name) for name in settings.pose]
        self._home = np.array([safety.sensor(name).home for name in sensors])
        self._kinematics = None
        if settings.tool:
            if settings.tool not in (names := [link.name for link in links]):
                raise ValueError(f"task.goal.tool: {settings.tool!r} is not one of {', '.join(names)}")
            self._kinematics, self._tool = Kinematics(links), names.index(settings.tool)
            joints = [link.joint for link in links if link.moves]
            sensor_of = {joint: sensors.index(name) for name, joint in encoders.items()}
            for joint, carries in zip(joints, self._kinematics.carries[self._tool], strict=True):
                if carries and joint not in sensor_of:
                    raise ValueError(f"task.goal.tool: the joint {joint!r} moves it, and has no encoder")
            self._sensors = [sensor_of.get(joint, 0) for joint in joints]

    def locate(self, position: Floats) -> Floats:
        """The goal that these sensors' positions meet."""
        if self._kinematics:
            return self._kinematics.point(position[..., self._sensors], self._tool, self._settings.tool_xyz)
        return position[..., self._posed]

    def draw(self, seeds: Sequence[int]) -> Floats:
        """(seed, value). A goal depends on its seed alone."""
        return self._at(
            np.array([np.random.default_rng([seed, 2]).random(len(self._posed)) for seed in seeds])
        )

    @cached_property
    def default(self) -> Floats:
        """(1, value): the middle of the ranges."""
        return self._at(np.full((1, len(self._posed)), 0.5))

    def accept(self, goal: Sequence[float]) -> Floats:
        """(1, value). A goal beyond those of training is refused: nothing says what the policy would do."""
        low, high = self._bounds
        if len(goal) != len(low) or not ((low <= goal) & (goal <= high)).all():
            names = "xyz" if self._kinematics else self._settings.pose
            spans = ", ".join(
                f"{n} from {a:.3g} to {b:.3g}" for n, a, b in zip(names, low, high, strict=True)
            )
            raise InputError(f"goal {' '.join(map(str, goal))}: this policy was trained for {spans}.")
        return np.array([goal], np.float64)

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        goals = self._at(np.random.default_rng(0).integers(5, size=(_SAMPLES, len(self._posed))) / 4)
        slack = (_SLACK * np.ptp(goals, axis=0) + 1e-3) * bool(self._kinematics)
        return goals.min(axis=0) - slack, goals.max(axis=0) + slack

    def _at(self, shares: Floats) -> Floats:
        position = np.tile(self._home, (len(shares), 1))
        position[:, self._posed] = [
            list(map(quantile, self._settings.pose.values(), row, strict=True)) for row in shares.tolist()
        ]
        return self.locate(position)
