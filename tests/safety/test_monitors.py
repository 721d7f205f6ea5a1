import math

import pytest

from robot_td3.safety.faults import Ending, Fault, Mode
from tests.safety.rigs import GANTRY, TICK, Rig


def wobble(number):
    """Readings that change at every tick, and go nowhere."""
    return {"arm": number % 2 / 1024, "pole": number % 2 / 1024}


@pytest.mark.parametrize(
    ("fine", "bad", "fault", "mode", "words"),
    [
        ({"arm": 2.5}, {"arm": 2.51}, Fault.FENCE, Mode.FALLBACK, "arm is heading past the point"),
        ({"heat": 70.0}, {"heat": 70.1}, Fault.TEMPERATURE, Mode.PARKING, "the temperature heat is outside"),
        ({"supply": 13.0}, {"supply": 13.1}, Fault.VOLTAGE, Mode.PARKING, "the voltage supply is outside"),
        ({"supply": -1.0}, {"supply": -1.1}, Fault.VOLTAGE, Mode.PARKING, "the voltage supply is outside"),
        ({"age_s": 0.05}, {"age_s": 0.051}, Fault.STALE, Mode.FALLBACK, "the readings are late"),
        ({"tick_s": 0.08}, {"tick_s": 0.081}, Fault.HOST_STALLED, Mode.STOPPED, "stalled or slept"),
    ],
)
def test_a_monitor_trips_just_past_its_threshold_and_says_why(fine, bad, fault, mode, words):
    rig = Rig(start={"arm": 2.0})
    assert (rig.tick(**fine).faults, rig.mode, rig.words) == (0, Mode.POLICY, [])
    assert (rig.tick(**bad).faults, rig.mode) == (fault, mode)
    assert [words in text for text in rig.words] == [True]


@pytest.mark.parametrize("side", [1, -1])
def test_a_crossed_hard_limit_stops_the_robot(side):
    rig = Rig(start={"arm": side * 2.0})
    assert rig.tick(arm=side * 3.0).faults == Fault.FENCE
    assert (rig.tick(arm=side * 3.01).faults, rig.mode) == (Fault.FENCE | Fault.LIMIT, Mode.PARKING)
    assert "arm is past a hard limit" in rig.words


def test_speed_has_a_fence_and_a_hard_limit():
    rig = Rig(GANTRY)
    seen = [rig.tick(velocity={"wheel": speed}).faults for speed in (7, -7.01, 8, -8.01)]
    assert seen == [0, Fault.TOO_FAST, Fault.TOO_FAST, Fault.TOO_FAST | Fault.LIMIT]
    assert rig.words == ["wheel is close to its speed limit", "wheel is past a hard limit"]


def test_readings_that_stay_away_are_an_emergency():
    rig = Rig()
    assert rig.tick(age_s=0.09).faults == Fault.STALE
    assert (rig.tick(age_s=0.091).faults, rig.mode) == (Fault.STALE | Fault.LOST, Mode.STOPPED)
    assert len(rig.words) == 2


def test_a_state_that_is_not_a_number_is_never_taken_for_a_safe_one():
    rig = Rig().tick(arm=math.nan)
    assert (rig.mode, rig.sent) == (Mode.STOPPED, [0])
    assert "arm is past a hard limit" in rig.words


def test_a_jump_on_a_free_joint_parks_and_on_a_driven_one_is_an_emergency():
    assert Rig().tick(pole=-100 * TICK, arm=100 * TICK).faults == 0
    free, driven = Rig().tick(pole=-101 * TICK), Rig().tick(arm=101 * TICK)
    assert (free.faults, free.mode) == (Fault.JUMP, Mode.PARKING)
    assert (driven.faults, driven.mode) == (Fault.JUMP | Fault.BLIND, Mode.STOPPED)
    assert [text[:18] for text in driven.words] == ["arm jumped further", "the reading of arm"]


def test_a_jump_is_judged_over_the_time_that_it_took_and_at_least_a_tick():
    assert Rig().tick(pole=200 * TICK, interval_s=2 * TICK).faults == 0
    assert Rig().tick(pole=100 * TICK, interval_s=TICK / 2).faults == 0
    assert Rig().tick(heat=60.0).faults == 0


@pytest.mark.parametrize(("change", "wrapped"), [(-1.01, False), (-0.99, True), (0.99, True), (1.01, False)])
def test_a_change_of_about_a_turn_is_a_wrap(change, wrapped):
    rig = Rig(sensors={"pole": {"jump_speed": 1e3}}).tick(pole=-math.tau - change, supply=math.tau)
    assert rig.words == ["pole jumped by a full turn; the device must count across turns"] * wrapped


