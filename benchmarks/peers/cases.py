"""What is measured: the envs, and the settings that each learner may try on them."""

from dataclasses import dataclass, field
from typing import Any

from robot_td3.config import load_config
from robot_td3.train_settings import PRESETS

FURUTA = "furuta"
PENDULUM = "Pendulum-v1"
CHEETAH = "pybullet_envs_gymnasium:HalfCheetahBulletEnv-v0"

Table = dict[str, Any]
"""A `[train]` table. Each peer takes from it whatever it has a setting for."""


@dataclass(frozen=True)
class Trial:
    """One training run, in a process of its own."""

    learner: str
    env: str
    table: Table | None = field(hash=False)
    """None asks for the learner's own defaults."""
    seed: int
    seconds: float
    """How long a rate is measured, or when a search for a policy is given up."""
    until_policy: bool


def our_table(env: str) -> Table:
    """What `robot-td3 train` uses when given no settings."""
    if env == FURUTA:
        return load_config(FURUTA).train.model_dump(mode="json", exclude_unset=True)
    return {"preset": "fast", **PRESETS["fast"]}


# Found for the peers on a Furuta pendulum, apart from our own tuning.
_SMALL_NETWORKS: Table = {
    "preset": "paper",
    "envs": 32,
    "random_steps": 3_200,
    "updates_per_step": 0.25,
    "actor_layers": [64, 64],
    "critic_layers": [64, 64],
    "actor_learning_rate": 2e-3,
    "critic_learning_rate": 2e-3,
    "discount": 0.98,
    "tau": 0.02,
    "n_step": 3,
    "exploration_noise": 0.3,
    "target_noise": 0.1,
    "target_noise_clip": 0.3,
}


def peer_tables(env: str) -> dict[str, Table | None]:
    return {"our settings": our_table(env), "small networks": _SMALL_NETWORKS, "its defaults": None}


def _equal_work(width: int, batch_size: int) -> Table:
    """TD3 as published, with one update for each step."""
    layers = [width, width]
    sizes = {"actor_layers": layers, "critic_layers": layers, "batch_size": batch_size}
    return {"preset": "paper", "random_steps": 512, "round_steps": 128, **sizes}


TIME_TO_POLICY = {"furuta": FURUTA, "pendulum": PENDULUM}
GIVE_UP_S = {FURUTA: 60.0, PENDULUM: 10.0}
EQUAL_WORK = {
    "pendulum_64": (PENDULUM, _equal_work(64, 128)),
    "pendulum_256": (PENDULUM, _equal_work(256, 256)),
    "half_cheetah_256": (CHEETAH, _equal_work(256, 256)),
}
ENV_COUNTS = {"ours": (16,), "sbx": (16, 64), "sb3": (16,), "rltools": (1,)}
"""For equal work, each learner gets its best. RLtools steps Python envs one by one however many it has."""
