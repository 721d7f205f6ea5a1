"""The `[task]` table: what the policy observes, what it is paid for, and what counts as success."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import ConfigDict, Field

from robot_td3.arrays import Bools, Floats
from robot_td3.safety.layout import Layout
from robot_td3.safety.settings import Positive, SafetySettings
from robot_td3.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class _Table(Settings):
    model_config = ConfigDict(strict=True)


class ObservationTerm(_Table):
    term: Literal["position", "angle", "velocity", "command"]
    """`angle` is a sine and a cosine. `command` is what was really sent."""
    of: str
    """The sensor, or for `command` the motor."""
    unit: Positive = 1.0
    """The value is divided by this, to bring it near 1."""
    history: Annotated[int, Field(ge=1, le=64)] = 1
    """How many of the latest ticks are seen."""

    def names(self) -> list[str]:
        """What each of its values is, in order."""
        parts = ["sin", "cos"] if self.term == "angle" else [self.term]
        scale = f" / {self.unit:g}" * (self.unit != 1)
        return [f"{part}({self.of}[t{-age or ''}]){scale}" for age in range(self.history) for part in parts]


class RewardTerm(_Table):
    term: Literal["facing", "near", "slow", "clear", "gentle", "smooth"]
    """Each scores from 0 to 1. `facing` is (1 + cos x) / 2 to the power 1 / width², and the others are
    1 / (1 + (x / width)²), where x is a quantity less its target: the position for `facing` and `near`, the
    speed for `slow`, the command for `gentle`, and its change in a tick for `smooth`. For `clear` it is how
    far past the fence the supervisor expects the joint to stop, and only what exceeds the target counts."""
    of: str
    """The sensor, or for `gentle` and `smooth` the motor."""
    target: float = 0.0
    width: Positive = 1.0
    weight: Share = 1.0
    """The share of the reward that a score of 0 takes away."""


class Goal(_Table):
    of: str
    target: float
    tolerance: Positive
    any_turn: bool = False
    """Whether whole turns are ignored."""


class TaskSettings(_Table):
    episode_s: Annotated[float, Field(gt=0, le=3600)]
    observe: Annotated[list[ObservationTerm], Field(min_length=1, max_length=256)]
    reward: Annotated[list[RewardTerm], Field(min_length=1, max_length=256)]
    """The reward is the product of these. It is never negative, so ending an episode early never pays."""
    takeover_reward: Share = 0.0
    """Multiplies the reward while the fallback drives."""
    training_ends_at_takeover: bool = True
    """Otherwise a policy can learn to use the fallback as its brake."""
    training_end_cost: Annotated[float, Field(ge=0, le=1e6)] = 0.0
    """The fine for ending a training episode early, in ticks of full reward."""
    training_episode_s: Annotated[float, Field(gt=0, le=3600)] | None = None
    """Shorter episodes in training give more practice at how one begins. Unset, it is `episode_s`."""
    success: Annotated[list[Goal], Field(min_length=1, max_length=256)]
    success_s: Positive
    """Every goal must hold throughout this last part of the episode."""

    def check(self, layout: Layout) -> None:
        """Raise ValueError for a term that names no channel of this robot."""
        if self.success_s > self.episode_s or self.episode_s < layout.period_s:
            raise ValueError("task.episode_s must be at least task.success_s, and at least one tick")
        tables: dict[str, Sequence[ObservationTerm | RewardTerm | Goal]]
        tables = {"observe": self.observe, "reward": self.reward, "success": self.success}
        for table, terms in tables.items():
            for index, term in enumerate(terms):
                if term.of not in (names := channel_names(term, layout)):
                    raise ValueError(f"task.{table}.{index}.of: {term.of!r} is not one of {', '.join(names)}")


def channel_names(term: ObservationTerm | RewardTerm | Goal, layout: Layout) -> list[str]:
    """The channels that a term of this kind can name."""
    of_motor = not isinstance(term, Goal) and term.term in ("command", "gentle", "smooth")
    return [channel.name for channel in (layout.commands if of_motor else layout.sensors)]


class Referee:
    """Scores motion. Arrays end in (robot, sensor): the simulator's true state, or estimates on a port."""

    def __init__(self, task: TaskSettings, safety: SafetySettings, layout: Layout) -> None:
        self._takeover_reward = task.takeover_reward
        sensors, commands = len(layout.sensors), len(layout.commands)
        first = {"facing": 0, "near": 0, "slow": sensors, "clear": 2 * sensors, "gentle": 3 * sensors}
        first["smooth"] = first["gentle"] + commands
        self._terms = [first[term.term] + channel_names(term, layout).index(term.of) for term in task.reward]
        self._target, self._width, self._weight = np.array(
            [(t.target, t.width, t.weight) for t in task.reward]
        ).T
        self._facing = np.array([term.term == "facing" for term in task.reward])
        self._floor = np.array([0.0 if term.term == "clear" else -np.inf for term in task.reward])
        self._goals = [channel_names(goal, layout).index(goal.of) for goal in task.success]
        self._goal, self._tolerance = np.array([(goal.target, goal.tolerance) for goal in task.success]).T
        self._turn = np.array([math.tau * goal.any_turn for goal in task.success])
        limits = [safety.sensor(sensor.name) for sensor in layout.sensors]
        self._low, self._high, self._speed = np.array([(*each.bounds, each.speed_bound) for each in limits]).T
        self.limited = np.isfinite([self._low, self._high, self._speed]).any(axis=0)

    def reward(
        self,
        position: Floats,
        velocity: Floats,
        overshoot: Floats,
        sent: Floats,
        last: Floats,
        takeover: Bools,
    ) -> Floats:
        quantities = np.concatenate([position, velocity, overshoot, sent, sent - last], axis=1)
        error = np.maximum(quantities.take(self._terms, axis=1) - self._target, self._floor)
        facing = (0.5 + 0.5 * np.cos(error)) ** self._width**-2
        score = np.where(self._facing, facing, 1 / (1 + (error / self._width) ** 2))
        reward: Floats = np.multiply.reduce(1 - self._weight * (1 - score), axis=1)
        return np.where(takeover, reward * self._takeover_reward, reward)

    def on_target(self, position: Floats) -> Bools:
        error = position[..., self._goals] - self._goal
        error -= self._turn * np.rint(error / math.tau)
        inside: Bools = np.logical_and.reduce(np.abs(error) <= self._tolerance, axis=-1)
        return inside

    def margin(self, position: Floats, velocity: Floats) -> Floats:
        """For each sensor, the distance to its nearest hard limit; negative once one is crossed."""
        room = np.minimum(self._high - position, position - self._low)
        margin: Floats = np.minimum(room, self._speed - np.abs(velocity))
        return margin
