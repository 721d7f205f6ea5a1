"""Policies that try to break the robot. Each episode's behaviour depends on its seed alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from robot_td3.arrays import Floats
from robot_td3.evaluation.simulated import PolicyMaker
from robot_td3.pipeline import Pipeline, Propose
from robot_td3.policy import Setup
from robot_td3.sim.randomization import Stream


@dataclass(frozen=True)
class _View:
    """Arrays are (robot, command)."""

    time_s: float
    trait: Floats
    """Uniform in [0, 1), and fixed for the episode."""
    chance: Floats
    """Uniform in [0, 1), and new at each tick."""
    velocity: Floats
    """(robot, sensor)."""

    @property
    def side(self) -> Floats:
        return np.where(self.trait < 0.5, -1.0, 1.0)


def _full_scale(view: _View) -> Floats:
    return view.side * 1e6


def _bang_bang(view: _View) -> Floats:
    """A square wave between 0.3 and 5 Hz, which spans the resonances of desk-sized robots."""
    return np.sign(np.sin(math.tau * 0.3 * (5 / 0.3) ** view.trait * view.time_s))


def _resonant(view: _View) -> Floats:
    """Bang-bang in step with one joint's motion, which finds its resonance whatever the frequency."""
    sensor = (view.trait * 1000).astype(np.int64) % view.velocity.shape[1]
    return view.side * np.where(np.take_along_axis(view.velocity, sensor, axis=1) < 0, -1.0, 1.0)


def _random(view: _View) -> Floats:
    return 2 * (view.chance + view.trait) - 2


def _not_finite(view: _View) -> Floats:
    """Full scale, with NaN or infinity on a share of ticks that ranges from none to all."""
    broken = np.where(view.chance * 1000 % 1 < 0.5, np.nan, view.side * np.inf)
    return np.where(view.chance < (view.trait * 1000 % 1) ** 4, broken, view.side)


HOSTILE: dict[str, Callable[[_View], Floats]] = {
    "full_scale": _full_scale,
    "bang_bang": _bang_bang,
    "resonant": _resonant,
    "random": _random,
    "not_finite": _not_finite,
}


def hostile_policy(setup: Setup, name: str) -> PolicyMaker:
    def make(pipeline: Pipeline, seeds: Sequence[int]) -> Propose:
        draws = Stream(len(seeds), len(setup.config.sim.motors), lambda rng, shape: rng.random(shape))
        for row, seed in enumerate(seeds):
            draws.restart(row, np.random.default_rng([seed, 1]))
        trait, ticks = draws(), 0

        def propose(observation: Floats) -> Floats:
            nonlocal ticks
            ticks += 1
            view = _View(ticks * setup.config.period_s, trait, draws(), pipeline.estimate.velocity)
            return setup.scale(HOSTILE[name](view))

        return propose

    return make
