import copy
import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from robot_td3.errors import InputError
from robot_td3.policy import Policy, load_policy
from robot_td3.policy_file import MAX_POLICY_BYTES, PolicyFile
from tests.robots import TRAINED, constant_policy

DATA = TRAINED.read_bytes()


def test_a_policy_survives_saving_and_is_plain_safetensors(trained, tmp_path):
    trained.save(tmp_path / "copy")
    again, observations = (
        load_policy(tmp_path / "copy"),
        np.random.default_rng(0).normal(size=(9, trained.actor.observation_size)),
    )
    assert (again.config, again.to_bytes()) == (trained.config, trained.to_bytes())
    assert (again.propose(observations) == trained.propose(observations)).all()
    assert (
        safetensors.numpy.load_file(tmp_path / "copy")["actor.0.weight"] == trained.actor.weights[0]
    ).all()


def test_actions_are_scaled_to_an_uneven_range():
    policy = constant_policy(0.5, ["safety.commands.motor.min=-1", "safety.commands.motor.max=3"])
    assert policy.propose(np.zeros((1, policy.actor.observation_size))).item() == pytest.approx(2.0)


@given(st.integers(0, len(DATA) - 1), st.integers(1, 255), st.booleans())
def test_a_flipped_byte_or_a_cut_is_refused_or_changes_nothing(at, flip, cut):
    damaged = DATA[:at] if cut else DATA[:at] + bytes([DATA[at] ^ flip]) + DATA[at + 1 :]
    try:
        file = PolicyFile.from_bytes(damaged, "p")
    except InputError:
        return
    assert file.to_bytes() == DATA


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda header, tensors: tensors["actor.0.bias"].fill(1), "does not reproduce its sample commands"),
        (
            lambda header, tensors: tensors["actor.0.bias"].fill(np.nan),
            "does not reproduce its sample commands",
        ),
        (
            lambda header, tensors: header["config"].update(rate_hz=25),
            "does not reproduce its sample commands",
        ),
        (lambda header, tensors: tensors.pop("actor.1.weight"), "tensors do not fit"),
        (lambda header, tensors: header["config"]["task"]["observe"].pop(), "tensors do not fit"),
        (lambda header, tensors: header["config"].pop("safety"), "safety: this key is required"),
        (lambda header, tensors: header.update(kind="gym"), "can drive no robot"),
    ],
)
def test_a_policy_that_was_edited_and_given_a_new_checksum_is_still_refused(change, cause):
    file = copy.deepcopy(PolicyFile.from_bytes(DATA, "p"))
    change(file.header, file.tensors)
    with pytest.raises(InputError, match=cause):
        Policy.from_file(PolicyFile.from_bytes(file.to_bytes(), "p"), "p")


def test_a_later_format_asks_for_an_upgrade():
    data = safetensors.numpy.save({}, {"robot_td3": json.dumps({"format": 2})})
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        PolicyFile.from_bytes(data, "p")


def test_a_pickle_is_refused_and_never_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (tmp_path / "sprung", "w")

    (tmp_path / "p").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match="not a robot-td3 policy"):
        load_policy(tmp_path / "p")
    assert not (tmp_path / "sprung").exists()


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "p").open("wb") as file:
        file.truncate(MAX_POLICY_BYTES + 1)
    with pytest.raises(InputError, match="256 MiB at most"):
        load_policy(tmp_path / "p")
