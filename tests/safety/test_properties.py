"""What holds whatever the policy, the fallback and the readings do."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from robot_td3.safety.fallbacks import Steer
from robot_td3.safety.faults import Fault, Mode
from robot_td3.safety.layout import Estimate
from robot_td3.safety.supervisor import Supervisor
from tests.safety.rigs import GANTRY, PENDULUM, TICK, Rig, settings_for

anything = st.one_of(st.floats(), st.floats(-12, 12))
commands = st.lists(anything, min_size=3, max_size=3)
events = st.one_of(st.just(0), st.just(0), st.just(0), st.sampled_from(Fault))


@given(st.lists(st.tuples(commands, commands, st.floats(-1.1, 1.1), events), max_size=30))
def test_what_is_sent_is_finite_in_range_and_slew_limited_and_a_stop_is_final(ticks):
    answers = []
    rig, last, stopping = Rig(GANTRY, fallback=lambda _: answers[-1], ramp_s=0.1, calm_s=TICK), np.zeros(3), 0
    for proposed, rescue, cart, event in ticks:
        answers.append(rescue)
        rig.tick(proposed, events=event, cart=cart)
        assert rig.mode >= stopping
        stopping = rig.mode if rig.mode >= Mode.PARKING else 0
        assert (np.abs(rig.sent) <= [10, 6, 2]).all()
        if rig.mode != Mode.STOPPED:
            assert (np.abs(rig.sent - last) <= np.array([640, 96, 8]) * TICK + 1e-12).all()
        last = np.array(rig.sent)


@given(st.lists(st.tuples(anything, st.integers(1, 60)), min_size=1, max_size=8), st.floats(0.5, 1.5))
def test_no_policy_drives_a_delayed_mass_across_its_limit(plan, strength):
    """The plant is an exact double integrator, from as weak as the settings allow to thrice as strong."""
    rig = Rig(at_rest=False, max_takeovers=1000, commands={"motor": {"damping": 4.0}})
    position, speed, in_flight = 0.0, 0.0, [0.0, 0.0]
    for proposed, ticks in plan:
        for tick in range(ticks):
            acceleration = in_flight.pop(0) / 4 * 16 * strength
            mean_speed = speed + acceleration * TICK / 2
            position, speed = position + mean_speed * TICK, speed + acceleration * TICK
            in_flight += rig.tick(proposed, arm=position, pole=tick / 64, velocity={"arm": mean_speed}).sent
            assert abs(position) < 3


@given(st.integers(0, 2**32))
def test_a_robot_behaves_in_a_batch_as_it_does_alone(seed):
    generator, count = np.random.default_rng(seed), 3
    quick = {
        "ramp_s": 0.05,
        "calm_s": TICK,
        "recovery_s": 0.1,
        "rest_s": 0.05,
        "max_takeovers": 2,
        "stall_s": TICK,
    }
    settings = settings_for(PENDULUM, stop={"park_timeout_s": 0.1}, **quick)
    batch, *alone = (
        Supervisor(settings, PENDULUM, Steer(settings, PENDULUM, "hold"), n) for n in (count, 1, 1, 1)
    )
    position = np.zeros((count, 4))
    for tick in range(40):
        rearmed, at_rest = (generator.random(count) < 0.05) | (tick == 0), generator.random(count) < 0.5
        change = generator.normal(0, 0.3, (count, 4)) * (generator.random((count, 1)) < 0.5)
        position = position + change
        ages = generator.choice([0, 0.06, 0.1], (count, 1), p=[0.9, 0.09, 0.01])
        arrays = (position, change, change, np.full((count, 1), TICK), ages, np.full((count, 1), TICK))
        proposed = np.where(generator.random((count, 1)) < 0.1, np.nan, generator.normal(0, 3, (count, 1)))
        if rearmed.any():
            batch.arm(rearmed, position, at_rest)
        together = batch.step(Estimate(*arrays), proposed)
        for robot, supervisor in enumerate(alone):
            one = [robot]
            if rearmed[robot]:
                supervisor.arm(rearmed[one], position[one], at_rest[one])
            apart = supervisor.step(Estimate(*(array[one] for array in arrays)), proposed[one])
            assert (apart.mode, apart.faults) == (together.mode[robot], together.faults[robot])
            assert apart.command == together.command[robot]
            assert supervisor.emergency_ending() == batch.emergency_ending()[robot]
            assert apart.mode != Mode.STOPPED or supervisor.ending == batch.ending[robot]
