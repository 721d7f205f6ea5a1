"""Bad input gets one clear message, and costs the user nothing."""

from contextlib import closing

import pytest

from robot_td3.errors import InputError
from robot_td3.training.gym_problem import train_gym
from robot_td3.training.run_folder import RunFolder
from tests.training.toy import AIM, SMALL


def train(out, *overrides, env_id=AIM, **arguments):
    return train_gym(
        env_id, out, overrides=[*SMALL, "train.steps=256", *overrides], progress=False, **arguments
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.batchsize=3", "did you mean batch_size"),
        ("train.discount=1", "discount: Input should be less than 1"),
        ("train.tau=nan", "tau: Input should be a finite number"),
        ("train.preset=best", "preset: Input should be"),
        ("train.buffer_steps=8", "at least batch_size"),
        ("train.critic_layers=[4096,4096,4096]", "the limit is 50,000,000"),
        ("train.actor_layers=[0]", "actor_layers.0"),
        ("sim.delay_s=0", r"only train\.\* settings"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, override)
    assert train(tmp_path).env_steps == 256


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("Pendulom-v1", "Did you mean: `Pendulum`"),
        ("no_such_module:Thing-v0", "cannot import no_such_module"),
        ("CartPole-v1", "continuous actions"),
        ("", "Malformed"),
    ],
)
def test_an_unusable_env_is_named(tmp_path, env_id, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "out", env_id=env_id)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"seed": -1}, "negative"), ({"device": "tpu"}, "cpu, cuda"), ({"device": "cuda:9"}, "no such GPU")],
)
def test_a_bad_option_is_named(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        train(tmp_path, **arguments)


def test_batches_too_large_for_memory_are_refused_at_once(tmp_path):
    with pytest.raises(InputError, match=r"train\.round_steps: this needs \d+ GiB"):
        train(tmp_path, "train.batch_size=65536", "train.round_steps=100000", "train.updates_per_step=100")


@pytest.mark.parametrize(
    ("overrides", "arguments", "message"),
    [
        ((), {}, "Add --resume"),
        (("train.n_step=4",), {"resume": True}, "began with train.n_step=1"),
        ((), {"resume": True, "env_id": "Fall-v0"}, "another task"),
    ],
)
def test_an_earlier_run_is_never_harmed(tmp_path, overrides, arguments, message):
    train(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        train(tmp_path, *overrides, **arguments)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("resume", [False, True])
def test_a_lone_policy_is_never_overwritten(tmp_path, resume):
    (tmp_path / "policy.safetensors").write_text("precious")
    with pytest.raises(InputError, match="no checkpoint"):
        train(tmp_path, resume=resume)
    assert (tmp_path / "policy.safetensors").read_text() == "precious"


def test_two_runs_cannot_share_a_folder(tmp_path):
    with closing(RunFolder(tmp_path, resume=False)), pytest.raises(InputError, match="another run"):
        train(tmp_path)


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write to this folder"):
        train(tmp_path / "file")