def test_missing_a_quarter_of_the_ticks_stops_the_robot():
    for tick_s, trips in ((1.24 * TICK, False), (1.27 * TICK, True)):
        rig = Rig()
        assert bool(rig.ticks_to_fault(lambda _, rig=rig, tick_s=tick_s: rig.tick(tick_s=tick_s))) == trips
    assert (rig.faults, rig.mode, len(rig.words)) == (Fault.OVERRUN, Mode.PARKING, 1)


@pytest.mark.parametrize("side", [1, -1])
def test_a_motor_that_moves_against_its_command_is_stopped_and_never_brakes(side):
    rig = Rig()
    # Half effort is sent at tick 1, and may first act between ticks 3 and 4. 0.03 / 0.5 is 6 steps of 0.011.
    assert rig.ticks_to_fault(lambda n: rig.tick(side * 2.0, arm=-side * 0.011 * n)) == 3 + 6
    assert (rig.faults, rig.mode, rig.supervisor.ending[0]) == (Fault.REVERSED, Mode.STOPPED, Ending.RELEASE)
    assert rig.words[0].startswith("motor moves its joint against the command")


def test_wiring_once_proven_allows_braking_and_is_not_doubted_again():
    rig = Rig(commands={"motor": {"against": 1 / 32}})
    proven = rig.ticks_until(
        lambda rig: rig.supervisor.emergency_ending()[0] == Ending.BRAKE, lambda n: rig.tick(2.0, arm=n / 64)
    )
    assert proven == 3 + 4 + 1
    assert rig.ticks_to_fault(lambda n: rig.tick(2.0, arm=-n / 64, pole=n / 64), most=50) is None
    rig.arm()
    assert rig.supervisor.emergency_ending()[0] == Ending.RELEASE


def test_wiring_is_not_judged_on_a_robot_that_starts_in_motion():
    rig = Rig(at_rest=False)
    assert rig.ticks_to_fault(lambda n: rig.tick(2.0, arm=-n / 64, pole=n / 64), most=50) is None


def test_only_torques_need_proven_wiring_before_braking():
    rig = Rig(GANTRY)
    assert rig.supervisor.emergency_ending()[0] == Ending.HOLD
    for number in range(10):
        rig.tick([10, 0, 0], cart=number / 64, load=number / 64)
    assert rig.supervisor.emergency_ending()[0] == Ending.BRAKE


def travel_ticks(spare_effort, stuck_s):
    """Ticks of a steady effort after which its double sum passes that of full effort for `stuck_s`."""
    return next(n for n in range(1, 999) if spare_effort * TICK**2 * n * (n + 1) / 2 > stuck_s**2 / 2)


@pytest.mark.parametrize("command", [2.0, -1.0])
def test_a_driven_joint_that_does_not_change_is_an_emergency(command):
    rig = Rig(sensors={"arm": {"stuck_s": 0.25}})
    assert rig.ticks_to_fault(lambda _: rig.tick(command)) == 4 + travel_ticks(
        (abs(command) / 4 - 0.1) / 4, 0.1
    )
    assert (rig.faults, rig.mode, rig.words[0][:20]) == (Fault.STUCK, Mode.PARKING, "pole does not change")

    rig = Rig(sensors={"arm": {"stuck_s": 0.25}})
    ticks = rig.ticks_to_fault(lambda n: rig.tick(command, pole=n / 64))
    assert ticks == 4 + travel_ticks(abs(command) / 4 - 0.1, 0.25)
    assert (rig.faults, rig.mode) == (Fault.STUCK | Fault.BLIND, Mode.STOPPED)


