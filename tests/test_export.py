"""Exported actors, run by ONNX Runtime."""

import os

import numpy as np
import onnx
import pytest

from robot_td3.actor import Actor, Form
from robot_td3.evaluation.preparation import load_setup
from robot_td3.export import export_onnx
from robot_td3.gym_policy import GymPolicy
from robot_td3.policy import Policy
from tests.robots import TRAINED, saved

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

GYM_POLICY = TRAINED.parent.parent / "training" / "samples" / "gym-policy-1.safetensors"


def exported(policy, folder, size):
    path = export_onnx(policy, folder / "new" / "actor.onnx")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    observations = np.random.default_rng(0).normal(size=(500, size)).astype(np.float32)
    return observations, session.run(["command"], {"observation": observations})[0], session.get_modelmeta()


def test_a_trained_actor_gives_the_same_commands_and_names_its_inputs(trained, tmp_path):
    observations, commands, about = exported(TRAINED, tmp_path, trained.actor.observation_size)
    assert np.ptp(commands) > 9
    np.testing.assert_allclose(commands / 5, trained.propose(observations) / 5, rtol=0, atol=1e-5)
    names = about.custom_metadata_map["observation"].split(", ")
    assert names[:5] == [
        "position(arm[t]) / 1.5",
        "sin(pole[t])",
        "cos(pole[t])",
        "velocity(arm[t]) / 8",
        "velocity(arm[t-1]) / 8",
    ]
    assert (len(names), about.custom_metadata_map["command"]) == (observations.shape[1], "motor in V")


@pytest.mark.parametrize(
    "form",
    [
        Form(),
        Form(hidden="elu", input_clip=0.5, output_clip=0.3),
        Form(hidden="tanh", output_clip=1, squash=False),
    ],
)
def test_normalization_and_an_uneven_range_are_inside(tmp_path, form):
    setup, normal = load_setup("furuta", ["safety.commands.motor.min=-3"]), np.random.default_rng(1).normal
    size = setup.observer(1).size
    weights, biases = [normal(0, 0.4, (size, 8)), normal(0, 0.4, (8, 1))], [normal(size=8), normal(size=1)]
    policy = Policy(setup, Actor(weights, biases, normal(size=size), 2 ** normal(size=size), form))
    observations, commands, _ = exported(saved(policy, tmp_path), tmp_path, size)
    assert np.ptp(commands) > 0.1
    np.testing.assert_allclose(commands, policy.propose(observations), rtol=0, atol=1e-5)


def test_a_gymnasium_env_s_actor_acts_within_the_env_s_bounds(tmp_path):
    policy = GymPolicy.read(GYM_POLICY)
    observations, actions, about = exported(GYM_POLICY, tmp_path, policy.actor.observation_size)
    low, high = policy.bounds.low, policy.bounds.high
    expected = low + (policy.actor(observations) + 1) / 2 * (high - low)
    np.testing.assert_allclose(actions, expected, rtol=0, atol=1e-5)
    assert about.custom_metadata_map["env_id"] == policy.env_id
