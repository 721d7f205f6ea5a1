"""Noise on the actions of training episodes. Nothing else ever acts with noise."""

import math
from typing import Protocol

import numpy as np

from robot_td3.actor import Actor
from robot_td3.arrays import Bools, Floats
from robot_td3.train_settings import TrainSettings

_erf = np.vectorize(math.erf)


class Exploration(Protocol):
    def act(self, actor: Actor, observations: Floats, deviation: float) -> Floats:
        """One action within [-1, 1] for each environment."""

    def restart(self, ended: Bools) -> None:
        """Begin new episodes in the environments that `ended` marks."""


class ActionNoise:
    """Ornstein-Uhlenbeck noise of unit variance whatever `theta`. With a `theta` of 1 it is independent."""

    def __init__(self, shape: tuple[int, int], theta: float, rng: np.random.Generator) -> None:
        self._rng = rng
        self._kept = 1.0 - theta
        self._fresh = math.sqrt(1.0 - self._kept**2)
        self._noise = rng.standard_normal(shape)

    def draw(self) -> Floats:
        self._noise = self._kept * self._noise + self._fresh * self._rng.standard_normal(self._noise.shape)
        return self._noise

    def uniform(self) -> Floats:
        """Actions spread evenly over [-1, 1], and as correlated in time as the noise."""
        return np.asarray(_erf(self.draw() / math.sqrt(2.0)))

    def act(self, actor: Actor, observations: Floats, deviation: float) -> Floats:
        return (actor(observations) + deviation * self.draw()).clip(-1.0, 1.0)

    def restart(self, ended: Bools) -> None:
        self._noise[ended] = self._rng.standard_normal(self._noise[ended].shape)


class ParameterNoise:
    """Each episode runs its own perturbed actor, after Plappert et al. (2018).

    The perturbations' size adapts until they move the action by `deviation`, root mean square.
    """

    ADAPTATION = 1.01

    def __init__(self, envs: int, rng: np.random.Generator) -> None:
        self._envs = envs
        self._rng = rng
        self._size = 0.02
        self._directions: list[Floats] = []

    def act(self, actor: Actor, observations: Floats, deviation: float) -> Floats:
        if deviation == 0.0:
            return actor(observations)
        if not self._directions:
            self._directions = [self._rng.standard_normal((self._envs, *w.shape)) for w in actor.weights]
        x = (observations - actor.mean) / actor.std
        for weight, bias, direction in zip(actor.weights, actor.biases, self._directions, strict=True):
            output = x @ weight + bias + self._size * (x[:, None] @ direction)[:, 0]
            x = np.maximum(output, 0.0)
        actions: Floats = np.tanh(output)
        too_far = np.mean((actions - actor(observations)) ** 2) > deviation**2
        # The cap matters when tanh is saturated, and no size would move the action far enough.
        self._size = min(1.0, self._size / self.ADAPTATION if too_far else self._size * self.ADAPTATION)
        return actions

    def restart(self, ended: Bools) -> None:
        for direction in self._directions:
            direction[ended] = self._rng.standard_normal(direction[ended].shape)


def make_exploration(
    settings: TrainSettings, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[ActionNoise, Exploration]:
    """The source of the first, random actions, and the exploration that follows them."""
    noise = ActionNoise(shape, settings.ou_theta if settings.exploration == "ou" else 1.0, rng)
    return noise, ParameterNoise(shape[0], rng) if settings.exploration == "parameter" else noise
