"""What must hold for every bundled robot, in both engines."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from robot_td3.evaluation.evaluate import evaluate_hostile
from robot_td3.evaluation.preparation import load_setup
from robot_td3.registration import bundled_robots
from robot_td3.sim.simulator import Simulator

ENGINES = ["pybullet", "mujoco"]
pytestmark = pytest.mark.parametrize("robot", bundled_robots())
each_engine = pytest.mark.parametrize("engine", ENGINES)


def open_loop(robot, engine, seeds):
    """Positions through 0.3 s of strong commands, as (step, robot, joint). A seed fixes all that is drawn."""
    setup = load_setup(robot, [f"sim.engine={engine}"])
    config = setup.config
    actions = np.stack([np.random.default_rng(seed).uniform(-1, 1, (3, 1)) for seed in seeds], axis=1)
    with closing(Simulator(config.sim, config.urdf_text, len(seeds), config.period_s)) as simulator:
        for row, seed in enumerate(seeds):
            simulator.reset(row, seed, training=seed % 2 == 1)
        path = []
        for action in actions:
            simulator.send(setup.scale(action))
            path.append(simulator.advance(round(0.1 / simulator.step_s))[..., 0])
    return np.concatenate(path)


def test_the_engines_agree_in_open_loop(robot):
    bullet, mujoco = (open_loop(robot, engine, range(32)) for engine in ENGINES)
    assert np.ptp(bullet, axis=0).max() > 0.3
    assert np.abs(bullet - mujoco).max() < 0.002


@each_engine
def test_a_robot_moves_alike_alone_and_in_a_batch(robot, engine):
    np.testing.assert_allclose(
        open_loop(robot, engine, [5])[:, 0], open_loop(robot, engine, range(8))[:, 5], atol=1e-9
    )


@each_engine
@pytest.mark.filterwarnings("error")
def test_the_env_passes_gymnasium_s_checks(robot, engine):
    with closing(
        gymnasium.make(f"robot_td3/{robot.capitalize()}-v0", overrides=[f"sim.engine={engine}"])
    ) as env:
        check_env(env.unwrapped)


@each_engine
def test_no_scripted_attack_crosses_a_limit(robot, engine):
    setup = load_setup(robot, [f"sim.engine={engine}", "task.episode_s=4"])
    assert [result.violations for result in evaluate_hostile(setup, episodes=4).values()] == [0] * 5
