"""Envs small enough to learn in a fraction of a second. Importing this module registers them."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from robot_td3.settings import with_overrides
from robot_td3.train_settings import GymSettings
from robot_td3.training.gym_problem import GymProblem

LOW, HIGH = np.float32([1.0, -10.0]), np.float32([3.0, -2.0])
EPISODE_STEPS = 5
AIM = "tests.training.toy:Aim-v0"
SMALL = [
    f"train.{setting}"
    for setting in (
        "preset=paper",
        "steps=1024",
        "envs=4",
        "processes=1",
        "random_steps=128",
        "round_steps=64",
        "updates_per_step=0.5",
        "batch_size=32",
        "actor_layers=[16]",
        "critic_layers=[32,32]",
        "actor_learning_rate=3e-3",
        "critic_learning_rate=5e-3",
        "discount=0.5",
        "exploration_noise=0.3",
        "validate_every_steps=256",
    )
]


class Aim(gymnasium.Env):
    """The observation says what share of each joint's own range to command. The best return is 0."""

    observation_space = Box(0.0, 1.0, (2,), np.float32)
    action_space = Box(LOW, HIGH)
    steps_taken = 0
    """By every instance together, so it can serve as a clock."""

    def __init__(self, terminal_step=None, bad_reward_step=None):
        self._terminal_step, self._bad_reward_step = terminal_step, bad_reward_step

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._step = 0
        return self._draw()

    def step(self, action):
        assert self.action_space.contains(action)
        Aim.steps_taken += 1
        self._step += 1
        reward = -float((((action - LOW) / (HIGH - LOW) - self._goal) ** 2).sum())
        observation, info = self._draw()
        reward = np.nan if self._step == self._bad_reward_step else reward
        return observation, reward, self._step == self._terminal_step, False, info

    def _draw(self):
        self._goal = self.np_random.uniform(0.1, 0.9, 2).astype(np.float32)
        return self._goal, {}


for name, kwargs in {"Aim": {}, "Fall": {"terminal_step": 3}, "Broken": {"bad_reward_step": 2}}.items():
    gymnasium.register(f"{name}-v0", "tests.training.toy:Aim", max_episode_steps=EPISODE_STEPS, kwargs=kwargs)


def toy_problem(*overrides, env_id=AIM):
    table = with_overrides({}, [*SMALL, *(f"train.{override}" for override in overrides)])["train"]
    return GymProblem.find(env_id, GymSettings.model_validate(table))
