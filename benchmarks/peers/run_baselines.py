"""A trial of Stable-Baselines3's TD3 or SAC, or of SBX's TD3, which has the same interface."""

import importlib
import math
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from benchmarks.peers.cases import FURUTA, Trial
from benchmarks.peers.watches import Watch
from robot_td3.arrays import Floats
from robot_td3.evaluation.preparation import load_setup
from robot_td3.train_settings import TrainSettings
from robot_td3.training.robot_problem import RobotProblem

_ALGORITHMS = {
    "sb3": ("stable_baselines3", "TD3"),
    "sb3_sac": ("stable_baselines3", "SAC"),
    "sbx": ("sbx", "TD3"),
}


def run(trial: Trial, watch: Watch) -> None:
    module, name = _ALGORITHMS[trial.learner]
    algorithm = getattr(importlib.import_module(module), name)
    settings = None if trial.table is None else TrainSettings.model_validate(trial.table)
    watch.start()
    count = settings.envs if settings else 1
    if trial.env == FURUTA:
        env = Batched(RobotProblem(load_setup(FURUTA)).make_envs(count), trial.seed)
    else:
        env = make_vec_env(trial.env, count, env_kwargs={"render_mode": None})
    if settings and settings.normalize_observations:
        env = VecNormalize(env, norm_reward=False)
    arguments = _arguments(trial.learner, settings, env.action_space.shape[0])
    model = algorithm("MlpPolicy", env, seed=trial.seed, device="cpu", **arguments)

    def act(observations: Floats) -> Floats:
        seen = env.normalize_obs(observations) if isinstance(env, VecNormalize) else observations
        return model.policy.scale_action(model.predict(seen.astype(np.float32), deterministic=True)[0])

    class Check(BaseCallback):
        def _on_step(self) -> bool:
            return not watch.done(self.num_timesteps, act)

    model.learn(10**7, Check())


def _arguments(learner: str, settings: TrainSettings | None, actions: int) -> dict[str, Any]:
    zero = np.zeros(actions)
    if settings is None:
        return {} if learner == "sb3_sac" else {"action_noise": NormalActionNoise(zero, zero + 0.1)}

    def learning_rate(remaining: float) -> float:
        steps = round((1 - remaining) * 10**7)
        return settings.critic_learning_rate * settings.remaining(settings.learning_rate_decay, steps)

    # Several updates a call matter to SBX, and its loop is compiled for a whole number of actor updates.
    ticks = max(1, settings.round_steps // settings.envs) if settings.updates_per_step < 1 else 1
    arguments = {
        "learning_rate": learning_rate if learner != "sbx" else settings.actor_learning_rate,
        "learning_starts": settings.random_steps,
        "batch_size": settings.batch_size,
        # SB3's TD3 moves its targets with the actor. The other two do so at every update.
        "tau": settings.tau / (1 if learner == "sb3" else settings.policy_delay),
        "gamma": settings.discount,
        "n_steps": settings.n_step,
        "train_freq": ticks,
        "gradient_steps": round(ticks * settings.envs * settings.updates_per_step),
        "policy_kwargs": {
            "net_arch": {"pi": list(settings.actor_layers), "qf": list(settings.critic_layers)}
        },
    }
    if learner == "sb3_sac":
        return arguments
    if learner == "sbx":
        arguments["qf_learning_rate"] = settings.critic_learning_rate
    deviation = zero + settings.exploration_noise
    if settings.exploration == "ou":
        fresh = math.sqrt(1 - (1 - settings.ou_theta) ** 2)
        noise = OrnsteinUhlenbeckActionNoise(zero, fresh * deviation, settings.ou_theta, dt=1.0)
    else:
        noise = NormalActionNoise(zero, deviation)
    return arguments | {
        "action_noise": noise,
        "policy_delay": settings.policy_delay,
        "target_policy_noise": settings.target_noise,
        "target_noise_clip": settings.target_noise_clip,
    }


class Batched(VecEnv):
    """Our batched simulator as an SB3 vector env, so that the peers step it as cheaply as we do."""

    def __init__(self, envs: VectorEnv[Any, Any, Any], seed: int) -> None:
        self._envs, self._seed = envs, seed
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Floats:
        return self._envs.reset(seed=self._seed)[0]

    def step_async(self, actions: Floats) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, ...]:
        observations, rewards, terminated, truncated, info = self._envs.step(self._actions)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for row in (terminated | truncated).nonzero()[0]:
            infos[row] = {
                "terminal_observation": info["final_obs"][row],
                "TimeLimit.truncated": truncated[row],
            }
        return observations, rewards, terminated | truncated, infos

    def close(self) -> None:
        self._envs.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._envs, attr_name)] * self.num_envs

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs

    def set_attr(self, *arguments: Any) -> None:
        raise NotImplementedError

    def env_method(self, *arguments: Any, **keywords: Any) -> list[Any]:
        raise NotImplementedError
