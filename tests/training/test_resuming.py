"""Checkpoints survive a kill at any moment, and hold the whole learner."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from robot_td3.errors import RunError
from robot_td3.training.checkpoint import Checkpoint
from robot_td3.training.metrics import Metrics
from tests.training import doomed

ROUND_STEPS = 64


def assert_same_learner(one, other):
    assert one.header["counters"] == other.header["counters"] | {"wall_s": one.header["counters"]["wall_s"]}
    assert one.tensors.keys() == other.tensors.keys()
    for name in one.tensors.keys() - {"buffer.older", "buffer.newer"}:
        np.testing.assert_array_equal(one.tensors[name], other.tensors[name], name)
    rows = [
        np.concatenate([each.tensors["buffer.older"], each.tensors["buffer.newer"]]) for each in (one, other)
    ]
    np.testing.assert_array_equal(*rows)


@pytest.mark.parametrize("seed", range(3))
def test_a_killed_run_resumes_whole(tmp_path, monkeypatch, seed):
    generator, out = np.random.default_rng(seed), tmp_path / "killed"
    command = [sys.executable, "-m", doomed.__name__, out]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as process:
        reached, moment = 0, generator.integers(600, 1500)
        while reached < moment:
            reached = int(process.stdout.readline())
        time.sleep(generator.uniform(0, 0.03))
        process.kill()
        reached = max([reached, *map(int, process.stdout)])
    left = Checkpoint.read(out / "checkpoint.safetensors")
    steps = left.header["counters"]["env_steps"]
    assert 0 <= reached - steps <= doomed.INTERVAL_STEPS

    # It is what a run that nobody killed held at the same step.
    write, undisturbed = Checkpoint.write, tmp_path / "undisturbed.safetensors"
    with monkeypatch.context() as patch:
        patch.setattr(
            Checkpoint,
            "write",
            lambda self, _: self.header["counters"]["env_steps"] == steps and write(self, undisturbed),
        )
        doomed.run(tmp_path / "twin", steps + ROUND_STEPS)
    assert_same_learner(left, Checkpoint.read(undisturbed))
    assert left.tensors["critic1.adam_square"].any()

    # Resuming loads all of it: a run stopped before its first round writes the same again.
    with monkeypatch.context() as patch:
        patch.setattr("robot_td3.training.run.Run.finished", True)
        doomed.run(out, steps + 512, resume=True)
    again = Checkpoint.read(out / "checkpoint.safetensors")
    again.header["counters"]["validated_at_steps"] = 0
    assert_same_learner(left, again)

    result = doomed.run(out, steps + 512, resume=True)
    assert (result.env_steps, result.updates) == (steps + 512, (steps + 512 - 128) / 2)


def test_a_failed_write_leaves_the_old_checkpoint(tmp_path, monkeypatch):
    def disk_full(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    Checkpoint({"age": "old"}, {"x": np.ones(3)}).write(path := tmp_path / "checkpoint.safetensors")
    monkeypatch.setattr(safetensors.numpy, "save_file", disk_full)
    with pytest.raises(RunError, match="No space left"):
        Checkpoint({"age": "new"}, {"x": np.zeros(3)}).write(path)
    assert Checkpoint.read(path).header == {"age": "old"}
    assert list(tmp_path.iterdir()) == [path]


def test_metrics_from_after_the_checkpoint_are_dropped(tmp_path):
    path = tmp_path / "metrics.jsonl"
    path.write_text('{"env_steps": 10}\n{"env_steps": 20}\n{"env_steps": 30}\n{"env_st')
    Metrics(path, 20).close()
    assert path.read_text() == '{"env_steps": 10}\n{"env_steps": 20}\n'
