import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robot_td3.safety.envelope import Envelope
from robot_td3.safety.layout import Estimate
from tests.safety.rigs import GANTRY, PENDULUM, TICK, estimate, settings_for

# Velocity lag, a tick, the delay, and half the 4 ticks that the slew limit takes to reverse the motor.
REACTION_S = (0.5 + 1 + 2 + 2) * TICK
WEAKEST_BRAKING = 16 * 0.5


def envelope(layout=PENDULUM, **changes):
    return Envelope(settings_for(layout, **changes), layout)


@pytest.mark.parametrize("side", [1, -1])
def test_the_predicted_stop_is_reaction_distance_plus_braking_distance(side):
    overshoot = envelope().overshoot(estimate(PENDULUM, {"arm": side * 1.0}, {"arm": side * 4.0}))[0]
    assert overshoot[1] == pytest.approx(1 + 4 * REACTION_S + 4**2 / (2 * WEAKEST_BRAKING) - 2.5)
    assert overshoot[[0, 2, 3]].tolist() == [-math.inf] * 3


@pytest.mark.parametrize("side", [1, -1])
def test_a_joint_past_its_fence_counts_even_while_it_returns(side):
    overshoot = envelope().overshoot(estimate(PENDULUM, {"arm": side * 2.75}, {"arm": -side * 2.0}))
    assert overshoot[0, 1] == 0.25


def test_an_old_reading_adds_its_age_to_the_reaction():
    fresh, old = (
        envelope().overshoot(estimate(PENDULUM, {}, {"arm": 4.0}, age_s))[0, 1] for age_s in (0, 0.25)
    )
    assert old - fresh == pytest.approx(1.0)


def test_a_swinging_load_is_followed_by_its_common_centre():
    swinging = envelope(sensors={"arm": {"swing": {"pole": 0.25}}})
    state = estimate(PENDULUM, {"arm": 1.0, "pole": 0.7}, {"arm": 1.0, "pole": 16.0})
    position, speed = 1 + 0.25 * math.sin(0.7), 1 + 0.25 * 16 * math.cos(0.7 - 16 * TICK / 2)
    expected = position + speed * REACTION_S + speed**2 / (2 * WEAKEST_BRAKING) - 2.5
    assert swinging.overshoot(state)[0, 1] == pytest.approx(expected)


def test_each_kind_of_joint_has_its_own_reaction_and_strength():
    limits = {"min": -9.0, "max": 9.0, "margin": 1.0, "braking": 10.0}
    gantry = envelope(GANTRY, sensors={"wheel": limits, "load": limits})
    overshoot = gantry.overshoot(
        estimate(GANTRY, {"wrist": 1.0}, dict.fromkeys(["wrist", "cart", "wheel", "load"], 2.0))
    )
    stops = {  # A goal needs no reversing; a joint with no motor gets the slowest and the weakest one's.
        "wrist": 1 + 2 * 1.5 * TICK + 2 / (40 * 0.25) - 2.25,
        "cart": 2 * (1.5 + 1) * TICK + 2 / (8 * 0.5) - 0.875,
        "wheel": 2 * (1.5 + 4) * TICK + 2 / (10 * 0.8) - 8,
        "load": 2 * (1.5 + 8) * TICK + 2 / (10 * 0.25) - 8,
    }
    assert overshoot[0].tolist() == pytest.approx(list(stops.values()))


def test_the_policy_may_have_a_joint_only_well_inside_its_fence():
    wide = envelope(hysteresis=2.0)
    inside = [wide.inside(estimate(PENDULUM, {"arm": at}))[0].tolist() for at in (1.5, 1.51)]
    assert inside == [[True] * 4, [True, False, True, True]]


@pytest.mark.parametrize(("hysteresis", "calm_speed"), [(2.0, 5.0), (6.0, 3.5)])
def test_a_calm_speed_is_below_the_fence_and_never_under_half_of_it(hysteresis, calm_speed):
    gantry = envelope(GANTRY, hysteresis=hysteresis)
    speeds = (-calm_speed, calm_speed + 0.01)
    assert [gantry.inside(estimate(GANTRY, {}, {"wheel": speed}))[0, 2] for speed in speeds] == [True, False]


def test_a_robot_at_rest_has_no_speed_and_no_age():
    rest = Estimate.at_rest(np.ones((2, 3)))
    assert rest.position.tolist() == [[1] * 3] * 2
    assert [rest.velocity.tolist(), rest.change.tolist()] == [[[0] * 3] * 2] * 2
    assert [rest.interval_s.tolist(), rest.age_s.tolist(), rest.tick_s.tolist()] == [[[0], [0]]] * 3


@given(st.floats(-3, 3), st.floats(0, 20), st.floats(0, 5))
def test_going_faster_is_never_safer(position, speed, more):
    slow, fast = (
        envelope().overshoot(estimate(PENDULUM, {"arm": position}, {"arm": v})) for v in (speed, speed + more)
    )
    assert fast[0, 1] >= slow[0, 1]
