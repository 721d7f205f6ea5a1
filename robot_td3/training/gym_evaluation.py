"""Playing whole episodes of a Gymnasium env without noise."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from robot_td3.errors import InputError, RunError
from robot_td3.gym_policy import GymPolicy
from robot_td3.training.gym_envs import action_bounds, find_spec, make_env, stdout_to_stderr


@dataclass(frozen=True)
class GymEvaluation:
    env_id: str
    episodes: int
    mean_return: float
    std_return: float
    success_rate: float | None
    """From `info["is_success"]` or `info["success"]` on an episode's last step, if the env gives either."""
    violations: int = 0
    """A Gymnasium env has no hard limits to cross."""


@dataclass(frozen=True)
class Episode:
    total_reward: float
    success: bool | None


def evaluate_gym(policy_path: Path, *, env_id: str | None = None, episodes: int, seed: int) -> GymEvaluation:
    """Evaluate a policy on the env that it learned, or on `env_id`."""
    if episodes < 1 or seed < 0:
        raise InputError("--episodes must be at least 1, and --seed at least 0.")
    policy = GymPolicy.read(policy_path)
    if env_id is None and ":" in policy.env_id:
        raise InputError(
            f"{policy_path}: its env needs a module imported, and opening a policy never runs code that it "
            f"names. If you trust that module, add --env {policy.env_id!r:.200}."
        )
    env_id = policy.env_id if env_id is None else env_id.removeprefix("gym:")
    with stdout_to_stderr(), closing(make_env(find_spec(env_id), policy.history)) as env:
        has = env.observation_space.shape, action_bounds(env.action_space).low.shape
        needs = (policy.actor.observation_size,), policy.bounds.low.shape
        if has != needs:
            raise InputError(
                f"{policy_path}: the policy's observations and actions have the shapes {needs}, and "
                f"those of {env_id} have {has}."
            )
        return summarize(env_id, [play(policy, env, seed + index) for index in range(episodes)])


def play(policy: GymPolicy, env: gymnasium.Env[Any, Any], seed: int) -> Episode:
    observation, info = env.reset(seed=seed)
    total_reward, terminated, truncated = 0.0, False, False
    while not (terminated or truncated):
        observation, reward, terminated, truncated, info = env.step(policy(observation))
        total_reward += float(reward)
    if not np.isfinite(total_reward):
        raise RunError("The environment gave a reward that is not a finite number.")
    success = info.get("is_success", info.get("success"))
    return Episode(total_reward, None if success is None else bool(success))


def summarize(env_id: str, episodes: Sequence[Episode]) -> GymEvaluation:
    returns = np.array([episode.total_reward for episode in episodes])
    judged = any(episode.success is not None for episode in episodes)
    success_rate = sum(bool(episode.success) for episode in episodes) / len(episodes) if judged else None
    return GymEvaluation(env_id, len(episodes), float(returns.mean()), float(returns.std()), success_rate)
