"""A trial of RLtools' TD3. It compiles C++ for each setting; that time is left out, and cached."""

import hashlib
from typing import Any

import gymnasium
import numpy as np
import rltools
from gymnasium.wrappers import RescaleAction

from benchmarks.peers.cases import FURUTA, Trial
from benchmarks.peers.watches import Watch
from robot_td3.arrays import Floats
from robot_td3.config import load_config
from robot_td3.train_settings import TrainSettings


def compile_for(trial: Trial) -> Any:
    def make_env() -> gymnasium.Env[Any, Any]:
        if trial.env == FURUTA:
            # RLtools ignores `truncated`, and counts the steps to this limit itself.
            config = load_config(FURUTA)
            ticks = round((config.task.training_episode_s or config.task.episode_s) * config.rate_hz)
            env = gymnasium.make("robot_td3/Furuta-v0", ticks, disable_env_checker=True, training=True)
        else:
            env = gymnasium.make(trial.env, disable_env_checker=True)
        env.reset(seed=trial.seed)
        unit = np.float32(1)
        return env if (env.action_space.high == unit).all() else RescaleAction(env, -unit, unit)

    parameters = {} if trial.table is None else _parameters(TrainSettings.model_validate(trial.table))
    name = hashlib.sha256(repr((trial.env, parameters)).encode()).hexdigest()[:12]
    return rltools.TD3(make_env, enable_evaluation=False, interface_name=name, STEP_LIMIT=10**6, **parameters)


def run(trial: Trial, watch: Watch) -> None:
    module = compile_for(trial)
    watch.start()
    state, steps = module.State(trial.seed), 0

    def act(observations: Floats) -> Floats:
        return np.array([state.action(row) for row in observations.astype(np.float32)]).clip(-1, 1)

    while not watch.done(steps, act):
        for _ in range(50):
            state.step()
        steps += 50


def _parameters(settings: TrainSettings) -> dict[str, Any]:
    every = round(1 / settings.updates_per_step)
    delayed = every * settings.policy_delay
    return {
        "GAMMA": settings.discount,
        "ACTOR_BATCH_SIZE": settings.batch_size,
        "CRITIC_BATCH_SIZE": settings.batch_size,
        "CRITIC_TRAINING_INTERVAL": every,
        "ACTOR_TRAINING_INTERVAL": delayed,
        "CRITIC_TARGET_UPDATE_INTERVAL": delayed,
        "ACTOR_TARGET_UPDATE_INTERVAL": delayed,
        "ACTOR_POLYAK": 1 - settings.tau,
        "CRITIC_POLYAK": 1 - settings.tau,
        "TARGET_NEXT_ACTION_NOISE_STD": settings.target_noise,
        "TARGET_NEXT_ACTION_NOISE_CLIP": settings.target_noise_clip,
        "N_WARMUP_STEPS": settings.random_steps,
        "ACTOR_HIDDEN_DIM": settings.actor_layers[0],
        "CRITIC_HIDDEN_DIM": settings.critic_layers[0],
        "EXPLORATION_NOISE": settings.exploration_noise,
        "OPTIMIZER_ALPHA": settings.critic_learning_rate,
    }
