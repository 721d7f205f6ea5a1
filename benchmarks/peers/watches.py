"""The clocks and judges, which are the same for every learner. Time spent judging is not counted."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import gymnasium
import numpy as np

from benchmarks.peers.cases import FURUTA, Trial
from robot_td3.arrays import Floats
from robot_td3.evaluation.preparation import load_setup
from robot_td3.evaluation.simulated import run_episodes

Act = Callable[[Floats], Floats]
"""From a batch of observations to actions within [-1, 1], without noise."""

WARM_UP_S = 1.0


@dataclass(frozen=True)
class Reading:
    seconds: float
    steps: int
    reached: bool


class Watch:
    """A learner calls `start` once its imports are done, then `done` at least every `every_steps`."""

    every_steps: int
    reading: Reading

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._due = self.every_steps

    def start(self) -> None:
        self._origin_s = time.perf_counter()

    def done(self, steps: int, act: Act) -> bool:
        raise NotImplementedError


class Race(Watch):
    """Until the policy works."""

    def __init__(self, trial: Trial) -> None:
        self.every_steps = 4_000 if trial.env == FURUTA else 1_000
        super().__init__(trial)

    def done(self, steps: int, act: Act) -> bool:
        seconds = time.perf_counter() - self._origin_s
        late = seconds > self._trial.seconds
        if late or steps < self._due:
            self.reading = Reading(seconds, steps, False)
            return late
        self._due = (steps // self.every_steps + 1) * self.every_steps
        works = _furuta_works if self._trial.env == FURUTA else _pendulum_works
        self.reading = Reading(seconds, steps, works(act))
        self._origin_s = time.perf_counter() - seconds
        return self.reading.reached


class Pace(Watch):
    """Steps a second, once the random steps are over and everything has been compiled."""

    every_steps = 256
    _WARM_STEPS = 768

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial)
        self._warm_s: float | None = None
        self._first_step: int | None = None

    def done(self, steps: int, act: Act) -> bool:
        now_s = time.perf_counter()
        if self._first_step is None:
            if steps >= self._WARM_STEPS and self._warm_s is None:
                self._warm_s = now_s + WARM_UP_S
            if self._warm_s is not None and now_s >= self._warm_s:
                self._first_step, self._origin_s = steps, now_s
            return False
        self.reading = Reading(now_s - self._origin_s, steps - self._first_step, True)
        return self.reading.seconds >= self._trial.seconds


def _furuta_works(act: Act) -> bool:
    """At least 97 of 100 fixed episodes succeed, behind the supervisor."""
    setup, failures = load_setup(FURUTA), 0
    for seeds in range(8), range(8, 36), range(36, 100):
        episodes = run_episodes(setup, lambda *_: lambda seen: setup.scale(act(seen)), seeds, run_on=False)
        failures += sum(not episode.success for episode in episodes)
        if failures > 3:
            return False
    return True


def _pendulum_works(act: Act) -> bool:
    """The mean return over 200 fixed starts is at least -170. The first 20 weed out hopeless policies."""
    return _pendulum_return(act, 20) >= -260 and _pendulum_return(act, 200) >= -170


def _pendulum_return(act: Act, starts: int) -> float:
    envs = [gymnasium.make("Pendulum-v1").unwrapped for _ in range(starts)]
    observations = np.array([env.reset(seed=seed)[0] for seed, env in enumerate(envs)])
    total = 0.0
    for _ in range(200):
        steps = [env.step(2 * action) for env, action in zip(envs, act(observations), strict=True)]
        observations = np.array([step[0] for step in steps])
        total += sum(float(step[1]) for step in steps)
    return total / starts