def test_any_change_of_a_reading_clears_its_suspicion():
    rig, patience = Rig(), travel_ticks(0.4, 0.1) - 1
    assert rig.ticks_to_fault(lambda n: rig.tick(2.0, arm=n // (patience + 1) / 64, pole=n / 64)) is None


def test_a_late_reading_counts_as_one_tick_of_pushing_and_a_lost_one_as_none():
    rig = Rig()
    assert rig.ticks_to_fault(lambda _: rig.tick(2.0, interval_s=9.0)) == 4 + travel_ticks(0.4, 0.1)
    rig = Rig()
    assert rig.ticks_to_fault(lambda _: rig.tick(2.0, age_s=TICK)) is None


def test_effort_within_breakaway_or_flipping_at_each_tick_need_not_move_anything():
    rig = Rig()
    assert rig.ticks_to_fault(lambda _: rig.tick(0.4)) is None
    rig = Rig()
    assert rig.ticks_to_fault(lambda n: rig.tick((-1) ** n)) is None
    rig = Rig()
    assert rig.ticks_to_fault(lambda n: rig.tick(n % 2)) is None


def test_a_goal_counts_as_effort_by_its_distance_from_the_joint():
    rig = Rig(GANTRY, start={"wrist": 1.0}, commands={"servo": {"following_error": 0.25}})
    assert rig.ticks_to_fault(lambda _: rig.tick([0, 0, 1.0]), most=50) is None
    assert rig.ticks_to_fault(lambda n: rig.tick([0, 0, 1.125], load=n / 64)) == 2 + travel_ticks(0.4, 0.1)
    assert rig.words[0].startswith("wrist does not change")


@pytest.mark.parametrize("side", [1, -1])
def test_staying_at_the_end_of_the_range_hands_over_to_the_fallback(side):
    def saturate(rig, command):
        return rig.ticks_to_fault(lambda n: rig.tick(side * command, **wobble(n)))

    assert saturate(Rig(stall_s=99.0), 4 * 0.98) is None
    rig = Rig(stall_s=99.0)
    assert saturate(rig, 3.93) == 2 + 2 * 64 + 1  # The slew limit takes two ticks to get there.
    assert (rig.mode, rig.words) == (Mode.FALLBACK, ["motor has stayed at the end of its range for too long"])


def test_a_pause_in_saturation_starts_its_clock_again():
    rig = Rig(stall_s=99.0, saturation_s=0.5)
    assert rig.ticks_to_fault(lambda n: rig.tick(3.0 if n % 33 == 0 else 4.0, **wobble(n))) is None


def test_resting_at_a_range_that_ends_in_zero_or_at_the_last_goal_is_not_saturation():
    for end in ("min", "max"):
        rig = Rig(commands={"motor": {end: 0.0}})
        assert rig.ticks_to_fault(lambda _, rig=rig: rig.tick(0.0)) is None
    rig = Rig(GANTRY, start={"wrist": 2.0})
    assert rig.ticks_to_fault(lambda _: rig.tick([0, 0, 2.0])) is None


def test_pushing_hard_without_getting_anywhere_is_a_stall():
    def push(command, travel):
        rig = Rig(start={"arm": 1.0}, sensors={"arm": {"rest_band": 1 / 16}}, at_rest=False)
        step = lambda n: rig.tick(command, pole=n / 64, arm=1 + n % 2 * travel)  # noqa: E731
        return rig.ticks_to_fault(step), rig

    assert push(2.0, 1 / 32)[0] is None
    assert push(2.01, 1 / 16)[0] is None
    ticks, rig = push(-2.01, 1 / 32)
    assert (ticks, rig.faults, rig.mode) == (4 + 64 + 1, Fault.STALLED, Mode.STOPPED)
    assert rig.words[0].startswith("motor pushes hard")


def test_a_slow_creep_under_effort_is_no_stall():
    rig = Rig(sensors={"arm": {"rest_band": 0.25}})
    assert rig.ticks_to_fault(lambda n: rig.tick(3.0, arm=n / 200, pole=n / 64)) is None


def test_each_motor_has_its_own_full_effort():
    rig = Rig(GANTRY, at_rest=False)
    assert rig.ticks_to_fault(lambda n: rig.tick([0, 3.1, 0], wheel=n % 2 / 64, load=n / 64))
    assert rig.words[0].startswith("spin pushes hard")


def test_the_larger_end_of_an_uneven_range_is_full_effort():
    rig = Rig(commands={"motor": {"min": -8.0}}, saturation_s=99.0)
    assert rig.ticks_to_fault(lambda n: rig.tick(4.0, **wobble(n))) is None


def test_a_dry_run_expects_no_motion():
    rig = Rig(dry_run=True)
    assert rig.ticks_to_fault(lambda _: rig.tick(4.0)) is None
    assert rig.tick(heat=99.0).faults == Fault.TEMPERATURE


def test_arming_again_forgets_every_suspicion():
    rig = Rig()
    first = rig.ticks_to_fault(lambda _: rig.tick(2.0))
    rig.arm()
    assert rig.ticks_to_fault(lambda _: rig.tick(2.0)) == first
