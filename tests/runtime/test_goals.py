"""Goals and the user's own quantities, from training's envs to a port and back from the log."""

from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from robot_td3.actor import Actor, Form
from robot_td3.episodes.reader import read_log
from robot_td3.episodes.replay import replay
from robot_td3.errors import InputError
from robot_td3.evaluation.evaluate import evaluate
from robot_td3.evaluation.preparation import load_setup
from robot_td3.evaluation.rollout import SimulatedRobots
from robot_td3.evaluation.trials import evaluate_on_port
from robot_td3.evaluation.watch import record
from robot_td3.init import init
from robot_td3.policy import Policy, load_policy
from robot_td3.runtime.deploy import deploy
from robot_td3.runtime.session import PortOptions
from robot_td3.safety.faults import Fault
from tests.robots import ARM_URDF, TRAINED, Script, constant_policy, saved

POSE_GOAL = [
    "task.goal={pose={pan=[-0.4, 0.4], lift=[-0.1, 0.1]}}",
    "task.observe=[{term='position', of='goal'}, {term='error', of='goal'}]",
    "task.success=[{of='goal', tolerance=0.04}]",
    "task.episode_s=2",
]
HEIGHT = "import numpy as np\ndef height(state):\n    return -0.129 * np.cos(state.position['pole'])\n"
BY_HEIGHT = [
    "task.quantities=['height']",
    "task.observe=[{term='position', of='height', unit=0.1}]",
    "task.reward=[{term='near', of='height', target=0.129, width=0.258}]",
    "task.success=[{of='height', target=-0.129, tolerance=0.001}]",
    *("task.episode_s=0.4", "task.success_s=0.2", "sim.joints.pole.start=0"),
]


@pytest.fixture
def arm(tmp_path):
    (tmp_path / "arm.urdf").write_text(ARM_URDF)
    return init(tmp_path / "arm.urdf", tmp_path / "arm.toml").config


@pytest.fixture
def follower(arm, tmp_path):
    """Sends each joint straight to its goal."""
    setup = load_setup(arm, POSE_GOAL)
    weights = np.vstack([np.diag(1 / setup.scale(np.ones(2))[0]), np.zeros((2, 2))])
    return saved(
        Policy(setup, Actor([weights], [[0, 0]], np.zeros(4), np.ones(4), Form(squash=False))), tmp_path
    )


def options(folder, operator=None):
    return PortOptions(log=folder / "log.mcap", yes=True, operator=operator or Script())


def test_each_episode_has_a_goal_of_its_own_that_must_be_reached(follower, arm, tmp_path):
    assert evaluate(follower, episodes=8, log=tmp_path / "log.mcap").success_rate == 1
    assert len(np.unique(read_log(tmp_path / "log.mcap").group("goal"), axis=0)) == 8
    assert replay(tmp_path / "log.mcap").mismatches == 0
    assert evaluate(saved(constant_policy(0, POSE_GOAL, arm), tmp_path), episodes=8).success_rate == 0


def test_goals_follow_one_another_on_a_port_and_replay(follower, emulated, tmp_path):
    port = emulated(load_policy(follower).config).open()
    result = deploy(follower, port, seconds=5, goals=[(0.3, 0.1), (-0.2, 0)], options=options(tmp_path))
    log = read_log(result.log)
    assert (result.success, result.trips, replay(result.log).mismatches) == (True, [], 0)
    assert log["goal_pan"][[0, 99, 100, -1]].tolist() == [0.3, 0.3, -0.2, -0.2]
    assert log["reading_pan"][np.isfinite(log["reading_pan"])][[95, -1]] == pytest.approx(
        [0.3, -0.2], abs=0.02
    )


def test_python_sets_a_goal_while_deployed_but_not_one_beyond_training(follower, emulated, tmp_path):
    def aim(operator, text):
        if "The policy drives" in text:
            operator.aim(0.25, 0.05)
            with pytest.raises(InputError, match=r"trained for pan from -0\.4 to 0\.4, lift from"):
                operator.aim(0.5, 0.0)

    port = emulated(load_policy(follower).config).open()
    result = deploy(follower, port, seconds=2, options=options(tmp_path, Script(on_tell=aim)))
    assert result.success
    assert read_log(result.log).group("goal")[[0, 1, -1]].tolist() == [[0, 0], [0.25, 0.05], [0.25, 0.05]]


