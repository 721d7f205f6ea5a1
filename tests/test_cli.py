import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from robot_td3.cli.main import main
from robot_td3.files import to_json
from tests.robots import COMMAND, SAMPLES, TRAINED, constant_policy, saved

LOG = SAMPLES / "log-1.mcap"
UNSTABLE = ["--set", "sim.joints.arm.viscous=500"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main([str(word) for word in words]), *capsys.readouterr())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["train", "furuta", "--out", "o", "--set", "sim.delay_s=[1, 0]"], "furuta.toml: sim.delay_s"),
        (["train", "nothing.toml", "--out", "o"], "nothing.toml: no such config"),
        (["train", "furuta", "--out", "o", "--steps", "0"], "train.steps"),
        (["train", "gym:Nothing-v0", "--out", "o"], "Nothing"),
        (["emulate", "furuta", "--baud", "0"], "baud"),
        (["deploy", LOG, "--port", "p", "--yes"], "not a robot-td3 policy"),
        (["deploy", TRAINED, "--port", "gone", "--yes"], "gone: no such port"),
        (["deploy", TRAINED, "--port", LOG, "--yes"], "cannot open it as a serial port"),
        (["deploy", TRAINED, "--port", "loop://", "--yes"], "a port is a device's path"),
        (["deploy", TRAINED, "--port", "socket://127.0.0.1:x"], "a port is a device's path"),
        (["deploy", TRAINED, "--port", "p", "--seconds", "nan"], "--seconds nan"),
        (["deploy", TRAINED, "--port", "p", "--set", "sensors.arm.max=3"], "can only tighten"),
        (["deploy", TRAINED, "--port", "p", "--rig", "gone.toml"], "gone.toml: cannot read the rig file"),
        (["eval", TRAINED, *UNSTABLE], "became unstable"),
        (["eval", TRAINED, *UNSTABLE, "--set", "safety.fallback.kind=lqr"], "became unstable"),
        (["eval", TRAINED, "--episodes", "0"], "--episodes 0"),
        (["eval", TRAINED, "--port", "p", "--compare"], "--compare does not go with --port"),
        (["eval", TRAINED, "--port", "p", "--faults"], "--faults does not go with --port"),
        (["eval", TRAINED, "--env", "Pendulum-v1"], "--env does not go with"),
        (["eval", TRAINED, "--log", LOG], "cannot create the log"),
        (["eval", TRAINED, "--port", "p", "--engine", "mujoco"], "--engine does not go with --port"),
        (["eval", TRAINED, "--sweep", "--compare"], "--compare does not go with --sweep"),
        (["import", TRAINED, "furuta", "--out", "p"], "not a Stable-Baselines3 model"),
        (["export", LOG, "--out", "p.onnx"], "not a robot-td3 policy"),
        (["export", TRAINED, "--out", LOG], "it exists already"),
        (["replay", TRAINED], "not a robot-td3 log"),
    ],
)
def test_bad_input_gets_one_message_and_status_2_and_leaves_nothing(run, tmp_path, words, cause):
    status, out, error = run(*words, "--json")
    assert (status, out, error.count("\n"), list(tmp_path.iterdir())) == (2, "", 1, [])
    assert cause in error


def test_an_emulator_whose_physics_blows_up_says_so():
    done = subprocess.run([*COMMAND, "emulate", "furuta", *UNSTABLE], capture_output=True, text=True)
    assert (done.returncode, "became unstable" in done.stderr, "Traceback" in done.stderr) == (2, True, False)


def test_json_is_all_that_is_on_standard_output():
    output = subprocess.check_output([*COMMAND, "eval", TRAINED, "--episodes", "2", "--compare", "--json"])
    result = json.loads(output)
    assert (result["episodes"], result["success_rate"], result["violations"]) == (2, 1, 0)
    assert result["mean_return"] > 100 < result["clip_only"]["mean_return"]


def test_json_keeps_the_types_of_its_values(run):
    replayed = json.loads(run("replay", LOG, "--json")[1])
    assert (replayed["complete"], type(replayed["mismatches"])) == (True, int)
    assert to_json([np.bool_(True), np.int64(3), np.nan, Path("a")]) == b'[true,3,null,"a"]'


def test_eval_prints_a_table_and_its_log_replays(run):
    status, out, _ = run("eval", TRAINED, "--episodes", 2, "--log", "e.mcap")
    assert status == 0
    assert "100.0% (34.2% to 100.0%)" in out
    assert run("replay", "e.mcap")[:2] == (0, "800 ticks and 0 of stopping: 0 mismatches.\n")


def test_replay_says_where_another_policy_differs(run, tmp_path):
    status, out, _ = run("replay", LOG, "--policy", saved(constant_policy(), tmp_path))
    assert status == 0
    assert "First at tick 0: " in out


@pytest.mark.parametrize("config", ["furuta", "gym:Pendulum-v1"])
def test_what_train_writes_eval_runs_and_train_never_overwrites(run, config):
    status, out, _ = run("train", config, "--out", "o", "--steps", 300, "--json")
    trained = json.loads(out)
    assert (status, trained["policy"]) == (0, "o/policy.safetensors")
    assert trained.keys() >= {"wall_s", "env_steps", "updates", "success_rate"}
    assert json.loads(run("eval", trained["policy"], "--episodes", 2, "--json")[1])["episodes"] == 2
    assert run("train", config, "--out", "o")[0] == run("demo", "--out", "o")[0] == 2


@pytest.mark.parametrize(
    ("words", "missing", "extra"),
    [(["train", "furuta", "--out", "o"], "pybullet", "train"), (["emulate", "furuta"], "pybullet", "sim")],
)
def test_a_command_that_lacks_its_extra_names_it(tmp_path, words, missing, extra):
    code = (
        f"import sys; sys.modules[{missing!r}] = None; from robot_td3.cli.main import main; sys.exit(main())"
    )
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f"robot-td3[{extra}]" in done.stderr
