import math
from dataclasses import replace

import numpy as np
import pytest

from robot_td3.safety.fallbacks import Lqr, Situation, Steer, zero
from robot_td3.safety.limits import Limiter
from robot_td3.safety.rest import RestDetector
from tests.safety.rigs import GANTRY, PENDULUM, TICK, channels, settings_for

SITUATION = Situation(
    position=channels(GANTRY, {"wrist": 1.0, "cart": 0.125, "wheel": -5.0}),
    velocity=channels(GANTRY, {"wrist": 3.0, "cart": 0.5, "wheel": 2.0}),
    sent=np.array([[1.0, 2.0, 1.25]]),
    anchor=channels(GANTRY, {"wrist": 0.75, "cart": 0.0625, "wheel": -5.125}),
)


def test_zero_sends_nothing():
    assert zero(SITUATION).tolist() == [[0, 0, 0]]


@pytest.mark.parametrize(
    ("goal", "commands"),
    [
        ("damping", [4 * -0.5, 0, 1.0]),
        ("hold", [4 * (3 * -0.0625 - 0.5), 3 * -0.125, 0.75]),
        ("home", [4 * (3 * 0.125 - 0.5), -0.5, 1.25 - 0.5 * TICK]),
    ],
)
def test_steering_brakes_a_force_sets_a_speed_and_moves_a_goal(goal, commands):
    settings = settings_for(GANTRY, sensors={"cart": {"home": 0.25}})
    assert Steer(settings, GANTRY, goal)(SITUATION).tolist() == [commands]


def test_steering_goes_the_short_way_round_only_on_joints_that_turn_freely():
    far = replace(SITUATION, position=channels(GANTRY, {"cart": -6.25, "wheel": 2 * math.tau + 0.125}))
    commands = Steer(settings_for(GANTRY), GANTRY, "home")(far)
    assert commands[0, :2].tolist() == pytest.approx([4 * (0.5 - 0.5), 3 * -0.125])


def test_lqr_goes_the_short_way_round_only_on_joints_that_turn_freely():
    gain = np.zeros((3, 11))
    gain[0, :4], gain[1, 4:8], gain[2, 8:] = [1, 10, 100, 1000], [1, 2, 3, 4], [5, 6, 7]
    target, command = np.array([-4.0, -4.0, 0.5, -4.0]), np.array([0.5, 0.25, 1.0])
    commands = Lqr(settings_for(GANTRY), GANTRY, gain, target, command)(SITUATION)
    position_term = 5 + 10 * 4.125 + 100 * (math.tau - 5.5) + 1000 * 4
    expected = [0.5 - position_term, 0.25 - (3 + 1 + 6), 1 - (5 * 0.5 + 6 * 1.75 + 7 * 0.25)]
    assert commands[0].tolist() == pytest.approx(expected)


def test_a_goal_is_clipped_to_its_fence_and_other_commands_to_their_range():
    limiter = Limiter(settings_for(GANTRY), GANTRY)
    assert limiter.clip(np.array([[99.0] * 3, [-99.0] * 3])).tolist() == [[10, 6, 2], [-10, -6, -1.25]]
    lower = Limiter(settings_for(GANTRY, sensors={"wrist": {"min": -9.0, "max": 1.0}}), GANTRY)
    assert lower.clip(np.array([[99.0] * 3, [-99.0] * 3]))[:, 2].tolist() == [0.75, -2]


def test_a_command_changes_no_faster_than_its_slew_limit():
    slewed = Limiter(settings_for(GANTRY), GANTRY).slew(np.array([[99, -99, 1.0625]]), np.ones((1, 3)))
    assert slewed.tolist() == [[11, -0.5, 1.0625]]


def test_neutral_commands_keep_a_goal_where_its_joint_is():
    assert Limiter(settings_for(GANTRY), GANTRY).neutral(SITUATION.position).tolist() == [[0, 0, 1.0]]


def test_rest_needs_every_position_in_its_band_for_the_whole_time():
    settings = settings_for(PENDULUM, rest_s=4 * TICK, sensors={"pole": {"rest_band": 0.5}})
    rest = RestDetector(settings, PENDULUM, 2, share=0.5)
    seen = []
    for tick in range(7):  # The first robot swings just within its band, the second just beyond it.
        swing = np.array([[0.25, 0, 99, 0], [0.26, 0, 0, 0]]) * (tick % 2) + 1
        seen.append(rest.update(swing, TICK).tolist())
    assert seen == [[False, False]] * 4 + [[True, False]] * 3
    assert rest.centre[0, :2].tolist() == [1.125, 1.0]
    rest.restart(np.array([True, False]))
    assert [rest.update(swing, TICK)[0] for _ in range(5)] == [False] * 4 + [True]


@pytest.mark.parametrize("step", [0.02, -0.02])
def test_a_slow_drift_is_not_rest(step):
    rest = RestDetector(settings_for(PENDULUM, rest_s=4 * TICK), PENDULUM, 1, share=1.0)
    assert not any(rest.update(np.full((1, 4), step * tick), TICK)[0] for tick in range(20))