@pytest.mark.parametrize("goal", [(0.1,), (0.1, 0, 0), (np.nan, 0), (0, -0.11)])
def test_a_bad_goal_is_refused_before_the_port_opens(follower, goal):
    with pytest.raises(InputError, match="this policy was trained for"):
        deploy(follower, "no-port", goals=[goal])
    with pytest.raises(InputError, match="has no goal to set"):
        deploy(TRAINED, "no-port", goals=[goal])


def test_trials_on_a_port_draw_their_goals(follower, emulated, tmp_path):
    port = emulated(load_policy(follower).config).open()
    trials = evaluate_on_port(follower, port, episodes=3, options=options(tmp_path))
    assert (trials.evaluation.success_rate, trials.error) == (1, None)
    assert len(np.unique(read_log(trials.log)["goal_pan"])) == 3


def test_an_arm_that_holds_after_a_stop_does_not_sink(arm):
    with closing(SimulatedRobots(load_setup(arm), 1)) as robots:
        robots.reset([0], [0])
        start = robots.simulator.state[0, 1, 0]
        for _ in range(100):
            robots.advance(robots.pipeline.decide(np.zeros((1, 2)), Fault.STOP_REQUESTED.value))
        assert 0.002 < abs(robots.simulator.state[0, 1, 0] - start) < 0.03


def test_a_gif_shows_the_robot_move_and_marks_its_goal(arm, tmp_path):
    policy = saved(constant_policy(0.9, ["task.episode_s=0.6"], arm), tmp_path)
    with Image.open(record(policy, tmp_path / "arm.gif")) as gif:
        first = np.asarray(gif.convert("RGB"), int)
        gif.seek(gif.n_frames - 1)
        assert (np.abs(np.asarray(gif.convert("RGB"), int) - first).max(axis=2) > 50).sum() > 300
    assert (first[..., 1] > first[..., [0, 2]].max(axis=2) + 40).sum() > 50


def test_a_user_s_quantity_is_observed_paid_and_judged_but_only_from_a_named_file(tmp_path, emulated):
    (plugin := tmp_path / "task.py").write_text(HEIGHT)
    policy = constant_policy(0, BY_HEIGHT, plugin=plugin)
    path = saved(policy, tmp_path)
    result = evaluate(path, episodes=1, plugin=plugin)
    assert (result.success_rate, result.mean_return) == (1, pytest.approx(20 * 0.5))
    deployed = deploy(
        path, emulated(policy.config).open(), seconds=1, plugin=plugin, options=options(tmp_path)
    )
    assert deployed.success
    assert read_log(deployed.log)["observation_0"][:20] == pytest.approx(-1.29, abs=1e-3)
    assert replay(deployed.log, plugin=plugin).mismatches == 0
    for opening in load_policy, lambda _: replay(deployed.log):
        with pytest.raises(InputError, match="Name its file with --plugin"):
            opening(path)


@pytest.mark.parametrize(
    "value", ["float('nan') * state.position['arm']", "[1, 2, 3]", "state.position['leg']"]
)
def test_a_quantity_that_fails_is_named(tmp_path, value):
    (plugin := tmp_path / "task.py").write_text(f"def height(state):\n    return {value}\n")
    with pytest.raises(InputError, match="height must give one finite number a robot"):
        constant_policy(0, BY_HEIGHT, plugin=plugin).to_bytes()


def test_a_quantity_that_fails_while_deployed_stops_the_robot(tmp_path, emulated):
    (plugin := tmp_path / "task.py").write_text(
        "def height(state):\n    assert abs(state.position['arm']) < 1\n    return 0\n"
    )
    policy = constant_policy(0.2, BY_HEIGHT, plugin=plugin)
    robot = emulated(policy.config)
    with pytest.raises(InputError, match="AssertionError"):
        deploy(saved(policy, tmp_path), robot.open(), seconds=5, plugin=plugin, options=options(tmp_path))
    assert robot.device.braking
    assert not robot.device.armed
