"""Stepping a batch of environments with an exploring actor, and turning what happens into rows."""

from dataclasses import dataclass

import numpy as np
from gymnasium.vector import AutoresetMode

from robot_td3.actor import Actor
from robot_td3.errors import InputError, RunError
from robot_td3.train_settings import TrainSettings
from robot_td3.training.exploration import make_exploration
from robot_td3.training.gym_envs import action_bounds
from robot_td3.training.problem import Problem
from robot_td3.training.transitions import Layout, NStepFolder, Rows


@dataclass(frozen=True)
class Experience:
    rows: Rows
    episode_returns: list[float]


class Collector:
    def __init__(self, problem: Problem, settings: TrainSettings, count: int, seed: int) -> None:
        self._settings = settings
        self._envs = problem.make_envs(count)
        try:
            if self._envs.metadata.get("autoreset_mode", AutoresetMode.SAME_STEP) != AutoresetMode.SAME_STEP:
                raise InputError("make_envs must give environments with AutoresetMode.SAME_STEP.")
            self._bounds = action_bounds(self._envs.single_action_space)
            self._states = np.array(self._envs.reset(seed=seed)[0], np.float64)
        except BaseException:
            self.close()
            raise
        self.layout = Layout(self._states.shape[1], self._bounds.low.size)
        # Not the bare seed, which would repeat the first environment's own random numbers.
        rng = np.random.default_rng([seed, count])
        self._random, self._exploration = make_exploration(settings, (count, self.layout.action_size), rng)
        self._folder = NStepFolder(self.layout, count, settings.n_step)
        self._returns = np.zeros(count)

    def collect(self, actor: Actor | None, ticks: int, deviation: float) -> Experience:
        """Step every environment `ticks` times, at random if there is no actor."""
        layout, reward = self.layout, self.layout.reward_column
        rows = np.empty((ticks, len(self._states), layout.width), np.float32)
        ended = np.empty(rows.shape[:2], np.bool_)
        episode_returns: list[float] = []
        for row, done in zip(rows, ended, strict=True):
            if actor is None:
                actions = self._random.uniform()
            else:
                actions = self._exploration.act(actor, self._states, deviation)
            observations, rewards, terminated, truncated, info = self._envs.step(self._bounds.scale(actions))
            row[:, : layout.state_size] = self._states
            row[:, layout.state_size : reward] = actions
            row[:, reward] = rewards
            # A time limit is not a terminal state: the future still counts after a truncation.
            row[:, reward + 1] = np.where(terminated, 0.0, self._settings.discount)
            row[:, reward + 2 :] = self._states = np.array(observations, np.float64)
            self._returns += rewards
            if np.logical_or(terminated, truncated, out=done).any():
                row[done, reward + 2 :] = np.stack(list(info["final_obs"][done]))
                episode_returns += self._returns[done].tolist()
                self._returns[done] = 0.0
                self._exploration.restart(done)
        if not np.isfinite(rows).all():
            raise RunError("The environment gave an observation or a reward that is not a finite number.")
        return Experience(self._folder.fold(rows, ended), episode_returns)

    def close(self) -> None:
        self._envs.close()
