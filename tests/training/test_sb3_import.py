"""Imported actors against Stable-Baselines3's own `predict`."""

import base64
import io
import json
import pickle
import zipfile
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.wrappers import RescaleAction
from stable_baselines3 import DDPG, PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from robot_td3.errors import InputError
from robot_td3.evaluation.evaluate import evaluate
from robot_td3.policy import load_policy
from robot_td3.training.sb3_import import import_sb3

SMALL = {"net_arch": [16, 8]}


def train(folder, algorithm, *, normalize=None, rescale=False, policy_kwargs=SMALL, **options):
    """Returns a function from raw observations to actions within [-1, 1]."""
    env = gymnasium.make("robot_td3/Furuta-v0")
    env = RescaleAction(env, np.float32(-2), np.float32(6)) if rescale else env
    envs = DummyVecEnv([lambda: env])
    envs = envs if normalize is None else VecNormalize(envs, **normalize)
    brief = (
        {"n_steps": 32, "batch_size": 32} if algorithm is PPO else {"buffer_size": 99, "learning_starts": 28}
    )
    with closing(envs):
        model = algorithm("MlpPolicy", envs, policy_kwargs=dict(policy_kwargs), seed=0, **brief, **options)
        model.learn(32)
    with torch.no_grad():  # Large enough to reach every clip.
        for parameter in model.policy.parameters():
            parameter.normal_(0, 0.4)
    model.save(folder / "model.zip")
    if normalize is not None:
        envs.save(folder / "normalizer.pkl")

    def act(observations):
        seen = observations if normalize is None else envs.normalize_obs(observations)
        actions = model.predict(seen, deterministic=True)[0]
        return (actions - 2) / 4 if rescale else actions

    return act


def imported(folder, config="furuta", *, normalized=False):
    normalizer = folder / "normalizer.pkl" if normalized else None
    return import_sb3(folder / "model.zip", config, folder / "policy.safetensors", normalizer=normalizer)


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        (TD3, {}),
        (TD3, {"normalize": {"clip_obs": 2.0}, "rescale": True}),
        (DDPG, {"policy_kwargs": {"net_arch": [8], "activation_fn": torch.nn.ELU}}),
        (SAC, {"normalize": {"norm_obs": False}}),
        (SAC, {"use_sde": True}),
        (PPO, {"normalize": {}}),
        (PPO, {"rescale": True, "policy_kwargs": {"net_arch": {"pi": [8], "vf": [4]}}}),
        (PPO, {"use_sde": True, "policy_kwargs": SMALL | {"squash_output": True}}),
    ],
)
def test_an_imported_actor_acts_as_the_original(tmp_path, algorithm, options):
    act = train(tmp_path, algorithm, **options)
    policy = load_policy(imported(tmp_path, normalized="normalize" in options))
    shape = (300, policy.actor.observation_size)
    observations = np.random.default_rng(0).normal(0, 2, shape).astype(np.float32)
    assert np.ptp(act(observations)) > 0.1
    np.testing.assert_allclose(policy.actor(observations), act(observations), rtol=0, atol=1e-5)


@pytest.fixture
def folder(tmp_path):
    train(tmp_path, PPO, normalize={})
    return tmp_path


def test_an_imported_policy_runs_behind_the_supervisor(folder):
    result = evaluate(imported(folder, normalized=True), episodes=4, overrides=["task.episode_s=3"])
    assert result.violations == 0 < result.takeovers


@pytest.mark.parametrize("algorithm", [TD3, PPO])
def test_a_missing_or_a_needless_normalizer_is_refused(tmp_path, algorithm):
    train(tmp_path, algorithm, normalize={})
    with pytest.raises(InputError, match="Give that file with --normalizer"):
        imported(tmp_path)
    train(tmp_path, algorithm)
    with pytest.raises(InputError, match="Leave out --normalizer"):
        imported(tmp_path, normalized=True)


def test_another_robot_is_refused(folder):
    with pytest.raises(InputError, match="it has 9 observations and 1 actions, and pendulum has 6"):
        imported(folder, "pendulum", normalized=True)


def test_an_activation_that_we_lack_is_refused(tmp_path):
    train(tmp_path, PPO, policy_kwargs=SMALL | {"activation_fn": torch.nn.GELU})
    with pytest.raises(InputError, match="gelu"):
        imported(tmp_path)


class Toucher:
    """Creates a file if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("where", ["normalizer", "weights", "action_space"])
def test_no_pickle_runs_code(folder, where):
    toucher = Toucher(folder / "touched")
    with zipfile.ZipFile(folder / "model.zip") as archive:
        about, weights = json.loads(archive.read("data")), archive.read("policy.pth")
    if where == "normalizer":
        (folder / "normalizer.pkl").write_bytes(pickle.dumps(toucher))
    elif where == "weights":
        torch.save(toucher, buffer := io.BytesIO())
        weights = buffer.getvalue()
    else:
        about[where][":serialized:"] = base64.b64encode(pickle.dumps(toucher)).decode()
    with zipfile.ZipFile(folder / "model.zip", "w") as archive:
        archive.writestr("data", json.dumps(about))
        archive.writestr("policy.pth", weights)
    with pytest.raises(InputError, match="or a damaged one"):
        imported(folder, normalized=True)
    assert sorted(path.name for path in folder.iterdir()) == ["model.zip", "normalizer.pkl"]
