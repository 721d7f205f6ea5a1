"""The stored formats: samples written by format 1 stay readable, and damage is named."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from robot_td3.errors import InputError
from robot_td3.gym_policy import GymPolicy
from robot_td3.training.checkpoint import Checkpoint
from robot_td3.training.gym_evaluation import evaluate_gym
from robot_td3.training.gym_problem import train_gym
from tests.robots import TRAINED
from tests.training.toy import AIM, SMALL

SAMPLES = Path(__file__).with_name("samples")
CHECKPOINT, POLICY = SAMPLES / "checkpoint-1.safetensors", SAMPLES / "gym-policy-1.safetensors"


def test_the_sample_policy_still_aims():
    np.testing.assert_allclose(GymPolicy.read(POLICY)([0.25, 0.75]), [1.5, -4.0], rtol=0.15)


def test_the_sample_checkpoint_still_resumes(tmp_path):
    shutil.copy(CHECKPOINT, tmp_path / "checkpoint.safetensors")
    result = train_gym(AIM, tmp_path, overrides=[*SMALL, "train.steps=3200"], resume=True, progress=False)
    assert (result.env_steps, result.updates) == (3200, 1536)
    assert result.mean_return > -0.12


@given(st.integers(0, CHECKPOINT.stat().st_size - 1), st.integers(0, 7), st.booleans())
def test_a_damaged_checkpoint_is_refused_or_unharmed(tmp_path_factory, position, bit, cut):
    data = bytearray(CHECKPOINT.read_bytes())
    data[position] ^= 1 << bit
    path = tmp_path_factory.getbasetemp() / "damaged.safetensors"
    path.write_bytes(data[:position] if cut else data)
    try:
        checksum = Checkpoint.read(path).checksum()
    except InputError:
        return
    assert checksum == Checkpoint.read(CHECKPOINT).checksum()  # Padding in the header can change harmlessly.


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    envelope = {"robot_td3_checkpoint": json.dumps({"format": 2})}
    safetensors.numpy.save_file({"x": np.ones(1)}, path := tmp_path / "later.safetensors", envelope)
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        Checkpoint.read(path)


@pytest.mark.parametrize("part", ["counters", "settings", "critic1.target", "buffer.newer"])
def test_an_incomplete_checkpoint_is_refused(tmp_path, part):
    whole = Checkpoint.read(CHECKPOINT)
    header, tensors = (
        {k: v for k, v in table.items() if k != part} for table in (whole.header, whole.tensors)
    )
    Checkpoint(header, tensors).write(tmp_path / "checkpoint.safetensors")
    with pytest.raises(InputError, match="incomplete"):
        train_gym(AIM, tmp_path, overrides=SMALL, resume=True, progress=False)


def test_a_policy_cannot_have_a_module_imported():
    with pytest.raises(InputError, match=r"never runs code.*--env"):
        evaluate_gym(POLICY, episodes=1, seed=0)


def test_other_files_are_not_taken_for_a_gym_policy():
    with pytest.raises(InputError, match="not the policy of a Gymnasium env"):
        GymPolicy.read(TRAINED)
    with pytest.raises(InputError, match="not a robot-td3 policy"):
        GymPolicy.read(CHECKPOINT)


def test_a_policy_is_refused_on_an_env_of_another_shape():
    with pytest.raises(InputError, match=r"shapes.*Pendulum-v1"):
        evaluate_gym(POLICY, env_id="Pendulum-v1", episodes=1, seed=0)
