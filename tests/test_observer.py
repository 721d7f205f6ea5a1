import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_td3.config import load_config
from robot_td3.observer import Estimator, Observer, Reading
from robot_td3.referee import HardLimits, Referee

LAYOUT = load_config("furuta").layout
ONE = np.array([True])


def reading(time_s, values, device_s=None):
    return Reading(
        np.array([[time_s]]),
        np.array([[time_s if device_s is None else device_s]]),
        np.array([values], float),
    )


@given(st.floats(-20, 20), st.lists(st.tuples(st.floats(-0.004, 0.004), st.booleans()), max_size=12))
def test_a_steady_speed_is_exact_through_jitter_and_lost_readings(speed, ticks):
    estimator = Estimator(LAYOUT, 1)
    estimator.reset(ONE, reading(0, [0, 0]))
    for tick, (jitter_s, lost) in enumerate([(0, False), *ticks], 1):
        time_s = 0.02 * tick + jitter_s
        estimate = estimator.update(reading(time_s, [speed * time_s, math.nan if lost else 0]))
        assert [estimate.position[0, 0], estimate.velocity[0, 0]] == pytest.approx(
            [speed * time_s, speed], abs=1e-9
        )
        assert (estimate.age_s.item() > 0) == lost


@pytest.mark.parametrize("device_s", [0.02, 0.01, math.nan])
def test_a_reading_that_is_not_newer_is_not_used(device_s):
    estimator = Estimator(LAYOUT, 1)
    estimator.reset(ONE, reading(0, [0, 0]))
    estimator.update(reading(0.02, [0, 0]))
    estimate = estimator.update(reading(0.04, [1, 1], device_s))
    assert (estimate.position.tolist(), estimate.age_s.item()) == ([[0, 0]], 0.02)


def test_at_a_high_rate_one_count_is_no_large_speed():
    estimator = Estimator(load_config("furuta", ["rate_hz=1000"]).layout, 1)
    estimator.reset(ONE, reading(0, [0, 0]))
    assert estimator.update(reading(0.001, [0.003, 0])).velocity[0, 0] == pytest.approx(0.3)


def test_terms_come_in_their_order_with_the_newest_tick_first():
    terms = (
        "{term='angle', of='pole'}, {term='velocity', of='arm', unit=10, history=2}, "
        "{term='command', of='motor', unit=5, history=3}, {term='position', of='arm', unit=2}"
    )
    observer = Observer(load_config("furuta", [f"task.observe=[{terms}]"]), None, 1)
    observer.reset(ONE, reading(0, [0, 0]), np.array([[0.5]]))
    observer.update(reading(0.02, [0.1, 0]), np.array([[1.0]]))
    seen = observer.update(reading(0.04, [0.3, 1]), np.array([[2.0]]))
    assert seen[0].tolist() == pytest.approx([math.sin(1), math.cos(1), 1, 0.5, 0.4, 0.2, 0.1, 0.15])


def test_rewards_goals_and_margins_have_their_hand_worked_values():
    terms = (
        "{term='facing', of='pole', target=3.141592653589793}, {term='near', of='arm', width=2.0, weight=0.5}"
    )
    config = load_config(
        "furuta", [f"task.reward=[{terms}, {{term='smooth', of='motor'}}]", "task.takeover_reward=0.1"]
    )
    referee, position = Referee(config), np.array([[2, math.pi / 2]] * 2)
    sent = np.array([[3.0]] * 2)
    reward = referee.reward(position, 0 * position, 0 * position, sent, sent - 2, np.array([False, True]))
    assert reward.tolist() == pytest.approx([0.5 * 0.75 * 0.2, 0.5 * 0.75 * 0.2 * 0.1])
    poles = np.array([[0, -math.pi + 0.19], [0, 3 * math.pi], [0, math.pi + 0.21]])
    assert referee.on_target(poles).tolist() == [True, True, False]
    limits = HardLimits(config.safety, config.layout)
    assert limits.margin(np.array([-2.45, 99]), np.zeros(2)).tolist() == pytest.approx([-0.1, math.inf])
