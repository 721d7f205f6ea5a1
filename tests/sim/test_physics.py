"""Both engines against closed forms. Each test also fails on one of PyBullet's defaults."""

import math
from contextlib import ExitStack, closing

import mujoco
import numpy as np
import pytest
from scipy.special import ellipk

from robot_td3.config import load_config
from robot_td3.sim.simulator import Simulator, UnstableSimulationError
from tests.robots import slider

ARM_KG, ARM_M, POLE_KG, POLE_M, G = 0.095, 0.085, 0.024, 0.129, 9.81
IDEAL = [
    "sim.joints.arm.viscous=0",
    "sim.joints.arm.dry=0",
    "sim.joints.pole.viscous=0",
    "sim.delay_s=0",
    "sim.jitter_s=0",
    "sim.physics_step_s=0.0005",
]
OPEN_CIRCUIT = "sim.motors.motor.resistance_ohm=1e9"


@pytest.fixture(params=["pybullet", "mujoco"])
def nominal(request):
    with ExitStack() as stack:

        def make(*overrides, state=((0, 0), (0, 0)), config="furuta"):
            config = load_config(config, [f"sim.engine={request.param}", *overrides])
            simulator = stack.enter_context(
                closing(Simulator(config.sim, config.urdf_text, 1, config.period_s))
            )
            simulator.reset(0, 0, nominal=True)
            simulator.place(0, np.array(state, float))
            return simulator

        yield make


def path(simulator, seconds, command=0.0):
    simulator.send(np.array([[command]]))
    return simulator.advance(round(seconds / simulator.step_s))[:, 0]


@pytest.mark.parametrize("amplitude", [0.05, 2.0])
def test_a_rod_swings_with_its_exact_period(nominal, amplitude):
    simulator = nominal(*IDEAL, "sim.mass_scale=1.2", state=[(0, 0), (amplitude, 0)])
    simulator.jam(0, 0)
    angle = path(simulator, 3)[:, 1, 0]
    falls = np.flatnonzero((angle[:-1] > 0) & (angle[1:] <= 0))
    period_s = 4 * math.sqrt(2 * POLE_M / (3 * G)) * ellipk(math.sin(amplitude / 2) ** 2)
    assert np.diff(falls).mean() * simulator.step_s == pytest.approx(period_s, rel=1e-3)


def test_energy_and_angular_momentum_are_conserved_with_no_friction(nominal):
    states = path(nominal(*IDEAL, OPEN_CIRCUIT, "sim.physics_step_s=0.00005", state=[(0, 3), (2, 0)]), 1)
    spin, (angle, swing) = states[:, 0, 1], states[:, 1].T
    about_pivot, coupling = POLE_KG * POLE_M**2 / 3, POLE_KG * ARM_M * POLE_M / 2 * np.cos(angle)
    about_motor = ARM_KG * ARM_M**2 / 3 + POLE_KG * ARM_M**2 + about_pivot * np.sin(angle) ** 2
    kinetic = about_motor * spin**2 / 2 + about_pivot * swing**2 / 2 + coupling * spin * swing
    energy = kinetic + POLE_KG * G * POLE_M / 2 * (1 - np.cos(angle))
    assert np.ptp(kinetic) > energy[0] / 2
    assert np.ptp(energy) < 0.005 * energy[0]
    momentum = about_motor * spin + coupling * swing
    assert np.ptp(momentum) < 0.01 * momentum[0]


@pytest.mark.parametrize(("viscous", "dry"), [(0, 0), (3e-4, 5e-4)])
def test_the_motor_reaches_its_closed_form_speed(nominal, viscous, dry):
    friction = (f"sim.joints.arm.viscous={viscous}", f"sim.joints.arm.dry={dry}")
    simulator = nominal(*IDEAL, *friction, "sim.physics_step_s=0.002")
    simulator.jam(0, 1)
    speed = (0.042 * 5 / 8.4 - dry) / (0.042**2 / 8.4 + viscous)  # 119 rad/s with no friction.
    assert path(simulator, 20, 5.0)[-1, 0, 1] == pytest.approx(speed, rel=1e-3)


def test_dry_friction_sticks_until_the_motor_beats_it(nominal):
    breakaway_v = 5e-4 / (0.042 / 8.4)
    moved = [
        path(nominal(*IDEAL, "sim.joints.arm.dry=5e-4"), 0.5, k * breakaway_v)[-1, 0, 0] for k in (0.98, 1.1)
    ]
    assert abs(moved[0]) < 1e-7 < 1e-3 < moved[1]


def test_a_driven_swing_matches_mujoco(nominal):
    model = mujoco.MjModel.from_xml_string(load_config("furuta").urdf_text)
    model.opt.timestep, model.opt.integrator = 0.0001, mujoco.mjtIntegrator.mjINT_RK4
    data = mujoco.MjData(model)
    data.qpos[:] = 0.1, 1.0
    simulator = nominal(*IDEAL, "sim.physics_step_s=0.0001", state=[(0.1, 0), (1.0, 0)])
    for volts in (4.0, -5.0, 2.0, 0.0):
        ours = path(simulator, 0.2, volts)[-1]
        for _ in range(2000):
            data.qfrc_applied[0] = 0.042 * (volts - 0.042 * data.qvel[0]) / 8.4
            mujoco.mj_step(model, data)
        assert ours[:, 0] == pytest.approx(data.qpos, abs=0.01)


@pytest.mark.parametrize(
    ("model", "command", "column", "expected"),
    [
        ("torque", 2.0, 1, 2.0),
        ("velocity", 1.0, 1, 20 / 21),
        ("velocity", 99.0, 1, 4.0),
        ("position", 0.3, 0, 0.3),
    ],
)
def test_each_motor_model_settles_where_its_forces_balance(
    nominal, tmp_path, model, command, column, expected
):
    simulator = nominal(state=[(0, 0)], config=slider(tmp_path, model))
    assert path(simulator, 6, command)[-1, 0, column] == pytest.approx(expected, rel=1e-3)


def test_a_released_servo_coasts(nominal, tmp_path):
    simulator = nominal(state=[(0, 1)], config=slider(tmp_path, "position"))
    simulator.power(0, False)
    assert path(simulator, 6)[-1, 0, 0] == pytest.approx(0.5, rel=0.02)  # Mass x speed / viscous friction.


def test_physics_that_blows_up_is_an_error(nominal, tmp_path):
    simulator = nominal("sim.joints.cart.viscous=500", state=[(0, 1)], config=slider(tmp_path, "torque"))
    with pytest.raises(UnstableSimulationError, match="physics_step_s"):
        path(simulator, 0.2)
